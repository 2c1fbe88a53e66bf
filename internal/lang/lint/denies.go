package lint

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// nameserver is an address, and the queries that go to it.
type nameserver struct {
	address profile.Address
	what    string
	queries []matchset.Box
}

func nameserversAt(what string, addresses ...profile.Address) (servers []nameserver) {
	for _, address := range addresses {
		servers = append(servers, nameserver{address, what, queriesTo([]profile.Address{address})})
	}
	return servers
}

var (
	// Common installers put the cluster's DNS at the tenth address of their range for Services.
	usualNameservers = sync.OnceValue(func() []nameserver {
		return nameserversAt("where many clusters have their DNS",
			cidrs("10.96.0.10/32", "10.0.0.10/32", "10.43.0.10/32", "10.100.0.10/32", "172.20.0.10/32", "172.30.0.10/32")...)
	})
	podNameservers = sync.OnceValue(func() []nameserver {
		return nameserversAt("the pod's DNS", profile.Address{Variable: profile.Nameservers})
	})
)

// Denies warns of an egress rule that denies more or less than its author likely meant: the cluster's DNS too, or all
// of one family and not the other. With no nameservers it goes by the usual ones.
func Denies(spec *profile.Spec, nameservers []netip.Addr) finding.List {
	var l linter
	if filter := spec.Filter.Egress; filter != nil && !filter.Audits() {
		l.deniedDNS(spec, nameservers)
		l.oneFamily(filter)
	}
	return l.warnings
}

func (l *linter) deniedDNS(spec *profile.Spec, nameservers []netip.Addr) {
	if translatesDNS(spec) || passesDNS(spec.Filter.Egress) {
		return
	}
	var servers []nameserver
	for _, addr := range nameservers {
		servers = append(servers, nameserversAt("the nameserver", profile.Address{Prefix: netip.PrefixFrom(addr, addr.BitLen())})...)
	}
	if len(servers) == 0 {
		servers = usualNameservers()
	}
	servers = slices.Concat(servers, podNameservers())
	for i, rule := range spec.Filter.Egress.Rules {
		if len(servers) == 0 || tooLong(rule.Match) {
			return
		}
		boxes := boxesOf(rule.Match)
		if rule.Action == profile.Accept {
			servers = slices.DeleteFunc(servers, func(server nameserver) bool { return overlaps(boxes, server.queries) })
			continue
		}
		// A rule that names ports is meant for DNS if it covers it, and one with no address is the filter's default.
		if len(rule.Ports) > 0 || len(rule.To) == 0 {
			continue
		}
		for _, server := range servers {
			if slices.ContainsFunc(server.queries, func(query matchset.Box) bool { return !anyCovers(boxes, &query) }) {
				continue
			}
			l.warn(egressRule(i), "covers %s, %s, so the app could look up no name: narrow it, or pass DNS first, as podplumb.io/egress-allow does, "+
				"and in a profile the rule {action: accept, to: [$nameservers], proto: [udp, tcp], ports: [53]}", server.address, server.what)
			return
		}
	}
}

func (l *linter) oneFamily(filter *profile.Filter) {
	if denies(filter.Default) {
		return
	}
	var closed []matchset.Family
	var path string
	for _, family := range matchset.Families {
		all := matchset.All(family)
		i := slices.IndexFunc(filter.Rules, func(r profile.FilterRule) bool {
			return denies(r.Action) && !tooLong(r.Match) && anyCovers(matchset.Of(r.Match, family), &all)
		})
		if i >= 0 {
			closed = append(closed, family)
			path = egressRule(i)
		}
	}
	if len(closed) == 1 {
		open := matchset.IPv4 + matchset.IPv6 - closed[0]
		l.warn(path, "denies all of %s, and leaves %s open in a pod that has it: to close both, add %s", closed[0], open, open.Everywhere())
	}
}

func egressRule(index int) string { return fmt.Sprintf("spec.filter.egress.rules[%d]", index) }
