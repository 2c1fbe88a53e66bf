package conformance

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func isValid(spec string) bool {
	_, err := profile.ParseSpec([]byte(spec))
	return err == nil
}

// The kernel tests hold the backends to the compiled rules. This one holds the
// compiled rules to a word-for-word reading of the profile.
func TestCompiledRulesMatchWhatTheProfileSays(t *testing.T) {
	matched, missed := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		d := roll(t, "seed")
		for range 20 {
			stage := oneOf(d, ruleset.Egress, ruleset.Ingress, ruleset.Forward)
			wrap := func(rules string) string {
				return "filter: {" + string(stage)[len("filter."):] + ": {rules: " + rules + "}}"
			}
			text := wrap(d.rules(stage, func(rule string) bool { return isValid(wrap("[" + rule + "]")) }))
			spec := parse(t, text)
			filter := map[ruleset.Stage]*profile.Filter{ruleset.Egress: spec.Filter.Egress, ruleset.Ingress: spec.Filter.Ingress, ruleset.Forward: spec.Filter.Forward}[stage]
			list := compiled(t, podFacts(), spec).Section(stage).Lists[0]
			for range 30 {
				p := d.anyPacket(stage)
				got := slices.ContainsFunc(list, func(r ruleset.Rule) bool { return strings.HasSuffix(r.Origin.Path, "[0]") && r.Matches(p) })
				if want := saysItMatches(filter.Rules[0].Match, p); got != want {
					t.Fatalf("the first rule matches: %v, want %v\n%+v\n%s", got, want, p, text)
				}
				if got {
					matched++
				} else {
					missed++
				}
			}
		}
	})
	if matched < missed/10 || missed < matched/10 {
		t.Errorf("%d packets matched and %d did not, which tests little", matched, missed)
	}
}

func (d dice) anyPacket(stage ruleset.Stage) ruleset.Packet {
	family := oneOf(d, families...)
	endpoint := func() netip.AddrPort {
		return netip.AddrPortFrom(address(family, oneOf(d, someHosts[oneOf(d, "wan", "lan", "dmz", "pod")]...)), oneOf[uint16](d, 0, 53, 80, 81, 82, 1007, 15000, 65535))
	}
	p := ruleset.Packet{
		Proto: oneOf(d, profile.TCP, profile.UDP, profile.SCTP, family.ICMP(), 47, 50), From: endpoint(), To: endpoint(),
		ICMPType: oneOf[uint8](d, 0, 2, 8, 128, 129), In: oneOf(d, "eth0", "eth1", "tun0"), Out: oneOf(d, "eth0", "eth1", "tun0"),
		Mark: oneOf(d, someMarks...), State: profile.State(oneOf(d, fieldValues["state"]...)), ToLocal: d.oneIn(2),
		ConnMark: oneOf(d, someMarks...), Socket: d.oneIn(3),
		IPsecIn: stage != ruleset.Egress && d.oneIn(3), IPsecOut: stage != ruleset.Ingress && d.oneIn(3),
	}
	if !d.oneIn(4) {
		p.Owner = &ruleset.Owner{UID: oneOf(d, someIDs...), GID: oneOf(d, someIDs...)}
	}
	return p
}

func saysItMatches(match profile.Match, p ruleset.Packet) bool {
	return !slices.Contains(answers(match.Conditions, p), false) && !slices.Contains(answers(match.Exempt(), p), true)
}

// answers says, for each field that is given, whether one of its entries matches.
func answers(c profile.Conditions, p ruleset.Packet) []bool {
	known, icmp := podFacts(), ruleset.FamilyOf(p.To.Addr()).ICMP()
	holds := func(addr netip.Addr) func(profile.Address) bool {
		return func(a profile.Address) bool {
			return slices.ContainsFunc(append(known.Prefixes(a.Variable), a.Prefix), func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
		}
	}
	names := func(device string) func(profile.Interface) bool {
		return func(i profile.Interface) bool {
			prefix, wild := strings.CutSuffix(string(i), "*")
			return string(i) == device || (i == profile.Uplink && device == "eth0") || (wild && strings.HasPrefix(device, prefix))
		}
	}
	spans := func(port uint16) func(profile.PortRange) bool {
		return func(r profile.PortRange) bool { return p.Proto.HasPorts() && r.From <= port && port <= r.To }
	}
	all := slices.Concat(
		answer(c.From, holds(p.From.Addr())), answer(c.To, holds(p.To.Addr())),
		answer(c.In, names(p.In)), answer(c.Out, names(p.Out)),
		answer(c.Ports, spans(p.To.Port())), answer(c.SourcePorts, spans(p.From.Port())),
		answer(c.Proto, func(proto profile.Protocol) bool {
			return proto == p.Proto || (proto == profile.ICMP && p.Proto == icmp)
		}),
		answer(c.UID, func(r profile.IDRange) bool { return p.Owner != nil && r.From <= p.Owner.UID && p.Owner.UID <= r.To }),
		answer(c.GID, func(r profile.IDRange) bool { return p.Owner != nil && r.From <= p.Owner.GID && p.Owner.GID <= r.To }),
		answer(c.Mark, func(m profile.Mark) bool { return p.Mark&m.Mask == m.Value }),
		answer(c.ConnMark, func(m profile.Mark) bool {
			return p.State != profile.StateInvalid && p.State != profile.StateUntracked && p.ConnMark&m.Mask == m.Value
		}),
		answer(c.State, func(s profile.State) bool { return s == p.State }),
		answer(c.ICMPType, func(t profile.ICMPType) bool {
			number, exists := t.Number(icmp)
			return p.Proto == icmp && exists && number == p.ICMPType
		}),
	)
	if c.ToLocal != nil {
		all = append(all, *c.ToLocal == p.ToLocal)
	}
	if c.Socket != nil {
		all = append(all, *c.Socket == p.Socket)
	}
	if c.IPsec != nil {
		all = append(all, *c.IPsec == (p.IPsecIn || p.IPsecOut))
	}
	return all
}

func answer[V any](entries []V, matches func(V) bool) []bool {
	if len(entries) == 0 {
		return nil
	}
	return []bool{slices.ContainsFunc(entries, matches)}
}
