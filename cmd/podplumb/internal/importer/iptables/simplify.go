package iptables

import (
	"slices"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// joinRuns joins entries within each run of one action, where their order does not matter.
func joinRuns(entries []entry) []entry {
	var joined []entry
	for len(entries) > 0 {
		end := 1
		for end < len(entries) && entries[end].action == entries[0].action {
			end++
		}
		boxes := make([]matchset.Box, end)
		for i := range boxes {
			boxes[i] = entries[i].box
		}
		for _, union := range matchset.Join(boxes) {
			e := entry{box: union.Box, action: entries[0].action, copied: true}
			for _, i := range union.Members {
				e.rules = append(e.rules, entries[i].rules...)
				e.via = append(e.via, entries[i].via...)
				e.copied = e.copied && entries[i].copied
			}
			joined = append(joined, e)
		}
		entries = entries[end:]
	}
	return joined
}

// prune drops, from a list whose first match decides, the entries that no packet reaches and the
// copies that change nothing. The last entry must cover every packet.
func prune(entries []entry) []entry {
	if len(entries) > 2*profile.MaxRules {
		return entries // pruning is quadratic, and so many would not fit a profile anyway
	}
	var reached []entry
	for _, e := range entries {
		if !slices.ContainsFunc(reached, func(earlier entry) bool { return earlier.action.takesAll() && earlier.box.Covers(&e.box) }) {
			reached = append(reached, e)
		}
	}
	for i := len(reached) - 2; i >= 0; i-- {
		if reached[i].copied && isRedundant(&reached[i], reached[i+1:]) {
			reached = slices.Delete(reached, i, i+1)
		}
	}
	return reached
}

// isRedundant reports whether later entries give all of e's packets its action anyway.
func isRedundant(e *entry, later []entry) bool {
	for i := range later {
		switch next := &later[i]; {
		case !next.action.takesAll() && next.action.verdict == e.action.verdict:
		case next.action != e.action && next.box.Overlaps(&e.box):
			return false
		case next.box.Covers(&e.box):
			return true
		}
	}
	return false
}

// mayDeny reports whether a filter may stop some of the packets that a match selects.
func mayDeny(entries []entry, conditions profile.Conditions) bool {
	for _, box := range matchset.Of(profile.Match{Conditions: conditions}, entries[0].box.Family) {
		if !isRedundant(&entry{box: box, action: accepting("filter")}, entries) {
			return true
		}
	}
	return false
}

// row is a rule of the profile.
type row struct {
	match  profile.Match
	action action
	rules  []*rule
}

// lookAhead is how far apart an IPv4 entry and its IPv6 twin are looked for.
const lookAhead = 8

// interleave makes one list of an IPv4 and an IPv6 one, with one rule for two that differ only in addresses.
func interleave(ipv4, ipv6 []entry) []row {
	var rows []row
	alone := func(entries ...entry) {
		for _, e := range entries {
			match, _ := e.box.Match()                      // usable has checked that it succeeds
			if !e.action.target.Address.Prefix.IsValid() { // or else the target says the family
				match = matchset.Only(match, e.box.Family)
			}
			rows = append(rows, row{match, e.action, e.rules})
		}
	}
next:
	for _, e := range ipv4 {
		for i, twin := range ipv6[:min(len(ipv6), lookAhead)] {
			if twin.action != e.action {
				continue
			}
			if match, ok := matchset.Both(&e.box, &twin.box); ok {
				alone(ipv6[:i]...)
				rows = append(rows, row{match, e.action, slices.Concat(e.rules, twin.rules)})
				ipv6 = ipv6[i+1:]
				continue next
			}
		}
		alone(e)
	}
	alone(ipv6...)
	return rows
}
