package iptables

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
)

// These bound the walk, since chains that call each other can multiply without end. Passing a
// rule costs a step. Following its packets costs more, since that takes memory too.
const (
	maxSteps      = 20_000_000
	followCost    = 20
	maxChainDepth = 64
)

// entry is a rule of a flat list, in one family.
type entry struct {
	box    matchset.Box
	action action
	// rules are those that gave it its action, or sent its packets to the policy. Via are the jumps on their way.
	rules, via []*rule
	// copied marks an entry that repeats, for the packets of a RETURN, what they meet next.
	copied bool
}

// frame is where a packet goes on when it leaves a chain. It is nil for the policy.
type frame struct {
	chain  *chain
	next   int
	caller *frame
}

// walker flattens a built-in chain and those that it calls.
type walker struct {
	*Tables
	root    *chain
	entries []entry
	steps   *int
	// path is the rules that led to the one at hand.
	path []*rule
	// proxiedByMark says that a TPROXY rule on the way has asked about the mark.
	proxiedByMark bool
}

func (w *walker) step(cost int) bool {
	*w.steps += cost
	return *w.steps <= maxSteps
}

func tooComplex(at remark.Place) error {
	return errors.Errorf("%s: the chains call each other in too many ways, or more than %d deep, to be made one list: import a part of them", at.File, maxChainDepth)
}

// breakLoops leaves out each rule that closes a loop of chains, by a depth-first search.
// open is true for the chains on the path to c, and false for those that have been searched.
func (t *Tables) breakLoops(c *chain, open map[*chain]bool) {
	if _, seen := open[c]; seen {
		return
	}
	open[c] = true
	for _, r := range c.rules {
		if open[r.jump] {
			t.leaveOut(r, "iptables would refuse it: the chains call each other in a loop")
			r.boxes = nil
		} else if r.jump != nil {
			t.breakLoops(r.jump, open)
		}
	}
	open[c] = false
}

func (w *walker) enter(r *rule, follow func()) {
	if len(w.path) == maxChainDepth {
		w.step(maxSteps + 1)
		return
	}
	w.path = append(w.path, r)
	follow()
	w.path = w.path[:len(w.path)-1]
}

func (t *Tables) leaveOut(r *rule, why string) {
	t.log.Add(remark.LeftOut, r.at, "%s", why)
	r.accounted = true
	r.lost = true
}

func (w *walker) emit(box matchset.Box, a action, rules []*rule) {
	copied := slices.ContainsFunc(w.path, func(r *rule) bool { return r.returns })
	w.entries = append(w.entries, entry{box, a, rules, slices.Clone(w.path), copied})
}

// decide lists what becomes of some packets from a frame on, for a list whose first match decides. The
// packets of a RETURN get a copy of all that they meet next, so no later entry has to exclude them. Those
// that fall off the end of a called chain need none, unless toEnd: the caller's next entries follow anyway.
func (w *walker) decide(within matchset.Box, at *frame, toEnd bool) {
	if at == nil {
		w.applyPolicy(within)
		return
	}
	for i, r := range at.chain.joined[at.next:] {
		for _, box := range matchset.Intersect([]matchset.Box{within}, r.boxes) {
			if !w.step(followCost) {
				return
			}
			switch {
			case r.returns:
				w.enter(r, func() { w.decide(box, at.caller, true) })
			case r.isGoto && r.jump != nil:
				w.enter(r, func() { w.decide(box, &frame{r.jump, 0, at.caller}, true) })
			case r.jump != nil:
				w.enter(r, func() { w.decide(box, &frame{r.jump, 0, &frame{at.chain, at.next + i + 1, at.caller}}, false) })
				continue
			case r.action.verdict == "" && r.action.nat == "":
				continue
			default:
				w.emit(box, r.action, r.asWritten())
			}
			if box.Covers(&within) && r.action.takesAll() {
				r.accounted = r.accounted || r.action == action{} // it has ended the chain, whatever becomes of its entries
				return
			}
		}
		if !w.step(1) {
			return
		}
	}
	if toEnd {
		w.decide(within, at.caller, true)
	}
}

func (w *walker) applyPolicy(box matchset.Box) {
	a := accepting(w.root.table)
	by := w.root.policy
	if by != nil && by.boxes != nil {
		a = by.action
		by.accounted = true
	}
	if len(w.path) > 0 {
		by = w.path[len(w.path)-1]
	}
	var rules []*rule
	if by != nil {
		rules = by.asWritten()
	}
	w.step(len(rules))
	w.emit(box, a, rules)
}
