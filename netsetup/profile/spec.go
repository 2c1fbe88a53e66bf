// Package profile defines the Spec, the one value that says what a network
// namespace should look like, and parses, validates and merges it.
//
// It makes no system calls and imports nothing of Kubernetes, so the webhook,
// the command line and the program in the pod all read a profile alike. The
// comments on the fields are also what `kubectl explain` prints.
package profile

// The most that one Spec, or all the Specs of one pod together, may hold. A
// required profile is counted apart from the rest.
const (
	MaxAddresses = 50_000
	MaxRules     = 2_000
	// MaxHosts counts the entries of hosts and of alsoResolve.
	MaxHosts    = 1_000
	MaxServices = 100
)

// Spec says what a pod's network should look like.
type Spec struct {
	// FirewallMode picks the backend: auto, nftables, iptables, iptables-nft or
	// iptables-legacy. Left out, the install's default holds.
	FirewallMode FirewallMode `json:"firewallMode,omitempty"`
	// Reconcile runs the agent, which repairs drift and follows edits of the profile.
	Reconcile *bool `json:"reconcile,omitempty"`
	// NetAdmin names the containers that get NET_ADMIN and the firewall mode in
	// their environment. "*" is all of them.
	NetAdmin []ContainerName `json:"netAdmin,omitempty"`
	// FirewallModeEnv passes the firewall mode to the netAdmin containers under
	// the app's own variable names.
	FirewallModeEnv []ModeEnv `json:"firewallModeEnv,omitempty"`
	// Sysctls are kernel settings, written in this order before the app starts.
	Sysctls []Sysctl `json:"sysctls,omitempty"`
	// Forwarding turns packet forwarding on for ipv4, ipv6 or both. true is each
	// family that the pod has, and false turns it off.
	Forwarding OneOrMore[Forwarding] `json:"forwarding,omitempty"`
	// Filter accepts, drops or rejects packets. It sees addresses and ports after DNAT.
	Filter Filters `json:"filter,omitzero"`
	// SNAT rewrites the source of connections that leave. The first matching rule decides.
	SNAT []NATRule `json:"snat,omitempty"`
	// DNAT rewrites the destination of connections.
	DNAT DNAT `json:"dnat,omitzero"`
	// Marks sets packet marks, ahead of DNAT, routing and the filters.
	Marks Marks `json:"marks,omitzero"`
	// MSS lowers the maximum segment size in TCP SYNs that the pod sends or forwards.
	MSS []MSSRule `json:"mss,omitempty"`
	// Links creates network interfaces, or configures existing ones.
	Links []Link `json:"links,omitempty"`
	// Routes adds routes.
	Routes []Route `json:"routes,omitempty"`
	// RouteRules adds policy routing rules, as `ip rule` does.
	RouteRules []RouteRule `json:"routeRules,omitempty"`
}

// OneOrMore is a list whose brackets may be left out around a single entry.
type OneOrMore[T any] []T

func (OneOrMore[T]) bracketsOptional() {}

// ModeEnv is an environment variable that tells an app the firewall mode.
type ModeEnv struct {
	// Name is the variable's name, such as TS_DEBUG_FIREWALL_MODE.
	Name EnvName `json:"name"`
	// Values maps a mode to the word that the app expects. The iptables entry
	// also serves iptables-nft and iptables-legacy unless they have their own.
	// Left out, the value is auto, nftables or iptables.
	Values map[FirewallMode]EnvValue `json:"values,omitempty"`
}

// Sysctl is one kernel setting.
type Sysctl struct {
	// Name is the key, such as net.core.somaxconn.
	Name SysctlName `json:"name"`
	// Value is what to write.
	Value SysctlValue `json:"value"`
	// Optional lets the pod start although the key is missing or cannot be set.
	Optional bool `json:"optional,omitempty"`
}

