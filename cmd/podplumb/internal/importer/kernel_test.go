//go:build kernel

package importer

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// world is a pod between a peer, which is its gateway, and a client.
type world struct{ pod, peer, client *testnet.Host }

func newWorld(t *testing.T) world {
	net := testnet.New(t)
	w := world{net.Host("pod"), net.Host("peer"), net.Host("client")}
	net.Link(w.pod.End("eth0", "192.0.2.2/24", "2001:db8::2/64"), w.peer.End("eth0", "192.0.2.1/24", "192.0.2.9/24", "2001:db8::1/64", "2001:db8::9/64"))
	net.Link(w.pod.End("eth1", "10.8.0.1/24", "fd08::1/64"), w.client.End("eth0", "10.8.0.2/24", "fd08::2/64"))
	w.pod.Route("default", "192.0.2.1", "2001:db8::1")
	w.peer.Route("default", "192.0.2.2", "2001:db8::2")
	w.client.Route("default", "10.8.0.1", "fd08::1")
	for _, h := range []*testnet.Host{w.pod, w.peer, w.client} {
		h.Serve(testnet.TCP, 22, 80, 443, 8080, 15001, 15006)
		h.Serve(testnet.UDP, 53, 443)
		h.Sysctl("net.ipv4.icmp_ratemask=0", "net.ipv6.icmp.ratelimit=0") // a reject is always told
	}
	w.pod.Intercept(15007)
	return w
}

// outcomes sends each kind of packet along each way, and says what became of it.
func (w world) outcomes() map[string]string {
	got := map[string]string{}
	for _, way := range []struct {
		host      *testnet.Host
		from, to  string
		uid, mark uint32
	}{
		{w.pod, "", "192.0.2.1", 0, 0}, {w.pod, "", "192.0.2.9", 0, 0}, {w.pod, "", "2001:db8::1", 0, 0}, {w.pod, "", "2001:db8::9", 0, 0},
		{w.pod, "", "192.0.2.9", 1337, 0}, {w.pod, "", "2001:db8::1", 1337, 0}, {w.pod, "", "192.0.2.9", 0, 7},
		{w.peer, "192.0.2.1", "192.0.2.2", 0, 0}, {w.peer, "192.0.2.9", "192.0.2.2", 0, 0}, {w.peer, "2001:db8::9", "2001:db8::2", 0, 0},
		{w.client, "", "192.0.2.1", 0, 0}, {w.client, "", "192.0.2.9", 0, 0}, {w.client, "", "2001:db8::1", 0, 0},
	} {
		for _, kind := range []struct {
			proto testnet.Proto
			port  uint16
		}{{testnet.TCP, 22}, {testnet.TCP, 80}, {testnet.TCP, 443}, {testnet.TCP, 8080}, {testnet.UDP, 53}, {testnet.UDP, 443}, {testnet.ICMP, 0}} {
			probe := testnet.Probe{Proto: kind.proto, From: way.from, To: way.to, UID: way.uid, Mark: way.mark}
			if kind.port != 0 {
				probe.To = netip.AddrPortFrom(netip.MustParseAddr(way.to), kind.port).String()
			}
			r := way.host.Probe(probe)
			got[fmt.Sprintf("%+v from %s", probe, map[*testnet.Host]string{w.pod: "pod", w.peer: "peer", w.client: "client"}[way.host])] =
				fmt.Sprintf("%s at %q as %s > %s, MSS %d", r.Outcome, r.Host, r.From.Addr(), r.To, r.MSS)
		}
	}
	return got
}

// sameOutcomes sets one pod up by hand and another from the imported profile. It gives the outcomes.
func sameOutcomes(t *testing.T, text string, byHand func(pod *testnet.Host)) map[string]string {
	t.Helper()
	printed, profiles := imported(t, "input", text)
	if strings.Contains(printed, "left out") {
		t.Fatalf("%s\ngives\n%s", text, printed)
	}
	original, copied := newWorld(t), newWorld(t)
	byHand(original.pod)
	for _, p := range profiles {
		copied.pod.Do(func() {
			if err := netsetup.Apply(t.Context(), netsetup.Options{FirewallMode: profile.ModeNFTables, StateDir: t.TempDir()}, p.Source); err != nil {
				t.Errorf("%v\n%s", err, printed)
			}
		})
	}
	want := original.outcomes()
	for probe, got := range copied.outcomes() {
		if got != want[probe] {
			t.Errorf("%s: %s, and by hand %s", probe, got, want[probe])
		}
	}
	if t.Failed() {
		t.Logf("%s\ngives\n%s", text, printed)
	}
	return want
}

func changed(before, after map[string]string) (count int) {
	for probe := range before {
		if before[probe] != after[probe] {
			count++
		}
	}
	return count
}

func TestAScriptAndItsProfileGivePacketsTheSameOutcomes(t *testing.T) {
	untouched := newWorld(t).outcomes()
	for _, name := range []string{"mesh.sh", "lock.sh", "gateway.sh"} {
		t.Run(name, func(t *testing.T) {
			var pod *testnet.Host
			script := sample(t, name)
			if got := sameOutcomes(t, script, func(h *testnet.Host) { pod = h; h.Pipe(script, "bash", "-e") }); changed(untouched, got) < 10 {
				t.Errorf("the script changes too few outcomes to show anything: %v", got)
			}
			if name == "gateway.sh" { // whose sysctls and routes iptables-save lacks
				return
			}
			saved := pod.Run("iptables-save") + "\n" + pod.Run("ip6tables-save")
			sameOutcomes(t, saved, func(h *testnet.Host) { h.Pipe(script, "bash", "-e") })
		})
	}
}

