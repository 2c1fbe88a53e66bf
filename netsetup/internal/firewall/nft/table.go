// Package nft is the nftables backend. It owns the table `inet podplumb`, which
// it writes over netlink, or prints for `nft -f`.
package nft

import (
	"fmt"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// TableName is the name of our table, in the family inet.
const TableName = "podplumb"

// hook says where a stage's base chain hangs.
type hook struct {
	chain    string
	kind     string
	point    hookPoint
	priority int32
}

// hookPoint is numbered as in the kernel.
type hookPoint uint32

const (
	prerouting hookPoint = iota
	input
	forward
	output
	postrouting
)

func (p hookPoint) String() string {
	return [...]string{"prerouting", "input", "forward", "output", "postrouting"}[p]
}

// Each priority is 10 ahead of the customary one, so that our rules come before
// other owners', as they do on iptables. A route chain routes a marked packet again.
var hooks = map[ruleset.Stage]hook{
	ruleset.ConntrackIn:    {"conntrack-inbound", "filter", prerouting, -310},
	ruleset.ConntrackOut:   {"conntrack-outbound", "filter", output, -310},
	ruleset.TProxy:         {"tproxy-inbound", "filter", prerouting, -115},
	ruleset.MarkIn:         {"marks-inbound", "filter", prerouting, -160},
	ruleset.GuardIn:        {"guard-inbound", "filter", prerouting, -120},
	ruleset.DNATIn:         {"dnat-inbound", "nat", prerouting, -110},
	ruleset.Ingress:        {"filter-ingress", "filter", input, -10},
	ruleset.Forward:        {"filter-forward", "filter", forward, -10},
	ruleset.MarkOut:        {"marks-outbound", "route", output, -160},
	ruleset.GuardOut:       {"guard-outbound", "filter", output, -120},
	ruleset.DNATOut:        {"dnat-outbound", "nat", output, -110},
	ruleset.Egress:         {"filter-egress", "filter", output, -10},
	ruleset.EgressLink:     {"filter-egress-link", "filter", postrouting, -180},
	ruleset.GuardSNAT:      {"guard-snat", "filter", postrouting, -170},
	ruleset.MSS:            {"mss-outbound", "filter", postrouting, -160},
	ruleset.GuardSource:    {"guard-source", "filter", postrouting, 80},
	ruleset.EgressOriginal: {"filter-egress-original", "filter", output, -115},
	ruleset.Queries:        {"dns-queries", "filter", postrouting, 85},
	ruleset.Answers:        {"dns-answers", "filter", input, -160},
	ruleset.SNAT:           {"snat-outbound", "nat", postrouting, 90},
}

// table is our table as it should be.
type table struct {
	chains []*chains.Chain
	hooks  map[string]hook // of the base chains, by name
	sets   []*set
	// queues says that some DNS packets wait for the agent.
	queues bool

	salt      string
	setByName map[string]*set
}

// set is an interval set of addresses or of ports. Like a chain, it is named after its content.
type set struct {
	name      string
	addresses []netipx.IPRange
	ports     []ruleset.Span
	// learned, in place of those, is the family of a plain set whose members are the agent's to keep.
	learned ruleset.Family
	// flows, in place of those, describes a set that packets fill.
	flows *ruleset.FlowSet
}

// family is zero for a set of ports.
func (s *set) family() ruleset.Family {
	if len(s.addresses) > 0 {
		return ruleset.FamilyOf(s.addresses[0].From())
	}
	return s.learned
}

func newTable(rules *ruleset.Ruleset, salt string) *table {
	t := &table{hooks: map[string]hook{}, salt: salt, setByName: map[string]*set{}, queues: rules.Queues()}
	for _, hosts := range rules.HostSets() {
		t.addSet(&set{name: hosts.Name(), learned: hosts.Family})
	}
	for _, flows := range rules.FlowSets() {
		t.addSet(&set{name: flows.Name(), flows: &flows})
	}
	builder := &chains.Builder{Dialect: t, Salt: salt}
	for _, section := range rules.Sections {
		if h := hooks[section.Stage]; builder.Section(h.chain, section) != nil {
			t.hooks[h.chain] = h
		}
	}
	if rules.Conntrack {
		builder.Conntrack("conntrack-on")
	}
	t.chains = builder.Chains
	return t
}

// setOf gives the set of a test's values, or nil if it has only one.
func (t *table) setOf(test ruleset.Test) *set {
	if len(test.Addresses)+len(test.Spans) < 2 {
		return nil
	}
	s := &set{addresses: test.Addresses, ports: test.Spans}
	role := "ports-"
	content := []byte(t.salt)
	if len(s.addresses) > 0 {
		role = fmt.Sprint("addresses", ruleset.FamilyOf(s.addresses[0].From()), "-")
		content = slices.Grow(content, 2*len(s.addresses)*s.addresses[0].From().BitLen()/8)
	}
	for _, r := range s.addresses {
		content, _ = r.From().AppendBinary(content) // which never fails
		content, _ = r.To().AppendBinary(content)
	}
	for _, span := range s.ports {
		content = append(append(content, ','), span.String()...)
	}
	s.name = role + chains.Digest(string(content))
	t.addSet(s)
	return s
}

func (t *table) addSet(s *set) {
	if t.setByName[s.name] == nil {
		t.setByName[s.name] = s
		t.sets = append(t.sets, s)
	}
}

// Text gives a script for `nft -f` that replaces our table with these rules.
func Text(rules *ruleset.Ruleset) string {
	t := newTable(rules, "")
	var out strings.Builder
	// Naming the table first makes the deletion succeed where there was none.
	fmt.Fprintf(&out, "table inet %[1]s\ndelete table inet %[1]s\n", TableName)
	if len(t.chains) == 0 {
		return out.String()
	}
	fmt.Fprintf(&out, "table inet %s {\n", TableName)
	for _, s := range t.sets {
		s.write(&out)
	}
	for _, chain := range t.chains {
		fmt.Fprintf(&out, "\tchain %s {\n", chain.Name)
		if h, ok := t.hooks[chain.Name]; ok {
			fmt.Fprintf(&out, "\t\ttype %s hook %s priority %d; policy accept;\n", h.kind, h.point, h.priority)
		}
		for _, line := range chain.Text {
			fmt.Fprintf(&out, "\t\t%s\n", line)
		}
		out.WriteString("\t}\n")
	}
	return out.String() + "}\n"
}

func (s *set) write(out *strings.Builder) {
	kind := "inet_service"
	if s.family() != 0 {
		kind = fmt.Sprintf("ipv%d_addr", s.family())
	}
	if s.learned != 0 {
		fmt.Fprintf(out, "\tset %s {\n\t\ttype %s\n\t}\n", s.name, kind)
		return
	}
	fmt.Fprintf(out, "\tset %s {\n\t\ttype %s\n\t\tflags interval\n\t\telements = {\n", s.name, kind)
	for _, r := range s.addresses {
		fmt.Fprintf(out, "\t\t\t%s,\n", ruleset.RangeText(r))
	}
	for _, span := range s.ports {
		fmt.Fprintf(out, "\t\t\t%s,\n", span)
	}
	out.WriteString("\t\t}\n\t}\n")
}
