package ruleset

import (
	"net/netip"
	"slices"
	"sort"
	"strings"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Packet is all that a rule can see of a packet.
type Packet struct {
	Proto    profile.Protocol
	From, To netip.AddrPort // with port 0 in a protocol that has none
	ICMPType uint8
	SYN, RST bool
	In, Out  string
	Owner    *Owner // nil if no socket sent it
	Mark     uint32
	// Names are those whose look-ups gave the destination's address.
	Names []string

	// Socket says that it belongs to a transparent socket. Proxy is where that listens, once tproxy has chosen it.
	Socket bool
	Proxy  netip.AddrPort

	Zone     uint16
	State    profile.State
	ConnMark uint32
	Reply    bool
	DNATed   bool
	// Original is the connection's destination before DNAT.
	Original netip.AddrPort
	// Confirmed says that an earlier packet of the connection has settled its NAT.
	Confirmed bool
	// Translated is the source that SNAT gave the connection then, if it gave it one.
	Translated netip.Addr

	FromLocal, ToLocal bool
	IPsecIn, IPsecOut  bool
}

func (p Packet) tracked() bool {
	return p.State != profile.StateInvalid && p.State != profile.StateUntracked
}

// Owner is who opened a socket.
type Owner struct{ UID, GID uint32 }

// Matches reports whether the rule acts on p.
func (r Rule) Matches(p Packet) bool {
	return r.Family.Covers(FamilyOf(p.To.Addr())) && !slices.ContainsFunc(r.Tests, func(t Test) bool { return !t.Holds(p) })
}

// Holds reports whether p passes the test.
func (t Test) Holds(p Packet) bool {
	return t.Not != (t.coversProtocol(p) && t.hasValue(p))
}

func (t Test) coversProtocol(p Packet) bool {
	return len(t.Protocols) == 0 || slices.Contains(t.Protocols, p.Proto)
}

func (t Test) hasValue(p Packet) bool {
	switch t.Field {
	case From:
		return inRanges(t.Addresses, p.From.Addr())
	case To:
		return inRanges(t.Addresses, p.To.Addr())
	case OriginalTo:
		return inRanges(t.Addresses, p.Original.Addr())
	case TranslatedFrom:
		return inRanges(t.Addresses, p.Translated)
	case Learned:
		return slices.ContainsFunc(p.Names, func(name string) bool { return t.Set.Admits(name, p.To.Addr()) })
	case In:
		return named(t.Interfaces, p.In)
	case Out:
		return named(t.Interfaces, p.Out)
	case Proto:
		return true
	case SYN:
		return p.SYN
	case RST:
		return p.RST
	case OriginalPort:
		return inSpans(t.Spans, uint32(p.Original.Port()))
	case Port:
		return inSpans(t.Spans, uint32(p.To.Port()))
	case SourcePort:
		return inSpans(t.Spans, uint32(p.From.Port()))
	case ICMPType:
		return inSpans(t.Spans, uint32(p.ICMPType))
	case UID:
		return p.Owner != nil && inSpans(t.Spans, p.Owner.UID)
	case GID:
		return p.Owner != nil && inSpans(t.Spans, p.Owner.GID)
	case Mark:
		return marked(t.Marks, p.Mark)
	case ConnMark:
		return p.tracked() && marked(t.Marks, p.ConnMark)
	case Socket:
		return p.Socket
	case State:
		return slices.Contains(t.States, p.State)
	case Reply:
		return p.Reply
	case Request:
		return p.tracked() && !p.Reply
	case First:
		return p.State == profile.StateNew && !p.Confirmed
	case Confirmed:
		return p.Confirmed
	case SNATed:
		return p.Translated.IsValid()
	case FromLocal:
		return p.FromLocal
	case DNATed:
		return p.DNATed
	case ToLocal:
		return p.ToLocal
	case IPsecIn:
		return p.IPsecIn
	case IPsecOut:
		return p.IPsecOut
	}
	panic("no meaning for the field " + t.Field)
}

func inRanges(ranges []netipx.IPRange, addr netip.Addr) bool {
	i := sort.Search(len(ranges), func(i int) bool { return ranges[i].To().Compare(addr) >= 0 })
	return i < len(ranges) && ranges[i].Contains(addr)
}

func inSpans(spans []Span, n uint32) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.From <= n && n <= s.To })
}

func named(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return name == pattern || (wild && strings.HasPrefix(name, prefix))
	})
}

func marked(marks []profile.Mark, mark uint32) bool {
	return slices.ContainsFunc(marks, func(m profile.Mark) bool { return mark&m.Mask == m.Value })
}

// Possible gives each action that a stage may take on a packet of which only some fields are known. Pass is among
// them if it may be left as it is. Callers list what they know, so that a new field counts as unknown.
func (s Section) Possible(p Packet, known []Field) []Action {
	undecided := func(t Test) bool { return t.coversProtocol(p) && !slices.Contains(known, t.Field) }
	var actions []Action
	for _, rule := range s.Rules() {
		decided := rule
		decided.Tests = slices.DeleteFunc(slices.Clone(rule.Tests), undecided)
		if !decided.Matches(p) {
			continue
		}
		actions = append(actions, rule.Action)
		if len(decided.Tests) == len(rule.Tests) {
			return actions
		}
	}
	return append(actions, Action{Verb: Pass})
}
