package profile

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/suggest"
)

// FirewallMode names a firewall backend, or a way to choose one.
type FirewallMode string

// The firewall modes. ModeIPTables leaves the choice of variant to the pod.
const (
	ModeAuto           FirewallMode = "auto"
	ModeNFTables       FirewallMode = "nftables"
	ModeIPTables       FirewallMode = "iptables"
	ModeIPTablesNFT    FirewallMode = "iptables-nft"
	ModeIPTablesLegacy FirewallMode = "iptables-legacy"
)

// UnmarshalText reads a firewall mode, in any case.
func (m *FirewallMode) UnmarshalText(text []byte) error {
	return keyword(m, text, "a firewall mode", ModeAuto, ModeNFTables, ModeIPTables, ModeIPTablesNFT, ModeIPTablesLegacy)
}

// Forwarding is an entry of Spec.Forwarding.
type Forwarding string

// The forwarding choices. ForwardAll is each family that the pod has.
const (
	ForwardAll  Forwarding = "true"
	ForwardNone Forwarding = "false"
	ForwardIPv4 Forwarding = "ipv4"
	ForwardIPv6 Forwarding = "ipv6"
)

// UnmarshalText reads a forwarding choice, in any case.
func (f *Forwarding) UnmarshalText(text []byte) error {
	return keyword(f, text, "a forwarding choice", ForwardAll, ForwardNone, ForwardIPv4, ForwardIPv6)
}

// Verdict is what a filter does with a packet.
type Verdict string

// The verdicts.
const (
	Accept Verdict = "accept"
	Drop   Verdict = "drop"
	Reject Verdict = "reject"
)

// UnmarshalText reads a verdict, in any case.
func (v *Verdict) UnmarshalText(text []byte) error {
	return keyword(v, text, "a filter action", Accept, Drop, Reject)
}

// Replies says whether a filter looks at replies.
type Replies string

// The ways to treat replies.
const (
	AcceptReplies Replies = "accept"
	JudgeReplies  Replies = "judge"
)

// UnmarshalText reads a way to treat replies, in any case.
func (r *Replies) UnmarshalText(text []byte) error {
	return keyword(r, text, "a way to treat replies", AcceptReplies, JudgeReplies)
}

// NATAction is what a NAT rule does with a connection.
type NATAction string

// The NAT actions. NATSkip ends the list for a connection and leaves it as it is.
const (
	NATSkip        NATAction = "skip"
	NATMasquerade  NATAction = "masquerade"
	NATSource      NATAction = "snat"
	NATDestination NATAction = "dnat"
	NATRedirect    NATAction = "redirect"
	NATNetmap      NATAction = "netmap"
	NATTProxy      NATAction = "tproxy"
)

// UnmarshalText reads a NAT action, in any case.
func (a *NATAction) UnmarshalText(text []byte) error {
	return keyword(a, text, "a NAT action", NATSkip, NATMasquerade, NATSource, NATDestination, NATRedirect, NATNetmap, NATTProxy)
}

// State is a packet's conntrack state.
type State string

// The conntrack states.
const (
	StateNew         State = "new"
	StateEstablished State = "established"
	StateRelated     State = "related"
	StateInvalid     State = "invalid"
	StateUntracked   State = "untracked"
)

// UnmarshalText reads a conntrack state, in any case.
func (s *State) UnmarshalText(text []byte) error {
	return keyword(s, text, "a connection state", StateNew, StateEstablished, StateRelated, StateInvalid, StateUntracked)
}

// LinkType is a kind of interface that podplumb can create.
type LinkType string

// The link types.
const (
	LinkTun    LinkType = "tun"
	LinkVXLAN  LinkType = "vxlan"
	LinkIPIP   LinkType = "ipip"
	LinkBridge LinkType = "bridge"
	LinkDummy  LinkType = "dummy"
)

// UnmarshalText reads a link type, in any case.
func (t *LinkType) UnmarshalText(text []byte) error {
	return keyword(t, text, "a link type", LinkTun, LinkVXLAN, LinkIPIP, LinkBridge, LinkDummy)
}

// RouteType is a kind of route that sends nothing on. A route that does has none.
type RouteType string

// The route types, as in ip-route(8).
const (
	RouteUnreachable RouteType = "unreachable"
	RouteBlackhole   RouteType = "blackhole"
	RouteProhibit    RouteType = "prohibit"
	RouteLocal       RouteType = "local"
)

// Stops reports whether the route's traffic fails.
func (t RouteType) Stops() bool { return t != "" && t != RouteLocal }

// UnmarshalText reads a route type, in any case.
func (t *RouteType) UnmarshalText(text []byte) error {
	return keyword(t, text, "a route type", RouteUnreachable, RouteBlackhole, RouteProhibit, RouteLocal)
}

// keyword stores the one of choices that text names, ignoring case and surrounding space.
func keyword[K ~string](into *K, text []byte, what string, choices ...K) error {
	word := K(fold(text))
	if !slices.Contains(choices, word) {
		return errors.Errorf("%q is not %s: use %s", text, what, suggest.OneOf(choices))
	}
	*into = word
	return nil
}

func fold(text []byte) string { return strings.ToLower(trim(text)) }

func trim(text []byte) string { return strings.TrimSpace(string(text)) }
