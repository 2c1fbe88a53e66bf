// Package iptables keeps the tables that a run of iptables commands would leave,
// and turns their chains into a profile's flat lists of rules.
package iptables

import (
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
)

var builtInChains = map[string][]string{
	"filter":   {"INPUT", "FORWARD", "OUTPUT"},
	"nat":      {"PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"},
	"mangle":   {"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"},
	"raw":      {"PREROUTING", "OUTPUT"},
	"security": {"INPUT", "FORWARD", "OUTPUT"},
}

// Tables is a network namespace's iptables, which start empty.
type Tables struct {
	log    *remark.Log
	chains []*chain
	byName map[chainName]*chain
	sets   map[string]*ipset
	// setEntriesRead counts the sets' entries once for each rule that uses them.
	setEntriesRead int
	// filtersIPv6 says that the input has a say on IPv6 in the filter table.
	filtersIPv6 bool
	cleanup     *Cleanup
	unplaced    []unplacedRule
	// keptAccepts holds the commands that were left out, and would have taken an accepting rule away.
	keptAccepts []remark.Place
}

type chainName struct {
	family      matchset.Family
	table, name string
}

type chain struct {
	chainName
	builtIn bool
	// policy is a rule without conditions, or nil for one that accepts.
	policy *rule
	rules  []*rule
	// joined is rules as they are walked, from joinExits.
	joined []*rule
	// counts holds how often the chain has each canonical rule. It is nil until a command asks.
	counts map[string]int
}

// New makes empty tables.
func New(log *remark.Log, cleanup *Cleanup) *Tables {
	t := &Tables{log: log, cleanup: cleanup, byName: map[chainName]*chain{}, sets: map[string]*ipset{}}
	for _, family := range matchset.Families {
		for _, table := range slices.Sorted(maps.Keys(builtInChains)) {
			for _, name := range builtInChains[table] {
				t.add(&chain{chainName: chainName{family, table, name}, builtIn: true})
			}
		}
	}
	return t
}

func (t *Tables) add(c *chain) {
	t.chains = append(t.chains, c)
	t.byName[c.chainName] = c
}

// Run follows one command, given without the program's name, and reports whether it succeeds.
func (t *Tables) Run(family matchset.Family, args []string, at remark.Place) bool {
	c, err := parseCommand(family, args)
	if err == nil {
		err = t.run(c, at)
	}
	switch {
	case c.verb == list:
		t.log.Add(remark.Unneeded, at, "it changes nothing")
	case err == nil || c.verb == check:
	case errors.As(err, &cleanupError{}), c.verb == rename:
		t.log.Add(remark.LeftOut, at, "%v", err)
		return true
	case c.verb == appendRule || c.verb == insert || c.verb == replace || c.verb == policy || c.verb == "":
		t.log.Add(remark.LeftOut, at, "iptables would refuse it: %v", err)
		t.unplaced = append(t.unplaced, unplacedRule{c.chainName, t.newRule(c.ruleWords(), at)})
	default:
		t.log.Add(remark.Unneeded, at, "it fails: %v", err)
	}
	return err == nil
}

// Skip records a command that cannot be followed, and reports whether it only looks.
func (t *Tables) Skip(family matchset.Family, args []string, at remark.Place, why string) bool {
	c, _ := parseCommand(family, args) // what can be read will do
	if c.isReadOnly() {
		t.log.Add(remark.Unneeded, at, "it changes nothing")
		return true
	}
	r := t.newRule(c.ruleWords(), at)
	into := t.byName[c.chainName]
	switch {
	case c.verb == deleteRule || c.verb == flush:
		t.skipRemoval(c, r)
		r.target = ""
	case into != nil && (c.verb == appendRule || c.verb == insert) && t.edit(into, c, at, true) == nil:
	case c.verb != newChain && c.verb != deleteChain:
		t.unplaced = append(t.unplaced, unplacedRule{c.chainName, r})
	}
	t.log.Add(remark.LeftOut, at, "%s%s", why, consequence(c.table, r.target))
	return false
}

func (t *Tables) skipRemoval(c command, r *rule) {
	for _, each := range t.selected(c) {
		switch {
		case c.verb == deleteRule && r.target != "":
			t.keep(each, r.at, r)
		case c.verb == deleteRule || each.policy != nil:
			t.keep(each, r.at, each.rules...)
		}
	}
}

// consequence words what is lost with a rule.
func consequence(table, target string) string {
	switch {
	case target == "DROP" || target == "REJECT":
		return "; what it stopped may now pass"
	case target == "ACCEPT" && table == "filter":
		return "; what it accepted now meets the rules after it, and may be stopped"
	case target == "" || table == "" || slices.Contains(sideEffects, target) || slices.Contains([]string{"MARK", "CONNMARK", "CT", "NOTRACK", "TCPMSS"}, target):
		return ""
	}
	return "; its packets now meet the rules after it"
}

const startsEmpty = "a profile's rules start from empty, and it leaves other programs' rules alone"

func (t *Tables) run(c command, at remark.Place) error {
	target := t.byName[c.chainName]
	switch {
	case c.verb == newChain && target != nil:
		return errors.Errorf("the chain %s exists", c.name)
	case c.verb == newChain:
		t.add(&chain{chainName: c.chainName})
		return nil
	case target == nil && (c.name != "" || c.verb != flush && c.verb != deleteChain && c.verb != list):
		return errors.Errorf("the %s table has no chain %s", c.table, c.name)
	}
	switch c.verb {
	case flush:
		hadRules, err := t.flush(t.selected(c), at)
		if err == nil && !hadRules {
			t.log.Add(remark.Unneeded, at, startsEmpty)
		}
		return err
	case deleteChain:
		if !t.deleteChains(t.selected(c)) {
			return errors.New("a chain that has rules or is in use cannot be deleted")
		}
		t.log.Add(remark.Unneeded, at, startsEmpty)
	case policy:
		return t.setPolicy(target, c.rest, at)
	case rename:
		return errors.New("renaming a chain is not followed: give it its last name from the start")
	case list:
	default:
		return t.edit(target, c, at, false)
	}
	return nil
}

func (t *Tables) setPolicy(c *chain, words []string, at remark.Place) error {
	if !c.builtIn || len(words) != 1 || words[0] != "ACCEPT" && words[0] != "DROP" {
		return errors.New("a policy is ACCEPT or DROP, on a built-in chain")
	}
	if c.policy != nil {
		if err := t.mayUndo(c.policy); err != nil && words[0] == "ACCEPT" {
			return err
		}
		t.removed(at, c.policy)
	}
	c.policy = nil
	if words[0] == "DROP" {
		c.policy = t.newRule([]string{"-j", "DROP"}, at)
	}
	t.noteFamily(c)
	return nil
}

func (t *Tables) noteFamily(c *chain) {
	t.filtersIPv6 = t.filtersIPv6 || c.family == matchset.IPv6 && c.table == "filter"
}