// Filters holds a filter for each way that a packet can take.
type Filters struct {
	// Egress judges the packets that the pod sends.
	Egress *Filter `json:"egress,omitempty"`
	// Ingress judges the packets that are addressed to the pod.
	Ingress *Filter `json:"ingress,omitempty"`
	// Forward judges the packets that the pod routes for others.
	Forward *Filter `json:"forward,omitempty"`
}

// Filter is a list of rules, of which the first that matches decides. Traffic
// between the pod's own addresses and IPv6 neighbour discovery always pass.
type Filter struct {
	// Default is the fate of a packet that no rule matches: accept (if left
	// out), drop, or reject (a reset for TCP, an ICMP error otherwise).
	Default Verdict `json:"default,omitempty"`
	// Mode is enforce (if left out), or audit, which denies nothing and records what it would deny.
	Mode FilterMode `json:"mode,omitempty"`
	// Replies is accept (if left out), which passes replies and their related
	// ICMP, or judge, which makes them meet the rules too, as a kill switch needs.
	Replies Replies `json:"replies,omitempty"`
	// Probes, for ingress only, passes the kubelet's probes. It is true if left out.
	Probes *bool `json:"probes,omitempty"`
	// Lookups, for egress only, says which DNS queries may leave: listed or any. Left out, it
	// is listed if the default denies and a rule has hosts, or an audit accepts no address. Otherwise it is any.
	Lookups Lookups `json:"lookups,omitempty"`
	// AlsoResolve lists names that may be looked up under listed. It grants no traffic.
	AlsoResolve []Host `json:"alsoResolve,omitempty"`
	// Rules are tried in order.
	Rules []FilterRule `json:"rules,omitempty"`
}

// FilterRule decides the fate of the packets that it matches.
type FilterRule struct {
	// Name labels the rule in status and trace output.
	Name RuleName `json:"name,omitempty"`
	// Action is accept, drop or reject.
	Action Verdict `json:"action"`
	// Hosts, on an egress accept rule, lists DNS names such as api.example.com and
	// *.example.org. It matches the addresses that the pod's look-ups of them gave.
	Hosts []Host `json:"hosts,omitempty"`
	// Services, on an egress accept rule, lists Services as NAME or NAMESPACE/NAME. It matches
	// their cluster IPs and endpoints. With hosts too, a destination in either list matches.
	Services []ServiceName `json:"services,omitempty"`
	Match    `json:",inline"`
}

// DNAT holds the rules that rewrite a destination. The first matching rule decides.
type DNAT struct {
	// Inbound rules meet connections that arrive from outside.
	Inbound []NATRule `json:"inbound,omitempty"`
	// Outbound rules meet connections that the pod opens.
	Outbound []NATRule `json:"outbound,omitempty"`
}

// NATRule translates the connections that it matches.
type NATRule struct {
	// Name labels the rule in status and trace output.
	Name RuleName `json:"name,omitempty"`
	// Action is skip, masquerade or snat in the snat list, and skip, dnat or
	// redirect in the dnat lists.
	Action NATAction `json:"action"`
	// Target is ADDRESS or ADDRESS:PORT for snat and dnat, and a local PORT for
	// redirect. A rule covers only the families that its target has.
	Target Target `json:"target,omitzero"`
	Match  `json:",inline"`
}

// Marks holds the rules that set packet marks. Every matching rule applies, in order.
type Marks struct {
	// Inbound rules meet packets that arrive from outside.
	Inbound []MarkRule `json:"inbound,omitempty"`
	// Outbound rules meet packets that the pod sends, which are then routed again.
	Outbound []MarkRule `json:"outbound,omitempty"`
}

// MarkRule marks the packets that it matches.
type MarkRule struct {
	// Name labels the rule in status and trace output.
	Name RuleName `json:"name,omitempty"`
	// Set is VALUE, or VALUE/MASK to change only the bits of the mask.
	Set   Mark `json:"set"`
	Match `json:",inline"`
}

