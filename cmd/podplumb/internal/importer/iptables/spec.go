package iptables

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Origin is the lines that a profile's rule came from, and their comments.
type Origin struct {
	Lines    []int
	Comments []string
}

// builder fills in a Spec.
type builder struct {
	*Tables
	spec    *profile.Spec
	origins map[string]Origin
	steps   int
	// egress holds the rules of the egress filter.
	egress []row
}

// Fill puts the rules into a Spec. It gives the origin of each, by its path.
func (t *Tables) Fill(spec *profile.Spec) (map[string]Origin, error) {
	var last remark.Place
	for _, c := range t.chains {
		t.readAll(c)
		for _, r := range c.all() {
			last = r.at
		}
	}
	open := map[*chain]bool{}
	for _, c := range t.chains {
		t.breakLoops(c, open)
	}
	if t.setEntriesRead > maxSetEntriesRead {
		return nil, errors.Errorf("%s: with their ipsets written out, the rules are far past the limit of %d addresses", last.File, profile.MaxAddresses)
	}
	for _, c := range t.chains {
		c.joined = joinExits(c)
	}
	b := builder{Tables: t, spec: spec, origins: map[string]Origin{}}
	b.filter("ingress", "INPUT", func(s *profile.Spec) **profile.Filter { return &s.Filter.Ingress })
	b.filter("forward", "FORWARD", func(s *profile.Spec) **profile.Filter { return &s.Filter.Forward })
	b.filter("egress", "OUTPUT", func(s *profile.Spec) **profile.Filter { return &s.Filter.Egress })
	b.tproxy()
	b.nat("spec.dnat.inbound", "PREROUTING", func(s *profile.Spec) *[]profile.NATRule { return &s.DNAT.Inbound })
	b.nat("spec.dnat.outbound", "OUTPUT", func(s *profile.Spec) *[]profile.NATRule { return &s.DNAT.Outbound })
	b.nat("spec.snat", "POSTROUTING", func(s *profile.Spec) *[]profile.NATRule { return &s.SNAT })
	b.marks("spec.marks.inbound", "PREROUTING", func(s *profile.Spec) *[]profile.MarkRule { return &s.Marks.Inbound })
	b.marks("spec.marks.outbound", "OUTPUT", func(s *profile.Spec) *[]profile.MarkRule { return &s.Marks.Outbound })
	b.lateSaves()
	b.conntrack("spec.conntrack.inbound", "PREROUTING", func(s *profile.Spec) *[]profile.ConntrackRule { return &s.Conntrack.Inbound })
	b.conntrack("spec.conntrack.outbound", "OUTPUT", func(s *profile.Spec) *[]profile.ConntrackRule { return &s.Conntrack.Outbound })
	b.mss()
	b.noteRerouting()
	if b.steps > maxSteps {
		return nil, tooComplex(last)
	}
	for _, c := range t.chains {
		c.markMembersAccounted()
	}
	t.accountForRules()
	t.accountForSets()
	t.findLostDenies()
	return b.origins, nil
}

func (c *chain) all() []*rule {
	if c.policy == nil {
		return c.rules
	}
	return append(slices.Clip(c.rules), c.policy)
}

func (b *builder) walker(family matchset.Family, table, name string) *walker {
	return &walker{Tables: b.Tables, root: b.byName[chainName{family, table, name}], steps: &b.steps}
}

// ruleList is one of a Spec's lists of rules.
type ruleList struct {
	path string
	add  func(*profile.Spec, profile.Match, action)
	// spares is nil for a list that meets the traffic between the pod's own addresses.
	spares *ownTraffic
}

