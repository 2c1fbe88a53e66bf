package compile

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var (
	tcp           = []profile.Protocol{profile.TCP}
	portProtocols = []profile.Protocol{profile.TCP, profile.UDP, profile.SCTP}
	allStates     = []profile.State{
		profile.StateInvalid, profile.StateNew, profile.StateRelated, profile.StateEstablished, profile.StateUntracked,
	}
)

// matcher turns one rule's match into tests, for one family. It subtracts
// numbers under not from the wanted ones, which leaves one plain test.
type matcher struct {
	*compiler
	origin ruleset.Origin
	family ruleset.Family

	protocols []profile.Protocol // nil for all
	tests     []ruleset.Test
	never     bool // no packet of the family can match
}

func (m *matcher) match(match profile.Match) {
	is := match.Conditions
	not := match.Exempt()
	m.interfaces(ruleset.In, is.In, not.In)
	m.interfaces(ruleset.Out, is.Out, not.Out)
	m.transport(is, not)
	m.addresses(ruleset.From, is.From, not.From)
	m.addresses(ruleset.To, is.To, not.To)
	m.numbers(ruleset.UID, nil, ids(is.UID), ids(not.UID))
	m.numbers(ruleset.GID, nil, ids(is.GID), ids(not.GID))
	m.marks(ruleset.Mark, is.Mark, not.Mark)
	m.marks(ruleset.ConnMark, is.ConnMark, not.ConnMark)
	m.states(is.State, not.State)
	m.boolean(ruleset.ToLocal, is.ToLocal, not.ToLocal)
	m.boolean(ruleset.Socket, is.Socket, not.Socket)
}

func (m *matcher) add(tests ...ruleset.Test) { m.tests = append(m.tests, tests...) }

// need notes that the rule can match only if a list has entries left.
func (m *matcher) need(entries int) { m.never = m.never || entries == 0 }

func (m *matcher) boolean(field ruleset.Field, is, not *bool) {
	want, asked, possible := wanted(is, not)
	m.never = m.never || !possible
	if asked {
		m.add(ruleset.Test{Field: field, Not: !want})
	}
}

func (m *matcher) marks(field ruleset.Field, is, not []profile.Mark) {
	if len(is) > 0 {
		m.add(ruleset.Test{Field: field, Marks: is})
	}
	if len(not) > 0 {
		m.add(ruleset.Test{Field: field, Not: true, Marks: not})
	}
}

func (m *matcher) states(is, not []profile.State) {
	states := slices.DeleteFunc(slices.Clone(allStates), func(state profile.State) bool {
		return slices.Contains(not, state) || (len(is) > 0 && !slices.Contains(is, state))
	})
	m.need(len(states))
	if len(states) < len(allStates) {
		m.add(ruleset.Test{Field: ruleset.State, States: states})
	}
}

func (m *matcher) interfaces(field ruleset.Field, is, not []profile.Interface) {
	if len(is) > 0 {
		m.add(ruleset.Test{Field: field, Interfaces: m.names(is)})
	}
	if len(not) > 0 {
		m.add(ruleset.Test{Field: field, Not: true, Interfaces: m.names(not)})
	}
}

