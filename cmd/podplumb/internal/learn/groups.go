package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// group is the destinations of one kind that have had the same ports of the same protocols.
type group struct {
	to      []destination
	protos  []profile.Protocol
	ports   []uint16
	packets uint64
}

// grouped gives groups that pass each need, and no other protocol or port of any destination.
func grouped(needs []need) []*group {
	type way struct {
		to    destination
		proto profile.Protocol
	}
	byWay := map[way]*group{}
	counted := map[way]map[denied.Key]bool{}
	for _, n := range needs {
		w := way{n.to, n.proto}
		if byWay[w] == nil {
			byWay[w] = &group{to: []destination{n.to}, protos: []profile.Protocol{n.proto}}
			counted[w] = map[denied.Key]bool{}
		}
		if n.proto.HasPorts() {
			byWay[w].ports = slices.Compact(slices.Sorted(slices.Values(append(byWay[w].ports, n.port()))))
		}
		if !counted[w][n.flow.Key()] {
			counted[w][n.flow.Key()] = true
			byWay[w].packets += n.flow.Packets
		}
	}
	groups := slices.SortedFunc(maps.Values(byWay), func(a, b *group) int { return cmp.Or(a.to[0].compare(b.to[0]), cmp.Compare(a.protos[0], b.protos[0])) })
	groups = joined(groups, func(g *group) string { return fmt.Sprint(g.to, g.ports) }, func(into, g *group) { into.protos = append(into.protos, g.protos...) })
	return joined(groups, func(g *group) string { return fmt.Sprintf("%d %d %d", g.to[0].kind(), g.protos, g.ports) }, func(into, g *group) { into.to = append(into.to, g.to...) })
}

// joined makes one group of those with the same key.
func joined(groups []*group, key func(*group) string, join func(into, g *group)) (fewer []*group) {
	byKey := map[string]*group{}
	for _, g := range groups {
		into := byKey[key(g)]
		if into == nil {
			byKey[key(g)] = g
			fewer = append(fewer, g)
			continue
		}
		join(into, g)
		into.packets += g.packets
	}
	return fewer
}

func (g *group) rule(direction string) profile.FilterRule {
	rule := profile.FilterRule{Action: profile.Accept}
	rule.Proto = g.protos
	for _, port := range g.ports {
		rule.Ports = append(rule.Ports, profile.PortRange{From: port, To: port})
	}
	for _, d := range g.to {
		switch {
		case d.service != "":
			rule.Services = append(rule.Services, d.service)
		case d.host != "":
			rule.Hosts = append(rule.Hosts, d.host)
		case direction == "ingress":
			rule.From = append(rule.From, d.address)
		default:
			rule.To = append(rule.To, d.address)
		}
		if d.address.Variable == profile.Nameservers {
			rule.Proto = []profile.Protocol{profile.UDP, profile.TCP} // a long answer takes TCP
		}
	}
	return rule
}
