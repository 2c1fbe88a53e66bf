package compile

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The source guard drops a packet that would leave by one of the CNI's links with a source that is not the pod's.
// iptables has no chain after SNAT, so the guard runs just before it, and works out the source that the packet will have:
//
//   - on a connection that has SNAT, the address that conntrack recorded
//   - in a reply on a connection that has DNAT, the original destination
//   - in a connection's first packet, what the first matching SNAT rule gives it
//   - in any other, the source that it has now
//
// An ICMP error counts as part of its connection. See nf_nat_packet and nf_nat_icmp_reply_translation in
// https://github.com/torvalds/linux/tree/master/net/netfilter.

const leaving = "leaving by a link of the CNI"

var (
	sourceOrigin = ruleset.Origin{Path: "source guard"}
	// forgedOrigin has a name, so that status counts the drops.
	forgedOrigin = ruleset.Origin{Path: "source guard", Name: "foreign-source"}

	isFirst       = ruleset.Test{Field: ruleset.First}
	snatedRequest = []ruleset.Test{{Field: ruleset.SNATed}, {Field: ruleset.Request}}
	dnatedReply   = []ruleset.Test{isDNATed, isReply}

	// Neighbour discovery and multicast membership use these sources, and no router forwards them.
	onLinkSources = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/32"), netip.MustParsePrefix("::/128"), netip.MustParsePrefix("fe80::/10")}
)

func (c *compiler) sourceGuard(dnatIn, dnatOut, snat ruleset.Section) ruleset.Section {
	section := ruleset.Section{Stage: ruleset.GuardSource}
	links := c.facts.GuardedLinks()
	if len(links) == 0 {
		return section
	}
	for _, link := range links {
		if !canName(link) {
			c.err = cmp.Or(c.err, errors.Errorf("%s: the pod has the link %q, which no rule can name: rename the interface", sourceOrigin, link))
		}
	}
	nat := slices.Concat(translations(dnatIn), translations(dnatOut), translations(snat))
	section.Head = []ruleset.Rule{divert(leaving, ruleset.Test{Field: ruleset.Out, Interfaces: links})}
	section.Branches = []ruleset.Branch{{Name: leaving, Lists: [][]ruleset.Rule{
		slices.Concat(c.foreignTranslations(), c.foreignTargets(snat)),
		c.foreignUntranslated(nat, snat),
	}}}
	return section
}

// foreignTranslations drops the packets to which conntrack will give a foreign source, whoever's rule began that.
func (c *compiler) foreignTranslations() []ruleset.Rule {
	return slices.Concat(
		c.passOwn(ruleset.TranslatedFrom, snatedRequest...),
		c.passOwn(ruleset.OriginalTo, dnatedReply...),
		[]ruleset.Rule{dropForged(snatedRequest...), dropForged(dnatedReply...)})
}

// foreignTargets drops the first packets to which an SNAT rule will give a foreign source.
func (c *compiler) foreignTargets(snat ruleset.Section) []ruleset.Rule {
	var rules []ruleset.Rule
	own := c.ownAddresses()
	// In IPv4, masquerade takes the address of the packet's link, or else that of the oldest link that has
	// one, which is a tun's only if the pod has none. In IPv6, resolve.GuardSysctls keeps it to the packet's link.
	if len(translations(snat)) > 0 && !slices.ContainsFunc(own, netip.Addr.Is4) {
		rule := dropForged(isFirst)
		rule.Family = ruleset.IPv4
		rules = append(rules, rule)
	}
	isForeign := func(rule ruleset.Rule) bool {
		return rule.Action.Verb == ruleset.MapSource || rule.Action.Verb == ruleset.SetSource && !slices.Contains(own, rule.Action.Addr)
	}
	if slices.ContainsFunc(snat.Rules(), isForeign) {
		rules = append(rules, firstPackets(snat, isForeign)...)
	}
	return rules
}

// foreignUntranslated drops the packets that have a foreign source and will keep it.
func (c *compiler) foreignUntranslated(nat []ruleset.Rule, snat ruleset.Section) []ruleset.Rule {
	rules := c.passOwn(ruleset.From)
	for _, family := range c.families() {
		// Once a family's last NAT rule is gone, the kernel translates nothing, whatever conntrack remembers.
		if slices.ContainsFunc(nat, func(rule ruleset.Rule) bool { return rule.Family.Covers(family) }) {
			rules = append(rules,
				ruleset.Rule{Origin: sourceOrigin, Family: family, Tests: snatedRequest, Action: pass},
				ruleset.Rule{Origin: sourceOrigin, Family: family, Tests: dnatedReply, Action: pass})
		}
	}
	if len(translations(snat)) > 0 {
		isSkip := func(rule ruleset.Rule) bool { return rule.Action.Verb == ruleset.Pass }
		rules = append(rules, firstPackets(snat, isSkip)...)
	}
	return append(rules, dropForged())
}

// firstPackets copies the SNAT rules for a connection's first packet. Each copy drops it or passes it.
func firstPackets(snat ruleset.Section, drops func(ruleset.Rule) bool) []ruleset.Rule {
	var rules []ruleset.Rule
	for _, rule := range snat.Rules() {
		verdict := ruleset.Rule{Origin: sourceOrigin, Action: pass}
		if drops(rule) {
			verdict = dropForged()
		}
		verdict.Family = rule.Family
		verdict.Tests = slices.Concat([]ruleset.Test{isFirst}, rule.Tests)
		rules = append(rules, verdict)
	}
	return rules
}

// passOwn passes the packets for which the tests hold, and whose field has a source that the pod may use.
func (c *compiler) passOwn(field ruleset.Field, tests ...ruleset.Test) []ruleset.Rule {
	sources := prefixList(slices.Concat(facts.Hosts(c.ownAddresses()), onLinkSources))
	var rules []ruleset.Rule
	for _, rule := range c.implicit(sourceOrigin, profile.Conditions{From: sources}, pass) {
		rule, _ = renaming(ruleset.From, field)(rule)
		rule.Tests = slices.Concat(tests, rule.Tests)
		rules = append(rules, rule)
	}
	return rules
}

func (c *compiler) ownAddresses() []netip.Addr {
	return slices.Concat(c.facts.PodIP, c.facts.Addresses)
}

func dropForged(tests ...ruleset.Test) ruleset.Rule {
	return ruleset.Rule{Origin: forgedOrigin, Tests: tests, Action: drop}
}
