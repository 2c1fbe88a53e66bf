package compile

import (
	"math"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file holds what passes without a rule of the user's.

var (
	pass     = ruleset.Action{Verb: ruleset.Pass}
	loopback = []string{"lo"}
	drop     = ruleset.Action{Verb: ruleset.Drop}
	isReply  = ruleset.Test{Field: ruleset.Reply}
)

// withPasses gives each stage that has rules the Head that goes before them.
func (c *compiler) withPasses(sections []ruleset.Section) []ruleset.Section {
	// Replies carry no socket mark, so the stages that meet them know the
	// agent's connections by a conntrack mark, which its first packet leaves.
	tagControl := slices.ContainsFunc(sections, func(s ruleset.Section) bool {
		return len(s.Lists) > 0 && (s.Stage == ruleset.Ingress || s.Stage == ruleset.MarkIn)
	})
	for i, section := range sections {
		head := c.keptFromNAT(section.Stage)
		if section.Stage == ruleset.Egress && tagControl {
			head = c.control(ruleset.Action{Verb: ruleset.SetConnMark, Mark: c.controlMark()})
		}
		if section.Stage == ruleset.ConntrackOut {
			head = c.ownAnswers()
		}
		if section.Stage == ruleset.MarkOut && len(section.Lists) > 0 && c.hasControl() {
			// The agent's packets have left the stage by now: no rule may lend their mark to the app's.
			unmark := ruleset.Action{Verb: ruleset.SetMark, Mark: profile.Mark{Mask: math.MaxUint32}}
			sections[i].Lists = append(section.Lists, c.implicit(controlOrigin, profile.Conditions{Mark: []profile.Mark{c.controlMark()}}, unmark))
		}
		if len(section.Lists) > 0 {
			head = append(head, c.head(section.Stage)...)
		}
		sections[i].Head = head
	}
	return sections
}

func (c *compiler) head(stage ruleset.Stage) []ruleset.Rule {
	switch stage {
	case ruleset.ConntrackIn, ruleset.ConntrackOut:
		return c.keptTracked(stage)
	case ruleset.TProxy:
		// What a local route turns back to the pod is not its own traffic, and is there for the proxy to take.
		toItself := own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}, ruleset.Test{Field: ruleset.ToLocal})
		return slices.Concat(toItself, own(isReply), c.challenge())
	case ruleset.MarkIn:
		// The pod's traffic to itself comes through this hook too, but not from outside.
		return slices.Concat(own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}), c.controlReplies(), c.challenge())
	case ruleset.Ingress:
		return slices.Concat(own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}),
			c.neighbourDiscovery(), c.controlReplies(), c.challenge())
	case ruleset.Egress:
		// The output hook still sees the interface that was chosen before DNAT, so the destination must be local too.
		return slices.Concat(own(ruleset.Test{Field: ruleset.Out, Interfaces: loopback}, ruleset.Test{Field: ruleset.ToLocal}),
			c.neighbourDiscovery(), c.control(pass), c.challengeReplies())
	case ruleset.MarkOut:
		return slices.Concat(c.control(pass), c.challengeReplies())
	case ruleset.SNAT:
		return slices.Concat(own(ruleset.Test{Field: ruleset.Out, Interfaces: loopback}), c.control(pass))
	default:
		return nil
	}
}

var ownOrigin = ruleset.Origin{Path: "own traffic"}

func own(tests ...ruleset.Test) []ruleset.Rule {
	return []ruleset.Rule{{Origin: ownOrigin, Tests: tests, Action: pass}}
}

// exemptions passes the packets that a stage's Head keeps from its lists.
func (c *compiler) exemptions(stage ruleset.Stage) []ruleset.Rule {
	rules := c.head(stage)
	for i := range rules {
		rules[i].Action = pass
	}
	return rules
}

// neighbourDiscovery includes the multicast listener messages, without which a
// snooping switch stops delivering solicitations.
func (c *compiler) neighbourDiscovery() []ruleset.Rule {
	if !c.facts.IPv6 {
		return nil
	}
	return []ruleset.Rule{{
		Origin: ruleset.Origin{Path: "neighbour discovery"},
		Family: ruleset.IPv6,
		Tests: []ruleset.Test{{
			Field:     ruleset.ICMPType,
			Protocols: []profile.Protocol{profile.ICMPv6},
			Spans:     []ruleset.Span{{From: 130, To: 136}, {From: 143, To: 143}},
		}},
		Action: pass,
	}}
}

// replies passes a connection's reply direction. An ICMP error about a reply
// travels in the original direction, so it needs a rule of its own.
func (c *compiler) replies(source profile.Source) []ruleset.Rule {
	from := ruleset.Origin{Source: source.String(), Path: "replies"}
	related := profile.Conditions{Proto: []profile.Protocol{profile.ICMP}, State: []profile.State{profile.StateRelated}}
	return append([]ruleset.Rule{{Origin: from, Tests: []ruleset.Test{isReply}, Action: pass}}, c.implicit(from, related, pass)...)
}

// implicit compiles a rule of podplumb's own, with more tests than a profile can write.
func (c *compiler) implicit(from ruleset.Origin, match profile.Conditions, action ruleset.Action, more ...ruleset.Test) []ruleset.Rule {
	rules := c.rule("", from, profile.Match{Conditions: match}, always(action))
	for i := range rules {
		rules[i].Tests = append(rules[i].Tests, more...)
	}
	return rules
}

func prefixList(prefixes []netip.Prefix) []profile.Address {
	list := make([]profile.Address, len(prefixes))
	for i, prefix := range prefixes {
		list[i] = profile.Address{Prefix: prefix.Masked()}
	}
	return list
}

func portList(ports ...uint16) []profile.PortRange {
	list := make([]profile.PortRange, len(ports))
	for i, port := range ports {
		list[i] = profile.PortRange{From: port, To: port}
	}
	return list
}
