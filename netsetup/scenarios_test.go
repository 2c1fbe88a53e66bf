//go:build kernel

package netsetup_test

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// Each test here applies one file of deployments/examples as it is, after it
// has shown what happens without it.

func (w *world) example(name string) string {
	w.t.Helper()
	text, err := os.ReadFile("../deployments/examples/" + name + ".yaml")
	if err != nil {
		w.t.Fatal(err)
	}
	return string(text)
}

func (w *world) applyExample(name string) {
	w.t.Helper()
	w.apply(w.parse(w.example(name)))
}

func TestScenarioListenerTuning(t *testing.T) {
	onEachBackend(t, func(w *world) {
		want := map[string]string{
			"net/core/somaxconn": "16384", "net/ipv4/ip_local_port_range": "10240 65000",
			"net/ipv4/tcp_keepalive_time": "120", "net/ipv4/tcp_keepalive_intvl": "15", "net/ipv4/tcp_keepalive_probes": "4",
		}
		before := map[string]string{}
		for path, value := range want {
			if before[path] = sysctlOf(w.node, path); sysctlOf(w.pod, path) == value {
				w.t.Fatalf("%s is %s already", path, value)
			}
		}
		w.applyExample("listener-tuning")
		for path, value := range want {
			w.expectSysctl(path, value)
			if got := sysctlOf(w.node, path); got != before[path] {
				w.t.Errorf("the node's %s went from %s to %s", path, before[path], got)
			}
		}
	})
}

func TestScenarioVPNServer(t *testing.T) {
	onEachBackend(t, func(w *world) {
		client := w.Host("client")
		w.outside.Serve(testnet.TCP, 80)
		w.neighbour.Serve(testnet.TCP, 80)
		w.node.Route("10.8.0.0/24", ipv4.pod)
		w.node.Route("fd00:8::/64", ipv6.pod)
		connect := func() (serverEnd, clientEnd *os.File) {
			serverEnd, clientEnd = w.pod.Tun("tun0"), client.Tun("tun0")
			ip(client, "link set tun0 up; route add 0.0.0.0/0 dev tun0; route add ::/0 dev tun0")
			client.Address("tun0", "10.8.0.2/24", "fd00:8::2/64")
			testnet.Relay(w.t, serverEnd, clientEnd)
			return serverEnd, clientEnd
		}
		through := func(address string) testnet.Probe {
			return testnet.Probe{Proto: testnet.TCP, To: at(address, 80), Wait: relayed}
		}

		// A tunnel and forwarding alone give away the client's address, and its full MSS.
		serverEnd, clientEnd := connect()
		ip(w.pod, "link set tun0 up")
		w.pod.Address("tun0", "10.8.0.1/24", "fd00:8::1/64")
		w.pod.Forward()
		for _, f := range families {
			if got := w.expectSeenAs(client, through(f.outside(10)), f.either("10.8.0.2", "fd00:8::2")); got.MSS <= 1360 {
				w.t.Errorf("%s: the MSS is %d already", f.name, got.MSS)
			}
		}
		w.pod.CloseTun(serverEnd)
		client.CloseTun(clientEnd)
		w.pod.Sysctl("net.ipv4.ip_forward=0", "net.ipv6.conf.all.forwarding=0")

		w.applyExample("vpn-server")
		connect()
		for _, f := range families {
			if got := w.expectSeenAs(client, through(f.outside(10)), f.pod); got.MSS != 1360 {
				w.t.Errorf("%s: the SYN carried the MSS %d, want 1360", f.name, got.MSS)
			}
			w.expectSeenAs(client, through(f.neighbour), f.either("10.8.0.2", "fd00:8::2"))
		}
	})
}

