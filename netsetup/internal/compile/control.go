package compile

import (
	"math"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file holds the rules that pass the agent's own connections.

var controlOrigin = ruleset.Origin{Path: "agent channel"}

func (c *compiler) controlMark() profile.Mark {
	return profile.Mark{Value: c.facts.Control.Mark, Mask: math.MaxUint32}
}

// hasControl wants both parts: a zero mark would match the app's sockets too.
func (c *compiler) hasControl() bool { return c.facts.Control.Mark != 0 && c.facts.Control.Port != 0 }

// A service is what the agent may connect to. No address is part of it: the server's changes when its Service is made
// anew, and a load balancer that works on sockets shows netfilter that of a backend.
type service struct {
	protocols []profile.Protocol
	port      uint16
}

func (c *compiler) controlServices() []service {
	if !c.hasControl() {
		return nil
	}
	services := []service{{tcp, c.facts.Control.Port}, {dnsProtocols, facts.DNSPort}}
	if port := c.facts.Control.PodPort; port != 0 {
		services = append(services, service{tcp, port})
	}
	return services
}

func (c *compiler) toService(s service, action ruleset.Action) []ruleset.Rule {
	return c.implicit(controlOrigin, profile.Conditions{Proto: s.protocols, Ports: portList(s.port), Mark: []profile.Mark{c.controlMark()}}, action)
}

func (c *compiler) control(action ruleset.Action) (rules []ruleset.Rule) {
	for _, s := range c.controlServices() {
		rules = append(rules, c.toService(s, action)...)
	}
	return rules
}

func (c *compiler) controlReplies() (rules []ruleset.Rule) {
	tagged := ruleset.Test{Field: ruleset.ConnMark, Marks: []profile.Mark{c.controlMark()}}
	for _, s := range c.controlServices() {
		rules = append(rules, c.implicit(controlOrigin, profile.Conditions{Proto: s.protocols, SourcePorts: portList(s.port)}, pass, isReply, tagged)...)
	}
	return rules
}

// keptFromNAT gives the rules that keep every owner's DNAT, above all a mesh's redirect, off the agent's connections.
// A pass would end only our own chain. A translation to the same port changes nothing, and ends them all: the kernel
// sets up NAT once for a connection (nf_nat_inet_fn in net/netfilter/nf_nat_core.c).
func (c *compiler) keptFromNAT(stage ruleset.Stage) (rules []ruleset.Rule) {
	toItself := func(port uint16) ruleset.Action { return ruleset.Action{Verb: ruleset.SetDest, Port: port} }
	if stage == ruleset.DNATIn {
		return c.toChallenge(toItself(c.facts.ChallengePort))
	}
	if stage == ruleset.DNATOut {
		for _, s := range c.controlServices() {
			rules = append(rules, c.toService(s, toItself(s.port))...)
		}
	}
	return rules
}

var challengeOrigin = ruleset.Origin{Path: "bootstrap challenge"}

func (c *compiler) challenge() []ruleset.Rule { return c.toChallenge(pass) }

func (c *compiler) toChallenge(action ruleset.Action) []ruleset.Rule {
	if c.facts.ChallengePort == 0 {
		return nil
	}
	return c.implicit(challengeOrigin, profile.Conditions{Proto: tcp, Ports: portList(c.facts.ChallengePort), ToLocal: new(true)}, action)
}

func (c *compiler) challengeReplies() []ruleset.Rule {
	if c.facts.ChallengePort == 0 {
		return nil
	}
	return c.implicit(challengeOrigin, profile.Conditions{Proto: tcp, SourcePorts: portList(c.facts.ChallengePort)}, pass, isReply)
}