func (m *matcher) names(interfaces []profile.Interface) []string {
	var names []string
	for _, name := range interfaces {
		if name == profile.Uplink {
			names = append(names, m.uplinks()...)
		} else {
			names = append(names, string(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m *matcher) uplinks() []string {
	names := m.facts.Uplink.All()
	if len(names) == 0 {
		m.noValue(string(profile.Uplink))
	}
	for _, name := range names {
		if !canName(name) {
			m.err = cmp.Or(m.err, errors.Errorf("%s: %s is %q, which no rule can name: rename the interface", m.origin, profile.Uplink, name))
		}
	}
	return names
}

// canName holds the kernel's name of a link to the same alphabet as a user's, since it goes into rule files.
func canName(link string) bool {
	var checked profile.Interface
	err := checked.UnmarshalText([]byte(link))
	return err == nil && string(checked) == link && !strings.ContainsAny(link, "*$")
}

func (m *matcher) noValue(variable string) {
	m.err = cmp.Or(m.err, errors.WithStack(&EmptyVariable{Variable: variable, Rule: m.origin}))
}

// transport adds the tests of the protocol and of the fields inside its header.
func (m *matcher) transport(is, not profile.Conditions) {
	icmp := []profile.Protocol{m.family.ICMP()}
	if len(is.Proto) > 0 {
		m.narrow(m.inFamily(is.Proto))
	}
	if len(is.Ports)+len(is.SourcePorts) > 0 {
		m.narrow(portProtocols)
	}
	if len(is.ICMPType) > 0 {
		m.narrow(icmp)
		m.need(len(m.icmpTypes(is.ICMPType)))
	}
	if unwanted := m.inFamily(not.Proto); m.protocols != nil {
		m.protocols = slices.DeleteFunc(m.protocols, func(p profile.Protocol) bool { return slices.Contains(unwanted, p) })
		m.need(len(m.protocols))
	} else if len(unwanted) > 0 {
		m.add(ruleset.Test{Field: ruleset.Proto, Not: true, Protocols: unwanted})
	}
	m.numbers(ruleset.SourcePort, portProtocols, m.ports(is.SourcePorts, not.SourcePorts), portSpans(not.SourcePorts))
	m.numbers(ruleset.Port, portProtocols, m.ports(is.Ports, not.Ports), portSpans(not.Ports))
	m.numbers(ruleset.ICMPType, icmp, m.icmpTypes(is.ICMPType), m.icmpTypes(not.ICMPType))
	implied := slices.ContainsFunc(m.tests, func(t ruleset.Test) bool { return !t.Not && len(t.Protocols) > 0 })
	if m.protocols != nil && !implied {
		m.add(ruleset.Test{Field: ruleset.Proto, Protocols: m.protocols})
	}
}

// narrow limits the rule to those of its protocols that are among these.
func (m *matcher) narrow(protocols []profile.Protocol) {
	m.protocols = m.among(protocols)
	m.need(len(m.protocols))
}

func (m *matcher) among(protocols []profile.Protocol) []profile.Protocol {
	return slices.DeleteFunc(slices.Clone(protocols), func(p profile.Protocol) bool {
		return m.protocols != nil && !slices.Contains(m.protocols, p)
	})
}

func (m *matcher) inFamily(protocols []profile.Protocol) []profile.Protocol {
	protocols = slices.Clone(protocols)
	for i, protocol := range protocols {
		if protocol == profile.ICMP {
			protocols[i] = m.family.ICMP()
		}
	}
	slices.Sort(protocols)
	return slices.Compact(protocols)
}

// numbers adds the test of a numeric field, which only some protocols may have.
func (m *matcher) numbers(field ruleset.Field, having []profile.Protocol, is, not []ruleset.Span) {
	protocols := m.among(having)
	switch {
	case len(is) > 0:
		spans := ruleset.Without(is, not)
		m.need(len(spans))
		m.add(ruleset.Test{Field: field, Protocols: protocols, Spans: spans})
	case len(not) > 0 && (having == nil || len(protocols) > 0):
		m.add(ruleset.Test{Field: field, Not: true, Protocols: protocols, Spans: not})
	}
}

// ports gives the wanted ports. For a rule that only exempts some, and meets
// only packets with ports, those are all of them.
func (m *matcher) ports(is, not []profile.PortRange) []ruleset.Span {
	if len(is) == 0 && len(not) > 0 && m.protocols != nil && len(m.among(portProtocols)) == len(m.protocols) {
		return []ruleset.Span{{To: math.MaxUint16}}
	}
	return portSpans(is)
}

func portSpans(ports []profile.PortRange) []ruleset.Span {
	spans := make([]ruleset.Span, len(ports))
	for i, r := range ports {
		spans[i] = ruleset.Span{From: uint32(r.From), To: uint32(r.To)}
	}
	return ruleset.Merged(spans)
}

func ids(ranges []profile.IDRange) []ruleset.Span {
	spans := make([]ruleset.Span, len(ranges))
	for i, r := range ranges {
		spans[i] = ruleset.Span(r)
	}
	return ruleset.Merged(spans)
}

func (m *matcher) icmpTypes(types []profile.ICMPType) []ruleset.Span {
	var spans []ruleset.Span
	for _, t := range types {
		if number, ok := t.Number(m.family.ICMP()); ok {
			spans = append(spans, ruleset.Span{From: uint32(number), To: uint32(number)})
		}
	}
	return ruleset.Merged(spans)
}