func TestScenarioBlockADestination(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.TCP, 80)
		w.outside.Serve(testnet.UDP, 80)
		check := func(blocked testnet.Outcome) {
			for _, f := range families {
				w.expect(w.pod, tcp(f.outside(9), 80), blocked)
				w.expect(w.pod, udp(f.outside(9), 80), blocked)
				w.expect(w.pod, tcp(f.outside(10), 80), testnet.Answered)
			}
		}
		check(testnet.Answered)
		w.applyExample("block-destination")
		check(testnet.Refused)
	})
}

func TestScenarioEgressLock(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.TCP, 53, 80, 443)
		w.outside.Serve(testnet.UDP, 53, 443)
		w.pod.Serve(testnet.TCP, 8080)
		w.options.Nameservers = []netip.Prefix{netip.MustParsePrefix(ipv4.outside(53) + "/32"), netip.MustParsePrefix(ipv6.outside(53) + "/128")}
		check := func(unlisted testnet.Outcome) {
			for _, f := range families {
				for _, listed := range []testnet.Probe{udp(f.outside(53), 53), tcp(f.outside(53), 53), tcp(f.outside(10), 443)} {
					w.expect(w.pod, listed, testnet.Answered)
				}
				for _, other := range []testnet.Probe{udp(f.outside(10), 53), tcp(f.outside(10), 80), udp(f.outside(10), 443), tcp(f.outside(20), 443)} {
					w.expect(w.pod, other, unlisted)
				}
				w.expect(w.node, tcp(f.pod, 8080), testnet.Answered)
				w.expect(w.outside, tcp(f.pod, 8080), testnet.Answered)
			}
		}
		check(testnet.Answered)
		w.applyExample("egress-lock")
		check(testnet.Refused)
	})
}

func TestScenarioSandbox(t *testing.T) {
	onEachBackend(t, func(w *world) {
		// The node stands in for a Service, the cluster's resolver and a link-local server.
		w.node.Address("pod", "10.96.0.10/32", "fd00:96::10/128", "169.254.1.1/32")
		for _, host := range []*testnet.Host{w.node, w.neighbour, w.outside} {
			host.Serve(testnet.TCP, 53, 80)
		}
		config := netsetup.Config{
			Nameservers: []netip.Prefix{netip.MustParsePrefix("10.96.0.10/32"), netip.MustParsePrefix("fd00:96::10/128")},
			Pod:         &netsetup.Pod{HostIPs: []netip.Addr{netip.MustParseAddr(ipv4.outside(254)), netip.MustParseAddr(ipv6.outside(254))}},
		}
		check := func(private testnet.Outcome) {
			for _, f := range families {
				service := f.either("10.96.0.10", "fd00:96::10")
				w.expect(w.pod, tcp(f.outside(10), 80), testnet.Answered)
				w.expect(w.pod, tcp(service, 53), testnet.Answered)
				for _, address := range []string{f.neighbour, f.node, f.outside(254), service, "169.254.1.1"} {
					w.expect(w.pod, tcp(address, 80), private)
				}
			}
		}
		check(testnet.Answered)
		w.succeed(w.target(config).Apply(w.t.Context(), w.parse(w.example("sandbox"))...))
		check(testnet.Refused)
	})
}

func TestScenarioBandwidthLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.applyExample("bandwidth-limit")
	send := func(to *testnet.Host, address string, size int64) time.Duration {
		var listener net.Listener
		var conn net.Conn
		var err error
		to.Do(func() { listener, err = net.Listen("tcp", at(address, 80)) })
		w.succeed(err)
		defer listener.Close()
		w.pod.Do(func() { conn, err = net.Dial("tcp", at(address, 80)) })
		w.succeed(err)
		return testnet.Transfer(t, conn, listener, size)
	}
	for _, f := range families {
		if took := send(w.outside, f.outside(10), 1e6); took < 900*time.Millisecond {
			t.Errorf("%s: a second's worth took %v", f.name, took)
		}
		send(w.neighbour, f.neighbour, 200e6) // at the limit, this would outlast the transfer's deadline
	}
}

