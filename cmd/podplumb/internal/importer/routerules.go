package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (p *pod) readRouteRule(words []string, family matchset.Family) (profile.RouteRule, error) {
	r := profile.RouteRule{Table: profile.MainTable, Not: slices.Contains(words, "not")}
	var from, to profile.Address
	err := keywords(words, "", map[string]parser{
		"not": nil, "from": address(&from, family), "to": address(&to, family), "iif": text(&r.In), "dev": text(&r.In), "oif": text(&r.Out),
		"fwmark": text(&r.Mark), "lookup": p.table(&r.Table), "table": p.table(&r.Table),
		"priority": number(&r.Priority), "prio": number(&r.Priority), "preference": number(&r.Priority), "pref": number(&r.Priority),
		"suppress_prefixlength": func(word string) error {
			r.SuppressPrefixLength = new(uint8)
			return number(r.SuppressPrefixLength)(word)
		},
	})
	if !to.IsZero() {
		r.To = []profile.Address{to}
	}
	// ip adds a rule in one family, which only an address can say.
	from = cmp.Or(from, family.Everywhere())
	if from != family.Everywhere() || !to.Prefix.IsValid() {
		r.From = []profile.Address{from}
	}
	return r, err
}

func (p *pod) addRouteRule(words []string, family matchset.Family) error {
	r, err := p.readRouteRule(words, family)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "pr") }) {
		r.Priority = p.rulePriority[family] - 1 // left to the kernel, a rule goes ahead of all that are there
	}
	if r.Priority == 0 {
		return errors.New("a profile's route rules come after the kernel's own at priority 0")
	}
	if err := validate(profile.Spec{RouteRules: []profile.RouteRule{r}}); err != nil {
		return err
	}
	p.spec.RouteRules = append(p.spec.RouteRules, r)
	p.rulePriority[family] = min(p.rulePriority[family], r.Priority)
	return nil
}

// deleteRouteRule follows a script that makes sure of a clean start.
func (p *pod) deleteRouteRule(c ipCommand, at remark.Place) error {
	r, err := p.readRouteRule(c.words, c.family())
	isKernels := r.Table == profile.MainTable || r.Table == profile.LocalTable
	if err != nil || isKernels || slices.ContainsFunc(p.spec.RouteRules, func(own profile.RouteRule) bool { return own.Table == r.Table }) {
		return errOnlyAdds
	}
	p.log.Add(remark.Unneeded, at, "a new pod has no such rule")
	return errFails
}
