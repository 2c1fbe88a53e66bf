// Package facts holds what is known only inside the pod: the values of a
// profile's variables, and the traffic that podplumb itself depends on.
package facts

import (
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Facts is what a profile leaves to the pod. Address lists hold both families.
type Facts struct {
	PodIP       []netip.Addr   `json:"podIP,omitempty"`
	Subnet      []netip.Prefix `json:"subnet,omitempty"`
	HostIP      []netip.Addr   `json:"hostIP,omitempty"`
	Gateway     []netip.Addr   `json:"gateway,omitempty"`
	Nameservers []netip.Prefix `json:"nameservers,omitempty"`
	Uplink      Uplink         `json:"uplink,omitzero"`

	// Resolvers are those of Nameservers that were in resolv.conf. Names are learned only from them.
	Resolvers []netip.Addr `json:"resolvers,omitempty"`
	// Translated is where a load balancer that works on sockets was seen to send queries for the Resolvers.
	Translated []Translation `json:"translated,omitempty"`
	// Services are where those that the pod follows lead.
	Services []payload.Service `json:"services,omitempty"`
	// ClusterDomain may be looked up under listed. It is empty on a host.
	ClusterDomain string `json:"clusterDomain,omitempty"`

	// Links are those that the namespace had before the first apply, but for loopback.
	Links []string `json:"links,omitempty"`
	// Addresses are the global ones that it had then, on any link.
	Addresses []netip.Addr `json:"addresses,omitempty"`

	// Routes are the best default routes and those to the subnets, as the CNI made them.
	Routes []Route `json:"routes,omitempty"`
	// Advertised names the links whose IPv6 routes the kernel learns from router advertisements.
	Advertised []string `json:"advertised,omitempty"`

	// IPv6 says that the kernel has IPv6, whether or not the pod has an address in it.
	IPv6 bool `json:"ipv6,omitempty"`
	// ProbePorts are the TCP ports that the kubelet probes.
	ProbePorts []uint16 `json:"probePorts,omitempty"`
	// NodeIPs are addresses beside HostIP and Gateway from which the node was found to reach the pod.
	NodeIPs []netip.Addr `json:"nodeIPs,omitempty"`
	// ProbeSources are the CIDRs from which the admin says that probes come too.
	ProbeSources []netip.Prefix `json:"probeSources,omitempty"`
	// Conntrack turns connection tracking on although no rule needs it yet, so
	// that a later filter knows the direction of connections that are open by then.
	Conntrack bool `json:"conntrack,omitempty"`
	// Records has the kernel count denied packets by their destination, for an agent to collect.
	Records bool `json:"records,omitempty"`
	// GuardSource drops each packet that would leave by one of the CNI's links with a source that is not the pod's.
	GuardSource bool `json:"guardSource,omitempty"`
	// Control is the agent's channel to the server, if it has one.
	Control Control `json:"control,omitzero"`
	// ServerRoutes are the ways to those of Control's addresses that the pod could reach at first.
	ServerRoutes []ServerRoute `json:"serverRoutes,omitempty"`
	// ChallengePort, unless zero, is the TCP port on which the agent awaits the
	// server's callback. Connections to it pass inbound DNAT and the filters.
	ChallengePort uint16 `json:"challengePort,omitempty"`
}

// Uplink names the interfaces of the default routes.
type Uplink struct {
	// IPv4 and IPv6 are those of each family's best default route.
	IPv4 string `json:"ipv4,omitempty"`
	IPv6 string `json:"ipv6,omitempty"`
	// Others are those of the remaining default routes and next hops.
	Others []string `json:"others,omitempty"`
}

// All gives every interface that $uplink stands for, once.
func (u Uplink) All() []string {
	var names []string
	for _, name := range append([]string{u.IPv4, u.IPv6}, u.Others...) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// For gives the one uplink that a route or a tunnel of a family takes. A family with no default route has the other's.
func (u Uplink) For(ipv6 bool) string {
	if u.IPv4 == "" || (ipv6 && u.IPv6 != "") {
		return u.IPv6
	}
	return u.IPv4
}

// Control describes the agent's connections, which pass every filter, mark and NAT rule: those with the Mark, to the
// server's Port or to that of DNS. Only NET_ADMIN or NET_RAW can mark a socket, and either gets past a firewall anyway.
// Addresses are the server's at admission, and serve to find the way there.
type Control struct {
	Mark      uint32       `json:"mark"`
	Addresses []netip.Addr `json:"addresses"`
	Port      uint16       `json:"port"`
	// PodPort, unless zero, is what a load balancer that works on sockets makes of Port.
	PodPort uint16 `json:"podPort,omitempty"`
}

// Route is another owner's route in the main table.
type Route struct {
	To     netip.Prefix `json:"to"`
	Via    netip.Addr   `json:"via,omitzero"`
	Dev    string       `json:"dev"`
	MTU    int          `json:"mtu,omitempty"`
	Onlink bool         `json:"onlink,omitempty"`
}

// ServerRoute is the link, and the gateway if there is one, that leads to an address of the server.
type ServerRoute struct {
	To  netip.Addr `json:"to"`
	Via netip.Addr `json:"via,omitzero"`
	Dev string     `json:"dev"`
}

// GuardedLinks gives the links that GuardSource covers, in order. Without it there are none.
func (f *Facts) GuardedLinks() []string {
	if !f.GuardSource {
		return nil
	}
	links := slices.Concat(f.Uplink.All(), f.Links)
	slices.Sort(links)
	return slices.Compact(links)
}

// Prefixes gives the value of an address variable.
func (f *Facts) Prefixes(v profile.Variable) []netip.Prefix {
	switch v {
	case profile.PodIP:
		return Hosts(f.PodIP)
	case profile.Subnet:
		return f.Subnet
	case profile.HostIP:
		return Hosts(f.HostIP)
	case profile.Gateway:
		return Hosts(f.Gateway)
	case profile.Nameservers:
		return f.nameservers()
	}
	return nil
}

// Hosts turns each address into the prefix that holds it alone.
func Hosts(addrs []netip.Addr) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(addrs))
	for i, addr := range addrs {
		addr = addr.Unmap()
		prefixes[i] = netip.PrefixFrom(addr, addr.BitLen())
	}
	return prefixes
}