// MSSRule clamps the TCP SYNs that it matches.
type MSSRule struct {
	// Name labels the rule in status and trace output.
	Name RuleName `json:"name,omitempty"`
	// Clamp is pmtu, for what fits the route's MTU, or a size in bytes.
	Clamp Clamp `json:"clamp"`
	Match `json:",inline"`
}

// Match selects the packets for which each field matches one of its entries,
// and no field under Not matches. An empty Match selects every packet.
type Match struct {
	Conditions `json:",inline"`
	// Not exempts a packet when any one of its fields matches.
	Not *Conditions `json:"not,omitempty"`
}

// Conditions are the properties of a packet that a rule can ask for.
type Conditions struct {
	// From lists source addresses, CIDRs and variables such as $subnet.
	From []Address `json:"from,omitempty"`
	// To lists destination addresses, CIDRs and variables such as $nameservers.
	To []Address `json:"to,omitempty"`
	// In lists the interfaces that a packet arrived on: names, tun* or $uplink.
	In []Interface `json:"in,omitempty"`
	// Out lists the interfaces that a packet leaves by: names, tun* or $uplink.
	Out []Interface `json:"out,omitempty"`
	// Proto lists IP protocols, by name or number. icmp covers ICMPv6 too.
	Proto []Protocol `json:"proto,omitempty"`
	// Ports lists destination ports and ranges (8000-8100). Only TCP, UDP and SCTP packets match.
	Ports []PortRange `json:"ports,omitempty"`
	// SourcePorts lists source ports and ranges. Only TCP, UDP and SCTP packets match.
	SourcePorts []PortRange `json:"sourcePorts,omitempty"`
	// UID lists the user IDs, or ranges, that own the sending socket.
	UID []IDRange `json:"uid,omitempty"`
	// GID lists the group IDs, or ranges, that own the sending socket.
	GID []IDRange `json:"gid,omitempty"`
	// Mark lists packet marks, as VALUE or VALUE/MASK.
	Mark []Mark `json:"mark,omitempty"`
	// State lists conntrack states: new, established, related, invalid, untracked.
	State []State `json:"state,omitempty"`
	// ICMPType lists ICMP types: names such as echo-request, which cover both families, or numbers.
	ICMPType []ICMPType `json:"icmpType,omitempty"`
	// ToLocal asks whether the destination is one of the pod's own addresses.
	ToLocal *bool `json:"toLocal,omitempty"`
	// IPsec asks whether the packet came out of, or will go into, an IPsec tunnel.
	IPsec *bool `json:"ipsec,omitempty"`
}

// Link is a network interface, which is brought up.
type Link struct {
	// Name is the interface's name. An existing link may be named as $uplink.
	Name Interface `json:"name"`
	// Type is tun, vxlan or ipip. Left out, the link must be made by someone else.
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
}

// Route is a route. One that is written with variables alone is added in each
// family that they all have. Its traffic takes it or fails.
type Route struct {
	// To is the destination: a CIDR, an address or a variable.
	To Address `json:"to"`
	// Type is unreachable, blackhole or prohibit, for a route that stops its
	// traffic and so has no via or dev.
	Type RouteType `json:"type,omitempty"`
	// Via is the next hop: an address, $gateway or $hostIP.
	Via Address `json:"via,omitzero"`
	// Dev is the interface: a name or $uplink.
	Dev Interface `json:"dev,omitempty"`
	// Src is the source address that the pod prefers on this route.
	Src Address `json:"src,omitzero"`
	// Table is the routing table, main if left out.
	Table Table `json:"table,omitempty"`
	// Metric ranks routes to the same destination, lowest first.
	Metric uint32 `json:"metric,omitempty"`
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
	// Table is the routing table to look in: a number, or main.
	Table Table `json:"table"`
	// Priority orders the rules, lowest first, from 1 to 32765. Left out, it is
	// 10000 plus the rule's position in the list.
	Priority uint32 `json:"priority,omitempty"`
}
