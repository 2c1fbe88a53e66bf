package compile

import (
	"reflect"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A packet reads marks, NAT, routes and filters one after another, so no transaction can change two of them at once for
// it. An edit of two therefore holds back the packets that a changed mark, NAT rule or route can steer. Every other packet
// takes the same way under any mixture of the versions, and meets the filters of one of them.

// Rerouting is what an edit changes outside the firewall.
type Rerouting struct {
	// Steps is the number of changes that one packet could see apart.
	Steps int
	// Traffic matches the packets that may take another way.
	Traffic []profile.Conditions
	// Forwarded adds all packets that are forwarded.
	Forwarded bool
}

// Hold gives the two versions as they stand during an edit: first goes in force before anything else changes, and
// second stays until everything has. Both are nil if the edit is one step for every packet.
func Hold(before, after *ruleset.Ruleset, known facts.Facts, rerouting Rerouting) (first, second *ruleset.Ruleset) {
	c := &compiler{facts: known}
	differs := func(stage ruleset.Stage) bool { return !reflect.DeepEqual(before.Section(stage), after.Section(stage)) }
	holds := map[ruleset.Stage][][]ruleset.Rule{}
	steps := rerouting.Steps
	for _, s := range steeringStages {
		if list := c.holdChanged(s.stage, before, after); list != nil {
			holds[s.guard] = append(holds[s.guard], list)
			steps++
		}
	}
	// An open connection keeps its source NAT on a new way until its conntrack entry is deleted, which is one more step.
	if steps > 0 && len(after.Section(ruleset.SNAT).Lists) > 0 && !differs(ruleset.SNAT) {
		steps++
	}
	// The source guard has a copy of the SNAT rules, and a packet must not meet one version of each.
	if differs(ruleset.GuardSource) {
		steps++
	}
	if differs(ruleset.Ingress) || differs(ruleset.Forward) || differs(ruleset.Egress) {
		steps++
	}
	switch {
	case steps > 1:
		c.holdRerouted(holds, rerouting)
	case differs(ruleset.EgressLink):
		clear(holds)
	default:
		return nil, nil
	}
	// A packet that one version's output hook left undecided must find that version's EgressLink.
	link := bothOf(before.Section(ruleset.EgressLink), after.Section(ruleset.EgressLink))
	return holding(before, known, link, holds), holding(after, known, link, holds)
}

var steeringStages = []struct{ stage, guard ruleset.Stage }{
	{ruleset.ConntrackIn, ruleset.GuardIn}, {ruleset.MarkIn, ruleset.GuardIn}, {ruleset.TProxy, ruleset.GuardIn}, {ruleset.DNATIn, ruleset.GuardIn},
	{ruleset.ConntrackOut, ruleset.GuardOut}, {ruleset.MarkOut, ruleset.GuardOut}, {ruleset.DNATOut, ruleset.GuardOut},
	{ruleset.SNAT, ruleset.GuardSNAT},
}

var holdOrigin = ruleset.Origin{Path: "held during an edit"}

// holdChanged drops what matches a rule of a steering stage that the versions do not share. It is nil if there is none.
func (c *compiler) holdChanged(stage ruleset.Stage, before, after *ruleset.Ruleset) []ruleset.Rule {
	shared, changed := compare(slices.Concat(before.Section(stage).Lists...), slices.Concat(after.Section(stage).Lists...))
	if len(changed) == 0 {
		return nil
	}
	marks := slices.Contains([]ruleset.Stage{ruleset.ConntrackIn, ruleset.ConntrackOut, ruleset.MarkIn, ruleset.MarkOut}, stage)
	rules := slices.Concat(c.exemptions(stage), c.neighbourDiscovery())
	if !marks {
		// NAT leaves replies alone, and its first matching rule decides.
		rules = append(rules, ruleset.Rule{Tests: []ruleset.Test{isReply}, Action: pass})
		for _, rule := range shared {
			rules = append(rules, ruleset.Rule{Family: rule.Family, Tests: rule.Tests, Action: pass})
		}
	}
	for _, rule := range changed {
		if marks {
			rule = without(rule, ruleset.Mark, ruleset.ConnMark) // the guard sees marks only as the last rule left them
		}
		rules = append(rules, ruleset.Rule{Origin: holdOrigin, Family: rule.Family, Tests: rule.Tests, Action: drop})
	}
	return rules
}

// compare gives the rules that two lists begin with, and those of both that lie between these and a common end.
func compare(a, b []ruleset.Rule) (shared, changed []ruleset.Rule) {
	same := func(x, y ruleset.Rule) bool {
		return x.Family == y.Family && x.Action == y.Action && reflect.DeepEqual(x.Tests, y.Tests)
	}
	for len(a) > 0 && len(b) > 0 && same(a[0], b[0]) {
		shared = append(shared, a[0])
		a = a[1:]
		b = b[1:]
	}
	for len(a) > 0 && len(b) > 0 && same(a[len(a)-1], b[len(b)-1]) {
		a = a[:len(a)-1]
		b = b[:len(b)-1]
	}
	return shared, slices.Concat(a, b)
}

// holdRerouted drops in the last guard, which sees a packet as it was routed. It drops in the first ones too,
// before a filter can reject a packet for a way that it has only in passing.
func (c *compiler) holdRerouted(holds map[ruleset.Stage][][]ruleset.Rule, rerouting Rerouting) {
	var drops []ruleset.Rule
	for _, traffic := range rerouting.Traffic {
		drops = append(drops, c.implicit(holdOrigin, traffic, drop)...)
	}
	if rerouting.Forwarded {
		drops = append(drops, c.implicit(holdOrigin, profile.Conditions{ToLocal: new(false)}, drop, ruleset.Test{Field: ruleset.FromLocal, Not: true})...)
	}
	if len(drops) == 0 {
		return
	}
	outbound := slices.Concat(own(ruleset.Test{Field: ruleset.ToLocal}), c.exemptions(ruleset.MarkOut), c.neighbourDiscovery(), drops)
	holds[ruleset.GuardIn] = append(holds[ruleset.GuardIn], slices.Concat(c.exemptions(ruleset.MarkIn), c.neighbourDiscovery(), drops))
	holds[ruleset.GuardOut] = append(holds[ruleset.GuardOut], outbound)
	holds[ruleset.GuardSNAT] = append(holds[ruleset.GuardSNAT], outbound)
}

// bothOf gives a section in which a packet must pass the lists of two that have the same branches.
func bothOf(a, b ruleset.Section) ruleset.Section {
	if len(b.Lists) == 0 {
		return a
	}
	b.Lists = slices.Concat(a.Lists, b.Lists)
	b.Branches = slices.Clone(b.Branches)
	for i, branch := range b.Branches {
		b.Branches[i].Lists = slices.Concat(a.Branch(branch.Name).Lists, branch.Lists)
	}
	return b
}

func holding(version *ruleset.Ruleset, known facts.Facts, link ruleset.Section, holds map[ruleset.Stage][][]ruleset.Rule) *ruleset.Ruleset {
	rules := &ruleset.Ruleset{IPv6: known.IPv6, Conntrack: version.Conntrack, Sections: slices.Clone(version.Sections)}
	put(rules, link)
	for stage, lists := range holds {
		section := rules.Section(stage)
		section.Lists = lists
		section.Branches = slices.Clone(section.Branches)
		for i, branch := range section.Branches {
			section.Branches[i].Lists = slices.Concat(branch.Lists, lists)
		}
		put(rules, section)
	}
	return rules
}
