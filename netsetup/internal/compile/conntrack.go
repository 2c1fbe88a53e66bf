package compile

import (
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file holds the stages that come before connection tracking.

func (c *compiler) conntrack(stage ruleset.Stage, pick func(*profile.Spec) []profile.ConntrackRule) ruleset.Section {
	return joined(c, stage, pick, func(source profile.Source, i int, rule profile.ConntrackRule) []ruleset.Rule {
		action := pass
		if rule.Untracked {
			action.Verb = ruleset.Untrack
		} else if *rule.Zone != 0 {
			action = ruleset.Action{Verb: ruleset.SetZone, Zone: *rule.Zone}
		}
		return c.rule(stage, origin(source, stage, i, rule.Name), rule.Match, always(action))
	})
}

// keptTracked leaves the agent's connections as they are. No packet is known as a reply yet, so addresses and ports must do.
func (c *compiler) keptTracked(stage ruleset.Stage) []ruleset.Rule {
	if stage == ruleset.ConntrackOut {
		rules := c.control(pass)
		if port := c.facts.ChallengePort; port != 0 {
			rules = append(rules, c.implicit(challengeOrigin, profile.Conditions{Proto: tcp, SourcePorts: portList(port)}, pass)...)
		}
		return rules
	}
	// What the pod sends to itself has met the outbound rules.
	rules := slices.Concat(own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}), c.challenge())
	if server := c.facts.Control; c.hasControl() && len(server.Addresses) > 0 {
		replies := profile.Conditions{From: prefixList(facts.Hosts(server.Addresses)), Proto: tcp, SourcePorts: portList(server.Port)}
		rules = append(rules, c.implicit(controlOrigin, replies, pass)...)
	}
	return rules
}

// ownAnswers keeps the agent's NXDOMAIN out of conntrack, where it would pass for a connection that the server opened.
func (c *compiler) ownAnswers() []ruleset.Rule {
	if !c.listsLookups() {
		return nil
	}
	marked := profile.Conditions{Mark: []profile.Mark{{Value: ruleset.OwnAnswerMark, Mask: math.MaxUint32}}}
	return c.implicit(dnsOrigin, marked, ruleset.Action{Verb: ruleset.Untrack})
}
