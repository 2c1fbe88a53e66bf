package compile

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file passes the DNS that names need, and hands its packets to the agent.

var (
	dnsProtocols = []profile.Protocol{profile.UDP, profile.TCP}
	nameservers  = profile.Address{Variable: profile.Nameservers}
	acceptDNS    = profile.FilterRule{Name: "dns", Action: profile.Accept, Match: profile.Match{Conditions: profile.Conditions{
		To: []profile.Address{nameservers}, Proto: dnsProtocols, Ports: portList(facts.DNSPort),
	}}}
	dnsOrigin = ruleset.Origin{Path: "look-ups"}
)

// dnsForNames goes ahead of a filter's rules, whose denies often cover the nameserver.
func (c *compiler) dnsForNames(source profile.Source, filter *profile.Filter) []ruleset.Rule {
	if !slices.ContainsFunc(filter.Rules, profile.FilterRule.ByName) || reflect.DeepEqual(filter.Rules[0], acceptDNS) {
		return nil
	}
	return c.filterRule(ruleset.Egress, ruleset.Origin{Source: source.String(), Path: "DNS for hosts and services"}, acceptDNS, pass)
}

// toDNSBackends repeats rules about $nameservers for the backends that listen on another port.
func (c *compiler) toDNSBackends(matching []ruleset.Rule) []ruleset.Rule {
	var destinations []destination
	for _, backend := range c.facts.DNSBackends() {
		for _, protocol := range dnsProtocols {
			if backend.Port() != facts.DNSPort {
				destinations = append(destinations, destination{protocol, backend, facts.DNSPort})
			}
		}
	}
	return c.toDestinations(matching, destinations)
}

// toServers gives rules for the connections that were opened to DNS servers, whatever NAT has made of them since.
func (c *compiler) toServers(servers []netip.AddrPort, action ruleset.Action, more ...ruleset.Test) (rules []ruleset.Rule) {
	byPort := map[uint16][]netip.Addr{}
	var ports []uint16
	for _, server := range servers {
		if byPort[server.Port()] == nil {
			ports = append(ports, server.Port())
		}
		byPort[server.Port()] = append(byPort[server.Port()], server.Addr())
	}
	for _, port := range ports {
		match := profile.Conditions{To: prefixList(facts.Hosts(byPort[port])), Proto: dnsProtocols, Ports: portList(port)}
		rules = append(rules, c.implicit(dnsOrigin, match, action, more...)...)
	}
	return rewritten([][]ruleset.Rule{rules}, renaming(ruleset.To, ruleset.OriginalTo), renaming(ruleset.Port, ruleset.OriginalPort))[0]
}

const fromResolver = "answer of a resolver"

// answers holds the resolvers' replies until their addresses are in the sets. With no agent they pass unread.
func (c *compiler) answers() ruleset.Section {
	section := ruleset.Section{Stage: ruleset.Answers}
	if !c.learns {
		return section
	}
	servers := c.facts.DNSBackends()
	for _, resolver := range c.facts.Resolvers {
		servers = append(servers, netip.AddrPortFrom(resolver, facts.DNSPort))
	}
	// Any app can send itself an IPv6 packet from a server's address, with IPV6_FREEBIND.
	forged := own(ruleset.Test{Field: ruleset.In, Interfaces: loopback}, ruleset.Test{Field: ruleset.FromLocal, Not: true})
	section.Head = c.toServers(servers, ruleset.Action{Verb: ruleset.Divert, Branch: fromResolver}, isReply)
	section.Branches = []ruleset.Branch{{
		Name: fromResolver, Head: append(forged, ruleset.Rule{Origin: dnsOrigin, Action: ruleset.Action{Verb: ruleset.QueueOrPass}}),
	}}
	section.Lists = [][]ruleset.Rule{nil} // so that the stage stands, with its sets, where no resolver is known
	return section
}

// queries holds each query that is about to leave, whichever server it is for. With no agent none does, unless the filters only audit.
func (c *compiler) queries() ruleset.Section {
	section := ruleset.Section{Stage: ruleset.Queries}
	if !c.listsLookups() {
		return section
	}
	queue := ruleset.Action{Verb: ruleset.QueueOrPass}
	if Lookups(&profile.Plan{Sources: c.sources}, c.facts).Enforces() {
		queue.Verb = ruleset.Queue
	}
	byPort := c.implicit(dnsOrigin, profile.Conditions{Proto: dnsProtocols, Ports: portList(facts.DNSPort)}, queue)
	byOriginalPort := rewritten([][]ruleset.Rule{byPort}, renaming(ruleset.Port, ruleset.OriginalPort))[0]
	otherPorts := slices.DeleteFunc(c.facts.DNSBackends(), func(b netip.AddrPort) bool { return b.Port() == facts.DNSPort })
	toBackends := rewritten([][]ruleset.Rule{c.toServers(otherPorts, queue)}, renaming(ruleset.OriginalTo, ruleset.To), renaming(ruleset.OriginalPort, ruleset.Port))[0]
	section.Head = slices.Concat(own(ruleset.Test{Field: ruleset.Out, Interfaces: loopback}), own(isReply), c.control(pass), []ruleset.Rule{forwarded})
	section.Lists = [][]ruleset.Rule{slices.Concat(byPort, byOriginalPort, toBackends)}
	return section
}

func (c *compiler) listsLookups() bool {
	return slices.ContainsFunc(c.sources, func(s profile.Source) bool { return s.Spec.Filter.Egress.ListsLookups() })
}

// Lookups says which names a plan lets the pod look up.
func Lookups(plan *profile.Plan, known facts.Facts) ruleset.Lookups {
	lookups := ruleset.Lookups{ClusterDomain: known.ClusterDomain}
	for _, source := range plan.Sources {
		filter := source.Spec.Filter.Egress
		if !filter.ListsLookups() {
			continue
		}
		names := slices.Clone(filter.AlsoResolve)
		for _, rule := range filter.Rules {
			names = append(names, hostsOf(rule, known)...)
		}
		lookups.Filters = append(lookups.Filters, ruleset.Listed{Source: source.String(), Names: names, Audit: filter.Audits()})
	}
	return lookups
}
