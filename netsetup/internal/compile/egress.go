package compile

import (
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The output hook shows every rule the link that the kernel chose first, also after DNAT or a mark has sent the packet
// another way. Only postrouting has the final link, and there a packet cannot be rejected. So a filter that tests out
// runs in both: the output hook judges whatever it can be sure of, and postrouting drops what the final link denies.

const rerouted = "perhaps rerouted"

var (
	fromLocal = ruleset.Test{Field: ruleset.FromLocal}
	// noOwner holds for a packet that is forwarded, or that the kernel itself sends.
	noOwner = ruleset.Test{Field: ruleset.UID, Not: true, Spans: []ruleset.Span{{To: math.MaxUint32 - 1}}}
	// forwarded passes the packets that postrouting sees beside the pod's own.
	forwarded = ruleset.Rule{
		Origin: ruleset.Origin{Path: "forwarded"}, Action: pass,
		Tests: []ruleset.Test{{Field: ruleset.FromLocal, Not: true}, noOwner},
	}
)

// egress gives the sections of the egress filters: the one in the output hook with its branches, and EgressLink if any needs it.
func (c *compiler) egress(output, dnatIn, dnatOut ruleset.Section) []ruleset.Section {
	if len(output.Lists) == 0 {
		return nil
	}
	filters := output.Lists
	addRedirected(&output, filters, dnatOut)
	original := c.egressOriginal(filters)

	var byLink [][]ruleset.Rule
	output.Lists = slices.Clone(filters)
	for i, list := range filters {
		if testsField(list, ruleset.Out) {
			byLink = append(byLink, list)
			output.Lists[i] = rewritten(filters[i:i+1], countedLater)[0]
		}
	}
	undecided := rewritten(output.Lists, leftToEgressLink)
	if c.judgesReplies() && testsField(slices.Concat(filters...), ruleset.SourcePort) {
		addRedirectedReplies(&output, undecided, dnatIn)
	}
	if len(byLink) == 0 {
		return []ruleset.Section{output, original}
	}

	marked := ruleset.Test{Field: ruleset.Mark, Not: true, Marks: []profile.Mark{{Mask: math.MaxUint32}}}
	output.Head = append(output.Head, divert(rerouted, isDNATed, fromLocal), divert(rerouted, marked, fromLocal))
	output.Branches = append(output.Branches, ruleset.Branch{Name: rerouted, Lists: undecided})
	return []ruleset.Section{output, original, c.egressLink(byLink, dnatIn)}
}

func (c *compiler) egressLink(filters [][]ruleset.Rule, dnatIn ruleset.Section) ruleset.Section {
	section := ruleset.Section{
		Stage: ruleset.EgressLink,
		Head: slices.Concat(own(ruleset.Test{Field: ruleset.Out, Interfaces: loopback}),
			c.neighbourDiscovery(), c.control(pass), c.challengeReplies(), []ruleset.Rule{forwarded}),
		Lists: rewritten(filters, dropForReject),
	}
	addRedirectedReplies(&section, section.Lists, dnatIn)
	return section
}

func (c *compiler) judgesReplies() bool {
	return slices.ContainsFunc(c.sources, func(s profile.Source) bool {
		return s.Spec.Filter.Egress != nil && s.Spec.Filter.Egress.Replies == profile.JudgeReplies
	})
}

// countedLater leaves the counting of an accepted packet to EgressLink, which it has yet to pass.
func countedLater(rule ruleset.Rule) (ruleset.Rule, bool) {
	rule.Uncounted = rule.Action.Verb == ruleset.Pass
	return rule, true
}

// leftToEgressLink passes a packet at the first rule that it would match on some link.
func leftToEgressLink(rule ruleset.Rule) (ruleset.Rule, bool) {
	if testsField([]ruleset.Rule{rule}, ruleset.Out) {
		rule = without(rule, ruleset.Out)
		rule.Action = pass
		rule.Uncounted = true
	}
	return rule, true
}

func dropForReject(rule ruleset.Rule) (ruleset.Rule, bool) {
	if rule.Action.Verb == ruleset.Reject {
		rule.Action.Verb = ruleset.Drop
	}
	return rule, true
}
