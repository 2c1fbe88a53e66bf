package compile

import (
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// splitProxies moves the tproxy rules of dnat.inbound to a stage of their own. Each stage keeps the other's rules as
// passes, so the first matching rule still decides.
func splitProxies(all ruleset.Section) (tproxy, dnatIn ruleset.Section) {
	tproxy.Stage = ruleset.TProxy
	rules := slices.Concat(all.Lists...)
	if !slices.ContainsFunc(rules, proxies) {
		return tproxy, all
	}
	dnatIn.Stage = ruleset.DNATIn
	if !slices.ContainsFunc(rules, func(r ruleset.Rule) bool { return r.Action != pass && !proxies(r) }) {
		tproxy.Lists = all.Lists
		return tproxy, dnatIn
	}
	var taken, proxying, translating []ruleset.Rule
	for _, rule := range rules {
		passing := rule
		passing.Action = pass
		passing.Uncounted = true
		if proxies(rule) {
			taken = append(taken, takenByProxy(rule.Action))
			proxying = append(proxying, rule)
			translating = append(translating, passing)
		} else {
			proxying = append(proxying, passing)
			translating = append(translating, rule)
		}
	}
	tproxy.Lists = [][]ruleset.Rule{proxying}
	if !testsField(rules, ruleset.Mark) && !testsField(rules, ruleset.Socket) {
		taken = nil
	}
	dnatIn.Lists = [][]ruleset.Rule{append(taken, translating...)}
	return tproxy, dnatIn
}

func proxies(rule ruleset.Rule) bool { return rule.Action.Verb == ruleset.Proxy }

// takenByProxy passes a packet that tproxy has given a socket and a mark, and that may match other rules for it.
func takenByProxy(action ruleset.Action) ruleset.Rule {
	rule := ruleset.Rule{Origin: ruleset.Origin{Path: "taken by a proxy"}, Tests: []ruleset.Test{{Field: ruleset.Socket}}, Action: pass}
	if action.Mark.Mask != 0 {
		rule = with(rule, ruleset.Test{Field: ruleset.Mark, Marks: []profile.Mark{action.Mark}})
	}
	return rule
}
