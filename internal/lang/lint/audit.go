package lint

import (
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// audits warns of a filter that audits and would deny nothing.
func (l *linter) audits(spec *profile.Spec) {
	for _, direction := range spec.Audited() {
		filter := *spec.Filter.Of(direction)
		if !denies(filter.Default) && filter.Lookups != profile.ListedLookups && !slices.ContainsFunc(filter.Rules, func(r profile.FilterRule) bool { return denies(r.Action) }) {
			l.warn("spec.filter."+direction+".mode", "records nothing, since this filter would deny nothing: add \"default: reject\"")
		}
	}
}
