// Package trace tells a user what a plan's rules do to one packet, where there
// is no pod to ask for addresses and routes.
package trace

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Walk follows a packet. It fails with a *compile.EmptyVariable if the outcome
// depends on a variable that known lacks.
func Walk(plan *profile.Plan, known facts.Facts, learned []podstatus.Learned, packet Packet) (*Journey, error) {
	if err := packet.check(); err != nil {
		return nil, err
	}
	p := &pod{plan: plan, facts: known, learned: learned, out: packet.Out}
	asked := packet.Host
	packet, assumed := p.resolve(packet)
	assumed = append(assumed, p.assume(packet)...)
	first, err := packet.complete(p)
	if err != nil {
		return nil, err
	}
	first.Names = p.namesOf(packet)
	if step, refused := p.refusedLookup(asked); refused {
		return &Journey{Assumed: assumed, Before: ends(first), After: ends(first), Steps: []Step{step}, Verdict: profile.Reject}, nil
	}
	missing, err := p.standIns(packet.family())
	if err != nil {
		return nil, err
	}
	journey, err := p.walk(first)
	if err != nil {
		return nil, err
	}
	// A stand-in matches neither end of the packet. Would it matter if the variable did?
	for _, empty := range missing {
		for _, end := range []netip.Addr{first.From.Addr(), first.To.Addr(), journey.Packet.To.Addr()} {
			if p.IsLocal(end) && empty.Variable != string(profile.Subnet) {
				continue
			}
			other := *p
			other.set(profile.Variable(empty.Variable), end)
			if j, err := other.walk(first); err != nil || j.Verdict != journey.Verdict || ends(j.Packet) != ends(journey.Packet) {
				return nil, cmp.Or(err, errors.WithStack(empty))
			}
		}
	}
	if packet.Way == egress {
		first.Out = "lo"
		if !p.IsLocal(first.To.Addr()) {
			first.Out = p.Route(first)
		}
	}
	return report(first, journey, assumed), nil
}

// assume fills in the two things that every packet needs.
func (p *pod) assume(packet Packet) (assumed []string) {
	switch packet.Way {
	case egress:
		p.also = packet.From.Addr()
	case ingress:
		p.also = packet.To.Addr()
	default:
	}
	if family := packet.family(); !ofFamily(p.facts.PodIP, family).IsValid() {
		own := p.also
		if !own.IsValid() || (&pod{plan: p.plan}).IsLocal(own) { // which is a link's address, or loopback's
			own = madeUpPod[family]
		}
		p.facts.PodIP = append(slices.Clone(p.facts.PodIP), own)
		assumed = append(assumed, "podIP="+own.String())
	}
	if p.uplink() == "" {
		p.facts.Uplink.IPv4 = "eth0"
		assumed = append(assumed, "uplink=eth0")
	}
	return assumed
}

var nowhere = map[ruleset.Family]netip.Addr{ruleset.IPv4: netip.MustParseAddr("240.0.0.1"), ruleset.IPv6: netip.MustParseAddr("100::1")}

// standIns gives an address that nothing uses to each variable that the rules need and lack.
func (p *pod) standIns(family ruleset.Family) (missing []*compile.EmptyVariable, err error) {
	for {
		var empty *compile.EmptyVariable
		if _, err := compile.Compile(p.plan, p.facts); !errors.As(err, &empty) || !p.set(profile.Variable(empty.Variable), nowhere[family]) {
			return missing, err
		}
		missing = append(missing, empty)
	}
}

func (p *pod) set(variable profile.Variable, addr netip.Addr) bool {
	switch addrs := []netip.Addr{addr}; variable {
	case profile.HostIP:
		p.facts.HostIP = addrs
	case profile.Gateway:
		p.facts.Gateway = addrs
	case profile.Nameservers:
		p.facts.Nameservers = facts.Hosts(addrs)
	case profile.Subnet:
		p.facts.Subnet = facts.Hosts(addrs)
	default:
		return false
	}
	return true
}

func (p *pod) walk(first ruleset.Packet) (ruleset.Journey, error) {
	rules, err := compile.Compile(p.plan, p.facts)
	switch {
	case err != nil:
		return ruleset.Journey{}, err
	case first.In == "":
		return rules.Send(p, first), nil
	}
	return rules.Receive(p, first), nil
}
