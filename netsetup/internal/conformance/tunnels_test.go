//go:build kernel

package conformance

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// tunnel joins the pod to the wan by a link tun9, whose ends are 10.9.0.1 and 10.9.0.2.
type tunnel struct {
	name string
	// outer matches the packets that carry it.
	outer string
	make  func(host *testnet.Host, local, remote string)
}

func ipLink(kind string) func(*testnet.Host, string, string) {
	return func(host *testnet.Host, local, remote string) {
		host.Run("ip", strings.Fields("link add tun9 up type "+kind+" local "+local+" remote "+remote)...)
	}
}

// The keys are those of RFC 7748's example, by their owner's address.
var wireGuardKeys = map[string]struct{ private, public string }{
	"10.1.0.2": {"dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo=", "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo="},
	"10.1.0.1": {"XasIfmJKikt54X+Lg4AO5m87sSkmGLb9HC+LJ/+I4Os=", "3p7bfXt9wbTTW2HC7OQ1Nz+DQ8hbeGdNrfx+FG+IK08="},
}

func wireGuard(host *testnet.Host, local, remote string) {
	host.Run("ip", "link", "add", "tun9", "up", "type", "wireguard")
	host.Pipe(wireGuardKeys[local].private, "wg", "set", "tun9", "listen-port", "51820", "private-key", "/dev/stdin",
		"peer", wireGuardKeys[remote].public, "endpoint", remote+":51820", "allowed-ips", "0.0.0.0/0")
}

// inVM says that the kernel is Debian's, which has every kind of tunnel. Others may not.
func inVM() bool { return os.Getenv("PODPLUMB_TEST_VM") != "" }

func tunnels() []tunnel {
	all := []tunnel{{"vxlan", "proto: [udp], ports: [4789]", ipLink("vxlan id 9 dstport 4789")}}
	if inVM() {
		all = append(all, tunnel{"ipip", "proto: [ipip]", ipLink("ipip")}, tunnel{"wireguard", "proto: [udp], ports: [51820]", wireGuard})
	}
	return all
}

func TestRulesSeeATunnelsInnerAndOuterPackets(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		wan := r.hosts["wan"]
		for _, c := range tunnels() {
			c.make(r.pod, "10.1.0.2", "10.1.0.1")
			c.make(wan, "10.1.0.1", "10.1.0.2")
			r.pod.Address("tun9", "10.9.0.1/24")
			wan.Address("tun9", "10.9.0.2/24")

			// A kill switch, and a gateway that takes the tunnel from listed peers only.
			spec := func(peer string) string {
				return `{filter: {egress: {default: drop, replies: judge, rules: [{action: accept, out: [tun9]}, {action: accept, to: [10.1.0.1], ` + c.outer + `}]},
					ingress: {replies: judge, rules: [{action: accept, from: [` + peer + `], ` + c.outer + `}, {name: strangers, action: drop, ` + c.outer + `}]}},
					snat: [{action: masquerade, out: [tun9]}], mss: [{clamp: 1100, out: [tun9]}]}`
			}
			r.apply(r.rules(spec("10.1.0.1")))
			through := testnet.Probe{Proto: testnet.TCP, To: "10.9.0.2:80", Wait: time.Minute}
			if got := r.hosts["lan"].Probe(through); got.Outcome != testnet.Answered || got.From.Addr().String() != "10.9.0.1" || got.MSS != 1100 {
				t.Errorf("%s: %v, MSS %d", c.name, got, got.MSS)
			}
			r.expect(`pod udp 10.1.0.1:80 -> dropped
				wan udp 10.1.0.2:80 -> unanswered`)

			unlisted := r.rules(spec("10.1.0.3"))
			r.apply(unlisted)
			testnet.Eventually(t, c.name+" from a stranger is dropped", func() bool {
				if got := wan.Probe(testnet.Probe{Proto: testnet.UDP, To: "10.9.0.1:80"}); got.Host != "" {
					t.Fatalf("%s from a stranger: %v", c.name, got)
				}
				return named(r.compare(unlisted).Counters)[0].Packets > 0
			})
			r.pod.Run("ip", "link", "delete", "tun9")
			wan.Run("ip", "link", "delete", "tun9")
		}
		if inVM() {
			r.expectIPsecToMatch()
		}
	})
}

func (r *rig) expectIPsecToMatch() {
	r.t.Helper()
	var states, policies [2]string
	for i, ends := range []string{"src 10.1.0.2 dst 10.1.0.3", "src 10.1.0.3 dst 10.1.0.2"} {
		states[i] = "xfrm state add " + ends + " proto esp spi 1 mode transport enc cipher_null \"\" auth digest_null \"\"\n"
		policies[i] = "xfrm policy add " + ends + " proto udp dir DIR tmpl proto esp mode transport\n"
	}
	for i, host := range []*testnet.Host{r.pod, r.hosts["wan"]} {
		host.Pipe(states[0]+states[1]+strings.Replace(policies[i], "DIR", "out", 1)+strings.Replace(policies[1-i], "DIR", "in", 1), "ip", "-batch", "-")
	}
	r.apply(r.rules(`filter: {egress: {rules: [{action: drop, ports: [80], ipsec: false}, {action: drop, ports: [81], ipsec: true}]},
		ingress: {rules: [{action: drop, ports: [80], not: {ipsec: true}}, {action: drop, ports: [81], ipsec: true}]}}`))
	// The kernel takes a decrypted packet in through a queue of its own, so those rows wait.
	r.expect(`pod udp 10.1.0.3:80 only=4 wait=60     -> answered
		pod udp 10.1.0.3:81 only=4                       -> dropped
		pod udp 10.1.0.1:80                              -> dropped
		pod udp 10.1.0.1:81                              -> answered
		wan udp 10.1.0.2:80 only=4 from=10.1.0.3 wait=60 -> answered
		wan udp 10.1.0.2:81 only=4 from=10.1.0.3 wait=1  -> dropped
		wan udp 10.1.0.2:80 from=10.1.0.1                -> dropped
		wan udp 10.1.0.2:81 from=10.1.0.1                -> answered`)
}
