package lint

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	// budget is enough to compare each pair of rules in a Spec at the limits.
	budget = 12_000_000
	// Below this, what is left of the budget goes to rules that one other hides, which are cheaper to find.
	reserve = budget * 2 / 3
	// maxPatterns is the most interfaces and marks in a rule that is looked at.
	maxPatterns = 64
)

// What passes a filter ahead of its rules.
var (
	ownIngress = sync.OnceValue(func() []matchset.Box {
		return boxesOfEach(profile.Conditions{In: []profile.Interface{"lo"}})
	})
	ownEgress = sync.OnceValue(func() []matchset.Box {
		return boxesOfEach(
			profile.Conditions{Out: []profile.Interface{"lo"}},
			profile.Conditions{ToLocal: new(true)},
			profile.Conditions{To: append(cidrs("127.0.0.0/8", "::1/128"), profile.Address{Variable: profile.PodIP})},
		)
	})
)

func (l *linter) filter(direction string, filter *profile.Filter, own []matchset.Box) {
	if filter == nil {
		return
	}
	path := "spec.filter." + direction
	var earlier taken
	for i, r := range filter.Rules {
		at := fmt.Sprintf("%s.rules[%d]", path, i)
		boxes := l.possible(at, r.Match)
		if r.Action != profile.Accept && len(boxes) > 0 && !slices.ContainsFunc(boxes, func(b matchset.Box) bool { return !anyCovers(own, &b) }) {
			l.warn(at, "can never match, since traffic between the pod's own addresses passes every filter: remove it")
			continue
		}
		l.reachable(at, boxes, &earlier)
		if !r.ByName() { // which takes only some of its boxes' packets
			earlier.add(i, boxes)
		}
	}
	if len(filter.Rules) > 0 && !denies(filter.Default) && !slices.ContainsFunc(filter.Rules, func(r profile.FilterRule) bool { return denies(r.Action) }) {
		l.warn(path, "stops nothing, since its rules and its default all accept: add \"default: reject\" or \"default: drop\"")
	}
}

func denies(v profile.Verdict) bool { return v == profile.Drop || v == profile.Reject }

func (l *linter) nat(path string, rules []profile.NATRule) {
	var earlier taken
	for i, r := range rules {
		at := fmt.Sprintf("%s[%d]", path, i)
		boxes := l.possible(at, r.Match)
		if target := r.Target.Address; target.Prefix.IsValid() && len(boxes) > 0 {
			matched := boxes[0].Family
			boxes = slices.DeleteFunc(boxes, func(b matchset.Box) bool { return b.Family != matchset.FamilyOf(target) })
			if len(boxes) == 0 {
				l.warn(at, "can never match, since it selects only %s and its target %s is %s: give it a target of its own family", matched, target, matchset.FamilyOf(target))
			}
		}
		l.reachable(at, boxes, &earlier)
		if r.Target.Address.Variable == "" { // a variable may lack a family, and leave it to later rules
			earlier.add(i, boxes)
		}
	}
}

func (l *linter) conntrack(path string, rules []profile.ConntrackRule) {
	var earlier taken
	for i, r := range rules {
		at := fmt.Sprintf("%s[%d]", path, i)
		boxes := l.possible(at, r.Match)
		l.reachable(at, boxes, &earlier)
		earlier.add(i, boxes)
	}
}

// possible gives a rule's packets, and warns if it has none. It gives none for a rule that is too costly to compare.
func (l *linter) possible(path string, match profile.Match) []matchset.Box {
	if tooLong(match) {
		return nil
	}
	boxes := boxesOf(match)
	if len(boxes) == 0 {
		l.warn(path, "can never match, since %s", contradiction(match))
	}
	return boxes
}

func tooLong(m profile.Match) bool {
	count := func(c *profile.Conditions) int { return len(c.In) + len(c.Out) + len(c.Mark) + len(c.ConnMark) }
	return count(&m.Conditions) > maxPatterns || m.Not != nil && count(m.Not) > maxPatterns
}

