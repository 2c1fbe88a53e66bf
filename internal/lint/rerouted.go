package lint

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// rerouted warns of an egress rule that names a link, while the Spec marks some of its packets for other routes: the
// output hook shows every rule the link that the kernel chose first. To bound the work, it compares one rule only.
func (l *linter) rerouted(spec *profile.Spec) {
	filter := spec.Filter.Egress
	if filter == nil || !slices.ContainsFunc(spec.RouteRules, func(r profile.RouteRule) bool { return r.Mark != (profile.Mark{}) }) {
		return
	}
	i := slices.IndexFunc(filter.Rules, func(r profile.FilterRule) bool { return testsMark(r.Match) || testsOut(r.Match) })
	// From a rule that tests a mark on, the author may have dealt with the marked packets.
	if i < 0 || testsMark(filter.Rules[i].Match) || tooLong(filter.Rules[i].Match) {
		return
	}
	boxes := boxesOfEach(filter.Rules[i].Conditions)
	if slices.ContainsFunc(spec.Marks.Outbound, func(m profile.MarkRule) bool { return meets(m.Match, boxes) }) {
		l.warn(fmt.Sprintf("spec.filter.egress.rules[%d]", i), "out is the link that a packet had before marks.outbound and routeRules "+
			"sent it another way: decide marked packets by their mark, in a rule ahead of this one")
	}
}

func testsMark(m profile.Match) bool { return len(m.Mark) > 0 || m.Not != nil && len(m.Not.Mark) > 0 }

func testsOut(m profile.Match) bool { return len(m.Out) > 0 || m.Not != nil && len(m.Not.Out) > 0 }
