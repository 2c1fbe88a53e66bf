package lint

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// rerouted warns of an egress rule that names a link, while the Spec marks some of its packets for other routes: the
// output hook shows every rule the link that the kernel chose first.
func (l *linter) rerouted(spec *profile.Spec) {
	filter := spec.Filter.Egress
	if filter == nil || !slices.ContainsFunc(spec.RouteRules, func(r profile.RouteRule) bool { return r.Mark != (profile.Mark{}) }) {
		return
	}
	for i, r := range filter.Rules {
		// From here on, the author may have dealt with the marked packets.
		if len(r.Mark) > 0 || r.Not != nil && len(r.Not.Mark) > 0 {
			return
		}
		if len(r.Out) == 0 && (r.Not == nil || len(r.Not.Out) == 0) {
			continue
		}
		if boxes := boxesOf(profile.Match{Conditions: r.Conditions}); slices.ContainsFunc(spec.Marks.Outbound, func(m profile.MarkRule) bool { return meets(m.Match, boxes) }) {
			l.warn(fmt.Sprintf("spec.filter.egress.rules[%d]", i), "out is the link that a packet had before marks.outbound and routeRules "+
				"sent it another way: decide marked packets by their mark, in a rule ahead of this one")
		}
		return
	}
}
