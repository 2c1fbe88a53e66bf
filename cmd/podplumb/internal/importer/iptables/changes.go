package iptables

import (
	"slices"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// flow is some packets on their way through rules that do not decide.
type flow struct {
	box matchset.Box
	// markTested counts the entries that were listed when a rule on the way asked about the mark, or is -1.
	markTested int
}

// changeWalker lists the rules that change packets in one way, such as by setting a mark.
type changeWalker struct {
	*walker
	wanted func(action) bool
	// lastWanted remembers for each chain the index of the last rule that is wanted or leads to one, or -1.
	lastWanted map[*chain]int
}

func (w changeWalker) last(c *chain) int {
	last, known := w.lastWanted[c]
	if known {
		return last
	}
	for last = len(c.joined) - 1; last >= 0; last-- {
		if r := c.joined[last]; r.boxes != nil && (w.wanted(r.action) || r.jump != nil && w.last(r.jump) >= 0) {
			break
		}
	}
	w.lastWanted[c] = last
	return last
}

// change lists a chain's wanted rules. Each that matches applies, so the packets that leave early are taken out of
// the later ones. With toEnd it goes past the last wanted rule, and gives the packets whose way ends in the chain.
func (w changeWalker) change(flows []flow, c *chain, toEnd bool) (ended []matchset.Box) {
	last := w.last(c)
	for i, r := range c.joined {
		if i > last && !toEnd {
			break
		}
		var matched []flow
		for _, f := range flows {
			for _, box := range matchset.Intersect([]matchset.Box{f.box}, r.boxes) {
				matched = append(matched, flow{box, f.markTested})
			}
			if !w.step(1) {
				return nil
			}
		}
		var gone []matchset.Box
		switch {
		case len(matched) == 0:
		case w.wanted(r.action):
			w.emitChange(matched, r)
		case r.action.proxies():
			w.proxiedByMark = w.proxiedByMark || slices.ContainsFunc(matched, func(f flow) bool { return f.box.LimitsMark() })
			for _, f := range matched {
				ended = append(ended, f.box)
			}
			gone = r.boxes
		case r.jump != nil:
			w.enter(r, func() { gone = w.change(w.tested(matched, r.boxes), r.jump, toEnd || i < last) })
			ended = append(ended, gone...)
			if r.isGoto {
				gone = r.boxes
			}
		case r.returns:
			gone = r.boxes
		case r.action.verdict == profile.Accept: // a dropped packet need not be kept from later changes
			for _, f := range matched {
				ended = append(ended, f.box)
			}
			gone = r.boxes
		}
		r.accounted = r.accounted || len(gone) > 0 && len(matched) > 0 && c.table != "filter" && !r.action.proxies()
		flows = w.without(flows, gone)
	}
	return ended
}

func (w *walker) emitChange(matched []flow, r *rule) {
	if r.action.marks() && w.proxiedByMark {
		w.leaveOut(r, "a profile sets marks ahead of tproxy, so the earlier TPROXY rule would see this one")
		return
	}
	if r.action.marks() && slices.ContainsFunc(matched, func(f flow) bool { return f.markTested >= 0 && f.markTested < len(w.entries) }) {
		w.leaveOut(r, "the way to it depends on a mark that a rule in between may have changed, which a flat list cannot say")
		return
	}
	for _, f := range matched {
		w.emit(f.box, r.action, r.asWritten())
	}
}

// tested notes on flows that their way was decided by some boxes.
func (w *walker) tested(flows []flow, by []matchset.Box) []flow {
	for i := range flows {
		if flows[i].markTested < 0 && slices.ContainsFunc(by, func(b matchset.Box) bool { return b.LimitsMark() }) {
			flows[i].markTested = len(w.entries)
		}
	}
	return flows
}

func (w *walker) without(flows []flow, gone []matchset.Box) []flow {
	for i := range gone {
		var rest []flow
		for _, f := range flows {
			for _, box := range f.box.Minus(&gone[i]) {
				if w.step(followCost) {
					rest = append(rest, flow{box, f.markTested})
				}
			}
		}
		flows = rest
	}
	return w.tested(flows, gone)
}
