package iptables

import (
	"slices"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file fills the lists of rules that change a packet or its connection.

// changes flattens the rules that wanted picks from a chain of each of some tables.
func (b *builder) changes(l ruleList, wanted func(action) bool, name string, tables ...string) (lists [2][]entry) {
	for _, family := range matchset.Families {
		for _, table := range tables {
			if w := b.walker(family, table, name); w.root != nil {
				changeWalker{w, wanted, map[*chain]int{}}.change([]flow{{matchset.All(family), -1}}, w.root, false)
				lists[family] = append(lists[family], b.usable(l, joinRuns(b.withoutOwnTraffic(l, family, w.entries)))...)
			}
		}
		b.markAccounted(lists[family])
	}
	return lists
}

func markList(path string, field func(*profile.Spec) *[]profile.MarkRule) ruleList {
	return ruleList{path: path, add: func(s *profile.Spec, match profile.Match, a action) {
		*field(s) = append(*field(s), profile.MarkRule{Set: a.mark, Save: a.save, Restore: a.restore, Match: match})
	}}
}

func (b *builder) marks(path, chain string, field func(*profile.Spec) *[]profile.MarkRule) {
	l := markList(path, field)
	if chain == "PREROUTING" {
		l.spares = ownInbound
	}
	lists := b.changes(l, action.marks, chain, "raw", "mangle")
	b.write(l, 0, interleave(lists[matchset.IPv4], lists[matchset.IPv6]))
}

// lateSaves puts the marks that are saved in POSTROUTING, as wg-quick's are, at the end of the outbound list.
func (b *builder) lateSaves() {
	l := markList("spec.marks.outbound", func(s *profile.Spec) *[]profile.MarkRule { return &s.Marks.Outbound })
	lists := b.changes(l, action.onlySaves, "POSTROUTING", "mangle")
	rows := interleave(lists[matchset.IPv4], lists[matchset.IPv6])
	for _, r := range rows {
		b.log.Add(remark.Differs, r.rules[0].at, "it now saves the mark only of the packets that the pod sends, and not of those that it forwards")
	}
	b.write(l, len(b.spec.Marks.Outbound), rows)
}

func (b *builder) tproxy() {
	l := ruleList{path: "spec.dnat.inbound", spares: ownInbound, add: func(s *profile.Spec, match profile.Match, a action) {
		s.DNAT.Inbound = append(s.DNAT.Inbound, profile.NATRule{Action: a.nat, Target: a.target, SetMark: a.mark, Match: match})
	}}
	lists := b.changes(l, action.proxies, "PREROUTING", "mangle")
	rows := interleave(lists[matchset.IPv4], lists[matchset.IPv6])
	b.noteOneFamily(rows)
	b.write(l, 0, rows)
}

// conntrack needs no entry for a packet that two rules match: in the kernel too, the first decides.
func (b *builder) conntrack(path, chain string, field func(*profile.Spec) *[]profile.ConntrackRule) {
	l := ruleList{path: path, add: func(s *profile.Spec, match profile.Match, a action) {
		rule := profile.ConntrackRule{Untracked: a.tracking.untracked, Match: match}
		if a.tracking.inZone {
			rule.Zone = &a.tracking.zone
		}
		*field(s) = append(*field(s), rule)
	}}
	if chain == "PREROUTING" {
		l.spares = ownInbound
	}
	lists := b.changes(l, action.tracks, chain, "raw")
	b.write(l, 0, interleave(lists[matchset.IPv4], lists[matchset.IPv6]))
}

func (b *builder) mss() {
	l := ruleList{path: "spec.mss", add: func(s *profile.Spec, match profile.Match, a action) {
		if slices.Equal(match.Proto, []profile.Protocol{profile.TCP}) {
			match.Proto = nil
		}
		s.MSS = append(s.MSS, profile.MSSRule{Clamp: a.clamp, Match: match})
	}}
	for _, hook := range []struct{ chain, also string }{{"FORWARD", "the pod sends"}, {"OUTPUT", "the pod forwards"}, {"POSTROUTING", ""}} {
		lists := b.changes(l, func(a action) bool { return a.clamp != profile.Clamp{} }, hook.chain, "mangle", "filter")
		rows := interleave(lists[matchset.IPv4], lists[matchset.IPv6])
		for _, r := range rows {
			if hook.also != "" && r.match.In == nil {
				b.log.Add(remark.Differs, r.rules[0].at, "it now also clamps the SYNs that %s", hook.also)
			}
		}
		b.write(l, len(b.spec.MSS), rows)
	}
}
