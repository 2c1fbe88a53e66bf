//go:build kernel

package conformance

import (
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// running opens a flow for each row, and gives a function that checks them
// against a table whose rows stand in the same order.
func (r *rig) running(table string) (expect func(table string)) {
	r.t.Helper()
	var flows []*testnet.Flow
	for _, w := range parseRows(table) {
		flows = append(flows, r.hosts[w.sender].Flow(w.probe))
	}
	expect = func(table string) {
		r.t.Helper()
		for i, w := range parseRows(table) {
			if got := flows[i].Ask(); !w.agrees(got) {
				r.t.Errorf("%s\n got %v", w.text, got)
			}
		}
	}
	expect(table)
	return expect
}

func TestANATChangeMovesExactlyTheFlowsThatItConcerns(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		r.iptables("-t nat -A PREROUTING -p udp --dport 443 -j REDIRECT --to-ports 81")
		r.iptables("-t nat -A POSTROUTING -o eth1 -p udp --dport 8080 -j MASQUERADE")
		r.apply(r.rules(`{dnat: {inbound: [{action: dnat, ports: [53], target: 10.5.0.2}, {action: dnat, ports: [80], target: 10.5.0.2}]},
			snat: [{action: masquerade, from: [10.8.0.2], out: [$uplink]}]}`))
		expect := r.running(`wan udp 10.1.0.2:53      -> answered to=10.5.0.2
			wan tcp 10.1.0.2:80                  -> answered to=10.5.0.2
			wan udp 10.1.0.2:443                 -> answered to=10.1.0.2:81
			lan udp 10.5.0.2:8080 from=10.8.0.2  -> answered from=10.5.0.1
			lan udp 10.64.0.1:81  from=10.8.0.2  -> answered from=10.1.0.2
			lan udp 10.64.0.1:81  from=10.8.0.3  -> answered from=10.8.0.3
			lan udp 10.5.0.2:81   from=10.8.0.3  -> answered from=10.8.0.3
			pod udp 10.64.0.1:80  uid=1000       -> answered at=wan
			pod udp 10.64.0.1:80  uid=1337       -> answered at=wan`)

		r.firewall = r.open(r.mode) // another process
		applied := r.apply(r.rules(`{dnat: {inbound: [{action: dnat, ports: [53], target: 10.5.0.3}, {action: dnat, ports: [80], target: 10.5.0.2}],
			outbound: [{action: skip, uid: [1337]}, {action: redirect, proto: [udp], target: 81}]},
			snat: [{action: masquerade, from: [10.8.0.3], out: [$uplink]}]}`))
		if applied.StaleFlows != 2*4 {
			t.Errorf("%d entries were deleted, want those of 4 flows in each family", applied.StaleFlows)
		}
		expect(`wan udp 10.1.0.2:53 -> answered to=10.5.0.3
			wan tcp 10.1.0.2:80     -> answered to=10.5.0.2
			wan udp 10.1.0.2:443    -> answered to=10.1.0.2:81
			lan udp 10.5.0.2:8080   -> answered from=10.5.0.1
			lan udp 10.64.0.1:81    -> answered from=10.8.0.2
			lan udp 10.64.0.1:81    -> answered from=10.1.0.2
			lan udp 10.5.0.2:81     -> answered from=10.8.0.3
			pod udp 10.64.0.1:80    -> answered at=pod
			pod udp 10.64.0.1:80    -> answered at=wan`)

		r.check(firewall.Remove(t.Context(), r.options("")))
		expect(`wan udp 10.1.0.2:53 -> answered at=pod`)
	})
}

func TestAFlowFromASecondNetworkMovesToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, backends[0])
	// The client is far away, and only a route rule leads replies back to it.
	r.hosts["dmz"].Address("lo", "172.16.0.1/32")
	r.pod.Pipe("route add default via 10.5.0.2 table 9\nrule add from 10.5.0.1 table 9\n", "ip", "-batch", "-")
	redirect := func(port string) string {
		return "dnat: {inbound: [{action: redirect, in: [eth1], proto: [udp], target: " + port + "}]}"
	}
	r.apply(r.rules(redirect("80")))
	expect := r.running("dmz udp 10.5.0.1:53 from=172.16.0.1 only=4 -> answered to=10.5.0.1:80")
	r.apply(r.rules(redirect("81")))
	expect("dmz udp 10.5.0.1:53 only=4 -> answered to=10.5.0.1:81")
}

