package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (p *pod) Route(packet ruleset.Packet) string {
	if p.out != "" {
		return p.name(p.out)
	}
	return p.device(p.find(packet))
}

// Stop gives a route that stops the packet as the rule that it amounts to.
func (p *pod) Stop(packet ruleset.Packet) (ruleset.Rule, bool) {
	route := p.find(packet)
	if !route.Type.Stops() {
		return ruleset.Rule{}, false
	}
	rule := ruleset.Rule{Action: ruleset.Action{Verb: ruleset.Reject}}
	if route.Type == profile.RouteBlackhole {
		rule.Action.Verb = ruleset.Drop
	}
	for _, source := range p.plan.Sources {
		for i, written := range source.Spec.Routes {
			written.Table = written.InTable()
			if written == route && rule.Origin.Path == "" {
				rule.Origin = ruleset.Origin{Source: source.String(), Path: fmt.Sprintf("%s[%d]", ruleset.Routes, i), Name: string(route.Type)}
			}
		}
	}
	return rule, true
}

// find gives the route that a packet takes.
func (p *pod) find(packet ruleset.Packet) profile.Route {
	byPriority := func(a, b profile.RouteRule) int { return cmp.Compare(a.Priority, b.Priority) }
	for _, rule := range slices.SortedStableFunc(slices.Values(p.plan.RouteRules), byPriority) {
		selects := p.holds(rule.From, packet.From.Addr()) && p.holds(rule.To, packet.To.Addr()) && rule.Out == "" &&
			(rule.In == "" || p.name(rule.In) == cmp.Or(packet.In, "lo")) && packet.Mark&rule.Mark.Mask == rule.Mark.Value
		route, length := p.longest(rule.Table, packet.To.Addr())
		// The kernel suppresses no route that stops its traffic.
		found := length >= rule.ShortestPrefix() || route.Type.Stops()
		if found && selects != rule.Not && rule.Covers(packet.To.Addr().Is6()) {
			return route
		}
	}
	route, _ := p.longest(profile.MainTable, packet.To.Addr())
	return route
}

// lookUp gives the interface by which the main table reaches addr, or "".
func (p *pod) lookUp(addr netip.Addr) string {
	if route, _ := p.longest(profile.MainTable, addr); route.Type == "" {
		return p.device(route)
	}
	return ""
}

// longest gives a table's longest matching route, and of those the one with the lowest metric. With none, bits is -1.
func (p *pod) longest(table profile.Table, addr netip.Addr) (best profile.Route, bits int) {
	bits = -1
	for _, route := range p.plan.Routes {
		length := p.length(route.To, addr)
		if route.Table == table && (length > bits || length == bits && length >= 0 && route.Metric < best.Metric) {
			best = route
			bits = length
		}
	}
	if device, length := p.onLink(addr); table == profile.MainTable && length > bits {
		return profile.Route{Dev: profile.Interface(device)}, length
	}
	return best, bits
}

func (p *pod) device(route profile.Route) string {
	if route.Type == profile.RouteLocal {
		return "lo"
	}
	byNextHop, _ := p.onLink(route.Via.Prefix.Addr())
	return cmp.Or(p.name(route.Dev), byNextHop)
}
