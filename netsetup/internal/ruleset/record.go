package ruleset

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Counted reports whether a rule has a counter: each of a filter has one, and any other that has a name.
func (o Origin) Counted() bool { return o.Name != "" || strings.HasPrefix(o.Path, "filter.") }

// Record says where the kernel counts the packets that a rule denies, or would deny.
type Record struct {
	Filter denied.Filter
	// Path and Verdict are the rule's, and ID stays the same for as long as the rule does.
	Path    string
	Verdict Verb
	ID      string
	// Protocols are the only ones that the rule matches. With none it matches all.
	Protocols []profile.Protocol
	// Size is the most flows that the kernel keeps for it in one family.
	Size uint32
	IPv6 bool
	// Redirected says that the packet no longer has the destination that counts, which only its connection does.
	Redirected bool
}

// Sets gives those that a packet is counted in: for each family the rule's own, and then its filter's total.
func (r *Record) Sets() []FlowSet {
	sets := []FlowSet{{r, IPv4, false}, {r, IPv4, true}, {r, IPv6, false}, {r, IPv6, true}}
	if !r.IPv6 {
		return sets[:2]
	}
	return sets
}

// FlowSet is a set in the kernel that packets add themselves to, with a counter for each member.
type FlowSet struct {
	*Record
	Family Family
	// Total marks the set that a filter's rules share. It has room for every packet, so it shows what the others miss.
	Total bool
}

// Name has 21 characters.
func (s FlowSet) Name() string {
	if s.Total {
		return fmt.Sprintf("total%d-%s", s.Family, ID([]byte(fmt.Sprint(s.Filter.Source, s.Filter.Direction, s.Filter.Audit))))
	}
	return fmt.Sprintf("flows%d-%s", s.Family, ID([]byte(fmt.Sprint(s.ID, s.Filter.Audit, s.Verdict, s.Size))))
}

// BySource is true where the other end of a packet is its source.
func (s FlowSet) BySource() bool { return s.Filter.Direction == Ingress.Direction() }

// ID names content in 14 digits.
func ID(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:7])
}

// Direction is egress, ingress or forward, for those filters' stages.
func (s Stage) Direction() string { return strings.TrimPrefix(string(s), "filter.") }

// FlowKey is a member of a FlowSet. In a total it means nothing.
type FlowKey struct {
	Addr  netip.Addr
	Proto profile.Protocol
	Port  uint16
}

// FlowSets lists the sets that the rules count in, once each.
func (r *Ruleset) FlowSets() []FlowSet {
	var sets []FlowSet
	records := map[*Record]bool{nil: true}
	seen := map[string]bool{}
	for _, section := range r.Sections {
		if !section.Stage.IsFilter() {
			continue
		}
		for _, rule := range section.Rules() {
			if record := rule.Action.Record; !records[record] {
				records[record] = true
				for _, set := range record.Sets() {
					if name := set.Name(); !seen[name] {
						seen[name] = true
						sets = append(sets, set)
					}
				}
			}
		}
	}
	return sets
}
