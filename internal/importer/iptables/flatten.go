package iptables

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/packets"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// maxSteps bounds the walk, since chains that call each other can multiply without end.
const maxSteps = 1_000_000

// entry is a rule of a flat list, in one family.
type entry struct {
	box    packets.Box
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
}

func (w *walker) step() bool {
	*w.steps++
	return *w.steps <= maxSteps
}

func tooIntricate(at remark.Place) error {
	return errors.Errorf("%s: the chains call each other in too many ways to be made one list: import a part of them", at.File)
}

// breakLoops leaves out each rule that closes a loop of chains. Open is true for those that lead to c, and false once one is done.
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
	w.path = append(w.path, r)
	follow()
	w.path = w.path[:len(w.path)-1]
}

func (t *Tables) leaveOut(r *rule, why string) {
	t.log.Add(remark.LeftOut, r.at, "%s", why)
	r.settled = true
}

func (w *walker) emit(box packets.Box, a action, r *rule) {
	copied := slices.ContainsFunc(w.path, func(r *rule) bool { return r.returns })
	w.entries = append(w.entries, entry{box, a, []*rule{r}, slices.Clone(w.path), copied})
}

// decide lists what becomes of some packets from a frame on, for a list whose first match decides. The
// packets of a RETURN get a copy of all that they meet next, so no later entry has to exclude them. Those
// that fall off the end of a called chain need none, unless toEnd: the caller's next entries follow anyway.
func (w *walker) decide(within packets.Box, at *frame, toEnd bool) {
	if at == nil {
		w.applyPolicy(within)
		return
	}
	for i, r := range at.chain.rules[at.next:] {
		for _, box := range packets.Intersect([]packets.Box{within}, r.boxes) {
			if !w.step() {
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
				w.emit(box, r.action, r)
			}
			if box.Covers(&within) {
				r.settled = r.settled || r.action == action{} // it has ended the chain, whatever becomes of its entries
				return
			}
		}
		if !w.step() {
			return
		}
	}
	if toEnd {
		w.decide(within, at.caller, true)
	}
}

func (w *walker) applyPolicy(box packets.Box) {
	a, by := accepting(w.root.table), w.root.policy
	if by != nil && by.boxes != nil {
		a, by.settled = by.action, true
	}
	if len(w.path) > 0 {
		by = w.path[len(w.path)-1]
	}
	if w.emit(box, a, by); by == nil {
		w.entries[len(w.entries)-1].rules = nil
	}
}

// flow is some packets on their way through rules that do not decide.
type flow struct {
	box packets.Box
	// markTested counts the entries that were listed when a rule on the way asked about the mark, or is -1.
	markTested int
}

// change lists the rules of a chain that change packets in the way that wanted picks. Each that matches applies,
// so the packets that leave early are taken out of the later ones. It gives those whose way ends in the chain.
func (w *walker) change(flows []flow, c *chain, wanted func(action) bool) (ended []packets.Box) {
	for _, r := range c.rules {
		var matched []flow
		for _, f := range flows {
			for _, box := range packets.Intersect([]packets.Box{f.box}, r.boxes) {
				matched = append(matched, flow{box, f.markTested})
			}
			if !w.step() {
				return nil
			}
		}
		var gone []packets.Box
		switch {
		case len(matched) == 0:
		case wanted(r.action):
			w.emitChange(matched, r)
		case r.jump != nil:
			w.enter(r, func() { gone = w.change(w.tested(matched, r.boxes), r.jump, wanted) })
			if ended = append(ended, gone...); r.isGoto {
				gone = r.boxes
			}
		case r.returns:
			gone = r.boxes
		case r.action.verdict == profile.Accept: // what is dropped is past caring
			for _, f := range matched {
				gone, ended = r.boxes, append(ended, f.box)
			}
		}
		r.settled = r.settled || len(gone) > 0 && len(matched) > 0 && c.table != "filter"
		flows = w.without(flows, gone)
	}
	return ended
}

func (w *walker) emitChange(matched []flow, r *rule) {
	if r.action.mark != (profile.Mark{}) && slices.ContainsFunc(matched, func(f flow) bool { return f.markTested >= 0 && f.markTested < len(w.entries) }) {
		w.leaveOut(r, "the way to it depends on a mark that a rule in between may have changed, which a flat list cannot say")
		return
	}
	for _, f := range matched {
		w.emit(f.box, r.action, r)
	}
}

// tested notes on flows that their way was decided by some boxes.
func (w *walker) tested(flows []flow, by []packets.Box) []flow {
	for i := range flows {
		if flows[i].markTested < 0 && slices.ContainsFunc(by, func(b packets.Box) bool { return b.LimitsMark() }) {
			flows[i].markTested = len(w.entries)
		}
	}
	return flows
}

func (w *walker) without(flows []flow, gone []packets.Box) []flow {
	for i := range gone {
		var rest []flow
		for _, f := range flows {
			for _, box := range f.box.Minus(&gone[i]) {
				if w.step() {
					rest = append(rest, flow{box, f.markTested})
				}
			}
		}
		flows = rest
	}
	return w.tested(flows, gone)
}
