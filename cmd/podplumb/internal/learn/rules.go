package learn

import (
	"fmt"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// learn adds the rules for one direction's flows.
func (l *learner) learn(direction string, flows []denied.Flow) {
	if !slices.ContainsFunc(l.filters(), func(f denied.Filter) bool { return f.Source == l.Source && f.Direction == direction }) {
		return
	}
	filter, added := l.spec.Filter.Of(direction), new(profile.Filter)
	before := *filter
	var needs []need
	for _, n := range l.needsIn(direction, flows) {
		if passes, _ := l.passes(before, n); !passes { // verify reports what cannot be decided
			needs = append(needs, l.widened(n))
		}
	}
	next := profile.Filter{Default: profile.Reject}
	if before == nil {
		added.Default = next.Default
	} else {
		next = *before
	}
	if slices.ContainsFunc(needs, func(n need) bool { return n.to.service != "" || n.to.host != "" }) { // which pass DNS by themselves
		needs = slices.DeleteFunc(needs, func(n need) bool { return n.flow.Nameserver })
	}
	for _, group := range grouped(needs) {
		comment := count(group.packets, "packet")
		l.addedComments[fmt.Sprintf("filter.%s.rules[%d]", direction, len(added.Rules))] = comment
		l.specComments[fmt.Sprintf("spec.filter.%s.rules[%d]", direction, len(next.Rules))] = comment
		rule := group.rule(direction)
		added.Rules = append(added.Rules, rule)
		next.Rules = append(next.Rules, rule)
	}
	if direction == "egress" {
		l.learnLookups(before, &next, added, flows)
	}
	*filter = &next
	if len(added.Rules)+len(added.AlsoResolve) > 0 || added.Default != "" || added.Lookups != "" {
		*l.added.Filter.Of(direction) = added
	}
}

func (l *learner) needsIn(direction string, flows []denied.Flow) (needs []need) {
	for _, flow := range flows {
		if flow.Direction == direction && flow.Proto != denied.Lookup {
			needs = append(needs, l.needsOf(flow)...)
		}
	}
	return needs
}

// widened puts a wildcard that was asked for in the place of a name.
func (l *learner) widened(n need) need {
	for _, wildcard := range l.Wildcards {
		if n.to.host != "" && wildcard.Covers(string(n.to.host)) && l.opens(wildcard, n) {
			n.to.host = wildcard
			break
		}
	}
	return n
}

// learnLookups lets out the names that the app asks for and no rule has.
func (l *learner) learnLookups(before, next, added *profile.Filter, flows []denied.Flow) {
	if before != nil && !before.ListsLookups() && next.ListsLookups() && slices.ContainsFunc(before.Rules, profile.FilterRule.AcceptsByAddress) {
		next.Lookups = profile.AnyLookups
		added.Lookups = next.Lookups
		l.note("Every look-up may leave, since the names behind the earlier rules' addresses are not known. To see them, audit with lookups: listed")
	}
	if !next.ListsLookups() {
		return
	}
	listed := slices.Clone(next.AlsoResolve)
	for _, rule := range next.Rules {
		listed = append(listed, rule.Hosts...)
	}
	for _, flow := range flows {
		var host profile.Host
		if flow.Proto != denied.Lookup || host.UnmarshalText([]byte(flow.Name)) != nil || host.IsWildcard() ||
			slices.ContainsFunc(listed, func(h profile.Host) bool { return h.Covers(flow.Name) }) {
			continue
		}
		if at := slices.IndexFunc(l.Wildcards, func(h profile.Host) bool { return h.Covers(flow.Name) }); at >= 0 {
			host = l.Wildcards[at]
		}
		listed = append(listed, host)
		added.AlsoResolve = append(added.AlsoResolve, host)
	}
	slices.Sort(added.AlsoResolve)
	next.AlsoResolve = append(next.AlsoResolve, added.AlsoResolve...)
	if slices.ContainsFunc(flows, func(f denied.Flow) bool { return f.Proto == denied.Lookup && !f.Audit }) && len(added.AlsoResolve) > 0 {
		l.note("A refused look-up does not show the port that the app wants, so its name is only in alsoResolve. Learn again once the app has tried it")
	}
}

// verify holds the result against each flow.
func (l *learner) verify(flows []denied.Flow) error {
	undecided := 0
	for _, direction := range directions {
		for _, n := range l.needsIn(direction, flows) {
			passes, err := l.passes(*l.spec.Filter.Of(direction), n)
			switch {
			case err != nil:
				undecided++
			case !passes:
				return errors.Errorf("a rule of the profile would still deny this, so remove that or pass it by hand: %s", n.flow)
			}
		}
	}
	if undecided > 0 {
		l.note("Not checked, since the outcome depends on what only the pod knows: %s", count(undecided, "flow"))
	}
	return nil
}
