//go:build kernel

package netsetup_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// wireGuard connects the pod to the outside host, as the example's VPN container would. Outside tests/vm, where the
// kernel may lack WireGuard, a relay between tun links stands in.
func (w *world) wireGuard(over family) (down func()) {
	if inVM() {
		keys := map[*testnet.Host]string{w.pod: w.pod.Run("wg", "genkey"), w.outside: w.pod.Run("wg", "genkey")}
		configure := func(host, peer *testnet.Host, own string, peers ...string) {
			ip(host, "link add wg0 type wireguard")
			public := strings.TrimSpace(host.Pipe(keys[peer], "wg", "pubkey"))
			host.Pipe(keys[host], "wg", slices.Concat([]string{"set", "wg0", own, "51820", "private-key", "/dev/stdin", "peer", public, "allowed-ips", "0.0.0.0/0,::/0"}, peers)...)
		}
		configure(w.outside, w.pod, "listen-port")
		configure(w.pod, w.outside, "fwmark", "endpoint", at(over.outside(1), 51820))
	} else {
		testnet.Relay(w.t, w.pod.Tun("wg0"), w.outside.Tun("wg0"))
	}
	ip(w.outside, "link set wg0 up")
	w.outside.Address("wg0", "10.64.0.1/24", "fd00:64::1/64")
	w.pod.Address("wg0", "10.64.0.2/24", "fd00:64::2/64")
	ip(w.pod, "link set wg0 up")
	return func() {
		ip(w.pod, "link delete wg0")
		ip(w.outside, "link delete wg0")
	}
}

func TestScenarioWireGuardClient(t *testing.T) {
	withNames(t, func(n *named) {
		n.pod.Sysctl("net.ipv4.conf.all.rp_filter=1")
		n.host("vpn.example.com", 1)
		n.host("tracker.example.org", 10)
		n.neighbour.Serve(testnet.TCP, 80)
		// The node translates a Service's address, as kube-proxy does.
		n.node.Pipe(fmt.Sprintf(`table inet services { chain translate { type nat hook prerouting priority dstnat;
			ip daddr 10.96.0.80 dnat ip to %s; ip6 daddr fd00:96::80 dnat ip6 to %s; }; }`, ipv4.neighbour, ipv6.neighbour), "nft", "-f", "-")
		n.expectHTTPS(10, testnet.Answered)

		n.agent = n.target(n.config)
		n.succeed(n.agent.Keep(n.t.Context(), n.parse(n.example("wireguard-client"))...))
		clusterAnswers := func() {
			for _, f := range families {
				n.expectSeenAs(n.pod, tcp(f.either("10.96.0.80", "fd00:96::80"), 80), f.pod)
				if reply := n.ask("udp", f.resolver(), "tracker.example.org", f); !reply.NoSuchName {
					n.t.Errorf("another name was looked up in the clear: %+v", reply)
				}
			}
		}
		nothingLeaks := func(marks ...uint32) {
			n.t.Helper()
			for _, f := range families {
				for _, mark := range marks {
					if got := n.pod.Probe(testnet.Probe{Proto: testnet.UDP, To: at(f.outside(10), 443), Mark: mark}); got.Host != "" {
						n.t.Errorf("a packet with the mark %d leaked: %s", mark, got)
					}
				}
			}
			clusterAnswers()
		}
		nothingLeaks(0, 51820)
		n.lookUp("vpn.example.com")
		for _, over := range families {
			down := n.wireGuard(over)
			for _, f := range families {
				probe := testnet.Probe{Proto: testnet.TCP, To: at(f.outside(10), 443), Wait: relayed}
				testnet.Eventually(n.t, "the tunnel carries "+f.name, func() bool { return n.pod.Probe(probe).Outcome == testnet.Answered })
				n.expectSeenAs(n.pod, probe, f.either("10.64.0.2", "fd00:64::2"))
			}
			nothingLeaks(51820)
			down()
			nothingLeaks(0, 51820)
		}
		n.expectNeverAsked("tracker")
	})
}
