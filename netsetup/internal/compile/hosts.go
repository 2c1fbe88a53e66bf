package compile

import (
	"slices"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// toHosts narrows compiled rules to the addresses that the agent has learned for a rule's names.
func (c *compiler) toHosts(matching []ruleset.Rule, rule profile.FilterRule) []ruleset.Rule {
	names := hostsOf(rule, c.facts)
	if len(names) == 0 {
		return nil
	}
	c.learns = true
	hosts := ruleset.NewHosts(names, len(rule.To) > 0)
	var rules []ruleset.Rule
	for _, base := range matching {
		for _, family := range c.families() {
			if !base.Family.Covers(family) {
				continue
			}
			inFamily := base
			inFamily.Family = family
			fresh := ruleset.Test{Field: ruleset.Learned, Set: &ruleset.HostSet{Hosts: hosts, Family: family}}
			known := ruleset.Test{Field: ruleset.Learned, Set: &ruleset.HostSet{Hosts: hosts, Family: family, Known: true}}
			// The state established would not do: it cuts a UDP flow that has had no reply.
			rules = append(rules, with(inFamily, fresh), with(inFamily, ruleset.Test{Field: ruleset.Confirmed}, known))
		}
	}
	return rules
}

// hostsOf adds to a rule's hosts the names for which its Services stand.
func hostsOf(rule profile.FilterRule, known facts.Facts) []profile.Host {
	names := slices.Clip(rule.Hosts)
	for _, name := range rule.Services {
		if service, _ := payload.FindService(known.Services, name); service.ExternalName != "" {
			names = append(names, service.ExternalName)
		}
	}
	return names
}

// An ipset can be asked about a packet's destination, but not about its connection's original one. So where a mesh
// may redirect a packet, the filters with hosts judge it first, and leave their denial in a bit of the connection's mark.
// The bit is set only on a connection that is denied as it stands, so others who use that mark never see it.
var deniedBeforeRedirect = profile.Mark{Value: 1 << 27, Mask: 1 << 27}

const mayBeRedirected = "perhaps redirected"

func (c *compiler) egressOriginal(filters [][]ruleset.Rule) ruleset.Section {
	section := ruleset.Section{Stage: ruleset.EgressOriginal}
	withHosts := slices.DeleteFunc(unlessAudited(filters), func(list []ruleset.Rule) bool { return !testsField(list, ruleset.Learned) })
	if len(withHosts) == 0 {
		return section
	}
	branch := ruleset.Branch{Name: mayBeRedirected, Head: c.head(ruleset.Egress)}
	for _, list := range withHosts {
		var noting []ruleset.Rule
		for _, rule := range list {
			rule.Uncounted = true
			if rule.Action != pass {
				rule.Action = ruleset.Action{Verb: ruleset.SetConnMark, Mark: deniedBeforeRedirect}
			}
			noting = append(noting, rule)
		}
		branch.Lists = append(branch.Lists, noting)
	}
	section.Head = []ruleset.Rule{divert(mayBeRedirected, isFirst), divert(mayBeRedirected, isDNATed)}
	section.Branches = []ruleset.Branch{branch}
	return section
}

// notDeniedBeforeRedirect asks for that bit in place of a set. Of a rule's two forms it needs only one.
func notDeniedBeforeRedirect(rule ruleset.Rule) (ruleset.Rule, bool) {
	if !testsField([]ruleset.Rule{rule}, ruleset.Learned) {
		return rule, true
	}
	clean := ruleset.Test{Field: ruleset.ConnMark, Not: true, Marks: []profile.Mark{deniedBeforeRedirect}}
	return with(without(rule, ruleset.Learned), clean), !testsField([]ruleset.Rule{rule}, ruleset.Confirmed)
}
