package compile

import (
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The kernel does not translate a packet that conntrack calls invalid, such as a segment outside the TCP window, or
// the FIN of a connection that it has forgotten. Let through, it leaves with an address that NAT was to hide, or reaches
// a port with no such connection, whose reset ends the real one. The guards drop those that NAT was meant for, and no others.

const invalid = "invalid"

func (c *compiler) guards(dnatIn, dnatOut, snat ruleset.Section) []ruleset.Section {
	return []ruleset.Section{
		guard(ruleset.GuardIn, untranslated(own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}), dnatIn)),
		guard(ruleset.GuardOut, untranslated(nil, dnatOut)),
		guard(ruleset.GuardSNAT,
			untranslated(own(ruleset.Test{Field: ruleset.Out, Interfaces: loopback}), snat),
			c.strayReplies(ruleset.DNATIn, inboundDNAT),
			c.strayReplies(ruleset.DNATOut, outboundDNAT),
			c.strayResets()),
	}
}

// guard makes a section in which only invalid packets meet the lists.
func guard(stage ruleset.Stage, lists ...[]ruleset.Rule) ruleset.Section {
	section := ruleset.Section{Stage: stage}
	lists = slices.DeleteFunc(lists, func(list []ruleset.Rule) bool { return len(list) == 0 })
	if len(lists) > 0 {
		section.Head = []ruleset.Rule{divert(invalid, ruleset.Test{Field: ruleset.State, States: []profile.State{profile.StateInvalid}})}
		section.Branches = []ruleset.Branch{{Name: invalid, Lists: lists}}
	}
	return section
}

func guardOrigin(rule ruleset.Origin) ruleset.Origin {
	return ruleset.Origin{Source: rule.Source, Path: "invalid packets of " + rule.Path}
}

// untranslated is a NAT list that drops where it would translate.
func untranslated(exempt []ruleset.Rule, nat ruleset.Section) []ruleset.Rule {
	if len(translations(nat)) == 0 {
		return nil
	}
	rules := exempt
	for _, rule := range slices.Concat(nat.Lists...) {
		rule.Origin = guardOrigin(rule.Origin)
		if rule.Action.Verb != ruleset.Pass {
			rule.Action = drop
		}
		rules = append(rules, rule)
	}
	return rules
}

// strayReplies drops the segments from a DNAT rule's target, which would leave under the target's own address or port.
func (c *compiler) strayReplies(stage ruleset.Stage, pick func(*profile.Spec) []profile.NATRule) []ruleset.Rule {
	return c.forTranslatedTCP(stage, pick, func(from ruleset.Origin, rule profile.NATRule) []ruleset.Rule {
		reply := profile.Conditions{Proto: tcp, To: rule.From, Ports: rule.SourcePorts, SourcePorts: rule.Ports}
		if rule.Target.Port != 0 {
			reply.SourcePorts = portList(rule.Target.Port)
		}
		if rule.Action == profile.NATRedirect {
			return c.implicit(from, reply, drop, fromLocal)
		}
		reply.From = []profile.Address{rule.Target.Address}
		return c.implicit(from, reply, drop)
	})
}

// strayResets drops the kernel's answer to an invalid reply of a translated connection: that reply stays addressed to the pod, which has no socket for it.
func (c *compiler) strayResets() []ruleset.Rule {
	reset := ruleset.Test{Field: ruleset.RST, Protocols: tcp}
	return c.forTranslatedTCP(ruleset.SNAT, sourceNAT, func(from ruleset.Origin, rule profile.NATRule) []ruleset.Rule {
		return c.implicit(from, profile.Conditions{To: rule.To, Ports: rule.Ports, Out: rule.Out}, drop, reset, fromLocal, noOwner)
	})
}

// forTranslatedTCP joins what derive gives for each rule of a NAT list that can translate TCP.
func (c *compiler) forTranslatedTCP(stage ruleset.Stage, pick func(*profile.Spec) []profile.NATRule, derive func(ruleset.Origin, profile.NATRule) []ruleset.Rule) []ruleset.Rule {
	section := joined(c, stage, pick, func(source profile.Source, i int, rule profile.NATRule) []ruleset.Rule {
		if rule.Action == profile.NATSkip || rule.Action == profile.NATTProxy || !c.takesTCP(rule.Match) {
			return nil
		}
		return derive(guardOrigin(origin(source, stage, i, "")), rule)
	})
	return slices.Concat(section.Lists...)
}

// takesTCP reports whether a match's protocols, and its fields of their headers, leave it any TCP packet.
func (c *compiler) takesTCP(match profile.Match) bool {
	m := &matcher{compiler: c, family: ruleset.IPv4}
	m.narrow(tcp)
	m.transport(match.Conditions, match.Exempt())
	return !m.never
}
