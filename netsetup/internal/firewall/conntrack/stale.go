// Package conntrack keeps conntrack true to the rules. It adds the connections that
// were open before them, and deletes the entries that a change of NAT made stale.
//
// The kernel consults NAT rules only for a connection's first packet, so a UDP
// flow that never pauses would keep its old target for ever. An entry is stale
// if the new rules cannot have given it the translation that it has, and the old
// ones can, or it has none. Other owners' translations are left alone.
package conntrack

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// flow is a conntrack entry.
type flow struct {
	// first is its first packet, as far as that can be told.
	first ruleset.Packet
	// from and to are the packet's addresses after NAT.
	from, to netip.AddrPort
}

// host adds to routing what the sockets know.
type host interface {
	ruleset.Host
	// owner gives the user of the local socket that sent a packet, if that can be found.
	owner(ruleset.Packet) (uid uint32, found bool)
}

// NATOf gives the part of a ruleset that decides about NAT.
func NATOf(rules *ruleset.Ruleset) *ruleset.Ruleset {
	if len(rules.Only(ruleset.DNATIn, ruleset.DNATOut, ruleset.SNAT).Sections) == 0 {
		return &ruleset.Ruleset{}
	}
	return rules.Only(ruleset.MarkIn, ruleset.DNATIn, ruleset.DNATOut, ruleset.SNAT)
}

func (f flow) stale(before, after *ruleset.Ruleset, h host) bool {
	was := f.explain(before, h)
	is := f.explain(after, h)
	return (!is.destination && (was.destination || f.to == f.first.To)) ||
		(!is.source && (was.source || f.from.Addr() == f.first.From.Addr()))
}

// explanation says which of a flow's translations a ruleset can have given it.
type explanation struct{ destination, source bool }

func (f flow) explain(rules *ruleset.Ruleset, h host) explanation {
	p := f.first
	stage := ruleset.DNATIn
	p.ToLocal = h.IsLocal(p.To.Addr())
	// What the entry records, or routing can tell from it.
	known := []ruleset.Field{ruleset.Proto, ruleset.From, ruleset.To, ruleset.SourcePort, ruleset.Port, ruleset.ToLocal, ruleset.In, ruleset.Out}
	local := h.IsLocal(p.From.Addr())
	if local {
		stage = ruleset.DNATOut
		p.Out = way(h, p)
		if uid, found := h.owner(p); found {
			p.Owner = &ruleset.Owner{UID: uid}
			known = append(known, ruleset.UID)
		}
	} else {
		p.In = way(h, ruleset.Packet{From: p.To, To: p.From}) // the way that a reply would take
		p.Mark = rules.Only(ruleset.MarkIn).Receive(h, p).Packet.Mark
		known = append(known, ruleset.Mark, ruleset.UID, ruleset.GID) // it has no owner
	}
	e := explanation{source: true}
	e.destination = slices.ContainsFunc(rules.Section(stage).Possible(p, known), func(a ruleset.Action) bool {
		return gives(a, f.first.To, f.to, h)
	})
	p.To = f.to
	p.ToLocal = h.IsLocal(f.to.Addr())
	if local || !p.ToLocal {
		p.Out = way(h, p)
		e.source = slices.ContainsFunc(rules.Section(ruleset.SNAT).Possible(p, known), func(a ruleset.Action) bool {
			from := f.from
			if a.Port == 0 { // the kernel picks another port when two flows would clash
				from = netip.AddrPortFrom(from.Addr(), f.first.From.Port())
			}
			return gives(a, f.first.From, from, h)
		})
	}
	return e
}

func way(h host, p ruleset.Packet) string {
	if h.IsLocal(p.To.Addr()) {
		return "lo"
	}
	return h.Route(p)
}

// gives reports whether an action turns one endpoint into the other.
func gives(action ruleset.Action, before, after netip.AddrPort, h host) bool {
	if after.Port() != action.Port && (action.Port != 0 || after.Port() != before.Port()) {
		return false
	}
	switch action.Verb {
	case ruleset.Masquerade, ruleset.Redirect:
		return h.IsLocal(after.Addr())
	case ruleset.SetSource, ruleset.SetDest:
		return after.Addr() == cmp.Or(action.Addr, before.Addr())
	case ruleset.MapSource, ruleset.MapDest:
		return after.Addr() == action.Mapped(before.Addr())
	default:
		return after.Addr() == before.Addr()
	}
}