func TestScenarioTransparentProxy(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.TCP, 80, 5432)
		w.pod.Serve(testnet.TCP, 8080, 15001, 15006, 15090)
		lands := func(from *testnet.Host, to string, uid uint32, host string, port uint16) {
			w.t.Helper()
			got := w.expect(from, testnet.Probe{Proto: testnet.TCP, To: to, UID: uid}, testnet.Answered)
			if proxied := port == 15001 || port == 15006; got.Host != host || got.To.Port() != port || proxied && got.Original.String() != to {
				w.t.Errorf("to %s as user %d: %s, first sent to %s; want port %d of %s", to, uid, got, got.Original, port, host)
			}
		}
		for _, f := range families {
			lands(w.pod, at(f.outside(10), 80), 1000, "outside", 80)
			lands(w.neighbour, at(f.pod, 8080), 0, "pod", 8080)
		}
		w.applyExample("transparent-proxy")
		for _, f := range families {
			lands(w.pod, at(f.outside(10), 80), 1000, "pod", 15001)
			lands(w.pod, at(f.outside(10), 80), 1337, "outside", 80)
			lands(w.pod, at(f.outside(10), 5432), 1000, "outside", 5432)
			lands(w.pod, at(f.pod, 8080), 1000, "pod", 8080)
			lands(w.neighbour, at(f.pod, 8080), 0, "pod", 15006)
			lands(w.neighbour, at(f.pod, 15090), 0, "pod", 15090)
		}
	})
}

func TestScenarioKillSwitch(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.UDP, 80, 51820)
		w.outside.Serve(testnet.TCP, 80)
		w.pod.Serve(testnet.UDP, 8080)
		var open []*testnet.Flow
		for _, f := range families {
			open = append(open, w.pod.Flow(tcp(f.outside(10), 80)), w.pod.Flow(udp(f.outside(10), 80)), w.outside.Flow(udp(f.pod, 8080)))
		}
		for _, flow := range open {
			if got := flow.Ask(); got.Outcome != testnet.Answered {
				w.t.Fatalf("without the kill switch: %s", got)
			}
		}

		w.applyExample("kill-switch")
		nothingLeaks := func() {
			w.t.Helper()
			for _, flow := range open {
				if got := flow.Ask(); got.Outcome != testnet.Dropped || got.Host == "outside" {
					w.t.Errorf("a connection that was already open: %s", got)
				}
			}
			for _, f := range families {
				if got := w.expect(w.pod, udp(f.outside(10), 80), testnet.Dropped); got.Host != "" {
					w.t.Errorf("a packet leaked: %s", got)
				}
				w.expect(w.outside, udp(f.pod, 8080), testnet.Dropped)
				w.expect(w.pod, udp(f.outside(1), 51820), testnet.Answered)
			}
		}
		nothingLeaks()

		down := w.tunnel()
		for _, f := range families {
			probe := testnet.Probe{Proto: testnet.TCP, To: at(f.outside(10), 80), Wait: relayed}
			w.expectSeenAs(w.pod, probe, f.either("10.64.0.2", "fd00:64::2"))
		}
		down()
		nothingLeaks()
	})
}

func TestScenarioSecondNetwork(t *testing.T) {
	onEachBackend(t, func(w *world) {
		// The far client is behind net1's router. The pod's default route does not lead there.
		router, far := w.Host("router"), w.Host("far")
		router.Forward()
		w.Link(w.pod.End("net1", "192.0.2.2/24", "2001:db8:2::2/64"), router.End("pod", "192.0.2.1/24", "2001:db8:2::1/64"))
		w.Link(far.End("eth0", "198.51.100.2/24", "2001:db8:100::2/64"), router.End("far", "198.51.100.1/24", "2001:db8:100::1/64"))
		far.Route("default", "198.51.100.1", "2001:db8:100::1")
		w.pod.Serve(testnet.TCP, 8080)
		check := func(second testnet.Outcome) {
			for _, f := range families {
				w.expect(far, tcp(f.either("192.0.2.2", "2001:db8:2::2"), 8080), second)
				w.expect(w.outside, tcp(f.pod, 8080), testnet.Answered)
			}
		}
		check(testnet.Dropped)
		w.applyExample("second-network")
		check(testnet.Answered)
	})
}

