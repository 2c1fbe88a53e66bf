//go:build linux

package resolve

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// mayWait is false for an uplink, which was there from the start: what it lacks is a mistake.
func (r *resolver) mayWait(link string) bool {
	return r.WaitForLinks && !slices.Contains(r.Facts.Uplink.All(), link)
}

func (r *resolver) routes(route profile.Route) []routing.Route {
	var routes []routing.Route
	for _, ipv6 := range r.families() {
		via, hasVia := r.one(ipv6, route.Via)
		src, hasSrc := r.one(ipv6, route.Src)
		destinations := r.prefixes(ipv6, route.To)
		if !hasVia || !hasSrc {
			// With no $gateway in a family, there is no CNI's gateway for its traffic to take instead.
			if len(destinations) > 0 && route.To.Variable == "" && !route.Optional && (hasVia || route.Via.Variable != profile.Gateway) {
				routes = append(routes, routing.Route{To: destinations[0], Type: profile.RouteUnreachable, Table: route.Table, Metric: route.Metric})
			}
			continue
		}
		dev := route.Dev
		if dev == "" && route.Via.Variable == profile.Gateway {
			dev = profile.Uplink // an IPv6 gateway is often link-local, and so means nothing without its link
		}
		if route.Type == profile.RouteLocal {
			dev = "lo"
		}
		name := r.name(ipv6, dev)
		if name == "" && via.Is6() && via.IsLinkLocalUnicast() {
			r.fail("%s is link-local: name its link with dev", via)
		}
		for _, to := range destinations {
			routes = append(routes, routing.Route{
				To: to, Type: route.Type, Via: via, Dev: name, Src: src, Table: route.Table, Metric: route.Metric,
				MTU: int(route.MTU), Onlink: route.Onlink, Optional: route.Optional, MayWait: r.mayWait(name),
			})
		}
	}
	return routes
}

// LikeDefaultRoutes gives each route through a default route's gateway what that route has: its MTU, which may be
// all that leaves room for the CNI's tunnel, and its word that the gateway is on the link.
func LikeDefaultRoutes(routes []routing.Route, links []routing.Link, known facts.Facts) {
	for _, first := range known.Routes {
		if first.To.Bits() != 0 || !first.Via.IsValid() {
			continue
		}
		for _, link := range links {
			if link.Name == first.Dev && link.MTU != 0 && link.MTU <= first.MTU {
				first.MTU = 0 // the link's is enough
			}
		}
		for i, route := range routes {
			if route.Via == first.Via && (route.Dev == "" || route.Dev == first.Dev) {
				routes[i].MTU = cmp.Or(route.MTU, first.MTU)
				routes[i].Onlink = route.Onlink || first.Onlink
				if first.Onlink {
					routes[i].Dev = first.Dev
				}
			}
		}
	}
}

func (r *resolver) rules(rule profile.RouteRule, origin routing.Origin) []routing.Rule {
	var rules []routing.Rule
	for _, ipv6 := range r.families() {
		sources := r.selectors(ipv6, rule.From)
		destinations := r.selectors(ipv6, rule.To)
		if len(rules)+len(sources)*len(destinations) > profile.MaxRules {
			r.fail("each from with each to makes more than %d rules: mark the packets, and match the mark", profile.MaxRules)
			return nil
		}
		if rule.Not && len(sources)*len(destinations)*len(r.names(rule.In))*len(r.names(rule.Out)) > 1 {
			r.fail(profile.NotOfSeveral)
		}
		base := routing.Rule{IPv6: ipv6, Priority: rule.Priority, Table: rule.Table, Origin: origin, ShortestPrefix: rule.ShortestPrefix()}
		if rule.Not && rule.Covers(ipv6) && len(sources)*len(destinations) == 0 {
			rules = append(rules, base) // a variable with no address in this family leaves out no packet
		}
		base.Mark = rule.Mark
		base.Not = rule.Not
		for _, base.From = range sources {
			for _, base.To = range destinations {
				rules = append(rules, r.onEachLink(rule, base)...)
			}
		}
	}
	return rules
}

// onEachLink repeats resolved for each link that the rule's in and out stand for.
func (r *resolver) onEachLink(rule profile.RouteRule, resolved routing.Rule) []routing.Rule {
	var rules []routing.Rule
	for _, resolved.In = range r.names(rule.In) {
		for _, resolved.Out = range r.names(rule.Out) {
			rules = append(rules, resolved)
		}
	}
	return rules
}

// selectors gives a rule's list in one family, with the zero Prefix for every address.
func (r *resolver) selectors(ipv6 bool, addresses []profile.Address) []netip.Prefix {
	prefixes := r.prefixes(ipv6, addresses...)
	if len(addresses) == 0 || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		return []netip.Prefix{{}}
	}
	return prefixes
}
