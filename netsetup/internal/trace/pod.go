package trace

import (
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// pod routes as a pod would that has a default route by its uplink, and the
// plan's links, routes and route rules.
type pod struct {
	plan    *profile.Plan
	facts   facts.Facts
	learned []podstatus.Learned
	// also is one more address of its own, and out the interface that the user says a packet takes.
	also netip.Addr
	out  profile.Interface
}

func (p *pod) uplink() string { return p.facts.Uplink.IPv4 }

func (p *pod) name(i profile.Interface) string {
	if i == profile.Uplink {
		return p.uplink()
	}
	return string(i)
}

func (p *pod) IsLocal(addr netip.Addr) bool {
	_, byRoute := p.longest(profile.LocalTable, addr)
	return byRoute >= 0 || addr.IsLoopback() || addr == p.also || slices.Contains(p.facts.PodIP, addr) || slices.ContainsFunc(p.plan.Links, func(link profile.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(a profile.LinkAddress) bool { return a.Prefix.Addr() == addr })
	})
}

func (p *pod) Address(device string, family ruleset.Family) netip.Addr {
	for _, link := range p.plan.Links {
		for _, a := range link.Addresses {
			if p.name(link.Name) == device && device != p.uplink() && ruleset.FamilyOf(a.Prefix.Addr()) == family {
				return a.Prefix.Addr()
			}
		}
	}
	return ofFamily(p.facts.PodIP, family)
}

func ofFamily(addrs []netip.Addr, family ruleset.Family) netip.Addr {
	if i := slices.IndexFunc(addrs, func(a netip.Addr) bool { return ruleset.FamilyOf(a) == family }); i >= 0 {
		return addrs[i]
	}
	return netip.Addr{}
}

func (p *pod) holds(list []profile.Address, addr netip.Addr) bool {
	return len(list) == 0 || slices.ContainsFunc(list, func(a profile.Address) bool { return p.length(a, addr) >= 0 })
}

// length gives the length of a's prefix that holds addr, or -1.
func (p *pod) length(a profile.Address, addr netip.Addr) int {
	for _, prefix := range slices.Concat(p.facts.Prefixes(a.Variable), []netip.Prefix{a.Prefix}) {
		if prefix.Contains(addr) {
			return prefix.Bits()
		}
	}
	return -1
}

// onLink finds the link whose network holds addr, or else the default route.
func (p *pod) onLink(addr netip.Addr) (device string, length int) {
	device = p.uplink()
	length = max(0, p.length(profile.Address{Variable: profile.Subnet}, addr))
	for _, link := range p.plan.Links {
		for _, a := range link.Addresses {
			if a.Prefix.Contains(addr) && a.Prefix.Bits() > length {
				device = p.name(link.Name)
				length = a.Prefix.Bits()
			}
		}
	}
	return device, length
}
