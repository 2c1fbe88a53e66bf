package compile

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The most that the Services of all of a pod's rules may come to.
const maxServiceAddresses, maxServiceRules = 20_000, 2_000

// destination is one way to a port of a Service: by its cluster IP, or straight to an endpoint.
type destination struct {
	protocol profile.Protocol // zero, like the ports, for every one
	to       netip.AddrPort
	// port is the Service's, which is the one that a rule names.
	port uint16
}

// toServices narrows compiled rules to where some Services lead. One that is not known yet leads nowhere.
func (c *compiler) toServices(matching []ruleset.Rule, names []profile.ServiceName) []ruleset.Rule {
	var destinations []destination
	for _, name := range names {
		service, _ := payload.FindService(c.facts.Services, name)
		for _, port := range service.Ports {
			for _, addr := range service.ClusterIPs {
				destinations = append(destinations, destination{port.Protocol, netip.AddrPortFrom(addr, port.Port), port.Port})
			}
			for _, endpoint := range port.Endpoints {
				destinations = append(destinations, destination{port.Protocol, endpoint, port.Port})
			}
		}
	}
	destinations = slices.DeleteFunc(destinations, func(d destination) bool { return !ruleset.Learnable(d.to.Addr()) })
	rules := c.toDestinations(matching, destinations)
	c.services = c.services.Plus(payload.Size{Rules: len(rules), Addresses: len(destinations)})
	if c.services.Addresses > maxServiceAddresses || c.services.Rules > maxServiceRules {
		c.err = cmp.Or(c.err, errors.Errorf("the pod's Services come to more than %d addresses or %d ports: name fewer, or accept their CIDRs", maxServiceAddresses, maxServiceRules))
		return nil
	}
	return rules
}

// target is what the destinations of one rule share.
type target struct {
	family   ruleset.Family
	protocol profile.Protocol
	port     uint16
}

func (t target) compare(other target) int {
	return cmp.Or(cmp.Compare(t.family, other.family), cmp.Compare(t.protocol, other.protocol), cmp.Compare(t.port, other.port))
}

// toDestinations replaces what rules ask of the protocol, address and port by the destinations that have it.
func (c *compiler) toDestinations(matching []ruleset.Rule, destinations []destination) (rules []ruleset.Rule) {
	for _, base := range matching {
		addresses := map[target][]netip.Addr{}
		for _, d := range destinations {
			if family := ruleset.FamilyOf(d.to.Addr()); slices.Contains(c.families(), family) && base.Family.Covers(family) && d.meets(base) {
				key := target{family, d.protocol, d.to.Port()}
				addresses[key] = append(addresses[key], d.to.Addr())
			}
		}
		for _, key := range slices.SortedFunc(maps.Keys(addresses), target.compare) {
			rule := with(without(base, ruleset.To), ruleset.Test{Field: ruleset.To, Addresses: merged(facts.Hosts(addresses[key]))})
			rule.Family = key.family
			if key.protocol != 0 {
				port := ruleset.Test{Field: ruleset.Port, Protocols: []profile.Protocol{key.protocol}, Spans: portSpans(portList(key.port))}
				rule = with(without(rule, ruleset.Proto, ruleset.Port), port)
			}
			rules = append(rules, rule)
		}
	}
	return rules
}

func (d destination) meets(rule ruleset.Rule) bool {
	packet := ruleset.Packet{Proto: d.protocol, To: netip.AddrPortFrom(d.to.Addr(), d.port)}
	return !slices.ContainsFunc(rule.Tests, func(t ruleset.Test) bool {
		switch {
		case t.Field == ruleset.To:
			return !t.Holds(packet)
		case d.protocol == 0:
			return false
		case t.Field == ruleset.Proto || t.Field == ruleset.Port:
			return !t.Holds(packet)
		}
		return !t.Not && len(t.Protocols) > 0 && !slices.Contains(t.Protocols, d.protocol)
	})
}
