package iptables

import (
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (b *builder) filter(direction, chain string, field func(*profile.Spec) **profile.Filter) {
	l := ruleList{path: "spec.filter." + direction + ".rules", add: func(s *profile.Spec, match profile.Match, a action) {
		if *field(s) == nil {
			*field(s) = &profile.Filter{}
		}
		(*field(s)).Rules = append((*field(s)).Rules, profile.FilterRule{Action: a.verdict, Hosts: a.hosts.hosts(), Match: match})
	}}
	l.spares = map[string]*ownTraffic{"ingress": ownInbound, "egress": ownOutbound}[direction]
	ipv4 := b.decisions(l, matchset.IPv4, "filter", chain, matchset.All(matchset.IPv4))
	ipv6 := b.decisions(l, matchset.IPv6, "filter", chain, matchset.All(matchset.IPv6))
	b.noteOnlyExemptions(ipv4, ipv6)
	rest4 := ipv4[len(ipv4)-1]
	rest6 := ipv6[len(ipv6)-1]
	if len(ipv4)+len(ipv6) == 2 && rest4.action.verdict == profile.Accept && rest6.action.verdict == profile.Accept {
		return
	}
	filter := &profile.Filter{Default: rest4.action.verdict}
	*field(b.spec) = filter
	var rows []row
	switch {
	case !b.filtersIPv6:
		rows = b.coverIPv6(direction, ipv4)
	case rest4.action == rest6.action:
		rows = interleave(ipv4[:len(ipv4)-1], ipv6[:len(ipv6)-1])
	default:
		rows = interleave(ipv4[:len(ipv4)-1], ipv6)
	}
	rows = b.joinHosts(rows)
	b.write(l, 0, rows)
	if direction == "egress" {
		b.egress = rows
	}
	if filter.Default == profile.Accept {
		filter.Default = ""
	}
	// iptables passes no reply by itself.
	replies := profile.Conditions{State: []profile.State{profile.StateEstablished, profile.StateRelated}}
	if mayDeny(ipv4, replies) || mayDeny(ipv6, replies) {
		filter.Replies = profile.JudgeReplies
	}
	b.noteAlwaysAllowed(direction, ipv4, ipv6)
}

// coverIPv6 lets an IPv4 filter cover IPv6, of which the input says nothing. To leave it open would be a hole.
func (b *builder) coverIPv6(direction string, entries []entry) []row {
	var rows []row
	noted := false
	for i, e := range entries {
		match, _ := e.box.Match() // usable has checked that it succeeds
		if i < len(entries)-1 {
			rows = append(rows, row{match, e.action, e.rules})
		}
		if !noted && e.action.verdict != profile.Accept && len(matchset.Of(match, matchset.IPv6)) > 0 {
			noted = true
			b.log.Add(remark.Differs, e.rules[0].at, "the input leaves IPv6 open, and in the %s filter the default and each rule without addresses now cover it too: "+
				"to leave it open, start with the rule {action: accept, to: [\"::/0\"]}", direction)
		}
	}
	return rows
}

// noteAlwaysAllowed tells of what a profile's filter always passes, if the input may have stopped it.
func (b *builder) noteAlwaysAllowed(direction string, ipv4, ipv6 []entry) {
	note := func(conditions profile.Conditions, what string) {
		entries := ipv4
		if !mayDeny(entries, conditions) {
			entries = ipv6
			if !mayDeny(entries, conditions) {
				return
			}
		}
		boxes := matchset.Of(profile.Match{Conditions: conditions}, entries[0].box.Family)
		if i := slices.IndexFunc(entries, func(e entry) bool {
			return e.action.verdict != profile.Accept && len(matchset.Intersect(boxes, []matchset.Box{e.box})) > 0
		}); i >= 0 {
			b.log.Add(remark.Differs, entries[i].rules[0].at, "the %s filter now passes %s", direction, what)
		}
	}
	const own = "all traffic between the pod's own addresses"
	switch direction {
	case "ingress":
		note(profile.Conditions{In: loopbackLink, From: loopbackAddresses, To: loopbackAddresses}, own)
		note(profile.Conditions{Proto: []profile.Protocol{profile.TCP}}, "the kubelet's probes, unless you add \"probes: false\"")
	case "egress":
		note(profile.Conditions{Out: loopbackLink, From: loopbackAddresses, To: loopbackAddresses}, own)
	default:
		return
	}
	linkLocal := []profile.Address{{Prefix: netip.MustParsePrefix("fe80::/10")}}
	note(profile.Conditions{To: linkLocal, ICMPType: []profile.ICMPType{"135", "136"}}, "IPv6 neighbour discovery")
}
