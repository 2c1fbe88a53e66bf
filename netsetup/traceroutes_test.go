package netsetup_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func TestTraceEndsAtARouteThatStopsThePacket(t *testing.T) {
	spec, err := profile.ParseSpec([]byte(`
routes:
  - {to: 10.0.0.0/8, type: unreachable}
  - {to: 10.1.0.0/16, dev: wg0}
  - {to: 10.1.0.0/16, type: prohibit, metric: 9}
  - {to: "fd00::/8", type: blackhole}
  - {to: 0.0.0.0/0, type: prohibit, table: 7}
routeRules: [{mark: 7, table: 7}]
marks: {outbound: [{set: 7, ports: [25]}]}
dnat: {outbound: [{action: dnat, target: 10.1.0.1, to: [10.2.0.2]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for to, want := range map[string]string{
		"10.2.0.1:80":    "reject by web routes[0] (unreachable)\n",
		"10.2.0.2:80":    "reject by web routes[0] (unreachable)\n", // it is routed before DNAT
		"10.1.0.1:80":    "out wg0\n",
		"[fd00::9]:80":   "drop by web routes[3] (blackhole)\n",
		"203.0.113.9:25": "reject by web routes[4] (prohibit)\n",
		"203.0.113.9:80": "out eth0\n",
	} {
		packet := netsetup.Packet{Way: "egress", Proto: profile.TCP, To: netip.MustParseAddrPort(to)}
		journey, err := netsetup.Trace(packet, netsetup.Variables{}, profile.Source{Kind: profile.NetProfile, Name: "web", Spec: spec})
		if err != nil || !strings.HasSuffix(journey.String(), want) {
			t.Errorf("to %s: got %v, %v, want it to end with %q", to, journey, err, want)
		}
	}
}

func TestTraceFollowsConnectionMarksRangesAndInvertedRouteRules(t *testing.T) {
	spec, err := profile.ParseSpec([]byte(`
conntrack: {outbound: [{untracked: true, ports: [123]}]}
marks: {outbound: [{connMark: [7], restore: true}]}
dnat:
  outbound: [{action: netmap, to: [10.1.0.0/24], target: 10.9.0.0/24}]
  inbound:
    - {action: skip, socket: true}
    - {action: tproxy, proto: [tcp], target: "15006", setMark: 7}
routes:
  - {to: 0.0.0.0/0, dev: wg0, table: 7}
  - {to: 0.0.0.0/0, dev: net1}
  - {to: 10.0.0.0/8, dev: net2}
routeRules:
  - {table: main, suppressPrefixLength: 0}
  - {not: true, mark: 7, table: 7}`))
	if err != nil {
		t.Fatal(err)
	}
	to := netip.MustParseAddrPort
	for want, packet := range map[string]netsetup.Packet{
		"> 203.0.113.9:80, out wg0\n":          {Way: "egress", To: to("203.0.113.9:80")},
		"> 203.0.113.9:80, out net1, mark 0x7": {Way: "egress", To: to("203.0.113.9:80"), ConnMark: 7},
		"> 10.9.0.5:80, out net2\n":            {Way: "egress", To: to("10.1.0.5:80")},
		"> 10.1.0.5:123, out net2, untracked":  {Way: "egress", To: to("10.1.0.5:123")},
		"match  web dnat.inbound[1]":           {Way: "ingress", To: to("192.0.2.2:80")},
		"match  web dnat.inbound[0]":           {Way: "ingress", To: to("192.0.2.2:80"), Socket: true},
	} {
		packet.Proto = profile.TCP
		journey, err := netsetup.Trace(packet, netsetup.Variables{}, profile.Source{Kind: profile.NetProfile, Name: "web", Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(journey.String(), want) {
			t.Errorf("got\n%swant %q in it", journey, want)
		}
	}
}
