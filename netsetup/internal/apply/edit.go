//go:build linux

package apply

import (
	"reflect"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// edit is how the firewall stands while one version takes the place of another. The zero edit is a single step.
type edit struct {
	// first and second are the old rules and the new, each holding back some packets.
	first, second *ruleset.Ruleset
	// rerouted says that links, routes or route rules change.
	rerouted bool
	// again says that the version was in force already. An edit that was cut short may have left its routes, and its hold on them.
	again bool
}

func (n *Namespace) planEdit(goal Goal, after *wanted, known facts.Facts) edit {
	before, err := n.inForce(goal, after)
	if err != nil {
		// The new version must be able to replace even one that this process cannot make sense of.
		n.Log.Warningf("taking the earlier profiles for none: %v", err)
		before = &wanted{rules: &ruleset.Ruleset{}}
	}
	n.counted = before
	if before == after {
		return edit{again: n.state.Facts != nil}
	}
	changes := rerouting(before, after)
	e := edit{rerouted: changes.Steps > 0}
	e.first, e.second = compile.Hold(before.rules, after.rules, known, changes)
	if len(before.rules.Sections) == 0 {
		e.first = e.second // there is no filter to keep, and the new rules are the test of a backend
	}
	return e
}

// inForce gives the version that the namespace has, or next itself if going there needs no care.
func (n *Namespace) inForce(goal Goal, next *wanted) (*wanted, error) {
	first := n.state.Facts == nil
	switch {
	case n.wanted != nil:
		return n.wanted, nil
	case first && (n.Pod || next.rules.Empty() || next.routing.Empty()):
		// A pod sends nothing yet. On a host, rules alone or routes alone only take over from the way that packets had.
		return next, nil
	case first:
		return &wanted{rules: &ruleset.Ruleset{}, sysctls: next.sysctls}, nil
	case reflect.DeepEqual(goal.Sources, n.state.Sources):
		return next, nil
	}
	plan, err := payload.Plan(n.state.Sources)
	if err != nil {
		return nil, err
	}
	options := n.Options
	options.WaitForLinks = n.state.WaitForLinks
	return options.decide(plan, *n.state.Facts)
}
