package iptables

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A destination by name is no part of a box. It goes into the action, and such an entry takes only some of its box's packets.

// hostList is names with spaces between them, so that an action can be compared.
type hostList string

func (l hostList) hosts() (hosts []profile.Host) {
	for name := range strings.FieldsSeq(string(l)) {
		if !slices.Contains(hosts, profile.Host(name)) {
			hosts = append(hosts, profile.Host(name))
		}
	}
	return hosts
}

// takesAll reports whether an entry with this action decides on every packet of its box.
func (a action) takesAll() bool { return a.hosts == "" }

// splitNames takes the names out of a list of destinations.
func splitNames(words []string) (addresses, names []string) {
	for _, word := range words {
		name, _ := shell.LookedUp(word)
		var host profile.Host
		if host.UnmarshalText([]byte(name)) == nil && !host.IsWildcard() && word != "localhost" {
			names = append(names, string(host))
		} else {
			addresses = append(addresses, word)
		}
	}
	return addresses, names
}

// destinations reads the addresses of a list, or else its names. A rule that has both is read once for each.
func (r *reader) destinations(words []string) ([]profile.Address, error) {
	addresses, names := splitNames(words)
	if len(names) > 0 && (r.target != "ACCEPT" || r.negated || r.chain.table != "filter") {
		return nil, errors.Errorf("a profile can only accept a name such as %s, since an app can reach its address without looking it up", names[0])
	}
	if len(names) > 0 && (len(addresses) == 0 || r.namesOnly) {
		r.hosts = hostList(strings.Join(names, " "))
		return nil, nil
	}
	r.alsoNames = len(names) > 0
	return r.addresses(addresses)
}

// readAll reads a chain's rules, and puts behind each that has both addresses and names a copy for the names.
func (t *Tables) readAll(c *chain) {
	var rules []*rule
	for _, r := range c.rules {
		rules = append(rules, r)
		if alsoNames := t.read(c, r, false); alsoNames {
			twin := &rule{words: r.words, target: r.target, at: r.at, waits: r.waits}
			t.read(c, twin, true)
			rules = append(rules, twin)
		}
	}
	c.rules = rules
	if c.policy != nil {
		t.read(c, c.policy, false)
	}
}

// joinHosts makes one row of neighbours that differ only in their names, and says what names change.
func (b *builder) joinHosts(rows []row) (joined []row) {
	noted := false
	for _, r := range rows {
		if !r.action.takesAll() && !noted {
			noted = true
			b.log.Add(remark.Differs, r.rules[0].at, "a name now passes the addresses that the app's own look-ups give, and takes the agent. "+
				"DNS to $nameservers passes, and if the filter denies by default, only for listed names: \"lookups: any\" lets all out")
		}
		last := len(joined) - 1
		if last >= 0 && !r.action.takesAll() && !joined[last].action.takesAll() && reflect.DeepEqual(joined[last].match, r.match) {
			joined[last].action.hosts += " " + r.action.hosts
			joined[last].rules = slices.Concat(joined[last].rules, r.rules)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}
