//go:build linux

package converge

import (
	"math"
	"net/netip"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A profile or a VPN client may take the pod's default route, and with it the way to undo that by an edit. So the
// first way to the server is kept in a table of its own, for the agent's marked sockets.
const (
	serverTable = 15700157
	// wg-quick adds its rules just ahead of the first one, and needs room there to get their order right.
	serverRulePriority = 157
)

func findServerRoutes(router *routing.Router, addresses []netip.Addr) (routes []facts.ServerRoute, _ error) {
	for _, addr := range addresses {
		route, found, err := router.Lookup(addr)
		if err != nil {
			return nil, err
		}
		if found {
			routes = append(routes, facts.ServerRoute{To: addr, Via: route.Via, Dev: route.Dev})
		}
	}
	return routes, nil
}

func keepServerRoutes(config *routing.Config, known facts.Facts) {
	mark := profile.Mark{Value: known.Control.Mark, Mask: math.MaxUint32}
	for _, way := range known.ServerRoutes {
		to := netip.PrefixFrom(way.To, way.To.BitLen())
		config.Routes = append(config.Routes, routing.Route{To: to, Via: way.Via, Dev: way.Dev, Table: serverTable, MayWait: true})
		config.Rules = append(config.Rules, routing.Rule{IPv6: way.To.Is6(), Priority: serverRulePriority, To: to, Mark: mark, Table: serverTable})
	}
}

// ServerRoutes gives the ways to the server that the first Apply found.
func (n *Namespace) ServerRoutes() []facts.ServerRoute { return n.state.Facts.ServerRoutes }
