// Package matchset reckons with the sets of packets that rules match, so that a
// program can tell whether one rule hides another, or combine two rules into one.
//
// What is known only in the pod stays unknown here: a box covers another only
// if it does so whatever the variables stand for.
package matchset

import (
	"math/bits"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Family is a version of IP.
type Family int

// The families.
const (
	IPv4 Family = iota
	IPv6
)

// Families lists both families.
var Families = [...]Family{IPv4, IPv6}

func (f Family) String() string { return [...]string{"IPv4", "IPv6"}[f] }

// ICMP is the family's own kind of ICMP.
func (f Family) ICMP() profile.Protocol {
	return [...]profile.Protocol{profile.ICMP, profile.ICMPv6}[f]
}

// Box is the packets of one family in which each field has one of some values,
// whatever the other fields have. It is never empty. It limits ports only along
// with protocols that have ports, and likewise ICMP types.
type Box struct {
	Family Family
	// limited has a bit for each entry of values that is in use.
	limited uint16
	// inside and outside have a bit for each variable that an address or interface is, or is not, in.
	inside, outside  uint16
	values           [fields]spans
	in, out          patterns[name]
	marks, connMarks patterns[mark]
}

// All is every packet of a family.
func All(family Family) Box { return Box{Family: family} }

func (b *Box) get(f field) spans {
	if b.limited&(1<<f) == 0 {
		return domains[b.Family][f]
	}
	return b.values[f]
}

// set reports whether any value is left.
func (b *Box) set(f field, values spans) bool {
	b.values[f] = values
	b.limited = b.limited | 1<<f
	if values.covers(domains[b.Family][f]) {
		b.values[f] = nil
		b.limited = b.limited &^ (1 << f)
	}
	return len(values) > 0
}

// Covers reports whether every packet of other is in b.
func (b *Box) Covers(other *Box) bool {
	if b.limited&^other.limited != 0 {
		return false
	}
	uncovered, ok := b.coversBut(other)
	return ok && uncovered == fields
}

// coversBut reports whether b covers other in all but one field at most, and gives that one, or else fields.
func (b *Box) coversBut(other *Box) (field, bool) {
	if b.Family != other.Family || b.inside&^other.inside != 0 || b.outside&^other.outside != 0 {
		return fields, false
	}
	uncovered := fields
	for rest := b.limited; rest != 0; rest &= rest - 1 {
		if f := field(bits.TrailingZeros16(rest)); !b.values[f].covers(other.get(f)) {
			if uncovered != fields {
				return fields, false
			}
			uncovered = f
		}
	}
	return uncovered, b.Patterns() == 0 || b.in.covers(other.in) && b.out.covers(other.out) && b.marks.covers(other.marks) && b.connMarks.covers(other.connMarks)
}

// Trim takes other's packets out of b if what is left is still one box. It
// reports whether it took any, and whether it took all, which leaves b unusable.
func (b *Box) Trim(other *Box) (some, all bool) {
	f, ok := other.coversBut(b)
	switch {
	case !ok || f == fields:
		return ok, ok
	case !b.get(f).overlaps(other.values[f]):
		return false, false
	}
	b.set(f, b.get(f).minus(other.values[f]))
	return true, false
}

// Intersect gives the packets that are in both boxes, and false if there are none.
func (b Box) Intersect(other *Box) (Box, bool) {
	b.inside = b.inside | other.inside
	b.outside = b.outside | other.outside
	if b.Family != other.Family || b.inside&b.outside != 0 {
		return b, false
	}
	for f := range fields {
		if other.limited&(1<<f) != 0 && (!b.get(f).overlaps(other.values[f]) || !b.set(f, b.get(f).intersect(other.values[f]))) {
			return b, false
		}
	}
	var in, out, marks, connMarks bool
	b.in, in = b.in.intersect(other.in)
	b.out, out = b.out.intersect(other.out)
	b.marks, marks = b.marks.intersect(other.marks)
	b.connMarks, connMarks = b.connMarks.intersect(other.connMarks)
	return b, in && out && marks && connMarks
}

// Overlaps reports whether some packet may be in both boxes.
func (b *Box) Overlaps(other *Box) bool {
	_, ok := b.Intersect(other)
	return ok
}

// Ranges counts the ranges of numbers and addresses in b. Comparing two boxes
// takes time in the sum of theirs, and in the product of their Patterns.
func (b *Box) Ranges() int {
	n := 0
	for rest := b.limited; rest != 0; rest &= rest - 1 {
		n += len(b.values[bits.TrailingZeros16(rest)])
	}
	return n
}

// Patterns counts the interfaces and marks in b.
func (b *Box) Patterns() int { return b.in.size() + b.out.size() + b.marks.size() + b.connMarks.size() }

// LimitsMark reports whether it depends on a packet's mark, or its connection's, that it is in b.
func (b *Box) LimitsMark() bool { return b.marks.size()+b.connMarks.size() > 0 }

// AnyState gives b without its limit on the conntrack state.
func (b Box) AnyState() Box {
	b.set(state, domains[b.Family][state])
	return b
}
