package matchset

import (
	"fmt"
	"slices"
)

// Minus gives boxes that together hold the packets of b that are not in other.
func (b Box) Minus(other *Box) []Box {
	if !b.Overlaps(other) {
		return []Box{b}
	}
	var parts []Box
	// The protocol comes first, so that a part is limited in its ports only once it has them.
	for f := range fields {
		if other.limited&(1<<f) != 0 {
			if part := b; part.set(f, b.get(f).minus(other.values[f])) {
				parts = append(parts, part)
			}
			b.set(f, b.get(f).intersect(other.values[f]))
		}
	}
	var beyond []Box
	for bit := uint16(1); bit != 0; bit <<= 1 {
		if (other.inside|other.outside)&bit != 0 {
			beyond = append(beyond, Box{Family: b.Family, inside: other.outside & bit, outside: other.inside & bit})
		}
	}
	for _, names := range other.in.complement() {
		beyond = append(beyond, Box{Family: b.Family, in: names})
	}
	for _, names := range other.out.complement() {
		beyond = append(beyond, Box{Family: b.Family, out: names})
	}
	for _, marks := range other.marks.complement() {
		beyond = append(beyond, Box{Family: b.Family, marks: marks})
	}
	for _, marks := range other.connMarks.complement() {
		beyond = append(beyond, Box{Family: b.Family, connMarks: marks})
	}
	return append(parts, Intersect([]Box{b}, beyond)...)
}

// Union is a box that was joined from others.
type Union struct {
	Box
	// Members are the indexes of those, in order.
	Members []int
}

// Join makes one box of each group of boxes that differ in one field alone.
func Join(boxes []Box) []Union {
	unions := make([]Union, len(boxes))
	for i, b := range boxes {
		unions[i] = Union{b, []int{i}}
	}
	for _, f := range joinOrder {
		unions = joinOn(unions, func(b *Box) { b.limited &^= 1 << f }, func(into *Box, group []Union) {
			var all []span
			for _, u := range group {
				all = append(all, u.get(f)...)
			}
			into.set(f, merged(all))
		})
	}
	for _, side := range []uint16{uplinkIn, uplinkOut} {
		// With exemptions, or no names at all, a box joins only its like.
		plain := func(b *Box) bool { return len(b.names(side).is) > 0 && len(b.names(side).not) == 0 }
		unions = joinOn(unions, func(b *Box) {
			if plain(b) {
				b.names(side).is = []name{"?"} // which is no name
			}
		}, func(into *Box, group []Union) {
			var all patterns[name]
			for _, u := range group {
				all.is = append(all.is, u.names(side).is...)
				all.not = u.names(side).not
			}
			*into.names(side), _ = all.intersect(patterns[name]{}) // which drops repeats
		})
	}
	return unions
}

// joinOn groups the boxes that are alike once blank has hidden a field, and has join fill it in for each group.
func joinOn(unions []Union, blank func(*Box), join func(into *Box, group []Union)) []Union {
	if len(unions) < 2 {
		return unions
	}
	var groups [][]Union
	index := map[string]int{}
	for _, u := range unions {
		rest := u.Box
		blank(&rest)
		key := rest.key()
		if _, ok := index[key]; !ok {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], u)
	}
	joined := make([]Union, len(groups))
	for i, group := range groups {
		joined[i].Box = group[0].Box
		if len(group) > 1 {
			join(&joined[i].Box, group)
		}
		for _, u := range group {
			joined[i].Members = append(joined[i].Members, u.Members...)
		}
		slices.Sort(joined[i].Members)
	}
	return joined
}

func (b *Box) key() string {
	key := fmt.Append(nil, b.Family, b.limited, b.inside, b.outside, b.in, b.out, b.marks, b.connMarks)
	for f := range fields {
		if b.limited&(1<<f) != 0 {
			key = fmt.Append(key, b.values[f])
		}
	}
	return string(key)
}
