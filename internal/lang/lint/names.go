package lint

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// HostsAsNames finds the accept rules whose only field is a name that looks like a host. Each accepts everything, so a
// profile is refused for one, unless the stored spec, which may be nil, has it too. That keeps it out of Spec.Validate.
func HostsAsNames(spec, stored *profile.Spec) (mistakes profile.Errors) {
	if stored == nil {
		stored = new(profile.Spec)
	}
	check := func(direction string, filter, before *profile.Filter) {
		if filter == nil {
			return
		}
		for i, rule := range filter.Rules {
			same := func(other profile.FilterRule) bool { return reflect.DeepEqual(rule, other) }
			if !isHostAsName(rule) || before != nil && slices.ContainsFunc(before.Rules, same) || len(mistakes) == maxWarnings {
				continue
			}
			place := profile.Error{Path: fmt.Sprintf("spec.filter.%s.rules[%d].name", direction, i)}
			fix := "match its addresses"
			if direction == "egress" {
				fix = fmt.Sprintf("write hosts: [%s]", rule.Name)
			}
			mistakes = append(mistakes, place.Saying("only labels the rule, which would accept everything: %s or, if you mean that, give it a name with no dots", fix))
		}
	}
	check("egress", spec.Filter.Egress, stored.Filter.Egress)
	check("ingress", spec.Filter.Ingress, stored.Filter.Ingress)
	check("forward", spec.Filter.Forward, stored.Filter.Forward)
	return mistakes
}

func isHostAsName(rule profile.FilterRule) bool {
	bare := reflect.DeepEqual(rule, profile.FilterRule{Name: rule.Name, Action: profile.Accept})
	return bare && new(profile.Host).UnmarshalText([]byte(rule.Name)) == nil
}

// lookups warns of an alsoResolve that changes nothing.
func (l *linter) lookups(filter *profile.Filter) {
	if filter != nil && len(filter.AlsoResolve) > 0 && !filter.ListsLookups() {
		l.warn("spec.filter.egress.alsoResolve", "has no effect, since this filter lets every look-up out: add \"lookups: listed\", or remove it")
	}
}
