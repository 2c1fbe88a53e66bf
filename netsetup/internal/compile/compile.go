// Package compile turns a merged plan and the pod's facts into a Ruleset. All
// that a profile's rules mean is decided here, so that no backend knows a feature.
package compile

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// EmptyVariable is the error for a rule that uses a variable with no value.
type EmptyVariable struct {
	Variable string // with its $
	Rule     ruleset.Origin
}

func (e *EmptyVariable) Error() string {
	return fmt.Sprintf("%s: %s has no value here, in IPv4 or IPv6: write the value itself in the rule", e.Rule, e.Variable)
}

// Compile makes the firewall for a plan whose sources are valid. It fails only
// over the facts: with an *EmptyVariable if a variable has no value.
func Compile(plan *profile.Plan, known facts.Facts) (*ruleset.Ruleset, error) {
	c := &compiler{sources: plan.Sources, facts: known}
	tproxy, dnatIn := splitProxies(c.nat(ruleset.DNATIn, inboundDNAT))
	dnatOut := c.nat(ruleset.DNATOut, outboundDNAT)
	snat := c.nat(ruleset.SNAT, sourceNAT)
	sections := c.withPasses([]ruleset.Section{
		c.conntrack(ruleset.ConntrackIn, func(s *profile.Spec) []profile.ConntrackRule { return s.Conntrack.Inbound }),
		c.conntrack(ruleset.ConntrackOut, func(s *profile.Spec) []profile.ConntrackRule { return s.Conntrack.Outbound }),
		c.marks(ruleset.MarkIn, func(s *profile.Spec) []profile.MarkRule { return s.Marks.Inbound }),
		tproxy,
		dnatIn,
		c.filters(ruleset.Ingress, func(s *profile.Spec) *profile.Filter { return s.Filter.Ingress }),
		c.filters(ruleset.Forward, func(s *profile.Spec) *profile.Filter { return s.Filter.Forward }),
		c.marks(ruleset.MarkOut, func(s *profile.Spec) []profile.MarkRule { return s.Marks.Outbound }),
		dnatOut,
		c.filters(ruleset.Egress, func(s *profile.Spec) *profile.Filter { return s.Filter.Egress }),
		c.mss(),
		snat,
	})
	rules := &ruleset.Ruleset{IPv6: known.IPv6, Conntrack: known.Conntrack}
	c.sizeRecords()
	put(rules, sections...)
	put(rules, c.ingress(rules.Section(ruleset.Ingress), dnatIn))
	put(rules, c.egress(rules.Section(ruleset.Egress), dnatIn, dnatOut)...)
	put(rules, c.guards(dnatIn, dnatOut, snat)...)
	put(rules, c.sourceGuard(dnatIn, dnatOut, snat))
	put(rules, c.answers(), c.queries())
	if c.err != nil {
		return nil, c.err
	}
	return rules, nil
}

// put sets the sections that have rules in their places, in place of any earlier ones.
func put(rules *ruleset.Ruleset, sections ...ruleset.Section) {
	for _, section := range sections {
		if len(section.Head)+len(section.Lists) > 0 {
			rules.Sections = slices.DeleteFunc(rules.Sections, func(s ruleset.Section) bool { return s.Stage == section.Stage })
			rules.Sections = append(rules.Sections, section)
		}
	}
	slices.SortFunc(rules.Sections, func(a, b ruleset.Section) int {
		return slices.Index(ruleset.Stages, a.Stage) - slices.Index(ruleset.Stages, b.Stage)
	})
}

func inboundDNAT(s *profile.Spec) []profile.NATRule  { return s.DNAT.Inbound }
func outboundDNAT(s *profile.Spec) []profile.NATRule { return s.DNAT.Outbound }
func sourceNAT(s *profile.Spec) []profile.NATRule    { return s.SNAT }

type compiler struct {
	sources []profile.Source
	facts   facts.Facts
	err     error // the first one met
	records []*ruleset.Record
	// learns is set once a rule has hosts or an egress filter audits, and services counts what the rules for Services have come to.
	learns   bool
	services payload.Size
}

var verdicts = map[profile.Verdict]ruleset.Verb{
	profile.Accept: ruleset.Pass, profile.Drop: ruleset.Drop, profile.Reject: ruleset.Reject,
}