func TestScenarioPortForwarder(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.TCP, 80, 514)
		w.outside.Serve(testnet.UDP, 514)
		for _, f := range families {
			w.expect(w.neighbour, tcp(f.pod, 5140), testnet.Refused)
			w.expect(w.neighbour, udp(f.pod, 5140), testnet.Refused)
			if got := w.pod.Probe(tcp(f.outside(99), 80)); got.Outcome == testnet.Answered {
				w.t.Fatalf("the old address answers: %s", got)
			}
		}
		arrives := func(got testnet.Result, from, to string) {
			w.t.Helper()
			if got.Outcome != testnet.Answered || got.From.Addr().String() != from || got.To.String() != to {
				w.t.Errorf("%s, want it to arrive from %s at %s", got, from, to)
			}
		}

		w.applyExample("port-forwarder")
		flows := map[family]*testnet.Flow{}
		for _, f := range families {
			flows[f] = w.neighbour.Flow(udp(f.pod, 5140))
			arrives(flows[f].Ask(), f.pod, at(f.outside(20), 514))
			arrives(w.neighbour.Probe(tcp(f.pod, 5140)), f.pod, at(f.outside(20), 514))
			arrives(w.pod.Probe(tcp(f.outside(99), 80)), f.pod, at(f.outside(20), 80))
		}

		moved := strings.NewReplacer(ipv4.outside(20), ipv4.outside(21), ipv6.outside(20), ipv6.outside(21))
		w.apply(w.parse(moved.Replace(w.example("port-forwarder"))))
		for f, flow := range flows {
			arrives(flow.Ask(), f.pod, at(f.outside(21), 514))
		}
	})
}

func TestScenarioMeshGateway(t *testing.T) {
	const ipip = 4
	onEachBackend(t, func(w *world) {
		// The remote cluster is behind a link named as the mesh daemon names its tunnel.
		remote := w.Host("remote")
		w.Link(w.pod.End("tunl1", "10.42.0.1/24", "fd00:42::1/64"), remote.End("eth0", "10.42.0.2/24", "fd00:42::2/64"))
		remote.Route("default", "10.42.0.1", "fd00:42::1")
		w.node.Route("10.42.0.0/16", ipv4.pod)
		w.node.Route("fd00:42::/56", ipv6.pod)
		for _, host := range []*testnet.Host{remote, w.neighbour, w.outside} {
			host.Serve(testnet.TCP, 80)
		}
		w.pod.Serve(ipip, 0)
		encapsulated := func(f family, from int) testnet.Probe {
			return testnet.Probe{Proto: ipip, To: f.pod, From: f.outside(from)}
		}
		for _, f := range families {
			w.expect(w.outside, encapsulated(f, 9), testnet.Answered)
			w.expect(remote, tcp(f.neighbour, 80), testnet.Dropped)
		}

		w.applyExample("mesh-gateway")
		for _, f := range families {
			remotePod := f.either("10.42.0.2", "fd00:42::2")
			w.expect(w.outside, encapsulated(f, 1), testnet.Answered)
			w.expect(w.outside, encapsulated(f, 9), testnet.Dropped)
			w.expectSeenAs(remote, tcp(f.neighbour, 80), remotePod)
			w.expectSeenAs(remote, tcp(f.outside(10), 80), f.pod)
			w.expectSeenAs(w.neighbour, tcp(remotePod, 80), f.neighbour)
			w.expect(w.outside, tcp(remotePod, 80), testnet.Refused)
		}
	})
}
