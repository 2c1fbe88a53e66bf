package trace

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A name that has not been looked up gets a public address, and a Service that is not known a usual cluster IP.
var (
	madeUpHost    = map[ruleset.Family]netip.Addr{ruleset.IPv4: netip.MustParseAddr("203.0.113.9"), ruleset.IPv6: netip.MustParseAddr("2001:db8:113::9")}
	madeUpService = map[ruleset.Family]netip.Addr{ruleset.IPv4: netip.MustParseAddr("10.96.0.100"), ruleset.IPv6: netip.MustParseAddr("fd00:96::100")}
)

func (p Packet) isByName() bool { return p.Host != "" || p.Service != "" }

// resolve gives a packet to a name or a Service its address.
func (p *pod) resolve(packet Packet) (_ Packet, assumed []string) {
	addr := packet.To.Addr()
	if packet.Service != "" {
		service, known := payload.FindService(p.facts.Services, packet.Service)
		addr = cmp.Or(addr, addressOf(service, packet.family()))
		if packet.Host = service.ExternalName; packet.Host == "" && !addr.IsValid() {
			addr = madeUpService[packet.family()]
			assumed = append(assumed, "service/"+string(packet.Service)+"="+addr.String())
		}
		if !known {
			port := payload.ServicePort{Protocol: packet.Proto, Port: packet.To.Port()}
			p.facts.Services = append(slices.Clip(p.facts.Services), payload.Service{Name: packet.Service, ClusterIPs: []netip.Addr{addr}, Ports: []payload.ServicePort{port}})
		}
	}
	if packet.Host != "" && !addr.IsValid() {
		if at := slices.IndexFunc(p.learned, func(l podstatus.Learned) bool { return l.Name == string(packet.Host) }); at >= 0 {
			addr = preferring(packet.family(), p.learned[at].Addresses)
		}
		if !addr.IsValid() {
			addr = madeUpHost[packet.family()]
			assumed = append(assumed, string(packet.Host)+"="+addr.String())
		}
	}
	packet.To = netip.AddrPortFrom(addr, packet.To.Port())
	return packet, assumed
}

func addressOf(service payload.Service, family ruleset.Family) netip.Addr {
	addresses := slices.Clone(service.ClusterIPs)
	for _, port := range service.Ports {
		for _, endpoint := range port.Endpoints {
			addresses = append(addresses, endpoint.Addr())
		}
	}
	return preferring(family, addresses)
}

func preferring(family ruleset.Family, addresses []netip.Addr) netip.Addr {
	if len(addresses) == 0 {
		return netip.Addr{}
	}
	return cmp.Or(ofFamily(addresses, family), addresses[0])
}

// namesOf lists those whose look-ups have given a packet's destination.
func (p *pod) namesOf(packet Packet) (names []string) {
	if packet.Host != "" {
		names = append(names, string(packet.Host))
	}
	for _, learned := range p.learned {
		open := packet.State == profile.StateEstablished && slices.Contains(learned.Draining, packet.To.Addr())
		if open || slices.Contains(learned.Addresses, packet.To.Addr()) {
			names = append(names, learned.Name)
		}
	}
	return names
}

// refusedLookup gives the step that keeps an app from learning a name's address, if there is one.
func (p *pod) refusedLookup(host profile.Host) (Step, bool) {
	source := compile.Lookups(p.plan, p.facts).RefusedBy(string(host), func(netip.Addr) bool { return false })
	return Step{
		Stage: string(ruleset.Egress), Source: source, Path: string(ruleset.Egress) + ".lookups",
		Rule: "answer NXDOMAIN for " + string(host) + ", which is not listed", Matched: true,
	}, host != "" && source != ""
}
