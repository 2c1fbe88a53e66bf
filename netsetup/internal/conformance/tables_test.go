//go:build kernel

package conformance

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
)

var tables = slices.Concat(matchTables, filterTables, rewriteTables, proxyTables, connectionTables, linkTables, probeTables, sourceTables)

func egress(rules string) []string { return []string{"filter: {egress: {rules: [" + rules + "]}}"} }

var matchTables = []table{{
	name: "addresses",
	specs: egress(`{action: reject, to: [10.64.0.9, 10.64.1.77/24, 10.64.1.0/25, 10.64.0.9], not: {to: [10.64.1.16/28]}},
		{action: drop, from: [10.99.0.1], not: {to: [10.64.0.0/16, 10.66.0.0/16]}}`),
	rows: `pod tcp  10.64.0.9:80                   -> refused
		pod tcp  10.64.0.8:80                   -> answered
		pod tcp  10.64.0.10:80                  -> answered
		pod udp  10.64.1.0:53                   -> refused
		pod ping 10.64.1.255                    -> refused
		pod udp  10.64.1.15:53                  -> refused
		pod udp  10.64.1.16:53                  -> answered
		pod udp  10.64.2.0:53                   -> answered
		pod udp  10.65.0.1:53 from=10.99.0.1    -> dropped
		pod udp  10.66.0.1:53 from=10.99.0.1    -> answered
		pod udp  10.65.0.1:53                   -> answered`,
}, {
	name: "a rule covers only the families of its addresses", literal: true,
	specs: []string{`{filter: {egress: {rules: [{action: reject, to: [10.64.0.9]}, {action: drop, ports: [81], not: {to: ["::/0"]}}]}},
		dnat: {outbound: [{action: dnat, ports: [443], target: "fd00::a05:2"}]}}`},
	rows: `pod udp 10.64.0.9:53  only=4 -> refused
		pod udp 10.64.0.9:53  only=6 -> answered
		pod udp 10.64.0.1:81  only=4 -> dropped
		pod udp 10.64.0.1:81  only=6 -> answered
		pod udp 10.64.0.1:443 only=4 -> answered to=10.64.0.1
		pod udp 10.64.0.1:443 only=6 -> answered to=10.5.0.2`,
}, {
	name: "variables",
	specs: []string{`filter: {egress: {default: reject, rules: [{action: accept, to: [$nameservers], ports: [53]},
		{action: accept, to: [$hostIP, $gateway], ports: [80]}, {action: accept, to: [$subnet], ports: [81]},
		{action: accept, from: [$podIP], out: [$uplink], ports: [443]}]}}`},
	rows: `pod udp 10.64.0.53:53                -> answered
		pod udp 10.64.0.54:53                -> refused
		pod tcp 10.64.0.100:80               -> answered
		pod tcp 10.1.0.1:80                  -> answered
		pod tcp 10.1.0.3:80                  -> refused
		pod tcp 10.1.0.3:81                  -> answered
		pod tcp 10.64.0.1:443                -> answered
		pod tcp 10.64.0.1:443 from=10.99.0.1 -> refused
		pod tcp 10.5.0.2:443  from=10.1.0.2  -> refused`,
}, {
	name: "protocols and ports",
	specs: egress(`{action: drop, to: [10.64.0.1], ports: [53, 81-443]}, {action: drop, to: [10.64.0.2], proto: [icmp, esp]},
		{action: drop, to: [10.64.0.3], not: {ports: [80]}}, {action: drop, to: [10.64.0.4], proto: [udp], not: {ports: [80, 443]}},
		{action: drop, to: [10.64.0.5], not: {proto: [tcp, icmp]}}, {action: drop, to: [10.64.0.6], sourcePorts: [700-701], ports: [80]},
		{action: drop, to: [10.64.0.7], icmpType: [echo-request]}, {action: drop, to: [10.64.0.8], not: {icmpType: [echo-request]}}`),
	rows: `pod udp  10.64.0.1:53  -> dropped
		pod tcp  10.64.0.1:81  -> dropped
		pod tcp  10.64.0.1:443 -> dropped
		pod tcp  10.64.0.1:80  -> answered
		pod ping 10.64.0.1     -> answered
		pod ping 10.64.0.2     -> dropped
		pod esp  10.64.0.2     -> dropped
		pod udp  10.64.0.2:53  -> answered
		pod udp  10.64.0.3:80  -> answered
		pod udp  10.64.0.3:81  -> dropped
		pod ping 10.64.0.3     -> dropped
		pod udp  10.64.0.4:443 -> answered
		pod udp  10.64.0.4:81  -> dropped
		pod tcp  10.64.0.4:81  -> answered
		pod udp  10.64.0.5:80  -> dropped
		pod ping 10.64.0.5     -> answered
		pod udp  10.64.0.6:80 from=10.1.0.2:701 -> dropped
		pod udp  10.64.0.6:80 from=10.1.0.2:702 -> answered
		pod ping 10.64.0.7     -> dropped
		pod udp  10.64.0.7:80  -> answered
		pod ping 10.64.0.8     -> answered
		pod udp  10.64.0.8:80  -> dropped`,
}, {
	name: "owners and marks",
	specs: egress(`{action: reject, ports: [53], uid: [5, 256-70000], not: {gid: [7]}}, {action: reject, ports: [80], not: {uid: [5, 9]}},
		{action: reject, ports: [81], mark: [0x10/0xf0, 3], not: {mark: [0x8/0x8]}}`),
	rows: `pod udp 10.64.0.1:53 uid=5         -> refused
		pod udp 10.64.0.1:53 uid=255       -> answered
		pod udp 10.64.0.1:53 uid=65536     -> refused
		pod udp 10.64.0.1:53 uid=70001     -> answered
		pod udp 10.64.0.1:53 uid=5 gid=7   -> answered
		pod tcp 10.64.0.1:80 uid=9         -> answered
		pod tcp 10.64.0.1:80               -> refused
		pod udp 10.64.0.1:81 mark=0x711    -> refused
		pod udp 10.64.0.1:81 mark=3        -> refused
		pod udp 10.64.0.1:81 mark=0x103    -> answered
		pod udp 10.64.0.1:81 mark=0x18     -> answered`,
}, {
	// The kernel answers a ping itself, from no user's socket.
	name: "a packet with no owner has none of the uids",
	specs: []string{`filter: {egress: {replies: judge, default: drop, rules: [
		{action: accept, to: [10.1.0.1], not: {uid: [0]}}, {action: accept, to: [10.1.0.3], uid: [0]}]}}`},
	rows: `wan ping 10.1.0.2    from=10.1.0.1 -> answered
		wan udp  10.1.0.2:53 from=10.1.0.1 -> unanswered
		wan ping 10.1.0.2    from=10.1.0.3 -> unanswered
		wan udp  10.1.0.2:53 from=10.1.0.3 -> answered`,
}, {
	name: "interfaces",
	specs: []string{`filter: {forward: {rules: [{action: reject, in: ["t*"], out: ["eth*"], not: {out: [eth1, wg0]}}, {action: drop, in: [eth], out: [tun0]}]},
		ingress: {rules: [{action: drop, not: {in: [eth0, tun0]}}]}}`},
	rows: `lan udp 10.64.0.1:53 -> refused
		lan tcp 10.64.0.1:53 -> refused
		lan udp 10.5.0.2:53  -> answered
		wan udp 10.8.0.2:53  -> answered
		dmz udp 10.1.0.2:53  -> dropped
		lan udp 10.1.0.2:53  -> answered`,
}, {
	name: "states and toLocal",
	specs: []string{`{filter: {ingress: {replies: judge, default: drop, rules: [{action: accept, state: [established, related]}, {action: accept, ports: [53], state: [new]}]}},
		dnat: {inbound: [{action: dnat, ports: [53], toLocal: false, target: 10.5.0.2}]}}`},
	rows: `pod udp 10.64.0.1:80 -> answered
		wan udp 10.1.0.2:80  -> dropped
		wan udp 10.99.0.1:53 -> answered to=10.99.0.1
		wan udp 10.8.0.2:53  -> answered to=10.5.0.2`,
}, {
	// A rule too wide to spell out borrows a bit of the mark, whichever value that has.
	name: "wide rules leave the mark as it was",
	specs: []string{`{filter: {egress: {default: reject, rules: [
		{action: drop, ports: [81], to: [10.64.0.1, 10.64.0.3, 10.64.0.5], uid: [1, 3, 5], gid: [0, 2, 4], mark: [0, 1, 0x40000000]},
		{action: accept, to: [10.64.0.1, 10.64.0.3, 10.64.0.5], uid: [1, 3, 5], gid: [0, 2, 4], mark: [0, 1, 0x40000000]}]}},
		snat: [{action: snat, target: 10.99.0.1, mark: [0x40000000]}]}`},
	rows: `pod udp 10.64.0.3:53 uid=3                 -> answered from=10.1.0.2
		pod udp 10.64.0.3:53 uid=3 mark=0x40000000 -> answered from=10.99.0.1
		pod udp 10.64.0.3:53 uid=3 mark=0x40000001 -> refused
		pod udp 10.64.0.3:53 uid=2 mark=0x40000000 -> refused
		pod udp 10.64.0.4:53 uid=3                 -> refused
		pod udp 10.64.0.3:81 uid=3 mark=0x40000000 -> dropped
		pod udp 10.64.0.3:81 uid=3 gid=1           -> refused`,
}, {
	name: "a lopsided list stays within the depth that the kernel allows", literal: true,
	specs: []string{`filter: {egress: {default: drop, rules: [{action: accept, to: [` + allBut("fd00::a40:1") + `], not: {proto: [tcp]}}]}}`},
	rows: `pod udp 10.64.0.0:53 only=6 -> answered
		pod udp 10.64.0.1:53 only=6 -> dropped
		pod udp 10.65.0.1:53 only=6 -> answered
		pod tcp 10.65.0.1:53 only=6 -> dropped`,
}}

