package conformance

import (
	"flag"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The tests' network. Each IPv4 address has an IPv6 twin, so that one table serves both families.
//
//	lan ── tun0 ─ pod ─ eth0 ── wan        pod  10.8.0.1, 10.1.0.2, 10.5.0.1, and 10.99.0.1 on lo
//	               └─── eth1 ── dmz        lan  10.8.0.2, 10.8.0.3
//	                                       dmz  10.5.0.2, 10.5.0.3
//	                                       wan  10.1.0.1, 10.1.0.3, and all of 10.64.0.0/11
var podAddresses = map[string]string{"tun0": "10.8.0.1", "eth0": "10.1.0.2", "eth1": "10.5.0.1", "lo": "10.99.0.1"}

// tunnelMark sends a packet to the lan, whatever its destination.
const tunnelMark = 0x8000

// proxyMark gives a packet a local route. The pod has a transparent socket on proxyPort.
const proxyMark, proxyPort = 0x4000, 15001

func TestMain(m *testing.M) {
	// A fixed seed keeps a failure repeatable. -rapid.seed and -rapid.checks still override these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var families = []ruleset.Family{ruleset.IPv4, ruleset.IPv6}

// in gives an IPv4 address itself, or its twin.
func in(family ruleset.Family, addr netip.Addr) netip.Addr {
	if family == ruleset.IPv4 || addr.Is6() {
		return addr
	}
	if addr.IsLoopback() {
		return netip.IPv6Loopback()
	}
	twin := [16]byte{0: 0xfd}
	copy(twin[12:], addr.AsSlice())
	return netip.AddrFrom16(twin)
}

func address(family ruleset.Family, text string) netip.Addr {
	return in(family, netip.MustParseAddr(text))
}

func twinPrefix(prefix netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(in(ruleset.IPv6, prefix.Addr()), prefix.Bits()+96)
}

func both(text string) []netip.Addr {
	return []netip.Addr{address(ruleset.IPv4, text), address(ruleset.IPv6, text)}
}

func podFacts() facts.Facts {
	subnet := netip.MustParsePrefix("10.1.0.0/24")
	return facts.Facts{
		IPv6: true, PodIP: both("10.1.0.2"), Subnet: []netip.Prefix{subnet, twinPrefix(subnet)},
		Gateway: both("10.1.0.1"), HostIP: both("10.64.0.100"), Nameservers: facts.Hosts(both("10.64.0.53")),
		Uplink: facts.Uplink{IPv4: "eth0", IPv6: "eth0"}, ProbePorts: []uint16{8080},
	}
}

// podRoutes is the pod's routing table, for the evaluator.
type podRoutes struct{}

func (podRoutes) IsLocal(addr netip.Addr) bool {
	for _, own := range podAddresses {
		if slices.Contains(both(own), addr) {
			return true
		}
	}
	return addr.IsLoopback()
}

func (podRoutes) Route(p ruleset.Packet) string {
	if p.Mark == tunnelMark {
		return "tun0"
	}
	if p.Mark == proxyMark {
		return "lo"
	}
	raw := p.To.Addr().As16()
	switch raw[13] {
	case 8:
		return "tun0"
	case 5:
		return "eth1"
	}
	return "eth0"
}

func (podRoutes) Address(device string, family ruleset.Family) netip.Addr {
	return address(family, podAddresses[device])
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func parse(t fataler, text string) *profile.Spec {
	t.Helper()
	spec, err := profile.ParseSpec([]byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return spec
}

// compiled makes a source of each spec, named a, b, c and so on.
func compiled(t fataler, known facts.Facts, specs ...*profile.Spec) *ruleset.Ruleset {
	t.Helper()
	var sources []profile.Source
	for i, spec := range specs {
		sources = append(sources, profile.Source{Kind: profile.NetProfile, Name: string(rune('a' + i)), Spec: spec})
	}
	plan, err := profile.Merge(sources...)
	if err != nil {
		t.Fatalf("%v", err)
	}
	rules, err := compile.Compile(plan, known)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return rules
}
