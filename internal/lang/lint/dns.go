package lint

import (
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var (
	dnsPort    = profile.PortRange{From: 53, To: 53}
	dnsQueries = sync.OnceValue(func() []matchset.Box {
		return queriesTo(nil)
	})
	// A cluster's nameserver is nearly always at a private address, so a rule that passes all ports to one may be meant for it.
	privateQueries = sync.OnceValue(func() []matchset.Box {
		return queriesTo(cidrs("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "fc00::/7"))
	})
)

func queriesTo(servers []profile.Address) []matchset.Box {
	return boxesOfEach(profile.Conditions{
		To: servers, Proto: []profile.Protocol{profile.UDP}, Ports: []profile.PortRange{dnsPort}, State: []profile.State{profile.StateNew},
	})
}

// dns warns of an egress filter that denies by default and makes no exception for DNS.
func (l *linter) dns(spec *profile.Spec) {
	filter := spec.Filter.Egress
	if filter == nil || filter.Audits() || passesDNS(filter) {
		return
	}
	path := "spec.filter.egress.default"
	rules := filter.Rules
	rest := filter.Default
	if i := slices.IndexFunc(rules, func(r profile.FilterRule) bool { return reflect.ValueOf(r.Match).IsZero() }); i >= 0 {
		path, rules, rest = fmt.Sprintf("spec.filter.egress.rules[%d]", i), rules[:i], rules[i].Action
	}
	mayPass := func(r profile.FilterRule) bool {
		return r.Action == profile.Accept && (meets(r.Match, privateQueries()) || slices.Contains(r.Ports, dnsPort) && meets(r.Match, dnsQueries()))
	}
	if denies(rest) && !slices.ContainsFunc(rules, mayPass) && !translatesDNS(spec) {
		l.warn(path, "denies by default, and no rule passes the cluster's DNS: if the app looks up names, "+
			"add the rule {action: accept, to: [$nameservers], proto: [udp, tcp], ports: [53]}")
	}
}

// passesDNS is true of a filter that does so ahead of its rules, for its hosts or Services.
func passesDNS(filter *profile.Filter) bool {
	return slices.ContainsFunc(filter.Rules, profile.FilterRule.ByName)
}

// translatesDNS reports whether the filter may see a query with another address and port.
func translatesDNS(spec *profile.Spec) bool {
	return slices.ContainsFunc(spec.DNAT.Outbound, func(r profile.NATRule) bool { return r.Action != profile.NATSkip && meets(r.Match, dnsQueries()) })
}

func meets(match profile.Match, others []matchset.Box) bool {
	return tooLong(match) || overlaps(boxesOf(match), others)
}

func overlaps(boxes, others []matchset.Box) bool {
	return slices.ContainsFunc(boxes, func(box matchset.Box) bool {
		return slices.ContainsFunc(others, func(other matchset.Box) bool { return other.Overlaps(&box) })
	})
}
