//go:build linux

package apply

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// rerouting says which packets may take another way when one version's links, routes, route rules and sysctls become the other's.
func rerouting(before, after *wanted) compile.Rerouting {
	var r compile.Rerouting
	addRoutes(&r, before.routing.Routes, after.routing.Routes)
	for _, rule := range inOneOnly(before.routing.Rules, after.routing.Rules) {
		r.Steps++
		r.Traffic = append(r.Traffic, selectedBy(rule))
	}
	addLinks(&r, before.routing.Links, after.routing.Links)
	addLinks(&r, after.routing.Links, before.routing.Links)
	for _, setting := range inOneOnly(before.sysctls, after.sysctls) {
		addSysctl(&r, setting)
	}
	return r
}

// addRoutes counts routes to separate destinations as one step, since no packet meets two of them.
func addRoutes(r *compile.Rerouting, before, after []routing.Route) {
	type place struct {
		to     netip.Prefix
		table  profile.Table
		metric uint32
	}
	places := map[place]bool{}
	var destinations []netip.Prefix
	for _, route := range inOneOnly(before, after) {
		if p := (place{route.To, route.Table, route.Metric}); !places[p] {
			places[p] = true
			destinations = append(destinations, route.To)
		}
	}
	if len(destinations) == 0 {
		return
	}
	r.Steps++
	r.Traffic = append(r.Traffic, profile.Conditions{To: addressList(destinations...), ToLocal: new(false)})
	slices.SortFunc(destinations, netip.Prefix.Compare)
	for i := 1; i < len(destinations); i++ {
		if destinations[i-1].Overlaps(destinations[i]) {
			r.Steps++
			return
		}
	}
}

func selectedBy(rule routing.Rule) profile.Conditions {
	family := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	if rule.IPv6 {
		family = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	selected := profile.Conditions{From: addressList(family), To: addressList(family), ToLocal: new(false)}
	if rule.Not {
		return selected
	}
	if rule.From.IsValid() {
		selected.From = addressList(rule.From)
	}
	if rule.To.IsValid() {
		selected.To = addressList(rule.To)
	}
	if rule.Mark.Mask != 0 {
		selected.Mark = []profile.Mark{rule.Mark}
	}
	return selected
}

// addLinks adds the traffic of each of one version's links that the other lacks, or describes in another way.
func addLinks(r *compile.Rerouting, links, others []routing.Link) {
	for _, link := range links {
		var other routing.Link
		if i := slices.IndexFunc(others, func(l routing.Link) bool { return l.Name == link.Name }); i >= 0 {
			other = others[i]
		}
		if !reflect.DeepEqual(link.Device, other.Device) || link.Master != other.Master {
			r.Steps++
			r.Traffic = append(r.Traffic, profile.Conditions{Out: []profile.Interface{profile.Interface(link.Name)}})
		}
		if len(link.Addresses) > 0 && !slices.Equal(link.Addresses, other.Addresses) {
			r.Steps++
			r.Traffic = append(r.Traffic, profile.Conditions{To: addressList(link.Addresses...)})
		}
	}
}

func addSysctl(r *compile.Rerouting, setting sysctl.Setting) {
	switch path := setting.Path; {
	case path == "net/ipv4/ip_forward" || strings.HasSuffix(path, "/forwarding"):
		r.Steps++
		r.Forwarded = true
	case strings.HasPrefix(path, "net/ipv4/conf/") || strings.HasPrefix(path, "net/ipv6/conf/"):
		// Such as rp_filter, route_localnet and disable_ipv6, which can stop or admit any packet.
		r.Steps++
		r.Traffic = append(r.Traffic, profile.Conditions{})
	}
}

// inOneOnly gives the values that are in one of two lists and not in the other.
func inOneOnly[V comparable](a, b []V) []V {
	const inA, inB = 1, 2
	found := make(map[V]int, len(a))
	for _, value := range a {
		found[value] |= inA
	}
	for _, value := range b {
		found[value] |= inB
	}
	return slices.DeleteFunc(slices.Concat(a, b), func(value V) bool { return found[value] == inA|inB })
}

func addressList(prefixes ...netip.Prefix) []profile.Address {
	list := make([]profile.Address, len(prefixes))
	for i, prefix := range prefixes {
		list[i] = profile.Address{Prefix: prefix.Masked()}
	}
	return list
}