func TestARepairMovesTheFlowsThatBeganWithoutTheirNAT(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, r *rig) {
		r.iptables("-t nat -A OUTPUT -p udp --dport 9 -j REDIRECT") // which keeps the kernel tracking and translating
		rules := r.rules(`dnat: {outbound: [{action: dnat, ports: [53], target: 10.5.0.2}]}`)
		r.apply(rules)
		r.tamper(map[bool]string{true: "flush table inet podplumb", false: "-t nat -F PODPLUMB-DNAT-OUT"}[r.mode == profile.ModeNFTables])
		expect := r.running("pod udp 10.64.0.1:53 only=4 -> answered at=wan")
		r.apply(rules)
		expect("pod udp 10.64.0.1:53 only=4 -> answered at=dmz")
	})
}

func TestANewDenyCutsOpenConnectionsButNotTheirReplies(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		known := podFacts()
		known.Conntrack = true
		r.apply(compiled(t, known))
		expect := r.running(`wan tcp 10.1.0.2:80 -> answered
			pod tcp 10.64.0.1:80 -> answered
			pod udp 10.64.0.1:80 -> answered`)
		if r.pod.Run("conntrack", "--dump", "--family", "ipv6") == "" {
			t.Errorf("connections are not tracked from the start")
		}
		r.apply(compiled(t, known, parse(t, "filter: {egress: {default: reject}}")))
		expect(`wan tcp 10.1.0.2:80 -> answered
			pod tcp 10.64.0.1:80 -> refused
			pod udp 10.64.0.1:80 -> refused`)
	})
}

// A router on the way back complains of the pod's reply, in the connection's original direction.
func TestAnICMPErrorAboutAReplyPassesADefaultOfDrop(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		rules := r.rules(`filter: {ingress: {default: drop, rules: [{action: accept, ports: [53]}, {name: errors, action: drop, proto: [icmp]}]}}`)
		r.apply(rules)
		r.pod.Pipe("table inet after { chain c { type filter hook input priority 100; ct state related counter; }; }", "nft", "-f", "-")
		r.hosts["wan"].Pipe("table inet t { chain c { type filter hook input priority 0; udp sport 53 reject; }; }", "nft", "-f", "-")
		r.expect("wan udp 10.1.0.2:53 -> unanswered")
		if passed := r.pod.Run("nft", "list", "table", "inet", "after"); !strings.Contains(passed, "packets 2 ") || named(r.compare(rules).Counters)[0].Packets != 0 {
			t.Errorf("the two errors did not pass: %s", passed)
		}
	})
}

// On a host nothing may have tracked the connections that are open at the first apply.
func TestTheFirstRulesKnowWhoOpenedAConnectionThoughItsServerSpeaksFirst(t *testing.T) {
	t.Parallel()
	const spec = `filter: {egress: {rules: [{action: reject, ports: [53]}]}, ingress: {default: reject, rules: [{action: accept, ports: [80]}, {action: accept, sourcePorts: [53]}]}}`
	for _, mode := range backends {
		for _, w := range parseRows(`pod tcp 10.64.0.1:53 -> refused
			pod tcp 10.64.0.1:81 -> answered
			wan tcp 10.1.0.2:81  -> refused
			wan tcp 10.1.0.2:80  -> answered`) {
			t.Run(string(mode)+"/"+w.text, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, mode)
				flow := r.hosts[w.sender].Flow(w.probe)
				if got := flow.Ask(); got.Outcome != testnet.Answered {
					t.Fatalf("without rules: %v", got)
				}
				r.apply(r.rules(spec))
				flow.ServerSpeaks()
				if got := flow.Ask(); !w.agrees(got) {
					t.Errorf("got %v", got)
				}
			})
		}
	}
}