// usable drops the entries that a list cannot hold, and says why.
func (b *builder) usable(l ruleList, entries []entry) []entry {
	return slices.DeleteFunc(entries, func(e entry) bool {
		why := "a profile's rule cannot hold its conditions together with those of the rules that lead to it"
		if match, ok := e.box.Match(); ok {
			// One address is enough to validate the rule. Their number is checked for the whole Spec later.
			match.From = match.From[:min(len(match.From), 1)]
			match.To = match.To[:min(len(match.To), 1)]
			var alone profile.Spec
			l.add(&alone, match, e.action)
			var mistakes profile.Errors
			if !errors.As(alone.Validate(), &mistakes) {
				return false
			}
			_, field, _ := strings.Cut(mistakes[0].Path, "[0].")
			why = fmt.Sprintf("in a profile's %s, %s: %s", strings.TrimPrefix(l.path, "spec."), field, mistakes[0].Message)
		}
		for _, r := range e.rules {
			target := strings.ToUpper(string(e.action.verdict) + string(e.action.nat))
			b.leaveOut(r, why+consequence("filter", target))
		}
		return true
	})
}

// decisions flattens a chain whose first match decides. The last entry is for every packet.
func (b *builder) decisions(l ruleList, family matchset.Family, table, name string, within matchset.Box) []entry {
	w := b.walker(family, table, name)
	w.decide(within, &frame{chain: w.root}, true)
	if b.steps > maxSteps {
		w.entries = nil
	}
	w.applyPolicy(within) // in case the last one is left out
	for i := range w.entries {
		if table == "nat" {
			w.entries[i].box = w.entries[i].box.AnyState()
		}
	}
	w.entries = b.withoutOwnTraffic(l, family, w.entries)
	// The first entry that matches every packet ends the list. It is not joined with the
	// entries ahead of it, which it would swallow if they have the same action.
	all := matchset.All(family)
	entries := b.usable(l, slices.DeleteFunc(slices.Clone(w.entries), func(e entry) bool { return !e.box.Covers(&all) || !e.action.takesAll() }))
	last := entries[0]
	end := slices.IndexFunc(w.entries, func(e entry) bool { return e.box.Covers(&all) && e.action == last.action })
	entries = prune(append(b.usable(l, joinRuns(w.entries[:end])), last))
	entries = append(joinRuns(entries[:len(entries)-1]), entries[len(entries)-1])
	b.markAccounted(entries)
	return entries
}

func (b *builder) markAccounted(entries []entry) {
	for _, e := range entries {
		for _, r := range slices.Concat(e.rules, e.via) {
			r.accounted = true
		}
	}
}

// write adds rows to a list that has this many already.
func (b *builder) write(l ruleList, has int, rows []row) {
	for i, r := range rows {
		l.add(b.spec, r.match, r.action)
		var origin Origin
		for _, from := range r.rules {
			origin.Lines = append(origin.Lines, from.at.Line)
			if from.comment != "" && len(origin.Comments) < 3 && !slices.Contains(origin.Comments, from.comment) {
				origin.Comments = append(origin.Comments, from.comment)
			}
		}
		slices.Sort(origin.Lines)
		origin.Lines = slices.Compact(origin.Lines)
		b.origins[fmt.Sprintf("%s[%d]", l.path, has+i)] = origin
	}
}

func (b *builder) nat(path, chain string, field func(*profile.Spec) *[]profile.NATRule) {
	l := ruleList{path: path, add: func(s *profile.Spec, match profile.Match, a action) {
		*field(s) = append(*field(s), profile.NATRule{Action: a.nat, Target: a.target, Match: match})
	}}
	if chain == "POSTROUTING" {
		l.spares = ownOutbound
	}
	var lists [2][]entry
	for _, family := range matchset.Families {
		// NAT meets only a connection's first packet.
		first := matchset.Of(profile.Match{Conditions: profile.Conditions{State: []profile.State{profile.StateNew}}}, family)[0]
		entries := b.decisions(l, family, "nat", chain, first)
		if entries[len(entries)-1].action.nat == profile.NATSkip {
			entries = entries[:len(entries)-1]
		}
		if l.spares != nil {
			b.noteOwnConnections(entries, family)
		}
		lists[family] = entries
	}
	rows := interleave(lists[matchset.IPv4], lists[matchset.IPv6])
	b.noteOneFamily(rows)
	b.noteOnlyExemptions(lists[:]...)
	proxies := len(*field(b.spec))
	if proxies > 0 && len(rows) > 0 {
		b.log.Add(remark.Differs, rows[0].rules[0].at, "a packet that goes to a tproxy proxy no longer meets the rules of nat PREROUTING")
	}
	b.write(l, proxies, rows)
}
