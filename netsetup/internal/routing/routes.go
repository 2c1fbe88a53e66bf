//go:build linux

package routing

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Route is a route of one family.
type Route struct {
	To     netip.Prefix
	Via    netip.Addr
	Dev    string // if empty, the kernel picks the link that reaches Via
	Src    netip.Addr
	Table  profile.Table
	Metric uint32
	Onlink bool
	// MayWait skips the route, in place of failing, while its link or gateway is not there.
	MayWait bool
}

func (r Route) String() string {
	words := []string{r.To.String()}
	words = appendIf(words, r.Via.IsValid(), "via", r.Via.String())
	words = appendIf(words, r.Dev != "", "dev", r.Dev)
	words = appendIf(words, r.Src.IsValid(), "src", r.Src.String())
	words = appendIf(words, r.Table != profile.MainTable, "table", r.Table.String())
	words = appendIf(words, r.Metric != 0, "metric", strconv.FormatUint(uint64(r.Metric), 10))
	return strings.Join(appendIf(words, r.Onlink, "onlink"), " ")
}

// slot is what routes compete for. Of those in one slot the kernel uses the first.
type slot struct {
	to     netip.Prefix
	table  profile.Table
	metric uint32
}

// slot gives a route with no metric the best one, so that it goes ahead of the
// CNI's route and need not replace it. In IPv6 that is 1, since 0 stands for 1024.
func (r Route) slot() slot {
	if r.Metric == 0 && r.To.Addr().Is6() {
		return slot{r.To, r.Table, 1}
	}
	return slot{r.To, r.Table, r.Metric}
}

// satisfies reports whether a route of the same slot is the one that is wanted.
func (r Route) satisfies(wanted Route) bool {
	return r.Via == wanted.Via && r.Src == wanted.Src && r.Onlink == wanted.Onlink && (wanted.Dev == "" || r.Dev == wanted.Dev)
}

func readRoute(route netlink.Route, linkNames map[int]string) Route {
	return Route{
		To: toPrefix(route.Dst), Via: toAddr(route.Gw), Dev: linkNames[route.LinkIndex], Src: toAddr(route.Src),
		Table: profile.Table(route.Table), Metric: uint32(route.Priority), Onlink: route.Flags&unix.RTNH_F_ONLINK != 0,
	}
}

func (s *snapshot) request(r Route) *netlink.Route {
	route := &netlink.Route{
		Protocol: Protocol, Dst: toIPNet(r.To), Gw: r.Via.AsSlice(), Src: r.Src.AsSlice(),
		Table: int(r.Table), Priority: int(r.slot().metric),
	}
	if link, ok := s.links[r.Dev]; ok {
		route.LinkIndex = link.Attrs().Index
	}
	if !r.Via.IsValid() {
		route.Scope = netlink.SCOPE_LINK
	}
	if r.Onlink {
		route.Flags = unix.RTNH_F_ONLINK
	}
	return route
}

func (s *snapshot) slots() map[slot][]kernelRoute {
	slots := map[slot][]kernelRoute{}
	for _, route := range s.routes {
		slots[route.slot()] = append(slots[route.slot()], route)
	}
	return slots
}

// inForce reports whether the first of a slot's routes is the wanted one.
// Another owner's will do only where ours cannot go ahead of it.
func inForce(rivals []kernelRoute, wanted Route) bool {
	return len(rivals) > 0 && rivals[0].satisfies(wanted) && (rivals[0].ours || wanted.To.Addr().Is6())
}

// obstacle says why the kernel would refuse a route at this moment, if it would.
func (s *snapshot) obstacle(r Route) string {
	if r.Dev != "" {
		link, ok := s.links[r.Dev]
		if !ok {
			return "there is no link " + r.Dev
		}
		if link.Attrs().Flags&net.FlagUp == 0 {
			return "the link " + r.Dev + " is down"
		}
	}
	if r.Src.IsValid() && !s.hasAddress(r.Src) {
		return "no link has the address " + r.Src.String()
	}
	if !r.Via.IsValid() || r.Onlink || r.Via.Is6() && r.Via.IsLinkLocalUnicast() {
		return ""
	}
	for _, direct := range s.routes {
		if !direct.Via.IsValid() && direct.raw.Type == unix.RTN_UNICAST && direct.To.Contains(r.Via) &&
			(r.Dev == "" || r.Dev == direct.Dev) && (direct.Table == r.Table || direct.Table == profile.MainTable) {
			return ""
		}
	}
	return "no link reaches " + r.Via.String() + " directly"
}