// allBut lists every other IPv6 address, as one CIDR of each length.
func allBut(addr string) string {
	var set netipx.IPSetBuilder
	set.AddPrefix(netip.MustParsePrefix("::/0"))
	set.Remove(netip.MustParseAddr(addr))
	rest, _ := set.IPSet()
	var cidrs []string
	for _, prefix := range rest.Prefixes() {
		cidrs = append(cidrs, strconv.Quote(prefix.String()))
	}
	return strings.Join(cidrs, ", ")
}

const dropAll = "filter: {egress: {default: drop, replies: judge}, ingress: {default: drop, replies: judge}}"

var filterTables = []table{{
	name:  "the first matching rule decides",
	specs: egress(`{action: accept, to: [10.64.0.1]}, {action: drop, to: [10.64.0.0/30]}, {action: reject, to: [10.64.0.0/16]}`),
	rows: `pod tcp 10.64.0.1:80 -> answered
		pod tcp 10.64.0.2:80 -> dropped
		pod tcp 10.64.0.4:80 -> refused
		pod tcp 10.65.0.1:80 -> answered`,
}, {
	name:  "reject answers every protocol on every way",
	specs: []string{"filter: {egress: {default: reject}, ingress: {default: reject}, forward: {default: reject}}"},
	rows: `pod tcp  10.64.0.1:80 -> refused
		pod udp  10.64.0.1:80 -> refused
		pod ping 10.64.0.1    -> refused
		pod esp  10.64.0.1    -> refused
		wan tcp  10.1.0.2:80  -> refused
		wan udp  10.1.0.2:80  -> refused
		wan ping 10.1.0.2     -> refused
		wan esp  10.1.0.2     -> refused
		lan tcp  10.64.0.1:80 -> refused
		lan udp  10.64.0.1:80 -> refused`,
}, {
	name: "replies and probes pass a default of drop",
	specs: []string{`filter: {egress: {default: drop, rules: [{action: accept, ports: [53]}]}, ingress: {default: drop, rules: [{action: accept, ports: [80]}]},
		forward: {default: drop, rules: [{action: accept, in: [tun0]}]}}`},
	rows: `pod tcp 10.64.0.1:53                   -> answered
		pod tcp 10.64.0.1:80                   -> dropped
		wan tcp 10.1.0.2:80                    -> answered
		wan tcp 10.1.0.2:53                    -> dropped
		lan tcp 10.64.0.1:80                   -> answered
		wan tcp 10.8.0.2:80                    -> dropped
		wan tcp 10.1.0.2:8080 from=10.1.0.1    -> answered
		wan tcp 10.1.0.2:8080 from=10.64.0.100 -> answered
		wan tcp 10.1.0.2:8080 from=10.1.0.3    -> dropped
		wan udp 10.1.0.2:8080 from=10.1.0.1    -> dropped`,
}, {
	name:  "probes can be turned off",
	specs: []string{"filter: {ingress: {default: drop, probes: false}}"},
	rows:  `wan tcp 10.1.0.2:8080 from=10.1.0.1 -> dropped`,
}, {
	name:  "judged replies meet the rules, but a probe's do not",
	specs: []string{`filter: {egress: {default: drop, replies: judge, rules: [{action: accept, out: [tun0]}]}, forward: {replies: judge, rules: [{action: drop, in: [eth0]}]}}`},
	rows: `lan udp 10.1.0.2:53                          -> answered
		wan udp 10.1.0.2:53                          -> unanswered
		wan tcp 10.1.0.2:53                          -> unanswered
		lan udp 10.64.0.1:53                         -> unanswered
		wan tcp 10.1.0.2:8080 from=10.1.0.1          -> answered
		wan tcp 10.1.0.2:8080 from=10.1.0.3          -> unanswered`,
}, {
	name:  "the pod reaches itself, also by a redirect",
	specs: []string{dropAll, `{dnat: {outbound: [{action: redirect, proto: [tcp, udp], ports: [80], target: 81}]}, snat: [{action: snat, target: 10.8.0.1}]}`},
	rows: `pod tcp  127.0.0.1:53 from=127.0.0.1 -> answered at=pod from=127.0.0.1
		pod udp  10.99.0.1:53                -> answered at=pod
		pod ping 10.1.0.2                    -> answered at=pod
		pod tcp  10.64.0.1:80                -> answered at=pod from=10.1.0.2 to=127.0.0.1:81
		pod udp  10.64.0.1:80                -> answered at=pod to=127.0.0.1:81
		pod udp  10.64.0.1:81                -> dropped`,
}, {
	name:  "own traffic that DNAT sends elsewhere is judged",
	specs: []string{`{filter: {egress: {default: drop}}, dnat: {outbound: [{action: dnat, ports: [80], target: 10.5.0.2}]}}`},
	rows: `pod udp 10.1.0.2:80 -> dropped
		pod tcp 10.1.0.2:80 -> dropped
		pod udp 10.1.0.2:81 -> answered at=pod`,
}, {
	name: "a packet must pass every source's filter",
	specs: []string{
		`filter: {egress: {default: drop, rules: [{action: accept, to: [10.64.0.0/24]}]}}`,
		`filter: {egress: {default: reject, rules: [{action: accept, ports: [80]}]}}`,
		`filter: {egress: {rules: [{action: accept, to: [10.65.0.0/16]}, {action: reject, uid: [5]}]}}`,
	},
	rows: `pod tcp 10.64.0.1:80       -> answered
		pod tcp 10.64.0.1:81       -> refused
		pod tcp 10.65.0.1:80       -> dropped
		pod tcp 10.65.0.1:81       -> dropped
		pod tcp 10.64.0.1:80 uid=5 -> refused`,
}, {
	name: "the agent's channel passes everything, and opens nothing",
	specs: []string{dropAll, `{dnat: {outbound: [{action: dnat, target: 10.5.0.2}]}, snat: [{action: snat, target: 10.99.0.1}],
		marks: {outbound: [{set: 0x7}], inbound: [{set: 0x7}]}}`},
	facts: withControl,
	rows: `pod tcp 10.64.0.7:443 mark=0x7                    -> answered at=wan from=10.1.0.2 to=10.64.0.7:443
		pod tcp 10.64.0.7:443                             -> dropped
		pod tcp 10.64.0.7:80  mark=0x7                    -> dropped
		pod udp 10.64.0.7:443 mark=0x7                    -> dropped
		pod tcp 10.64.0.8:443 mark=0x7                    -> answered at=wan from=10.1.0.2 to=10.64.0.8:443
		pod udp 10.64.0.8:53  mark=0x7                    -> answered at=wan from=10.1.0.2 to=10.64.0.8:53
		pod udp 10.64.0.8:53                              -> dropped
		wan udp 10.1.0.2:80   from=10.64.0.7:444          -> dropped`,
}, {
	name:  "the app's replies from the agent's server are still judged",
	specs: []string{"filter: {ingress: {default: drop, replies: judge}}"},
	facts: withControl,
	rows: `pod tcp 10.64.0.7:443 mark=0x7 -> answered
		pod tcp 10.64.0.7:443          -> unanswered`,
}, {
	name:  "the bootstrap challenge reaches its port",
	specs: []string{dropAll, `dnat: {inbound: [{action: redirect, proto: [tcp], target: 80}]}`},
	facts: func(f *facts.Facts) { f.ChallengePort = 81 },
	rows: `wan tcp 10.1.0.2:81  -> answered to=10.1.0.2:81
		wan tcp 10.1.0.2:443 -> dropped
		wan udp 10.1.0.2:81  -> dropped`,
}}

