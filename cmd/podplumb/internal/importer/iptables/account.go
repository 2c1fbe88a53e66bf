package iptables

import (
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// accountForRules says of each rule that is in no list why that is.
func (t *Tables) accountForRules() {
	for _, root := range t.chains {
		if root.builtIn {
			t.explain(root, root, false, map[visit]bool{})
		}
	}
	for _, c := range t.chains {
		for _, r := range c.all() {
			if !r.accounted {
				t.log.Add(remark.Unneeded, r.at, "it changes the fate of no packet")
			}
		}
	}
}

// visit is a chain, and whether a rule on the way to it was left out.
type visit struct {
	chain *chain
	lost  bool
}

// explain finds the rules under a built-in chain that are valid, but that the profile lacks: the jump
// to their chain was left out, or a profile cannot do what they do at that hook.
func (t *Tables) explain(root, c *chain, lost bool, seen map[visit]bool) {
	if seen[visit{c, lost}] {
		return
	}
	seen[visit{c, lost}] = true
	for _, r := range c.all() {
		if next := t.byName[chainName{c.family, c.table, r.target}]; next != nil && !next.builtIn {
			t.explain(root, next, lost || r.accounted && r.boxes == nil, seen)
		}
		hook := root.table + " " + root.name
		hooks := r.action.hooks()
		switch {
		case lost && !r.accounted:
			t.log.Add(remark.LeftOut, r.at, "the rule that leads to the chain %s was left out", c.name)
		case r.boxes != nil && hooks != "" && !strings.Contains(hooks, hook):
			t.log.Add(remark.LeftOut, r.at, "a profile can do this in %s, and not in %s", hooks, hook)
		default:
			continue
		}
		r.accounted = true
		r.lost = true
	}
}

// hooks lists the chains that stand for a profile's lists of such an action. It is empty for one that has its place anywhere.
func (a action) hooks() string {
	switch {
	case a.proxies():
		return "mangle PREROUTING"
	case a.marks() && a.onlySaves():
		return "mangle PREROUTING, mangle OUTPUT, mangle POSTROUTING"
	case a.marks() && a.save|a.restore != 0:
		return "mangle PREROUTING, mangle OUTPUT"
	case a.marks():
		return "raw PREROUTING, raw OUTPUT, mangle PREROUTING, mangle OUTPUT"
	case a.clamp != profile.Clamp{}:
		return "mangle FORWARD, mangle OUTPUT, mangle POSTROUTING, filter FORWARD, filter OUTPUT"
	case a.nat != "" && a.nat != profile.NATSkip:
		return "nat PREROUTING, nat OUTPUT, nat POSTROUTING"
	}
	return ""
}

func (a action) onlySaves() bool { return a.save != 0 && a.mark == profile.Mark{} }

func targetOf(words []string) string {
	for _, o := range splitOptions(words) {
		if o.name == "--jump" || o.name == "--goto" {
			return strings.Join(o.values, " ")
		}
	}
	return ""
}
