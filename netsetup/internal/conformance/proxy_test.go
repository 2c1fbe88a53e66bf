//go:build kernel

package conformance

import "testing"

var proxyTables = []table{{
	name: "tproxy keeps the destination, and takes its turn among the NAT rules",
	specs: []string{`{dnat: {inbound: [{action: skip, ports: [81]}, {action: dnat, ports: [443], target: 10.5.0.2},
		{action: tproxy, proto: [tcp, udp], not: {to: [10.65.0.0/16], mark: [0x4000]}, target: 15001, setMark: 0x4000},
		{action: dnat, target: 10.5.0.3}]}}`},
	rows: `lan tcp  10.64.0.1:80  from=10.8.0.2    -> answered by=proxy from=10.8.0.2 to=10.64.0.1:80
		lan udp  10.64.0.1:53  from=10.8.0.2    -> answered by=proxy from=10.8.0.2 to=10.64.0.1:53
		wan tcp  10.1.0.2:80                    -> answered by=proxy to=10.1.0.2:80
		wan udp  10.1.0.2:80                    -> answered by=proxy to=10.1.0.2:80
		lan tcp  10.64.0.1:81                   -> answered at=wan
		lan udp  10.64.0.1:443                  -> answered to=10.5.0.2
		lan udp  10.65.0.1:80                   -> answered to=10.5.0.3
		lan ping 10.64.0.1                      -> answered to=10.5.0.3
		pod udp  10.64.0.1:53                   -> answered at=wan
		pod tcp  10.1.0.2:80                    -> answered at=pod`,
}, {
	name: "tproxy spares probes, and what it takes meets the ingress filter",
	specs: []string{`{dnat: {inbound: [{action: tproxy, proto: [tcp, udp], target: "127.0.0.1:15001", setMark: 0x4000}]},
		filter: {forward: {default: drop}, ingress: {rules: [{action: reject, to: [10.64.0.2]}, {action: drop, socket: true, ports: [81]},
		{action: drop, not: {socket: true}, proto: [icmp]}]}}}`},
	literal: true,
	rows: `wan tcp  10.1.0.2:8080 only=4 from=10.1.0.1 -> answered at=pod
		wan tcp  10.1.0.2:8080 only=4 from=10.1.0.3 -> answered by=proxy
		lan udp  10.64.0.1:53  only=4               -> answered by=proxy
		lan udp  10.64.0.1:81  only=4               -> dropped
		wan tcp  10.1.0.2:81   only=4               -> dropped
		wan tcp  10.1.0.2:81   only=6               -> answered at=pod
		wan ping 10.1.0.2                           -> dropped`,
}, {
	name:  "a packet for a proxy goes nowhere else",
	specs: []string{`dnat: {inbound: [{action: tproxy, proto: [tcp, udp], ports: [53], target: 15001}]}`},
	rows: `lan udp 10.64.0.1:53 -> dropped
		wan udp 10.1.0.2:53  -> answered by=proxy
		lan udp 10.64.0.1:80 -> answered at=wan`,
}, {
	name: "netmap",
	specs: []string{`{dnat: {inbound: [{action: netmap, to: [10.70.0.0/24], target: 10.5.0.0/24}], outbound: [{action: netmap, to: [10.71.0.0/16], target: 10.65.0.0/16}]},
		snat: [{action: netmap, from: [10.8.0.0/24], to: [10.66.0.0/16], target: 10.98.7.64/26}]}`},
	rows: `lan tcp  10.70.0.3:80               -> answered at=dmz to=10.5.0.3:80
		lan ping 10.70.0.2                  -> answered at=dmz to=10.5.0.2
		lan udp  10.70.1.3:80               -> answered at=wan to=10.70.1.3:80
		pod udp  10.71.4.5:53               -> answered to=10.65.4.5:53
		lan tcp  10.66.0.1:80 from=10.8.0.3 -> answered from=10.98.7.67
		lan udp  10.66.0.1:80 from=10.8.0.2 -> answered from=10.98.7.66
		lan udp  10.64.0.1:80 from=10.8.0.2 -> answered from=10.8.0.2`,
}}

var connectionTables = []table{{
	name: "marks are saved and restored, whole or in part",
	specs: []string{`{marks: {outbound: [{mark: [0], ports: [53], set: 0x35, save: true}, {ports: [80], save: 0xf0}, {ports: [81], set: 0x22, save: true},
		{ports: [81], set: 0x5}, {ports: [81], restore: 0x0f0}, {ports: [443], set: 1, save: true}, {ports: [443], set: 0}, {ports: [443], restore: true}]},
		filter: {egress: {rules: [{action: reject, connMark: [0x35, 0x30]}, {action: drop, mark: [0x25, 1]}]}}}`},
	rows: `pod udp 10.64.0.1:53              -> refused
		pod udp 10.64.0.1:53  mark=2      -> answered
		pod udp 10.64.0.1:80  mark=0x1137 -> refused
		pod udp 10.64.0.1:80  mark=0x1147 -> answered
		pod udp 10.64.0.1:81              -> dropped
		pod udp 10.64.0.1:443             -> dropped`,
}, {
	name: "an untracked packet has no connection: no NAT, no mark, and no replies",
	specs: []string{`{conntrack: {outbound: [{zone: 0, to: [10.64.0.9]}, {untracked: true, ports: [53, 80, 81]}, {zone: 7}],
		inbound: [{zone: 0, from: [10.64.0.9]}, {untracked: true, sourcePorts: [53, 80, 81]}, {zone: 7}]},
		snat: [{action: snat, target: 10.99.0.1}],
		filter: {egress: {rules: [{action: drop, ports: [81], not: {connMark: [0]}}]}, ingress: {default: drop, rules: [{action: accept, state: [untracked], sourcePorts: [53]}]}}}`},
	rows: `pod udp 10.64.0.1:53  -> answered from=10.1.0.2
		pod udp 10.64.0.1:80  -> unanswered from=10.1.0.2
		pod udp 10.64.0.1:81  -> dropped
		pod udp 10.64.0.9:81  -> answered from=10.99.0.1
		pod tcp 10.64.0.1:443 -> answered from=10.99.0.1`,
}, {
	name:  "a reply in another zone is no reply",
	specs: []string{`{conntrack: {outbound: [{zone: 1, ports: [53, 80]}], inbound: [{zone: 1, sourcePorts: [53]}]}, filter: {ingress: {default: drop}}}`},
	rows: `pod udp 10.64.0.1:53 -> answered
		pod udp 10.64.0.1:80 -> unanswered
		pod udp 10.64.0.1:81 -> answered`,
}, {
	name:  "the agent's channel stays tracked",
	specs: []string{dropAll, `conntrack: {outbound: [{untracked: true}], inbound: [{untracked: true}]}`},
	facts: withControl,
	rows:  `pod tcp 10.64.0.7:443 mark=0x7 -> answered`,
}}

func TestTProxyDropsWhatNoProxyListensFor(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, r *rig) {
		r.apply(r.rules(`dnat: {inbound: [{action: tproxy, proto: [tcp, udp], ports: [80], target: 15002, setMark: 0x4000}]}`))
		r.expect(`lan udp 10.64.0.1:80 -> dropped
			lan tcp 10.64.0.1:80 -> dropped
			wan udp 10.1.0.2:80  -> dropped
			lan udp 10.64.0.1:81 -> answered`)
	})
}