// filters gives each source's filter a list of its own, so that a packet must pass all.
func (c *compiler) filters(stage ruleset.Stage, pick func(*profile.Spec) *profile.Filter) ruleset.Section {
	section := ruleset.Section{Stage: stage}
	for _, source := range c.sources {
		filter := pick(source.Spec)
		if filter == nil {
			continue
		}
		list := c.probePasses(stage, source)
		if filter.Replies != profile.JudgeReplies {
			list = append(c.replies(source), list...)
		}
		list = append(list, c.dnsForNames(source, filter)...)
		for i, rule := range filter.Rules {
			from := origin(source, stage+".rules", i, rule.Name)
			list = append(list, c.filterRule(stage, from, rule, c.verdict(stage, from, filter, &rule))...)
		}
		last := ruleset.Origin{Source: source.String(), Path: string(stage) + ".default"}
		list = append(list, ruleset.Rule{Origin: last, Action: c.verdict(stage, last, filter, nil)})
		c.learns = c.learns || stage == ruleset.Egress && filter.Audits() // so that its flows have names
		section.Lists = append(section.Lists, list)
		if source.Required {
			c.services = payload.Size{} // it has the limits to itself, or a tenant could hold back its edits
		}
	}
	return section
}

func (c *compiler) filterRule(stage ruleset.Stage, from ruleset.Origin, rule profile.FilterRule, action ruleset.Action) []ruleset.Rule {
	matching := c.rule(stage, from, rule.Match, always(action))
	if rule.ByName() {
		return append(c.toHosts(matching, rule), c.toServices(matching, rule.Services)...)
	}
	if stage == ruleset.Egress && slices.Contains(rule.To, nameservers) {
		return append(matching, c.toDNSBackends(matching)...)
	}
	return matching
}

var natVerbs = map[profile.NATAction]ruleset.Verb{
	profile.NATSkip: ruleset.Pass, profile.NATMasquerade: ruleset.Masquerade, profile.NATSource: ruleset.SetSource,
	profile.NATDestination: ruleset.SetDest, profile.NATRedirect: ruleset.Redirect, profile.NATTProxy: ruleset.Proxy,
}

func (c *compiler) nat(stage ruleset.Stage, pick func(*profile.Spec) []profile.NATRule) ruleset.Section {
	return joined(c, stage, pick, func(source profile.Source, i int, rule profile.NATRule) []ruleset.Rule {
		rules := c.rule(stage, origin(source, stage, i, rule.Name), rule.Match, func(m *matcher) ruleset.Action { return m.translation(stage, rule) })
		if stage == ruleset.DNATIn && (rule.Action == profile.NATRedirect || rule.Action == profile.NATTProxy) {
			return c.sparingProbes(source, rules)
		}
		return rules
	})
}

func (m *matcher) translation(stage ruleset.Stage, rule profile.NATRule) ruleset.Action {
	action := ruleset.Action{Verb: natVerbs[rule.Action], Port: rule.Target.Port, Mark: rule.SetMark}
	if !rule.Target.Address.IsZero() {
		action.Addr = m.target(rule.Target.Address)
	}
	switch {
	case rule.Action == profile.NATNetmap && stage == ruleset.SNAT:
		return ruleset.Action{Verb: ruleset.MapSource, Range: rule.Target.Address.Prefix}
	case rule.Action == profile.NATNetmap:
		return ruleset.Action{Verb: ruleset.MapDest, Range: rule.Target.Address.Prefix}
	case rule.Action == profile.NATTProxy:
		m.narrow([]profile.Protocol{profile.TCP, profile.UDP})
	case action.Port != 0:
		m.narrow(portProtocols)
	}
	return action
}

func (c *compiler) marks(stage ruleset.Stage, pick func(*profile.Spec) []profile.MarkRule) ruleset.Section {
	return joined(c, stage, pick, func(source profile.Source, i int, rule profile.MarkRule) []ruleset.Rule {
		action := ruleset.Action{Verb: ruleset.SetMark, Mark: rule.Set, Restore: uint32(rule.Restore), Save: uint32(rule.Save)}
		return c.rule(stage, origin(source, stage, i, rule.Name), rule.Match, always(action))
	})
}

