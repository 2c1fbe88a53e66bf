package compile

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A mesh redirects connections to its proxy before a filter sees them. This file gives the filters branches that judge
// such a connection by where it was going. Conntrack does not record whose rule translated a connection,
// so one that ends at a target of the profiles' own DNAT counts as theirs, and is judged after it.

const (
	redirected        = "redirected by another owner"
	redirectedReplies = "reply to a redirected connection"
	proxied           = "from a proxy in the pod"
)

var isDNATed = ruleset.Test{Field: ruleset.DNATed}

// ingress adds the branches of the ingress filters.
func (c *compiler) ingress(section, dnatIn ruleset.Section) ruleset.Section {
	if len(section.Lists) == 0 {
		return section
	}
	c.addProxied(&section)

	original := []rewrite{recordingOriginal, renaming(ruleset.Port, ruleset.OriginalPort)}
	// Our DNAT to an address alone leaves the port, so it is enough to leave the address as it is.
	if !slices.ContainsFunc(translations(dnatIn), func(r ruleset.Rule) bool { return r.Action.Port == 0 }) {
		original = append(original, renaming(ruleset.To, ruleset.OriginalTo))
	}
	rules := section.Rules()
	if testsField(rules, ruleset.Port) || testsField(rules, ruleset.To) {
		foreign := divert(redirected, isDNATed, ruleset.Test{Field: ruleset.Request})
		section.Head = append(section.Head, besideOwnTargets(foreign, ruleset.Port, dnatIn))
		section.Branches = append(section.Branches, ruleset.Branch{Name: redirected, Lists: rewritten(section.Lists, original...)})
	}
	return section
}

// addProxied judges a proxy's hop to the app, where the proxy keeps the client's address, as Istio's ztunnel does.
// That hop is the first place to show the port of a connection that came through a tunnel.
func (c *compiler) addProxied(section *ruleset.Section) {
	hop := divert(proxied,
		ruleset.Test{Field: ruleset.In, Interfaces: loopback},
		ruleset.Test{Field: ruleset.Request},
		ruleset.Test{Field: ruleset.FromLocal, Not: true})
	branch := ruleset.Branch{Name: proxied, Lists: section.Lists}
	if uplink := c.facts.Uplink.For(false); uplink != "" {
		branch.Lists = rewritten(section.Lists, assuming(ruleset.In, ruleset.Packet{In: uplink}))
	}
	if c.facts.IPv6 {
		// The kernel looks a link-local source up on the loopback link, and does not find that it is the pod's own.
		linkLocal := profile.Conditions{From: prefixList([]netip.Prefix{netip.MustParsePrefix("fe80::/10")})}
		branch.Head = c.implicit(ownOrigin, linkLocal, pass)
	}
	section.Head = slices.Insert(section.Head, 0, hop)
	section.Branches = append(section.Branches, branch)
}

// addRedirected judges what the pod sends and DNAT turns back to it. By the profiles' own DNAT that is the pod's own traffic.
func addRedirected(section *ruleset.Section, lists [][]ruleset.Rule, dnatOut ruleset.Section) {
	// A filter that audits sees the proxy's own connection, and would only record this one a second time.
	branch := ruleset.Branch{Name: redirected, Lists: rewritten(unlessAudited(lists),
		recordingOriginal,
		renaming(ruleset.To, ruleset.OriginalTo),
		renaming(ruleset.Port, ruleset.OriginalPort),
		notDeniedBeforeRedirect,
		// A connection that was local from the start has passed the Head.
		assuming(ruleset.ToLocal, ruleset.Packet{}))}
	seen := map[ruleset.Action]bool{}
	for _, rule := range translations(dnatOut) {
		if rule.Action.Port == 0 || !seen[rule.Action] {
			branch.Head = append(branch.Head, translatedBy(rule))
		}
		seen[rule.Action] = true
	}
	section.Head = append(section.Head, divert(redirected, isDNATed, ruleset.Test{Field: ruleset.ToLocal}))
	section.Branches = append(section.Branches, branch)
}

// translatedBy passes the packets that have the target of an outbound DNAT rule.
func translatedBy(rule ruleset.Rule) ruleset.Rule {
	target := rule.Action
	ours := ruleset.Rule{Origin: ownOrigin, Action: pass}
	if target.Port != 0 {
		port := ruleset.Span{From: uint32(target.Port), To: uint32(target.Port)}
		ours.Tests = []ruleset.Test{{Field: ruleset.Port, Protocols: portProtocols, Spans: []ruleset.Span{port}}}
	} else {
		// An address alone may be a mesh's target too, so the connection must also be one that the rule takes.
		takes, _ := renaming(ruleset.To, ruleset.OriginalTo)(only(rule, ruleset.Proto, ruleset.To, ruleset.Port))
		ours.Tests = takes.Tests
	}
	if to := cmp.Or(target.Range, netip.PrefixFrom(target.Addr, target.Addr.BitLen())); to.IsValid() {
		ours = with(ours, ruleset.Test{Field: ruleset.To, Addresses: []netipx.IPRange{netipx.RangeOfPrefix(to)}})
		ours.Family = ruleset.FamilyOf(to.Addr())
	}
	return ours
}

// addRedirectedReplies shows a filter the port that the client asked for, in a reply that comes from the proxy's.
func addRedirectedReplies(section *ruleset.Section, lists [][]ruleset.Rule, dnatIn ruleset.Section) {
	section.Head = append(section.Head, besideOwnTargets(divert(redirectedReplies, isDNATed, isReply), ruleset.SourcePort, dnatIn))
	section.Branches = append(section.Branches, ruleset.Branch{
		Name: redirectedReplies, Lists: rewritten(lists, renaming(ruleset.SourcePort, ruleset.OriginalPort)),
	})
}

// besideOwnTargets narrows a rule to the ports that no DNAT rule of a section leads to.
func besideOwnTargets(rule ruleset.Rule, field ruleset.Field, dnat ruleset.Section) ruleset.Rule {
	var targets []ruleset.Span
	for _, nat := range translations(dnat) {
		if port := uint32(nat.Action.Port); port != 0 {
			targets = append(targets, ruleset.Span{From: port, To: port})
		}
	}
	if len(targets) > 0 {
		others := ruleset.Without([]ruleset.Span{{To: math.MaxUint16}}, ruleset.Merged(targets))
		rule = with(rule, ruleset.Test{Field: field, Protocols: portProtocols, Spans: others})
	}
	return rule
}

// translations gives a NAT section's rules but for its skips.
func translations(nat ruleset.Section) []ruleset.Rule {
	return slices.DeleteFunc(slices.Concat(nat.Lists...), func(r ruleset.Rule) bool { return r.Action.Verb == ruleset.Pass })
}
