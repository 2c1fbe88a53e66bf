package matchset

import (
	"slices"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/profile"
)

var (
	variables     = []profile.Variable{profile.PodIP, profile.Subnet, profile.HostIP, profile.Gateway, profile.Nameservers}
	portProtocols = []profile.Protocol{profile.TCP, profile.UDP, profile.SCTP}
)

// FamilyOf gives the family of an address that is no variable.
func FamilyOf(address profile.Address) Family {
	if address.Prefix.Addr().Is6() {
		return IPv6
	}
	return IPv4
}

// Of gives boxes that together hold the packets that a match selects in a family.
func Of(match profile.Match, family Family) []Box {
	is := match.Conditions
	not := match.Exempt()
	b := All(family)
	var marks, connMarks bool
	b.marks, marks = b.marks.intersect(patterns[mark]{each(is.Mark, asMark), each(not.Mark, asMark)})
	b.connMarks, connMarks = b.connMarks.intersect(patterns[mark]{each(is.ConnMark, asMark), each(not.ConnMark, asMark)})
	if !marks || !connMarks || !b.limitNumbers(is, not) {
		return nil
	}
	boxes := b.byProtocol(is, not)
	if len(is.From)+len(not.From) > 0 {
		boxes = Intersect(boxes, ends(family, from, is.From, not.From))
	}
	if len(is.To)+len(not.To) > 0 {
		boxes = Intersect(boxes, ends(family, to, is.To, not.To))
	}
	if len(is.In)+len(not.In) > 0 {
		boxes = Intersect(boxes, links(family, uplinkIn, is.In, not.In))
	}
	if len(is.Out)+len(not.Out) > 0 {
		boxes = Intersect(boxes, links(family, uplinkOut, is.Out, not.Out))
	}
	return boxes
}

// Intersect gives the packets that are both in one of a and in one of b.
func Intersect(a, b []Box) []Box {
	var boxes []Box
	for _, box := range a {
		for i := range b {
			if common, ok := box.Intersect(&b[i]); ok {
				boxes = append(boxes, common)
			}
		}
	}
	return boxes
}

// The bits of $uplink in Box.inside and Box.outside, above those of the address variables.
const uplinkIn, uplinkOut uint16 = 1 << 14, 1 << 15

func (b *Box) names(uplink uint16) *patterns[name] {
	if uplink == uplinkIn {
		return &b.in
	}
	return &b.out
}

// links gives a box for the names that a packet's interface may have, and one for $uplink.
func links(family Family, uplink uint16, is, not []profile.Interface) []Box {
	literal := func(list []profile.Interface) []name {
		return slices.DeleteFunc(each(list, asName), func(n name) bool { return n == name(profile.Uplink) })
	}
	rest := All(family)
	rest.names(uplink).not = literal(not)
	if slices.Contains(not, profile.Uplink) {
		rest.outside = uplink
	}
	var boxes []Box
	if box, named := rest, literal(is); len(is) == 0 || len(named) > 0 {
		if left, ok := box.names(uplink).intersect(patterns[name]{is: named}); ok {
			*box.names(uplink) = left
			boxes = append(boxes, box)
		}
	}
	rest.inside = uplink
	if slices.Contains(is, profile.Uplink) && rest.outside == 0 {
		boxes = append(boxes, rest)
	}
	return boxes
}

// limit keeps a field's values that are in is, if that has any, and not in not.
// It reports whether any are left.
func (b *Box) limit(f field, is, not []span) bool {
	if len(is)+len(not) == 0 {
		return true
	}
	values := b.get(f)
	if len(is) > 0 {
		values = values.intersect(merged(is))
	}
	return b.set(f, values.minus(merged(not)))
}

// ends gives a box for the addresses that one end of a packet may have, and one for each variable.
func ends(family Family, f field, is, not []profile.Address) []Box {
	wanted, inside := splitAddresses(family, f, is)
	unwanted, outside := splitAddresses(family, f, not)
	rest := Box{Family: family, outside: outside}
	if !rest.limit(f, nil, unwanted) {
		return nil
	}
	var boxes []Box
	if box := rest; (len(is) == 0 || len(wanted) > 0) && box.limit(f, wanted, nil) {
		boxes = append(boxes, box)
	}
	for _, v := range variables {
		rest.inside = inside &^ outside & variableBit(f, v)
		if rest.inside != 0 {
			boxes = append(boxes, rest)
		}
	}
	return boxes
}

func splitAddresses(family Family, f field, addresses []profile.Address) (ranges []span, named uint16) {
	for _, a := range addresses {
		if a.Variable != "" {
			named |= variableBit(f, a.Variable)
		} else if FamilyOf(a) == family {
			ranges = append(ranges, span{pointOf(a.Prefix.Addr()), pointOf(netipx.PrefixLastIP(a.Prefix))})
		}
	}
	return ranges, named
}

func variableBit(f field, v profile.Variable) uint16 {
	return 1 << (int(f-to)*len(variables) + slices.Index(variables, v))
}

func asName(i profile.Interface) name { return name(i) }
func asMark(m profile.Mark) mark      { return mark(m) }

// each converts a list's entries. It gives nil for none.
func each[A, B any](list []A, convert func(A) B) []B {
	converted := slices.Grow([]B(nil), len(list))
	for _, entry := range list {
		converted = append(converted, convert(entry))
	}
	return converted
}
