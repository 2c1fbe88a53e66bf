//go:build kernel

package conformance

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
)

// Where the link of a rerouted packet decides, reject can only drop.
var linkTables = []table{{
	name: "out is the link that DNAT leads to",
	specs: []string{`{filter: {egress: {default: reject, replies: judge, rules: [{action: reject, ports: [443]}, {action: accept, out: ["tun*"]}]}},
		dnat: {outbound: [{action: dnat, ports: [53, 443], target: 10.1.0.1}, {action: dnat, ports: [81], target: 10.8.0.3}]}}`},
	rows: `pod udp 10.8.0.2:80  -> answered at=lan
		pod udp 10.8.0.2:53  -> dropped
		pod tcp 10.8.0.2:53  -> dropped
		pod tcp 10.8.0.2:443 -> refused
		pod tcp 10.64.0.1:81 -> answered at=lan
		pod tcp 10.64.0.1:80 -> refused
		lan udp 10.64.0.1:80 -> answered at=wan`,
}, {
	name: "out is the link that a mark leads to",
	specs: []string{`{filter: {egress: {rules: [{action: drop, ports: [53, 81], not: {out: [tun0]}}, {action: drop, ports: [80], out: [tun0]}]}},
		marks: {outbound: [{set: 0x8000, uid: [5]}, {set: 0, uid: [9]}]}}`},
	rows: `pod udp 10.64.8.8:53 uid=5             -> answered at=lan
		pod udp 10.64.8.8:53                   -> dropped
		pod udp 10.64.8.8:80 uid=5             -> dropped
		pod udp 10.64.8.8:80                   -> answered at=wan
		pod udp 10.64.8.8:81 mark=0x8000       -> answered at=lan
		pod udp 10.64.8.8:81 mark=0x8000 uid=9 -> dropped`,
}, {
	name:  "$uplink is every link with a default route",
	specs: []string{`filter: {forward: {rules: [{action: reject, out: [$uplink]}]}}`},
	facts: func(f *facts.Facts) { f.Uplink.Others = []string{"eth1"} },
	rows: `lan udp 10.64.0.1:53 -> refused
		lan udp 10.5.0.2:53  -> refused
		wan udp 10.8.0.2:53  -> answered`,
}}

var probeTables = []table{{
	name: "a redirect spares probes, and dnat does not",
	specs: []string{`dnat: {inbound: [{action: dnat, from: [$hostIP], target: 10.5.0.2},
		{action: redirect, proto: [tcp, udp], target: 81}]}`},
	rows: `wan tcp 10.1.0.2:8080 from=10.1.0.1    -> answered to=10.1.0.2:8080
		wan tcp 10.1.0.2:80   from=10.1.0.1    -> answered to=10.1.0.2:81
		wan udp 10.1.0.2:8080 from=10.1.0.1    -> answered to=10.1.0.2:81
		wan tcp 10.1.0.2:8080 from=10.1.0.3    -> answered to=10.1.0.2:81
		wan tcp 10.1.0.2:8080 from=10.64.0.100 -> answered at=dmz`,
}, {
	name:  "a redirect takes probes if they are turned off",
	specs: []string{`{filter: {ingress: {probes: false}}, dnat: {inbound: [{action: redirect, proto: [tcp], target: 81}]}}`},
	rows:  `wan tcp 10.1.0.2:8080 from=10.1.0.1 -> answered to=10.1.0.2:81`,
}, {
	name:  "probes come from the admin's sources too",
	specs: []string{dropAll},
	facts: func(f *facts.Facts) {
		sources := netip.MustParsePrefix("10.66.0.0/24")
		f.ProbeSources = []netip.Prefix{sources, twinPrefix(sources)}
	},
	rows: `wan tcp 10.1.0.2:8080 from=10.66.0.9 -> answered
		wan tcp 10.1.0.2:80   from=10.66.0.9 -> dropped
		wan tcp 10.1.0.2:8080 from=10.66.1.9 -> dropped`,
}}

func TestARuleAboutALinkCountsEachPacketOnce(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		rules := r.rules(`{filter: {egress: {rules: [{name: port, action: accept, ports: [81]}, {name: tunnel, action: accept, out: [tun0]},
			{name: uplink, action: drop, out: [eth0]}]}}, marks: {outbound: [{set: 0x8000, uid: [5]}, {set: 1, uid: [9]}]}}`)
		r.apply(rules)
		r.expect(`pod udp 10.64.8.8:81      -> answered
			pod udp 10.8.0.2:80       -> answered
			pod udp 10.64.8.8:80 uid=5 -> answered
			pod udp 10.64.8.8:80       -> dropped
			pod udp 10.64.8.8:80 uid=9 -> dropped`)
		var got []string
		for _, c := range named(r.compare(rules).Counters) {
			got = append(got, fmt.Sprint(c.Rule.Name, " ", c.Packets))
		}
		if want := []string{"port 2", "tunnel 4", "uplink 4"}; !slices.Equal(got, want) {
			t.Errorf("the counters are %q, want %q", got, want)
		}
	})
}

func TestOutFollowsAnotherOwnersRerouting(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, r *rig) {
		r.iptables("-t mangle -A OUTPUT -p udp --dport 80 -j MARK --set-mark 0x8000")
		r.iptables("-t mangle -A OUTPUT -p udp --dport 81 -j MARK --set-mark 0")
		r.apply(r.rules(`filter: {egress: {default: drop, rules: [{action: accept, out: [tun0]}]}}`))
		r.expect(`pod udp 10.64.8.8:80             -> answered at=lan
			pod udp 10.64.8.8:81 mark=0x8000 -> dropped`)
	})
}