func (s *snapshot) hasAddress(addr netip.Addr) bool {
	for a := range s.addresses {
		if a.Address.Addr() == addr {
			return true
		}
	}
	return false
}

func compareRoutes(s *snapshot, routes []Route) []podstatus.Item {
	var items []podstatus.Item
	slots := s.slots()
	for _, route := range routes {
		item := podstatus.Item{Kind: podstatus.Route, Name: route.String(), State: podstatus.InForce}
		if rivals := slots[route.slot()]; !inForce(rivals, route) {
			item.State, item.Detail = podstatus.Missing, s.obstacle(route)
			switch {
			case item.Detail != "" && route.MayWait:
				item.State = podstatus.Waiting
			case item.Detail == "" && len(rivals) > 0:
				item.State, item.Detail = podstatus.Changed, "the route in force is "+rivals[0].String()
			}
		}
		items = append(items, item)
	}
	for _, route := range s.staleRoutes(routes) {
		items = append(items, podstatus.Item{Kind: podstatus.Route, Name: route.String(), State: podstatus.Stale})
	}
	return items
}

func (s *snapshot) staleRoutes(routes []Route) []kernelRoute {
	wanted := make(map[slot]Route, len(routes))
	for _, route := range routes {
		wanted[route.slot()] = route
	}
	return slices.DeleteFunc(slices.Clone(s.routes), func(route kernelRoute) bool {
		want, ok := wanted[route.slot()]
		return !route.ours || ok && route.satisfies(want)
	})
}

func (r *Router) ensureRoutes(s *snapshot, routes []Route) error {
	slots := s.slots()
	// Direct routes come first, as one of them may be what reaches a gateway.
	for _, direct := range []bool{true, false} {
		for _, route := range routes {
			rivals := slots[route.slot()]
			if route.Via.IsValid() == direct || inForce(rivals, route) || route.MayWait && s.obstacle(route) != "" {
				continue
			}
			if err := r.tolerate(errors.Wrapf(r.addRoute(s, route, rivals), "add the route %s", route)); err != nil {
				return err
			}
			s.routes = append(s.routes, kernelRoute{Route: route, ours: true, raw: netlink.Route{Type: unix.RTN_UNICAST}})
		}
	}
	return nil
}

func (r *Router) addRoute(s *snapshot, route Route, rivals []kernelRoute) error {
	if _, ok := s.links[route.Dev]; !ok && route.Dev != "" {
		return errors.Errorf("there is no link %s: %s", route.Dev, absentLinkAdvice)
	}
	var err error
	switch {
	case len(rivals) > 0 && rivals[0].ours && len(rivals[0].raw.MultiPath) == 0 && !slices.ContainsFunc(rivals[1:], isOurs):
		err = r.handle.RouteReplace(s.request(route))
	case route.To.Addr().Is6() && len(rivals) > 0 && !rivals[0].ours:
		// IPv6 would share the traffic between the two.
		return errors.Errorf("another owner's route, %s, has the same destination and metric: give ours a lower metric", rivals[0])
	default:
		for _, rival := range rivals {
			if rival.ours {
				if err := r.deleteRoute(rival); err != nil {
					return err
				}
			}
		}
		// With neither NLM_F_EXCL nor NLM_F_APPEND, an IPv4 route goes first in its slot.
		err = r.handle.RouteAddEcmp(s.request(route))
	}
	if obstacle := s.obstacle(route); err != nil && obstacle != "" {
		return errors.Errorf("%s (%v): correct the route, or if a link that comes up later will serve it, turn on reconcile", obstacle, err)
	}
	if errors.Is(err, unix.EACCES) && route.To.Addr().Is6() {
		return errors.New(ipv6OffAdvice)
	}
	return advise(err)
}

func isOurs(route kernelRoute) bool { return route.ours }

func (r *Router) pruneRoutes(s *snapshot, routes []Route) error {
	for _, route := range s.staleRoutes(routes) {
		if err := r.deleteRoute(route); err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) deleteRoute(route kernelRoute) error {
	raw := route.raw
	raw.Flags &= unix.RTNH_F_ONLINK // the kernel refuses the flags that it reports, such as linkdown
	if err := r.handle.RouteDel(&raw); err != nil && !errors.Is(err, unix.ESRCH) {
		return errors.Wrapf(advise(err), "delete the route %s", route)
	}
	return nil
}
