package hosts

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// index finds the rules that list a name, however many there are.
type index struct {
	// byPattern has a name as it is, and a wildcard without its star.
	byPattern map[string][]*rule
	// sets lists all of the rules' sets by name.
	sets []string
}

// rule has the names of one rule's sets.
type rule struct {
	*ruleset.Hosts
	fresh, known map[ruleset.Family]string
}

func newIndex(sets []ruleset.HostSet) index {
	x := index{byPattern: map[string][]*rule{}}
	byID := map[string]*rule{}
	for _, set := range sets {
		r := byID[set.ID]
		if r == nil {
			r = &rule{set.Hosts, map[ruleset.Family]string{}, map[ruleset.Family]string{}}
			byID[set.ID] = r
			for _, host := range set.Names {
				pattern := strings.TrimPrefix(string(host), "*")
				x.byPattern[pattern] = append(x.byPattern[pattern], r)
			}
		}
		names := r.fresh
		if set.Known {
			names = r.known
		}
		if names[set.Family] == "" {
			names[set.Family] = set.Name()
			x.sets = append(x.sets, set.Name())
		}
	}
	return x
}

// listing gives the rules that list a name.
func (x index) listing(name string) (rules []*rule) {
	for start := range len(name) {
		if start == 0 || name[start] == '.' {
			for _, r := range x.byPattern[name[start:]] {
				if !slices.Contains(rules, r) {
					rules = append(rules, r)
				}
			}
		}
	}
	return rules
}

// members are addresses by the name of their set.
type members map[string][]netip.Addr

// add puts a pair in the sets of those rules that admit it.
func (m members) add(rules []*rule, p pair, fresh bool) {
	family := ruleset.FamilyOf(p.addr)
	for _, r := range rules {
		if r.known[family] == "" || !r.Admits(p.name, p.addr) {
			continue
		}
		m[r.known[family]] = append(m[r.known[family]], p.addr)
		if fresh {
			m[r.fresh[family]] = append(m[r.fresh[family]], p.addr)
		}
	}
}

func admits(rules []*rule, p pair) bool {
	return slices.ContainsFunc(rules, func(r *rule) bool { return r.Admits(p.name, p.addr) })
}

// weight is what a pair counts against MaxPairs. Each rule that lists its name costs the kernel two members.
func weight(rules []*rule) int {
	const rulesPerPair = 4
	return max(1, (len(rules)+rulesPerPair-1)/rulesPerPair)
}
