// Package ruleset defines the Ruleset, the firewall that a pod should have in
// terms that belong to no backend, and says what it does to a packet.
package ruleset

import (
	"net"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Ruleset is a whole firewall, with every variable resolved. Nothing changes
// one after it is compiled, so backends may remember what they derive from it.
type Ruleset struct {
	// IPv6 is false for a kernel without it.
	IPv6 bool `json:"ipv6,omitempty"`
	// Conntrack asks for connection tracking although no rule may need it.
	Conntrack bool `json:"conntrack,omitempty"`
	// Sections holds the stages that have rules.
	Sections []Section `json:"sections,omitempty"`
}

// Empty reports whether the ruleset asks nothing of the kernel.
func (r *Ruleset) Empty() bool { return len(r.Sections) == 0 && !r.Conntrack }

// Section gives the rules of one stage, which may be none.
func (r *Ruleset) Section(stage Stage) Section {
	for _, section := range r.Sections {
		if section.Stage == stage {
			return section
		}
	}
	return Section{Stage: stage}
}

// Only gives a ruleset with no other stages than these.
func (r *Ruleset) Only(stages ...Stage) *Ruleset {
	part := &Ruleset{IPv6: r.IPv6}
	for _, section := range r.Sections {
		if slices.Contains(stages, section.Stage) {
			part.Sections = append(part.Sections, section)
		}
	}
	return part
}

// Stage is a place on a packet's way, named as in a profile.
type Stage string

// The stages.
const (
	ConntrackIn  Stage = "conntrack.inbound"
	ConntrackOut Stage = "conntrack.outbound"
	MarkIn       Stage = "marks.inbound"
	DNATIn       Stage = "dnat.inbound"
	Ingress      Stage = "filter.ingress"
	Forward      Stage = "filter.forward"
	MarkOut      Stage = "marks.outbound"
	DNATOut      Stage = "dnat.outbound"
	Egress       Stage = "filter.egress"
	MSS          Stage = "mss"
	SNAT         Stage = "snat"
)

// The stages that a profile does not name.
const (
	// EgressLink judges the pod's packets again once their link is final.
	EgressLink Stage = "filter.egress.link"
	// TProxy has the rules of DNATIn that hand packets to a proxy. It sees every packet, where NAT sees a connection's first.
	TProxy Stage = "dnat.inbound.tproxy"
	// The guards come just before DNATIn, DNATOut and SNAT, which cannot drop a packet themselves.
	GuardIn   Stage = "guard.inbound"
	GuardOut  Stage = "guard.outbound"
	GuardSNAT Stage = "guard.snat"
	// GuardSource drops the packets that SNAT would let leave with a source that is not the pod's.
	GuardSource Stage = "guard.source"
	// EgressOriginal judges a packet by the filters with hosts before another owner redirects it.
	EgressOriginal Stage = "filter.egress.original"
	// Queries and Answers hand DNS packets to the agent.
	Queries Stage = "dns.queries"
	Answers Stage = "dns.answers"
)

// Stages lists them all, those of one hook in the order in which a packet meets them.
var Stages = []Stage{
	ConntrackIn, MarkIn, GuardIn, TProxy, DNATIn, Answers, Ingress, Forward,
	ConntrackOut, MarkOut, GuardOut, EgressOriginal, DNATOut, Egress, EgressLink, GuardSNAT, MSS, GuardSource, Queries, SNAT,
}

// IsFilter reports whether the stage holds a profile's filters.
func (s Stage) IsFilter() bool { return s == Ingress || s == Forward || s == Egress || s == EgressLink }

// Section is the rules of one stage. A packet meets the Head, where Pass ends
// the stage, and then each of the Lists, where Pass ends only that list.
type Section struct {
	Stage Stage    `json:"stage"`
	Head  []Rule   `json:"head,omitempty"`
	Lists [][]Rule `json:"lists,omitempty"`
	// Branches take the place of the Lists for a packet that a rule of the Head diverts.
	Branches []Branch `json:"branches,omitempty"`
}

// Branch is a second Head and Lists of a section, for one kind of packet.
type Branch struct {
	Name  string   `json:"name"`
	Head  []Rule   `json:"head,omitempty"`
	Lists [][]Rule `json:"lists,omitempty"`
}

// Branch gives the branch of a name, which is empty if there is none.
func (s Section) Branch(name string) Branch {
	for _, branch := range s.Branches {
		if branch.Name == name {
			return branch
		}
	}
	return Branch{Name: name}
}

// Rules gives all of the section's rules in order, those of its branches last.
func (s Section) Rules() []Rule {
	rules := slices.Concat(s.Head, slices.Concat(s.Lists...))
	for _, branch := range s.Branches {
		rules = slices.Concat(rules, branch.Head, slices.Concat(branch.Lists...))
	}
	return rules
}

// Family is an IP version, or Both.
type Family uint8

// The families.
const (
	Both Family = 0
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf gives an address's family.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Covers reports whether a rule of family f meets packets of the other.
func (f Family) Covers(other Family) bool { return f == Both || f == other }

// ICMP gives the protocol that carries the family's ICMP.
func (f Family) ICMP() profile.Protocol {
	if f == IPv6 {
		return profile.ICMPv6
	}
	return profile.ICMP
}

// Rule acts on the packets of its family for which all of its tests hold. One
// with addresses or ICMP types has a single family.
type Rule struct {
	Origin Origin `json:"origin"`
	Family Family `json:"family,omitempty"`
	Tests  []Test `json:"tests,omitempty"`
	Action Action `json:"action"`
	// Uncounted keeps a rule from counting or recording a packet that a later stage does.
	Uncounted bool `json:"uncounted,omitempty"`
}

// Origin says where a rule came from. Rules that were compiled from the same
// one of a profile share it.
type Origin struct {
	// Source names a profile or the annotations. It is empty in podplumb's own rules.
	Source string `json:"source,omitempty"`
	// Path is the rule's place in its spec, or what a rule of podplumb's own is for.
	Path string `json:"path"`
	// Name is the name that the user gave it, if any.
	Name string `json:"name,omitempty"`
}

// Verb is a kind of action.
type Verb string

// The verbs that end a list: Pass leaves the packet as it is.
const (
	Pass       Verb = "pass"
	Drop       Verb = "drop"
	Reject     Verb = "reject"
	Masquerade Verb = "masquerade"
	SetSource  Verb = "snat"
	SetDest    Verb = "dnat"
	Redirect   Verb = "redirect"
	MapSource  Verb = "netmap source"
	MapDest    Verb = "netmap destination"
	// Proxy gives a packet to a transparent socket, and drops it if none listens.
	Proxy   Verb = "tproxy"
	SetZone Verb = "zone"
	Untrack Verb = "notrack"
	// Queue holds a packet for the agent, and drops it if there is none. QueueOrPass then lets it go on.
	Queue       Verb = "queue"
	QueueOrPass Verb = "queue or pass"
)

// Divert sends a packet from a section's Head into one of its Branches. Each negated test of its rule has one value.
const Divert Verb = "divert"

// The verbs after which the packet goes on to the next rule.
const (
	SetMark     Verb = "mark"
	SetConnMark Verb = "connmark"
	ClampMSS    Verb = "clamp"
)

// Action is what a rule does.
type Action struct {
	Verb Verb `json:"verb"`
	// Addr and Port are a NAT target. One that is zero stays as it is in the packet.
	Addr netip.Addr `json:"addr,omitzero"`
	Port uint16     `json:"port,omitempty"`
	// Range is what MapSource and MapDest put an address into.
	Range netip.Prefix `json:"range,omitzero"`
	// Mark is the bits that SetMark, SetConnMark and Proxy write.
	Mark profile.Mark `json:"mark,omitzero"`
	// Restore and Save are the bits that SetMark copies from the connection's mark before that, and to it afterwards.
	Restore uint32 `json:"restore,omitempty"`
	Save    uint32 `json:"save,omitempty"`
	Zone    uint16 `json:"zone,omitempty"`
	// Size is the MSS to clamp to. Zero is what fits the route's MTU.
	Size uint16 `json:"size,omitempty"`
	// Branch names where Divert leads.
	Branch string `json:"branch,omitempty"`
	// Audit, beside Pass, is the verb that the rule would have if its filter were enforced.
	Audit Verb `json:"audit,omitempty"`
	// Record, if set, has the packet counted by its destination first.
	Record *Record `json:"-"`
}

// Continues reports whether the packet goes on to the next rule.
func (a Action) Continues() bool {
	return a.Verb == SetMark || a.Verb == SetConnMark || a.Verb == ClampMSS
}

// Mapped gives an address the network part of the action's Range.
func (a Action) Mapped(addr netip.Addr) netip.Addr {
	bytes := addr.AsSlice()
	mask := net.CIDRMask(a.Range.Bits(), addr.BitLen())
	for i, network := range a.Range.Addr().AsSlice() {
		bytes[i] = network | bytes[i]&^mask[i]
	}
	mapped, _ := netip.AddrFromSlice(bytes)
	return mapped
}