func withControl(f *facts.Facts) {
	f.Control = facts.Control{Mark: 7, Addresses: both("10.64.0.7"), Port: 443}
}

var rewriteTables = []table{{
	name: "snat",
	specs: []string{`snat: [{action: skip, to: [10.65.0.0/16]}, {action: snat, proto: [udp], ports: [81], target: "10.99.0.1:999"}]`,
		`snat: [{action: snat, from: [10.8.0.3], target: 10.99.0.1}, {action: masquerade, from: [10.8.0.0/24], out: [$uplink]}]`},
	rows: `lan tcp  10.64.0.1:80 from=10.8.0.2 -> answered from=10.1.0.2
		lan ping 10.64.0.1    from=10.8.0.2 -> answered from=10.1.0.2
		lan esp  10.64.0.1    from=10.8.0.2 -> answered from=10.1.0.2
		lan tcp  10.65.0.1:80 from=10.8.0.2 -> answered from=10.8.0.2
		lan tcp  10.5.0.2:80  from=10.8.0.2 -> answered from=10.8.0.2
		lan tcp  10.64.0.1:80 from=10.8.0.3 -> answered from=10.99.0.1
		pod udp  10.64.0.1:81               -> answered from=10.99.0.1:999
		pod udp  10.64.0.1:80               -> answered from=10.1.0.2`,
}, {
	name: "inbound dnat, and filters after it",
	specs: []string{`{dnat: {inbound: [{action: skip, from: [10.1.0.3]}, {action: dnat, proto: [tcp, udp], ports: [8080], target: "10.5.0.2:80"},
		{action: dnat, ports: [53], target: 10.5.0.3}, {action: redirect, proto: [tcp], ports: [443], target: 81}]},
		filter: {forward: {default: reject, rules: [{action: accept, to: [10.5.0.2], ports: [80]}, {action: accept, proto: [udp]}]},
		ingress: {rules: [{action: reject, ports: [443]}]}}}`},
	rows: `wan tcp 10.1.0.2:8080 from=10.1.0.1 -> answered at=dmz from=10.1.0.1 to=10.5.0.2:80
		wan udp 10.1.0.2:8080 from=10.1.0.1 -> answered at=dmz to=10.5.0.2:80
		wan tcp 10.1.0.2:8080 from=10.1.0.3 -> answered at=pod
		wan udp 10.1.0.2:53   from=10.1.0.1 -> answered to=10.5.0.3:53
		wan tcp 10.1.0.2:53   from=10.1.0.1 -> refused
		lan tcp 10.64.0.1:443               -> answered at=pod to=10.8.0.1:81 original=10.64.0.1:443
		wan tcp 10.1.0.2:443  from=10.1.0.3 -> refused
		pod tcp 10.1.0.2:8080               -> answered at=pod`,
}, {
	name: "outbound dnat",
	specs: []string{`dnat: {outbound: [{action: skip, uid: [1337]}, {action: redirect, proto: [tcp], ports: [80, 8000-8100], target: 443},
		{action: dnat, proto: [udp], to: [10.64.0.1], target: "$hostIP:81"}]}`},
	rows: `pod tcp 10.64.0.1:80            -> answered at=pod to=127.0.0.1:443 original=10.64.0.1:80
		pod tcp 10.64.0.1:8080          -> answered at=pod original=10.64.0.1:8080
		pod tcp 10.64.0.1:80   uid=1337 -> answered at=wan
		pod tcp 10.64.0.1:81            -> answered at=wan
		pod udp 10.64.0.1:53            -> answered to=10.64.0.100:81
		lan tcp 10.64.0.1:80            -> answered at=wan`,
}, {
	name: "every matching mark applies, before NAT and the filters",
	specs: []string{`{marks: {inbound: [{set: 0x1107/0x1107, in: ["tun*"]}, {set: 0/0x100, ports: [81]}], outbound: [{set: 0x10/0xf0, uid: [5]}, {set: 2, mark: [0x11]}]},
		snat: [{action: masquerade, mark: [0x1107]}, {action: snat, target: 10.99.0.1, mark: [0x1007, 0x10]}],
		filter: {egress: {rules: [{action: reject, mark: [2]}]}}}`},
	rows: `lan udp 10.64.0.1:80                 -> answered from=10.1.0.2
		lan udp 10.64.0.1:81                 -> answered from=10.99.0.1
		dmz udp 10.64.0.1:80 from=10.5.0.2   -> answered from=10.5.0.2
		pod udp 10.64.0.1:80 uid=5 mark=0x20 -> answered from=10.99.0.1
		pod udp 10.64.0.1:80 uid=5 mark=0x21 -> refused
		pod udp 10.64.0.1:80 mark=0x21       -> answered from=10.1.0.2`,
}, {
	name:  "mss",
	specs: []string{`mss: [{clamp: pmtu, out: [eth1], ports: [80]}, {clamp: 1000, in: [tun0], ports: [81]}, {clamp: 900, ports: [443]}, {clamp: 9000}]`},
	rows: `lan tcp 10.5.0.2:80   -> answered mtu=1300
		lan tcp 10.5.0.2:53   -> answered mtu=1500
		lan tcp 10.64.0.1:81  -> answered mss=1000
		pod tcp 10.64.0.1:81  -> answered mtu=1500
		pod tcp 10.64.0.1:443 -> answered mss=900`,
}}
