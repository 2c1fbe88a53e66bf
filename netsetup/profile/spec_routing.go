package profile

// Link is a network interface, which is brought up.
type Link struct {
	// Name is the interface's name. An existing link may be named as $uplink.
	Name Interface `json:"name"`
	// Type is tun, vxlan, ipip, bridge or dummy. Left out, the link must be made by someone else.
	Type LinkType `json:"type,omitempty"`
	// MTU is the link's MTU in bytes.
	MTU uint16 `json:"mtu,omitempty"`
	// Addresses are added to the link, each with its prefix length: 10.8.0.1/24.
	Addresses []LinkAddress `json:"addresses,omitempty"`
	// Owner is the user ID that may attach to a tun link without NET_ADMIN.
	Owner *uint32 `json:"owner,omitempty"`
	// Resource names the device plugin resource that grants /dev/net/tun, for
	// runtimes that deny the device otherwise.
	Resource ResourceName `json:"resource,omitempty"`
	// Remote is the far end of a vxlan or ipip link.
	Remote Address `json:"remote,omitzero"`
	// Local is the near end of a vxlan or ipip link, such as $podIP.
	Local Address `json:"local,omitzero"`
	// Dev is the interface that carries a vxlan or ipip link.
	Dev Interface `json:"dev,omitempty"`
	// VNI is the network identifier of a vxlan link.
	VNI uint32 `json:"vni,omitempty"`
	// Port is the UDP port of a vxlan link, 4789 if left out.
	Port uint16 `json:"port,omitempty"`
	// Master is the bridge of which the link is a port.
	Master Interface `json:"master,omitempty"`
	// Announce tells the link's neighbours of its addresses, by gratuitous ARP and neighbour advertisements.
	Announce bool `json:"announce,omitempty"`
	// Offloads turns features on or off, named as for `ethtool -K`: {tx: false, rx-udp-gro-forwarding: true}.
	Offloads map[Offload]bool `json:"offloads,omitempty"`
	// Shape limits or delays what leaves by the link.
	Shape *Shape `json:"shape,omitempty"`
}

// Shape is traffic shaping for the packets that leave by a link.
type Shape struct {
	// Rate is the most that may leave in a second, such as 10mbit.
	Rate Rate `json:"rate,omitempty"`
	// Except lists destinations whose packets are neither limited nor delayed.
	Except []Address `json:"except,omitempty"`
	// Delay holds each packet back, such as for 50ms.
	Delay Duration `json:"delay,omitempty"`
	// Jitter varies the delay by up to this much, either way.
	Jitter Duration `json:"jitter,omitempty"`
}

// Route is a route. One that is written with variables alone is added in each
// family that they all have. Its traffic takes it or fails.
type Route struct {
	// To is the destination: a CIDR, an address or a variable.
	To Address `json:"to"`
	// Type is unreachable, blackhole or prohibit, for a route that stops its
	// traffic and so has no via or dev, or local, for one that delivers it to the pod itself.
	Type RouteType `json:"type,omitempty"`
	// Via is the next hop: an address, $gateway or $hostIP.
	Via Address `json:"via,omitzero"`
	// Dev is the interface: a name or $uplink.
	Dev Interface `json:"dev,omitempty"`
	// Src is the source address that the pod prefers on this route.
	Src Address `json:"src,omitzero"`
	// Table is the routing table, main if left out. For a local route it is then the table local.
	Table Table `json:"table,omitempty"`
	// Metric ranks routes to the same destination, lowest first.
	Metric uint32 `json:"metric,omitempty"`
	// MTU is the largest packet that the route carries, in bytes.
	MTU uint16 `json:"mtu,omitempty"`
	// Onlink takes via to be on dev although no route says so.
	Onlink bool `json:"onlink,omitempty"`
	// Optional lets the traffic take another way while this route cannot be used.
	Optional bool `json:"optional,omitempty"`
}

// RouteRule sends the packets that it matches to a routing table. One without
// addresses covers both families.
type RouteRule struct {
	// From lists source addresses, CIDRs or variables.
	From OneOrMore[Address] `json:"from,omitempty"`
	// To lists destination addresses, CIDRs or variables.
	To OneOrMore[Address] `json:"to,omitempty"`
	// In is the interface that a packet arrived on.
	In Interface `json:"in,omitempty"`
	// Out is the interface that the sending socket is bound to.
	Out Interface `json:"out,omitempty"`
	// Mark is the packet's mark, as VALUE or VALUE/MASK.
	Mark Mark `json:"mark,omitzero"`
	// Not selects the packets that the fields above, taken together, do not.
	Not bool `json:"not,omitempty"`
	// SuppressPrefixLength passes over the table's routes of this prefix length or less. 0 passes over its default route.
	SuppressPrefixLength *uint8 `json:"suppressPrefixLength,omitempty"`
	// Table is the routing table to look in: a number, or main.
	Table Table `json:"table"`
	// Priority orders the rules, lowest first, from 1 to 32765. Left out, it is
	// 10000 plus the rule's position in the list.
	Priority uint32 `json:"priority,omitempty"`
}
