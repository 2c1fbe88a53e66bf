// Package iptables is the backend for both variants of iptables. It owns the
// chains PODPLUMB-… and the jumps to them, which it reads with iptables-save
// and writes with iptables-restore.
package iptables

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// ChainPrefix starts the name of each of our chains.
const ChainPrefix = "PODPLUMB-"

// SetPrefix starts the name of each of our ipsets.
const SetPrefix = "podplumb-"

type tableName string

const (
	filter tableName = "filter"
	mangle tableName = "mangle"
	nat    tableName = "nat"
	raw    tableName = "raw"
)

// A first apply commits the tables in this order, so that the filters guard from the start.
var tableNames = []tableName{filter, raw, mangle, nat}

var hooks = map[ruleset.Stage]struct {
	table          tableName
	builtin, chain string
}{
	ruleset.ConntrackIn:    {raw, "PREROUTING", "CONNTRACK-IN"},
	ruleset.ConntrackOut:   {raw, "OUTPUT", "CONNTRACK-OUT"},
	ruleset.TProxy:         {mangle, "PREROUTING", "TPROXY"},
	ruleset.MarkIn:         {mangle, "PREROUTING", "MARK-IN"},
	ruleset.GuardIn:        {mangle, "PREROUTING", "GUARD-IN"},
	ruleset.DNATIn:         {nat, "PREROUTING", "DNAT-IN"},
	ruleset.Ingress:        {filter, "INPUT", "INGRESS"},
	ruleset.Forward:        {filter, "FORWARD", "FORWARD"},
	ruleset.MarkOut:        {mangle, "OUTPUT", "MARK-OUT"},
	ruleset.GuardOut:       {mangle, "OUTPUT", "GUARD-OUT"},
	ruleset.DNATOut:        {nat, "OUTPUT", "DNAT-OUT"},
	ruleset.Egress:         {filter, "OUTPUT", "EGRESS"},
	ruleset.EgressLink:     {mangle, "POSTROUTING", "EGRESS-LINK"},
	ruleset.GuardSNAT:      {mangle, "POSTROUTING", "GUARD-SNAT"},
	ruleset.MSS:            {mangle, "POSTROUTING", "MSS"},
	ruleset.GuardSource:    {mangle, "POSTROUTING", "GUARD-SOURCE"},
	ruleset.SNAT:           {nat, "POSTROUTING", "SNAT"},
	ruleset.EgressOriginal: {mangle, "OUTPUT", "EGRESS-ORIGINAL"},
	// A packet that comes back from a queue skips the rest of its table's chain, so these two are in the least used.
	ruleset.Queries: {mangle, "POSTROUTING", "DNS-QUERIES"},
	ruleset.Answers: {mangle, "INPUT", "DNS-ANSWERS"},
}

// tables is our part of one family's tables, as it is or as it should be.
type tables map[tableName]table

type table struct {
	// chains has the rules of each of our chains, without the leading -A CHAIN.
	chains map[string][]string
	// jumps has the rules that lead to them from each chain that is not ours.
	jumps map[string][]jump
	// counts has what each chain's rules have matched, in a table that was read.
	counts map[string]chains.Counts
}

type jump struct {
	place int // from 1
	rule  string
}

func (t tables) ensure(name tableName) table {
	if t[name].chains == nil {
		t[name] = table{map[string][]string{}, map[string][]jump{}, map[string]chains.Counts{}}
	}
	return t[name]
}

var families = []ruleset.Family{ruleset.IPv4, ruleset.IPv6}

// state is our part of both families.
type state map[ruleset.Family]tables

func newState(rules *ruleset.Ruleset, salt string) state {
	s := state{ruleset.IPv4: newTables(rules, ruleset.IPv4, salt)}
	if rules.IPv6 {
		s[ruleset.IPv6] = newTables(rules, ruleset.IPv6, salt)
	}
	return s
}

func newTables(rules *ruleset.Ruleset, family ruleset.Family, salt string) tables {
	all := tables{}
	for _, name := range tableNames {
		builder := &chains.Builder{Dialect: dialect{family}, Family: family, Prefix: ChainPrefix, Salt: salt}
		for _, section := range rules.Sections {
			if h := hooks[section.Stage]; h.table == name && builder.Section(ChainPrefix+h.chain, section) != nil {
				jumps := all.ensure(name).jumps
				jumps[h.builtin] = append(jumps[h.builtin], jump{len(jumps[h.builtin]) + 1, "-j " + ChainPrefix + h.chain})
			}
		}
		if rules.Conntrack && name == filter {
			builder.Conntrack(ChainPrefix + "CONNTRACK")
		}
		for _, chain := range builder.Chains {
			all.ensure(name).chains[chain.Name] = chain.Text
		}
	}
	return all
}

// Text gives one input for both iptables-restore and ip6tables-restore. Each
// skips the rules that are marked for the other with -4 or -6.
func Text(rules *ruleset.Ruleset) string {
	s := newState(rules, "")
	var out strings.Builder
	for _, set := range rules.HostSets() {
		fmt.Fprintf(&out, "# First run: ipset create %s%s hash:ip family %s\n", SetPrefix, set.Name(), map[ruleset.Family]string{ruleset.IPv4: "inet", ruleset.IPv6: "inet6"}[set.Family])
	}
	for _, name := range tableNames {
		v4 := s[ruleset.IPv4][name]
		v6 := s[ruleset.IPv6][name]
		names := keysOfBoth(v4.chains, v6.chains)
		if len(names) == 0 {
			continue
		}
		fmt.Fprintf(&out, "*%s\n", name)
		for _, chain := range names {
			fmt.Fprintln(&out, declare(chain))
		}
		for _, chain := range names {
			writeBoth(&out, appendAll(chain, v4.chains[chain]), appendAll(chain, v6.chains[chain]))
		}
		for _, builtin := range keysOfBoth(v4.jumps, v6.jumps) {
			writeBoth(&out, insertAll(builtin, v4.jumps[builtin]), insertAll(builtin, v6.jumps[builtin]))
		}
		out.WriteString("COMMIT\n")
	}
	return out.String()
}

func writeBoth(out *strings.Builder, v4, v6 []string) {
	prefix := "-4 "
	if slices.Equal(v4, v6) {
		prefix = ""
		v6 = nil
	}
	for _, line := range v4 {
		fmt.Fprintln(out, prefix+line)
	}
	for _, line := range v6 {
		fmt.Fprintln(out, "-6 "+line)
	}
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// declare makes a chain, or empties it. Built-in chains are never declared:
// that would reset their policy, and takes iptables-nft 30 ms.
func declare(chain string) string { return ":" + chain + " - [0:0]" }

func appendAll(chain string, rules []string) []string {
	lines := make([]string, len(rules))
	for i, rule := range rules {
		lines[i] = "-A " + chain + " " + rule
	}
	return lines
}

func insertAll(chain string, jumps []jump) []string {
	lines := make([]string, len(jumps))
	for i, j := range jumps {
		lines[i] = fmt.Sprintf("-I %s %d %s", chain, j.place, j.rule)
	}
	return lines
}
