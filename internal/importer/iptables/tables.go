// Package iptables keeps the tables that a run of iptables commands would leave,
// and turns their chains into a profile's flat lists of rules.
package iptables

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/packets"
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
	// filtersIPv6 says that the input has a say on IPv6 in the filter table.
	filtersIPv6 bool
}

type chainName struct {
	family      packets.Family
	table, name string
}

type chain struct {
	chainName
	builtIn bool
	// policy is a rule without conditions, or nil for one that accepts.
	policy *rule
	rules  []*rule
}

// New makes empty tables.
func New(log *remark.Log) *Tables {
	t := &Tables{log: log, byName: map[chainName]*chain{}, sets: map[string]*ipset{}}
	for _, family := range packets.Families {
		for _, table := range slices.Sorted(maps.Keys(builtInChains)) {
			for _, name := range builtInChains[table] {
				t.add(&chain{chainName: chainName{family, table, name}, builtIn: true})
			}
		}
	}
	return t
}

func (t *Tables) add(c *chain) { t.chains, t.byName[c.chainName] = append(t.chains, c), c }

// Run follows one command, given without the program's name, and reports whether it succeeds.
func (t *Tables) Run(family packets.Family, args []string, at remark.Place) bool {
	c, err := parseCommand(family, args)
	if err == nil {
		err = t.run(c, at)
	}
	switch {
	case c.onlyLooks() && c.verb != check:
		t.log.Add(remark.Unneeded, at, "it changes nothing")
	case err == nil || c.verb == check:
	case c.verb == appendRule || c.verb == insert || c.verb == replace || c.verb == policy || c.verb == "":
		t.log.Add(remark.LeftOut, at, "iptables would refuse it: %v", err)
	default:
		t.log.Add(remark.Unneeded, at, "it fails: %v", err)
	}
	return err == nil
}

// Skip records a command that cannot be followed, and reports whether it is taken to succeed.
func (t *Tables) Skip(family packets.Family, args []string, at remark.Place, why string) bool {
	c, _ := parseCommand(family, args) // what can be read will do
	if c.onlyLooks() {
		t.log.Add(remark.Unneeded, at, "it changes nothing")
		return c.verb != check
	}
	target := targetOf(c.rest)
	if c.verb == policy && len(c.rest) > 0 {
		target = c.rest[0]
	}
	if c.verb == deleteRule {
		target = ""
	}
	if into := t.byName[c.chainName]; into != nil && (c.verb == appendRule || c.verb == insert) {
		_ = t.edit(into, c, at, true) // it keeps its place, for the numbers of later commands
	}
	t.log.Add(remark.LeftOut, at, "%s%s", why, consequence(c.table, target))
	return true
}

// consequence words what is lost with a rule.
func consequence(table, target string) string {
	switch {
	case target == "DROP" || target == "REJECT":
		return "; what it stopped may now pass"
	case target == "ACCEPT" && table == "filter":
		return "; what it accepted now meets the rules after it, and may be stopped"
	case target == "" || slices.Contains(sideEffects, target) || target == "MARK" || target == "TCPMSS":
		return ""
	}
	return "; its packets now meet the rules after it"
}

func (t *Tables) run(c command, at remark.Place) error {
	target := t.byName[c.chainName]
	switch {
	case c.verb == newChain && target != nil:
		return errors.Errorf("the chain %s exists", c.name)
	case c.verb == newChain:
		t.add(&chain{chainName: c.chainName})
		return nil
	case c.name == "" && (c.verb == flush || c.verb == deleteChain || c.verb == list):
		t.clear(c, at)
		return nil
	case target == nil:
		return errors.Errorf("the %s table has no chain %s", c.table, c.name)
	}
	switch c.verb {
	case flush, deleteChain:
		t.clear(c, at)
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
		t.removed(at, c.policy)
	}
	if c.policy = nil; words[0] == "DROP" {
		c.policy = &rule{words: []string{"-j", "DROP"}, at: at}
	}
	t.noteFamily(c)
	return nil
}

func (t *Tables) noteFamily(c *chain) {
	t.filtersIPv6 = t.filtersIPv6 || c.family == packets.IPv6 && c.table == "filter"
}

// clear flushes or deletes a chain, or without a name all of a table's.
func (t *Tables) clear(c command, at remark.Place) {
	changed := false
	t.chains = slices.DeleteFunc(t.chains, func(each *chain) bool {
		if each.family != c.family || each.table != c.table || each.name != cmp.Or(c.name, each.name) {
			return false
		}
		if c.verb == flush {
			t.removed(at, each.rules...)
			changed, each.rules = changed || len(each.rules) > 0, nil
		}
		gone := c.verb == deleteChain && !each.builtIn && len(each.rules) == 0
		if gone {
			delete(t.byName, each.chainName)
		}
		return gone
	})
	if !changed && c.verb != list && at.Text != "" {
		t.log.Add(remark.Unneeded, at, "a profile's rules start from empty, and it leaves other programs' rules alone")
	}
}

// Reset empties a table, as iptables-restore does before it loads one.
func (t *Tables) Reset(family packets.Family, table string, at remark.Place) {
	at.Text = ""
	for _, v := range []verb{flush, deleteChain} {
		t.clear(command{chainName: chainName{family: family, table: table}, verb: v}, at)
	}
}

// Declare makes a chain or empties it, as iptables-restore does for a line that starts with a colon.
func (t *Tables) Declare(family packets.Family, table, name string, at remark.Place) {
	key := chainName{family, table, name}
	if c := t.byName[key]; c == nil {
		t.add(&chain{chainName: key})
	} else if !c.builtIn {
		t.removed(at, c.rules...)
		c.rules = nil
	}
}

func (t *Tables) removed(by remark.Place, rules ...*rule) {
	for _, r := range rules {
		t.log.Add(remark.Unneeded, r.at, "line %d undoes it", by.Line)
	}
}

// edit follows a command about one rule.
func (t *Tables) edit(c *chain, cmd command, at remark.Place, skipped bool) error {
	r, position, numbered := &rule{words: cmd.rest, at: at, settled: skipped}, 0, false
	if len(cmd.rest) > 0 && cmd.verb != appendRule {
		if n, err := strconv.Atoi(cmd.rest[0]); err == nil {
			r.words, position, numbered = cmd.rest[1:], n-1, true
		}
	}
	if cmd.verb == appendRule {
		position = len(c.rules)
	} else if !numbered && cmd.verb != insert {
		wanted := r.canonical()
		position = slices.IndexFunc(c.rules, func(other *rule) bool { return other.canonical() == wanted })
	}
	adds := cmd.verb == appendRule || cmd.verb == insert
	if position < 0 || position > len(c.rules) || position == len(c.rules) && !adds {
		return errors.Errorf("the chain %s has no such rule", c.name)
	}
	if cmd.verb == replace || cmd.verb == deleteRule {
		t.removed(at, c.rules[position])
		c.rules = slices.Delete(c.rules, position, position+1)
	}
	if adds || cmd.verb == replace {
		c.rules = slices.Insert(c.rules, position, r)
	}
	if adds && !skipped {
		t.noteFamily(c)
	}
	return nil
}

// canonical is the same for two spellings of a rule that differ only in the order and the names of options.
func (r *rule) canonical() string {
	if r.key == "" {
		var parts []string
		for _, o := range splitOptions(r.words) {
			if o.name != "--match" {
				parts = append(parts, strconv.FormatBool(o.negated)+o.name+strings.Join(o.values, " "))
			}
		}
		slices.Sort(parts)
		r.key = strings.Join(parts, "\n")
	}
	return r.key
}
