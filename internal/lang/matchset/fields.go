package matchset

import (
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file has all that the package knows of each numeric field: its values, and the way from a match to a box and back.

// field is a numeric property of a packet.
type field int

const (
	proto field = iota
	port
	sourcePort
	icmpType
	uid
	gid
	state
	toLocal
	ipsec
	socket
	to
	from
	fields
)

var (
	states = []profile.State{profile.StateNew, profile.StateEstablished, profile.StateRelated, profile.StateInvalid, profile.StateUntracked}

	// joinOrder has the fields in which boxes may differ and still become one, those that make the best lists first.
	joinOrder = []field{to, from, port, sourcePort, icmpType, proto, uid, gid, state}

	// domains holds every value of each field. The last ID is that of a packet without a socket.
	domains = func() (d [2][fields]spans) {
		upTo := func(last uint64) spans { return spans{between(0, last)} }
		ports := spans{between[uint16](1, math.MaxUint16)}
		ids := upTo(math.MaxUint32)
		d[IPv4] = [fields]spans{
			proto: upTo(math.MaxUint8), port: ports, sourcePort: ports, icmpType: upTo(math.MaxUint8), uid: ids, gid: ids,
			state: upTo(uint64(len(states) - 1)), toLocal: upTo(1), ipsec: upTo(1), socket: upTo(1), to: ids, from: ids,
		}
		d[IPv6] = d[IPv4]
		d[IPv6][to] = spans{{last: lastPoint}}
		d[IPv6][from] = d[IPv6][to]
		d[IPv6][proto] = d[IPv4][proto].minus(protocols(IPv4, profile.ICMP))
		return d
	}()
)

// limitNumbers applies the fields that packets of any protocol have. It reports whether any packet is left.
func (b *Box) limitNumbers(is, not profile.Conditions) bool {
	return b.limit(proto, protocols(b.Family, is.Proto...), protocols(b.Family, not.Proto...)) &&
		b.limit(uid, each(is.UID, idSpan), each(not.UID, idSpan)) &&
		b.limit(gid, each(is.GID, idSpan), each(not.GID, idSpan)) &&
		b.limit(state, each(is.State, stateSpan), each(not.State, stateSpan)) &&
		b.limit(toLocal, boolSpans(is.ToLocal), boolSpans(not.ToLocal)) &&
		b.limit(ipsec, boolSpans(is.IPsec), boolSpans(not.IPsec)) &&
		b.limit(socket, boolSpans(is.Socket), boolSpans(not.Socket))
}

// byProtocol applies the fields that only some protocols have. To exempt a port
// exempts no packet that lacks one, so those get a box of their own.
func (b Box) byProtocol(is, not profile.Conditions) []Box {
	wantsPorts := len(is.Ports)+len(is.SourcePorts) > 0
	wantsType := len(is.ICMPType) > 0
	if !wantsPorts && !wantsType && len(not.Ports)+len(not.SourcePorts)+len(not.ICMPType) == 0 {
		return []Box{b}
	}
	var boxes []Box
	withPorts := protocols(b.Family, portProtocols...)
	icmp := protocols(b.Family, profile.ICMP)
	if box := b; !wantsType && box.limit(proto, withPorts, nil) &&
		box.limit(port, each(is.Ports, portSpan), each(not.Ports, portSpan)) &&
		box.limit(sourcePort, each(is.SourcePorts, portSpan), each(not.SourcePorts, portSpan)) {
		boxes = append(boxes, box)
	}
	types := icmpTypes(b.Family, is.ICMPType)
	if box := b; !wantsPorts && wantsType == (len(types) > 0) && box.limit(proto, icmp, nil) &&
		box.limit(icmpType, types, icmpTypes(b.Family, not.ICMPType)) {
		boxes = append(boxes, box)
	}
	if !wantsPorts && !wantsType && b.limit(proto, nil, slices.Concat(withPorts, icmp)) {
		boxes = append(boxes, b)
	}
	return boxes
}

// describeNumbers is the inverse of limitNumbers and byProtocol.
func (b *Box) describeNumbers() (is, not profile.Conditions) {
	is.Proto, not.Proto = b.describeProtocols()
	is.Ports, not.Ports = b.describePorts(port)
	is.SourcePorts, not.SourcePorts = b.describePorts(sourcePort)
	is.ICMPType, not.ICMPType = describe(b, icmpType, len(b.values[icmpType].points()) > 128, func(s spans) []profile.ICMPType {
		return each(s.points(), func(n uint64) profile.ICMPType { return profile.ICMPTypeOf(uint8(n), b.Family.ICMP()) })
	})
	ids := func(s spans) []profile.IDRange {
		return each(s, func(r span) profile.IDRange { return profile.IDRange{From: uint32(r.first.lo), To: uint32(r.last.lo)} })
	}
	is.UID, not.UID = describe(b, uid, b.reachesEnd(uid), ids)
	is.GID, not.GID = describe(b, gid, b.reachesEnd(gid), ids)
	is.State = each(b.values[state].points(), func(i uint64) profile.State { return states[i] })
	if b.values[toLocal] != nil {
		is.ToLocal = new(b.reachesEnd(toLocal))
	}
	if b.values[ipsec] != nil {
		is.IPsec = new(b.reachesEnd(ipsec))
	}
	if b.values[socket] != nil {
		is.Socket = new(b.reachesEnd(socket))
	}
	return is, not
}

func (b *Box) describeProtocols() (is, not []profile.Protocol) {
	return describe(b, proto, b.reachesEnd(proto), func(s spans) []profile.Protocol {
		return each(s.points(), func(n uint64) profile.Protocol {
			if profile.Protocol(n) == b.Family.ICMP() {
				return profile.ICMP
			}
			return profile.Protocol(n)
		})
	})
}

func (b *Box) describePorts(f field) (is, not []profile.PortRange) {
	return describe(b, f, b.reachesEnd(f) && b.get(f)[0].first.lo == 1, func(s spans) []profile.PortRange {
		return each(s, func(r span) profile.PortRange {
			return profile.PortRange{From: uint16(r.first.lo), To: uint16(r.last.lo)}
		})
	})
}

func protocols(family Family, list ...profile.Protocol) spans {
	return merged(each(list, func(p profile.Protocol) span {
		if p == profile.ICMP {
			p = family.ICMP()
		}
		return between(p, p)
	}))
}

func icmpTypes(family Family, types []profile.ICMPType) []span {
	var list []span
	for _, t := range types {
		if n, ok := t.Number(family.ICMP()); ok {
			list = append(list, between(n, n))
		}
	}
	return list
}

func boolSpans(value *bool) []span {
	switch {
	case value == nil:
		return nil
	case *value:
		return []span{between[uint8](1, 1)}
	}
	return []span{{}}
}

func stateSpan(s profile.State) span {
	n := uint8(slices.Index(states, s))
	return between(n, n)
}

func portSpan(r profile.PortRange) span { return between(r.From, r.To) }
func idSpan(r profile.IDRange) span     { return between(r.From, r.To) }
