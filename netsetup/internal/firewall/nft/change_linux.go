package nft

import (
	"fmt"
	"maps"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
)

// change is the way from the actual table to the wanted one, in three steps.
type change struct {
	// drift says what differs.
	drift []string
	// stage adds sets and chains that nothing leads to yet, in any number of transactions.
	stage []nfnetlink.Message
	// enter is the one transaction that packets notice.
	enter []nfnetlink.Message
	// sweep deletes what nothing leads to any more.
	sweep []nfnetlink.Message
	// undo takes back a stage that was not entered.
	undo []nfnetlink.Message
	// retired is what the chains that are rewritten or deleted have counted.
	retired chains.Counts
}

func (c *change) note(format string, args ...any) {
	c.drift = append(c.drift, fmt.Sprintf(format, args...))
}

const ourTable = "the table inet " + TableName

func plan(w *wanted, a *actual) *change {
	switch {
	case len(w.chains) == 0 && !a.exists:
		return &change{}
	case len(w.chains) == 0:
		return &change{drift: []string{ourTable + " should not exist"}, enter: []nfnetlink.Message{deleteTable()}}
	case !a.exists:
		return fromNothing(w, ourTable+" is missing")
	case w.clashes(a):
		c := fromNothing(w, ourTable+" has a chain or a set of the wrong kind")
		return &change{drift: c.drift, enter: slices.Concat([]nfnetlink.Message{deleteTable()}, c.stage, c.enter)}
	}
	c := &change{retired: chains.Counts{}}
	if a.dormant {
		c.note("%s is dormant", ourTable)
	}
	c.sets(w, a)
	c.chains(w, a)
	c.strays(w, a)
	return c
}

func fromNothing(w *wanted, drift string) *change {
	c := plan(w, &actual{exists: true})
	c.drift = []string{drift}
	c.stage = slices.Insert(c.stage, 0, addTable(create))
	c.undo = []nfnetlink.Message{deleteTable()}
	return c
}

// clashes reports whether a name that we need is taken by something that cannot be changed into it.
func (w *wanted) clashes(a *actual) bool {
	return slices.ContainsFunc(w.chains, func(c *chains.Chain) bool {
		return a.chains[c.Name] != nil && a.chains[c.Name].hook != w.hooks[c.Name]
	}) || slices.ContainsFunc(w.sets, func(s *set) bool { return a.sets[s.name] != nil && a.sets[s.name].malformed })
}

func (c *change) sets(w *wanted, a *actual) {
	for _, s := range w.sets {
		switch got := a.sets[s.name]; {
		case got == nil:
			c.note("the set %s is missing", s.name)
			c.stage = append(append(c.stage, s.add()), s.addElements()...)
			c.undo = append(c.undo, deleteSet(s.name))
		case got.missing != 0 || got.extra != 0:
			c.note("the set %s lacks %d of its elements and has %d others", s.name, (got.missing+1)/2, (got.extra+1)/2)
			c.enter = append(append(c.enter, s.flush()), s.addElements()...)
		}
	}
}

func (c *change) chains(w *wanted, a *actual) {
	var undo []nfnetlink.Message
	for _, chain := range w.chains {
		name := chain.Name
		got := a.chains[chain.Name]
		if got == nil {
			c.note("the chain %s is missing", name)
			add := append([]nfnetlink.Message{w.addChain(name)}, w.addRules(name)...)
			if _, hooked := w.hooks[name]; hooked {
				c.enter = append(c.enter, add...)
			} else {
				c.stage = append(c.stage, add...)
				undo = append(undo, deleteChain(name))
			}
			continue
		}
		if got.policy != policyAccept {
			c.note("the chain %s has the policy drop", name)
			c.enter = append(c.enter, resetPolicy(name))
		}
		same := func(i int) bool { return sameRule(w.rules[name][i], got.rules[i]) }
		if difference := chains.Difference(chain.Text, len(got.rules), same); difference != "" {
			c.note("the chain %s %s", name, difference)
			c.retired.Merge(got.counts)
			c.enter = append(append(c.enter, flushChain(name)), w.addRules(name)...)
		}
	}
	slices.Reverse(undo) // a chain goes before those that it leads to, and before its sets
	c.undo = append(undo, c.undo...)
}

// strays deletes what is not wanted. Rules hold on to sets and chains, and maps to chains.
func (c *change) strays(w *wanted, a *actual) {
	var deletions []nfnetlink.Message
	for _, name := range slices.Sorted(maps.Keys(a.sets)) {
		if w.setByName[name] == nil {
			c.note("the set %s should not exist", name)
			deletions = append(deletions, deleteSet(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.chains)) {
		if _, ok := w.rules[name]; ok {
			continue
		}
		// Deleting a base chain drops every packet that waits in a queue (nf_queue_nf_hook_drop), so it stays, empty.
		if got := a.chains[name]; w.queues && got.policy == policyAccept && slices.Contains(slices.Collect(maps.Values(hooks)), got.hook) {
			if len(got.rules) > 0 {
				c.note("the chain %s should be empty", name)
				c.enter = append(c.enter, flushChain(name))
			}
			continue
		}
		c.note("the chain %s should not exist", name)
		c.retired.Merge(a.chains[name].counts)
		if a.chains[name].hook != (hook{}) {
			c.enter = append(c.enter, deleteChain(name))
		} else {
			c.sweep = append(c.sweep, flushChain(name))
			deletions = append(deletions, deleteChain(name))
		}
	}
	c.sweep = append(c.sweep, deletions...)
}
