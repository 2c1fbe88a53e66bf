//go:build linux

package routing

import (
	"cmp"
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The kernel deletes a route with its link or its address, and IPv6 passes over one whose gateway does not answer.
// The traffic would then take the next best route, usually the CNI's default. So behind each route that is not
// optional stands a guard: an unreachable route to the same destination, which depends on no link.

// layout is a Config as the kernel is to hold it at this moment.
type layout struct {
	links []Link
	// routes and rules are the Config's, and then those for bound sockets.
	routes []Route
	rules  []Rule
	// asked counts those of routes that are the Config's.
	asked  int
	guards map[destination]Route
	copies map[bool]copies // by whether they are IPv6
}

func (s *snapshot) layout(c Config) layout {
	l := layout{links: c.Links, routes: slices.Clone(c.Routes), asked: len(c.Routes), guards: map[destination]Route{}, copies: map[bool]copies{}}
	for _, rule := range c.Rules {
		l.rules = append(l.rules, rule.plain())
	}
	if c.read != nil {
		l.guards = c.read.guards
		for _, ipv6 := range []bool{false, true} {
			l.copies[ipv6] = copies{wanted: ofFamily(c.read.copies, ipv6), actual: ofFamily(s.copies, ipv6)}
		}
		return l
	}
	ours := map[destination][]Route{}
	for i, route := range l.routes {
		l.routes[i].siteScope = !route.Optional && route.Via.Is4() && route.To.Bits() == 0
		ours[route.destination()] = append(ours[route.destination()], route)
	}
	theirs := map[destination][]uint32{}
	for _, route := range s.routes {
		if !route.ours && ours[route.destination()] != nil {
			theirs[route.destination()] = append(theirs[route.destination()], route.Metric)
		}
	}
	for at, routes := range ours {
		if guard, needed := guardOf(routes, theirs[at]); needed {
			l.guards[at] = guard
		}
	}
	boundRoutes, boundRules := s.forBoundSockets(c.Routes, l.guards)
	l.routes = append(l.routes, boundRoutes...)
	l.rules = append(l.rules, boundRules...)
	l.copies[false] = s.planCopies(false, c, boundRules)
	l.copies[true] = s.planCopies(true, c, nil)
	return l
}

// guardOf places the guard of our routes to one destination, given the metrics of other owners' routes to it.
// It goes behind as many of ours as it can, so that they still stand in for each other, and ahead of theirs.
func guardOf(ours []Route, theirs []uint32) (guard Route, needed bool) {
	ours = slices.SortedFunc(slices.Values(ours), func(a, b Route) int { return cmp.Compare(a.Metric, b.Metric) })
	first := slices.IndexFunc(ours, func(r Route) bool { return !r.Optional })
	if first < 0 {
		return Route{}, false
	}
	var last Route
	for _, route := range ours[first:] {
		next := route.slot().metric
		if slices.ContainsFunc(theirs, func(m uint32) bool { return m >= ours[first].slot().metric && m < next }) {
			break
		}
		if route.Type != "" { // which depends on no link either
			return Route{}, false
		}
		last = route
	}
	guard = Route{To: last.To, Type: profile.RouteUnreachable, Table: last.Table, Metric: last.slot().metric}
	if last.ipv6() && !mustShareMetric(last, theirs) {
		guard.Metric++
	}
	return guard, true
}

// mustShareMetric reports whether an IPv6 guard needs its route's own metric, and not the next. When a gateway fails,
// the kernel takes the route of the highest preference among all later metrics, which could be another owner's: see
// find_rr_leaf in https://github.com/torvalds/linux/blob/master/net/ipv6/route.c.
func mustShareMetric(route Route, theirs []uint32) bool {
	metric := route.slot().metric
	return metric == math.MaxUint32 || slices.Contains(theirs, metric+1) || len(theirs) > 0 && route.Via.IsValid() && kernelHasPreferences()
}

func kernelHasPreferences() bool {
	return sysctl.Proc.Exists(sysctl.Setting{Path: "net/ipv6/conf/all/accept_ra_rtr_pref"})
}

// guardHolds reports whether a guard is in its slot, with no route of another owner's ahead of it.
func guardHolds(rivals []kernelRoute, guard Route) bool {
	at := slices.IndexFunc(rivals, func(r kernelRoute) bool { return r.ours && r.satisfies(guard) })
	return at >= 0 && (guard.ipv6() || !slices.ContainsFunc(rivals[:at], isTheirs))
}

// sharesSlot reports whether a route's guard has the route's own metric.
func (l layout) sharesSlot(route Route) bool {
	guard, guarded := l.guards[route.destination()]
	return guarded && guard.slot() == route.slot()
}
