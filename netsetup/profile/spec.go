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
	// AppliesTo, on a ClusterNetProfile, requires the profile of the pods that it selects.
	AppliesTo *AppliesTo `json:"appliesTo,omitempty"`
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
	// Conntrack puts packets in a zone of connection tracking, or keeps them out of it, ahead of all other lists.
	Conntrack Conntrack `json:"conntrack,omitzero"`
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
	// Action is skip, masquerade, snat or netmap in the snat list, and skip, dnat,
	// redirect or netmap in the dnat lists. dnat.inbound also takes tproxy.
	Action NATAction `json:"action"`
	// Target is ADDRESS or ADDRESS:PORT for snat and dnat, a local PORT for redirect and
	// tproxy, and a CIDR for netmap. A rule covers only the families that its target has.
	Target Target `json:"target,omitzero"`
	// SetMark, for tproxy, is the mark by which a route rule finds the packet a local route.
	SetMark Mark `json:"setMark,omitzero"`
	Match   `json:",inline"`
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
	Set Mark `json:"set,omitzero"`
	// Restore copies the connection's mark to the packet, ahead of set. It is true, or the mask of the bits to copy.
	Restore MarkBits `json:"restore,omitempty"`
	// Save copies the packet's mark to its connection, after set. It is true, or the mask of the bits to copy.
	Save  MarkBits `json:"save,omitempty"`
	Match `json:",inline"`
}

// Conntrack holds the rules that come before connection tracking. The first matching rule decides.
type Conntrack struct {
	// Inbound rules meet packets that arrive from outside, replies too.
	Inbound []ConntrackRule `json:"inbound,omitempty"`
	// Outbound rules meet packets that the pod sends, replies too.
	Outbound []ConntrackRule `json:"outbound,omitempty"`
}

// ConntrackRule says how the packets that it matches are tracked.
type ConntrackRule struct {
	// Name labels the rule in status and trace output.
	Name RuleName `json:"name,omitempty"`
	// Zone is a table of connections of its own. Other packets are in zone 0. A connection's packets need one zone in both directions.
	Zone *uint16 `json:"zone,omitempty"`
	// Untracked keeps the packet out of connection tracking. It then gets no NAT, and is never a reply.
	Untracked bool `json:"untracked,omitempty"`
	Match     `json:",inline"`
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
	// ConnMark lists marks of the packet's connection. A packet that is not tracked has none.
	ConnMark []Mark `json:"connMark,omitempty"`
	// Socket asks whether an arriving packet belongs to a transparent socket, as a tproxy proxy has.
	Socket *bool `json:"socket,omitempty"`
	// State lists conntrack states: new, established, related, invalid, untracked.
	State []State `json:"state,omitempty"`
	// ICMPType lists ICMP types: names such as echo-request, which cover both families, or numbers.
	ICMPType []ICMPType `json:"icmpType,omitempty"`
	// ToLocal asks whether the destination is one of the pod's own addresses.
	ToLocal *bool `json:"toLocal,omitempty"`
	// IPsec asks whether the packet came out of, or will go into, an IPsec tunnel.
	IPsec *bool `json:"ipsec,omitempty"`
}
