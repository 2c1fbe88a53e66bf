//go:build linux

package routing

import (
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// A socket or a tunnel that is bound to a link passes over the routes through other links: that is how a tunnel's
// own packets stay out of the tunnel. IPv6 passes over the guards of those routes too, but IPv4 does not.
// So in IPv4 what is bound to an uplink gets a table with that link's routes, and no guards.
const (
	boundTable profile.Table = 15700158
	// boundRulePriority is the last before the main table's.
	boundRulePriority = 32765
)

func (s *snapshot) forBoundSockets(wanted []Route, guards map[destination]Route) (routes []Route, rules []Rule) {
	var main []Route
	uplinks := map[string]bool{}
	for _, route := range wanted {
		if route.Table == profile.MainTable && !route.ipv6() {
			route.Dev = s.linkOf(route)
			main = append(main, route)
		}
	}
	asked := len(main)
	for _, route := range s.routes {
		if !route.ours && route.Table == profile.MainTable && !route.ipv6() && (route.stops() || route.raw.Type == unix.RTN_UNICAST) {
			main = append(main, route.Route)
			if route.To.Bits() == 0 && route.Via.IsValid() {
				uplinks[route.Dev] = true
			}
		}
	}
	for i, link := range slices.Sorted(maps.Keys(uplinks)) {
		blocked := slices.ContainsFunc(main[:asked], func(route Route) bool {
			_, guarded := guards[route.destination()]
			return guarded && route.Dev != link
		})
		if blocked {
			routes = append(routes, routesThrough(link, main, uint32(i))...)
			rules = append(rules, Rule{Priority: boundRulePriority, Out: link, Table: boundTable})
		}
	}
	return routes, rules
}

// routesThrough copies the best route to each destination that a socket bound to link can take.
// The links share a table, so each has a metric of its own.
func routesThrough(link string, main []Route, metric uint32) []Route {
	var routes []Route
	index := map[netip.Prefix]int{}
	for _, route := range main {
		if route.Dev != link && route.Type == "" {
			continue
		}
		if i, seen := index[route.To]; !seen {
			index[route.To] = len(routes)
			routes = append(routes, route)
		} else if route.Metric < routes[i].Metric {
			routes[i] = route
		}
	}
	routes = withoutRepeats(routes)
	for i := range routes {
		routes[i].Table = boundTable
		routes[i].Metric = metric
		routes[i].Optional = true
		routes[i].siteScope = false
		routes[i].hasLinksMTU = false
	}
	return routes
}

// withoutRepeats leaves out the routes that say only what the default route does, such as a VPN client's to its server.
func withoutRepeats(routes []Route) []Route {
	i := slices.IndexFunc(routes, func(r Route) bool { return r.To.Bits() == 0 && r.Via.IsValid() })
	if i < 0 {
		return routes
	}
	gateway := routes[i].Via
	others := slices.DeleteFunc(slices.Clone(routes), func(r Route) bool { return r.Via == gateway })
	return slices.DeleteFunc(routes, func(r Route) bool {
		return r.Via == gateway && r.To.Bits() > 0 && !slices.ContainsFunc(others, func(other Route) bool { return other.To.Contains(r.To.Addr()) })
	})
}
