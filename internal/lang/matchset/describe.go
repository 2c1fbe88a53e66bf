package matchset

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Everywhere is each address of the family.
func (f Family) Everywhere() profile.Address {
	return profile.Address{Prefix: netip.PrefixFrom(f.addr(point{}), 0)}
}

func (f Family) addr(p point) netip.Addr {
	raw := [16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.hi), p.lo))
	if f == IPv4 {
		return netip.AddrFrom4([4]byte(raw[12:]))
	}
	return netip.AddrFrom16(raw)
}

// Match words a box as a rule's match. In the other family the match selects
// whatever its words do there. It gives false if no one match can say it.
func (b *Box) Match() (profile.Match, bool) {
	is, not := b.describeNumbers()
	is.From, not.From = b.describeAddresses(from)
	is.To, not.To = b.describeAddresses(to)
	is.In, not.In = b.describeLinks(uplinkIn)
	is.Out, not.Out = b.describeLinks(uplinkOut)
	toMark := func(m mark) profile.Mark { return profile.Mark(m) }
	is.Mark = each(b.marks.is, toMark)
	not.Mark = each(b.marks.not, toMark)
	is.ConnMark = each(b.connMarks.is, toMark)
	not.ConnMark = each(b.connMarks.not, toMark)
	match := matchOf(is, not)
	return match, b.isExactly(match)
}

func matchOf(is, not profile.Conditions) profile.Match {
	if reflect.ValueOf(not).IsZero() {
		return profile.Match{Conditions: is}
	}
	return profile.Match{Conditions: is, Not: &not}
}

func (b *Box) isExactly(match profile.Match) bool {
	boxes := Of(match, b.Family)
	return len(boxes) == 1 && boxes[0].Covers(b) && b.Covers(&boxes[0])
}

// Only narrows a match from Box.Match to the box's family.
func Only(match profile.Match, family Family) profile.Match {
	other := 1 - family
	switch {
	case len(Of(match, other)) == 0:
	case match.To == nil:
		match.To = []profile.Address{family.Everywhere()}
	case match.From == nil:
		match.From = []profile.Address{family.Everywhere()}
	default:
		not := match.Exempt()
		not.To = append(slices.Clip(not.To), other.Everywhere())
		match.Not = &not
	}
	return match
}

// Both gives one match for a box of each family, if they differ only in addresses.
func Both(ipv4, ipv6 *Box) (profile.Match, bool) {
	if differ := ipv4.limited ^ ipv6.limited; differ&^(1<<to|1<<from) != 0 || !slices.Equal(ipv4.values[port], ipv6.values[port]) {
		return profile.Match{}, false
	}
	a, _ := ipv4.Match() // the check at the end covers it
	b, _ := ipv6.Match()
	either := func(in4, in6 []profile.Address) []profile.Address {
		if in4 == nil && in6 != nil {
			in4 = []profile.Address{IPv4.Everywhere()}
		} else if in6 == nil && in4 != nil {
			in6 = []profile.Address{IPv6.Everywhere()}
		}
		return joinAddresses(in4, in6)
	}
	is := a.Conditions
	not := a.Exempt()
	is.From = either(a.From, b.From)
	is.To = either(a.To, b.To)
	not.From = joinAddresses(not.From, b.Exempt().From)
	not.To = joinAddresses(not.To, b.Exempt().To)
	match := matchOf(is, not)
	return match, ipv4.isExactly(match) && ipv6.isExactly(match)
}

func joinAddresses(a, b []profile.Address) []profile.Address {
	for _, address := range b {
		if address.Variable == "" || !slices.Contains(a, address) {
			a = append(a, address)
		}
	}
	return a
}

// describe lists a field's values, or with exempt those that it lacks.
func describe[T any](b *Box, f field, exempt bool, list func(spans) []T) (is, not []T) {
	if exempt {
		return nil, list(domains[b.Family][f].minus(b.get(f)))
	}
	return list(b.values[f]), nil
}

// reachesEnd reports whether a field may have its last value.
func (b *Box) reachesEnd(f field) bool {
	values := b.get(f)
	domain := domains[b.Family][f]
	return values[len(values)-1].last == domain[len(domain)-1].last
}

// points lists the values of a small field.
func (set spans) points() []uint64 {
	var list []uint64
	for _, s := range set {
		for n := s.first.lo; n <= s.last.lo; n++ {
			list = append(list, n)
		}
	}
	return list
}

// describeAddresses lists CIDRs, or one wide CIDR and its holes if those are fewer.
func (b *Box) describeAddresses(f field) (is, not []profile.Address) {
	for _, v := range variables {
		if b.inside&variableBit(f, v) != 0 {
			is = append(is, profile.Address{Variable: v})
		} else if b.outside&variableBit(f, v) != 0 {
			not = append(not, profile.Address{Variable: v})
		}
	}
	values := b.get(f)
	hull := b.Family.Everywhere()
	if is == nil {
		first := b.Family.addr(values[0].first)
		last := b.Family.addr(values[len(values)-1].last)
		for hull.Prefix = netip.PrefixFrom(first, first.BitLen()); !hull.Prefix.Contains(last); {
			hull.Prefix = netip.PrefixFrom(first, hull.Prefix.Bits()-1).Masked()
		}
	}
	whole, _ := splitAddresses(b.Family, f, []profile.Address{hull})
	listed := b.Family.prefixes(values)
	holes := b.Family.prefixes(spans(whole).minus(values))
	switch {
	case is != nil || hull.Prefix.Bits() == 0 && len(holes) < len(listed):
		return is, append(not, holes...)
	case len(holes)+2 < len(listed):
		return []profile.Address{hull}, append(not, holes...)
	}
	return listed, not
}

func (f Family) prefixes(set spans) []profile.Address {
	var list []netip.Prefix
	for _, s := range set {
		list = netipx.IPRangeFrom(f.addr(s.first), f.addr(s.last)).AppendPrefixes(list)
	}
	return each(list, func(p netip.Prefix) profile.Address { return profile.Address{Prefix: p} })
}

func (b *Box) describeLinks(uplink uint16) (is, not []profile.Interface) {
	toInterface := func(n name) profile.Interface { return profile.Interface(n) }
	is = each(b.names(uplink).is, toInterface)
	not = each(b.names(uplink).not, toInterface)
	if b.inside&uplink != 0 {
		is = append(is, profile.Uplink)
	} else if b.outside&uplink != 0 {
		not = append(not, profile.Uplink)
	}
	return is, not
}
