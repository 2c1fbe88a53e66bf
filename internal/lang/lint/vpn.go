package lint

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// cniLink matches the names that CNIs give their links.
var cniLink = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(eth|net)\d+$`) })

// Alone gives the warnings for a profile that would be a pod's only source. It is for one that no pod is seen to use.
func Alone(source profile.Source) finding.List {
	var l linter
	if plan, err := profile.Merge(source); err == nil {
		l.source = source
		l.vpnServer(plan)
	}
	return l.warnings
}

// vpnServer finds a default route that waits for a VPN's link. Its traffic fails
// meanwhile, the VPN's own included, unless another route leads to the VPN's server.
func (l *linter) vpnServer(plan *profile.Plan) {
	for i, route := range l.source.Spec.Routes {
		if !plan.Reconcile || !isDefault(route) || route.Optional || !waitsForVPN(plan, route) || !takesAll(plan, route.Table) {
			continue
		}
		if !slices.ContainsFunc(plan.Routes, func(other profile.Route) bool { return couldServeVPN(plan, other, route) }) {
			l.warn(fmt.Sprintf("spec.routes[%d]", i), "stops all traffic while it waits for its link, so a VPN client cannot reach its server to bring that link up: "+
				"add a route to the server via $gateway, or make this one optional")
		}
		return
	}
}

// isDefault counts the two halves that stand for a default route.
func isDefault(route profile.Route) bool {
	return route.To.Variable == "" && route.To.Prefix.Bits() <= 1
}

func waitsForVPN(plan *profile.Plan, route profile.Route) bool {
	name := route.Dev
	for _, link := range plan.Links {
		reaches := slices.ContainsFunc(link.Addresses, func(a profile.LinkAddress) bool { return a.Prefix.Contains(route.Via.Prefix.Addr()) })
		if link.Name == route.Dev || route.Dev == "" && reaches {
			if link.Type != "" {
				return false
			}
			name = link.Name
		}
	}
	if route.Type != "" {
		return false
	}
	if name == "" {
		// Only a container with NET_ADMIN could make the link that this gateway is on.
		return route.Via.Prefix.IsValid() && len(plan.NetAdmin) > 0
	}
	return name != profile.Uplink && !cniLink().MatchString(string(name))
}

// takesAll reports whether every packet looks in a table.
func takesAll(plan *profile.Plan, table profile.Table) bool {
	return table == 0 || table == profile.MainTable || slices.ContainsFunc(plan.RouteRules, func(r profile.RouteRule) bool {
		return r.Table == table && len(r.From)+len(r.To) == 0 && r.In == "" && r.Out == "" && r.Mark.Mask == 0 && r.SuppressPrefixLength == nil
	}) && !slices.ContainsFunc(plan.RouteRules, func(r profile.RouteRule) bool { return r.Table == profile.MainTable })
}

// couldServeVPN is false for a route to a variable, which stands for the cluster's own addresses.
func couldServeVPN(plan *profile.Plan, route, waiting profile.Route) bool {
	if route.Type != "" || route.To.Variable != "" || waitsForVPN(plan, route) {
		return false
	}
	if route.Table != waiting.Table && route.Table != profile.MainTable {
		return slices.ContainsFunc(plan.RouteRules, func(r profile.RouteRule) bool { return r.Table == route.Table })
	}
	return !isDefault(route) || route.To == waiting.To
}