func contradiction(m profile.Match) string {
	without := func(c profile.Conditions) bool { return len(boxesOf(profile.Match{Conditions: c})) == 0 }
	switch {
	case without(profile.Conditions{From: m.From, To: m.To}):
		return fmt.Sprintf("from is all %s and to is all %s: give both one family", matchset.FamilyOf(m.From[0]), matchset.FamilyOf(m.To[0]))
	case without(m.Conditions):
		return "its addresses are of a family that lacks its protocol or ICMP type: use icmp and a type's name, which cover both"
	}
	return "not exempts every packet that it selects: a packet is exempt when any one field under not matches, so remove or narrow one"
}

// taken is the packets that a list's earlier rules have decided, in each family.
type taken [len(matchset.Families)][]takenBox

type takenBox struct {
	matchset.Box
	rule, ranges, patterns int
}

func (t *taken) add(rule int, boxes []matchset.Box) {
	for _, b := range boxes {
		t[b.Family] = append(t[b.Family], takenBox{b, rule, b.Ranges(), b.Patterns()})
	}
}

// reachable warns of a rule whose packets earlier rules have all taken.
func (l *linter) reachable(path string, boxes []matchset.Box, earlier *taken) {
	var shadowing []int
	for _, box := range boxes {
		rules := l.shadowing(box, earlier[box.Family])
		if rules == nil {
			return
		}
		shadowing = append(shadowing, rules...)
	}
	slices.Sort(shadowing)
	switch shadowing = slices.Compact(shadowing); len(shadowing) {
	case 0:
	case 1:
		l.warn(path, "can never match, since rule [%d] comes first and takes all its packets: move it ahead of that rule, or remove it", shadowing[0])
	default:
		l.warn(path, "can never match, since rules %s come first and take all its packets: move it ahead of them, or remove it", numbered(shadowing))
	}
}

// shadowing gives the rules that together take all of box, or nil if it finds none.
func (l *linter) shadowing(box matchset.Box, earlier []takenBox) []int {
	var rules []int
	rest := box
	ranges := box.Ranges()
	patterns := box.Patterns()
	for i := 0; i < len(earlier) && l.budget > 0; i++ {
		e := &earlier[i]
		l.budget -= 1 + e.patterns*patterns + min(e.ranges, ranges)/8
		if e.Covers(&box) {
			return []int{e.rule}
		}
		if l.budget < reserve {
			continue
		}
		l.budget -= min(e.ranges, ranges)
		some, all := rest.Trim(&e.Box)
		if all {
			return append(rules, e.rule)
		}
		if some {
			rules = append(rules, e.rule)
			ranges = rest.Ranges()
			l.budget -= ranges
		}
	}
	return nil
}

func numbered(rules []int) string {
	const most = 4
	var words []string
	for _, rule := range rules[:min(len(rules), most)] {
		words = append(words, fmt.Sprintf("[%d]", rule))
	}
	if len(rules) > most {
		words = append(words, fmt.Sprintf("%d more", len(rules)-most))
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

func boxesOf(match profile.Match) []matchset.Box {
	return append(matchset.Of(match, matchset.IPv4), matchset.Of(match, matchset.IPv6)...)
}

func boxesOfEach(list ...profile.Conditions) []matchset.Box {
	var boxes []matchset.Box
	for _, conditions := range list {
		boxes = append(boxes, boxesOf(profile.Match{Conditions: conditions})...)
	}
	return boxes
}

func anyCovers(boxes []matchset.Box, box *matchset.Box) bool {
	return slices.ContainsFunc(boxes, func(b matchset.Box) bool { return b.Covers(box) })
}

func cidrs(texts ...string) []profile.Address {
	addresses := make([]profile.Address, len(texts))
	for i, text := range texts {
		addresses[i].Prefix = netip.MustParsePrefix(text)
	}
	return addresses
}