func (c *compiler) mss() ruleset.Section {
	pick := func(s *profile.Spec) []profile.MSSRule { return s.MSS }
	return joined(c, ruleset.MSS, pick, func(source profile.Source, i int, rule profile.MSSRule) []ruleset.Rule {
		return c.rule(ruleset.MSS, origin(source, ruleset.MSS, i, rule.Name), rule.Match, func(m *matcher) ruleset.Action {
			m.narrow(tcp)
			m.add(ruleset.Test{Field: ruleset.SYN, Protocols: tcp})
			return ruleset.Action{Verb: ruleset.ClampMSS, Size: rule.Clamp.Size}
		})
	})
}

// joined makes one list of all the sources' rules for a stage.
func joined[R any](c *compiler, stage ruleset.Stage, pick func(*profile.Spec) []R, compile func(profile.Source, int, R) []ruleset.Rule) ruleset.Section {
	var list []ruleset.Rule
	for _, source := range c.sources {
		for i, rule := range pick(source.Spec) {
			list = append(list, compile(source, i, rule)...)
		}
	}
	if len(list) == 0 {
		return ruleset.Section{Stage: stage}
	}
	return ruleset.Section{Stage: stage, Lists: [][]ruleset.Rule{list}}
}

func origin(source profile.Source, list ruleset.Stage, i int, name profile.RuleName) ruleset.Origin {
	return ruleset.Origin{Source: source.String(), Path: fmt.Sprintf("%s[%d]", list, i), Name: string(name)}
}

// An actor gives a rule's action in one family, and may narrow the match to suit it.
type actor func(*matcher) ruleset.Action

func always(action ruleset.Action) actor {
	return func(*matcher) ruleset.Action { return action }
}

// rule compiles a rule for each family that it can match in, and joins the two
// if they come out alike.
func (c *compiler) rule(stage ruleset.Stage, from ruleset.Origin, match profile.Match, act actor) []ruleset.Rule {
	var rules []ruleset.Rule
	for _, ipsec := range ipsecCases(stage, match) {
		var each []ruleset.Rule
		for _, family := range c.families() {
			m := &matcher{compiler: c, origin: from, family: family}
			action := act(m)
			m.match(match)
			m.add(ipsec...)
			if !m.never {
				each = append(each, ruleset.Rule{Origin: from, Family: family, Tests: m.tests, Action: action})
			}
		}
		if len(each) == 2 && each[0].Action == each[1].Action && reflect.DeepEqual(each[0].Tests, each[1].Tests) {
			each = each[:1]
			each[0].Family = ruleset.Both
		}
		rules = append(rules, each...)
	}
	return rules
}

func (c *compiler) families() []ruleset.Family {
	if c.facts.IPv6 {
		return []ruleset.Family{ruleset.IPv4, ruleset.IPv6}
	}
	return []ruleset.Family{ruleset.IPv4}
}

// ipsecCases gives the ways in which a match's ipsec field can hold. Only a
// forwarded packet has two: it came out of a tunnel, or it will go into one.
func ipsecCases(stage ruleset.Stage, match profile.Match) [][]ruleset.Test {
	want, asked, possible := wanted(match.IPsec, match.Exempt().IPsec)
	if !possible {
		return nil
	}
	in := ruleset.Test{Field: ruleset.IPsecIn, Not: !want}
	out := ruleset.Test{Field: ruleset.IPsecOut, Not: !want}
	switch {
	case !asked:
		return [][]ruleset.Test{nil}
	case stage == ruleset.ConntrackIn || stage == ruleset.MarkIn || stage == ruleset.DNATIn || stage == ruleset.Ingress:
		return [][]ruleset.Test{{in}}
	case stage != ruleset.Forward:
		return [][]ruleset.Test{{out}}
	case want:
		return [][]ruleset.Test{{in}, {out}}
	}
	return [][]ruleset.Test{{in, out}}
}

// wanted joins a boolean field with its twin under not.
func wanted(is, not *bool) (want, asked, possible bool) {
	switch {
	case is != nil:
		return *is, true, not == nil || *not != *is
	case not != nil:
		return !*not, true, true
	}
	return false, false, true
}