func TestImportedRoutesAndLinksAreThoseThatIPMakes(t *testing.T) {
	const script = `ip route add blackhole 192.0.2.9 table 101
ip rule add iif eth1 table 101
ip -6 route add prohibit 2001:db8::9
ip route add unreachable 192.0.2.1 table 100
ip rule add fwmark 7 table 100
ip route add 2001:db8::1 dev missing0 || true
`
	untouched := newWorld(t).outcomes()
	if got := sameOutcomes(t, script, func(h *testnet.Host) { h.Pipe(script, "bash", "-e") }); changed(untouched, got) < 10 {
		t.Errorf("the script changes too few outcomes to show anything: %v", got)
	}

	const link = "ip link add vx0 type vxlan id 7 dev eth0 dstport 0"
	pod := newWorld(t).pod
	pod.Pipe(link, "bash", "-e")
	printed, profiles := imported(t, "input", link)
	if shown := pod.Run("ip", "-d", "link", "show", "vx0"); !strings.Contains(shown, fmt.Sprint("dstport ", profiles[0].Spec.Links[0].Port, " ")) {
		t.Errorf("ip makes\n%s\nand the profile is\n%s", shown, printed)
	}
}

// randomChains writes a filter of chains that call, leave and go to each other.
func randomChains(random *rand.Rand, hook string, addresses []string) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	not := func() string { return pick("", "", "! ") }
	text := fmt.Sprintf("*filter\n:%s %s\n:C1 -\n:C2 -\n:C3 -\n", hook, pick("ACCEPT", "DROP"))
	if strings.Contains(addresses[0], ":") { // a profile always passes neighbour discovery
		text += "-A " + hook + " -p ipv6-icmp -j ACCEPT\n"
	}
	end := map[string]string{"INPUT": "-s ", "OUTPUT": "-d "}[hook]
	for i, chain := range []string{hook, "C1", "C2", "C3"} {
		for range 4 {
			target := pick("-j ACCEPT", "-j DROP", "-j RETURN", "-j RETURN")
			if i < 3 && random.IntN(2+i) == 0 {
				target = fmt.Sprint(pick("-j C", "-j C", "-g C"), i+1+random.IntN(3-i))
			}
			text += fmt.Sprintln("-A", chain, pick("", not()+end+pick(addresses...)), pick("", "", "-m state "+not()+"--state NEW"),
				pick("", not()+"-p "+pick("tcp", "udp"), "-p "+pick("tcp", "udp")+" "+not()+"--dport "+pick("443", "22:80", "53:443")), target)
		}
	}
	return text + "COMMIT\n"
}

func TestRandomChainsAndTheirFlatListGivePacketsTheSameOutcomes(t *testing.T) {
	const seeds = 12
	untouched, changes := newWorld(t).outcomes(), 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, hook := rand.New(rand.NewPCG(seed, 0)), []string{"INPUT", "OUTPUT"}[seed%2]
			ipv4 := randomChains(random, hook, []string{"192.0.2.1", "192.0.2.8/29", "192.0.2.0/24"})
			ipv6 := randomChains(random, hook, []string{"2001:db8::1", "2001:db8::8/125"})
			changes += changed(untouched, sameOutcomes(t, ipv4+ipv6, func(pod *testnet.Host) {
				pod.Pipe(ipv4, "iptables-restore")
				pod.Pipe(ipv6, "ip6tables-restore")
			}))
		})
	}
	if changes < 5*seeds {
		t.Errorf("the chains change only %d outcomes, too few to show anything", changes)
	}
}

func TestImportedProxiesMarksAndZonesGivePacketsTheSameOutcomes(t *testing.T) {
	const script = `iptables -t mangle -N DIVERT
iptables -t mangle -A DIVERT -j MARK --set-mark 1
iptables -t mangle -A DIVERT -j ACCEPT
iptables -t mangle -A PREROUTING -p tcp -m socket --transparent -j DIVERT
iptables -t mangle -A PREROUTING -d 192.0.2.9 -j RETURN
iptables -t mangle -A PREROUTING -i eth1 -p tcp --dport 22:80 -j TPROXY --on-port 15007 --tproxy-mark 1
iptables -t mangle -A PREROUTING -i eth1 -p udp --dport 53 -j TPROXY --on-port 15007 --tproxy-mark 1
ip rule add fwmark 1 table 100
ip route add local default dev lo table 100
iptables -t nat -A OUTPUT -d 192.0.2.9 -p tcp --dport 443 -j NETMAP --to 192.0.2.0/29
iptables -t raw -A OUTPUT -p udp --dport 443 -j CT --notrack
iptables -t mangle -A OUTPUT -m mark --mark 7 -j CONNMARK --save-mark
iptables -A OUTPUT -m connmark --mark 7 -d 192.0.2.9 -j DROP
iptables -A OUTPUT -m state --state UNTRACKED -d 192.0.2.1 -j DROP
`
	untouched := newWorld(t).outcomes()
	if got := sameOutcomes(t, script, func(h *testnet.Host) { h.Pipe(script, "bash", "-e") }); changed(untouched, got) < 10 {
		t.Errorf("the script changes too few outcomes to show anything: %v", got)
	}
}
