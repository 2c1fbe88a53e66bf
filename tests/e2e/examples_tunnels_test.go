//go:build cluster

package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// tunnel relays between the tun links of one name in two namespaces, as a VPN does.
func (e *example) tunnel(name string, a, b *testcluster.Network) (down func()) {
	var ends []*os.File
	for _, network := range []*testcluster.Network{a, b} {
		e.check(network.Do(func() error {
			end, err := testnet.OpenTun(name)
			ends = append(ends, end)
			return err
		}))
		network.IP(e, "link set "+name+" up")
	}
	testnet.Relay(e, ends[0], ends[1])
	return func() { _, _ = ends[0].Close(), ends[1].Close() }
}

func exampleVPNServer(e *example) {
	pod, client := e.start(), cluster.Host(e)
	if e.capabilities(pod, "vpn")&capNetAdmin == 0 || e.capabilities(pod, "exporter")&capNetAdmin != 0 {
		e.Error("NET_ADMIN is not the vpn container's alone")
	}
	pod.ExecOnce("vpn", "probe", "tun", "tun0").OK()
	e.plain.Exec("app", "probe", "tun", "tun0").Fails("/dev/net/tun")

	e.tunnel("tun0", pod.Network(), client.Network)
	client.IP(e, "address add 10.8.0.2/24 dev tun0; address add fd00:8::2/64 nodad dev tun0; route replace 0.0.0.0/0 dev tun0; route replace ::/0 dev tun0")
	e.routeToPod(pod, "10.8.0.0/24", "fd00:8::/64")
	e.seenAs(client.Expect(e, probe.Answered, exampleTargets(10, testcluster.Port)...), pod.IPv4, pod.IPv6)
	e.seenAs(client.Expect(e, probe.Answered, e.plain.Targets()...), netip.MustParseAddr("10.8.0.2"), netip.MustParseAddr("fd00:8::2"))
	for _, target := range exampleTCP(10, testcluster.Port) {
		if plain, clamped := e.segmentSize(e.plainNet, target), e.segmentSize(client.Network, target); plain <= 1360 || clamped > 1360 {
			e.Errorf("to %s the MSS is %d from a plain pod and %d through the tunnel, want the latter clamped to 1360", target, plain, clamped)
		}
	}
}

func (e *example) segmentSize(from *testcluster.Network, target probe.Target) (size int) {
	conn, err := from.DialContext(e.Context(), "tcp", target.Addr.String())
	e.check(err)
	defer conn.Close()
	raw, err := conn.(syscall.Conn).SyscallConn()
	e.check(err)
	e.check(raw.Control(func(fd uintptr) { size, err = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG) }))
	e.check(err)
	return size
}

func exampleKillSwitch(e *example) {
	pod, provider := e.start(), cluster.Host(e)
	e.plainNet.Expect(e, probe.Answered, provider.Targets()...)
	pod.Expect(probe.Answered, probe.UDP(exampleAddresses(1)[0], 51820), probe.UDP(exampleAddresses(1)[1], 51820))

	down := e.tunnel("tun0", pod.Network(), provider.Network)
	provider.IP(e, "address add 10.64.0.1/24 dev tun0; address add fd00:64::1/64 nodad dev tun0")
	pod.Network().IP(e, fmt.Sprintf("address add 10.64.0.2/24 dev tun0; address add fd00:64::2/64 nodad dev tun0;"+
		"route add %s dev tun0; route add %s dev tun0", provider.IPv4, provider.IPv6))
	e.seenAs(pod.Expect(probe.Answered, provider.Targets()...), netip.MustParseAddr("10.64.0.2"), netip.MustParseAddr("fd00:64::2"))

	down()
	for _, outcome := range pod.Dial(probe.Brief, provider.Targets()...) {
		if outcome.Verdict == probe.Answered {
			e.Errorf("with the tunnel down, %s", outcome)
		}
	}
	provider.Expect(e, probe.Silent, pod.Targets()...)
}

func exampleWireGuardClient(e *example) {
	server := exampleAddresses(1)[0]
	e.check(os.WriteFile(cluster.Dir()+"/hosts", []byte(server.String()+" vpn.example.com\n"), 0o600))
	pod, provider := e.start(), cluster.Host(e)
	nothingLeaks := func() {
		for _, outcome := range pod.Dial(probe.Brief, provider.Targets()...) {
			if outcome.Verdict == probe.Answered {
				e.Errorf("with the tunnel down, %s", outcome)
			}
		}
		pod.Expect(probe.Answered, e.plain.Targets()...)
		pod.Exec("app", "probe", "connect", "kubernetes.default.svc.cluster.local", "443").OK()
	}
	nothingLeaks()
	testcluster.Eventually(e, "the server's name", func() error { return pod.Exec("app", "nslookup", "-type=a", "vpn.example.com.").Err() })
	down := e.tunnel("wg0", pod.Network(), provider.Network)
	provider.IP(e, "address add 10.64.0.1/24 dev wg0; address add fd00:64::1/64 nodad dev wg0")
	pod.Network().IP(e, "address add 10.64.0.2/24 dev wg0; address add fd00:64::2/64 nodad dev wg0")
	pod.Network().Await(e, "the routes through wg0", provider.Targets()...)
	e.seenAs(pod.Expect(probe.Answered, provider.Targets()...), netip.MustParseAddr("10.64.0.2"), netip.MustParseAddr("fd00:64::2"))
	down()
	nothingLeaks()
}

func exampleSecondNetwork(e *example) {
	// The router asks from a far address, to which the pod's default route does not lead.
	attach := func(pod *testcluster.Network) *testcluster.Host {
		router := cluster.Host(e)
		pod.Join(e, router.Network, "net1")
		e.Cleanup(func() { pod.IP(e, "link delete net1") })
		pod.IP(e, "address add 192.0.2.2/24 dev net1; address add 2001:db8:2::2/64 nodad dev net1")
		router.IP(e, "address add 192.0.2.1/24 dev net1; address add 2001:db8:2::1/64 nodad dev net1;"+
			"address add 198.51.100.77 dev lo; address add 2001:db8:100::77 nodad dev net1")
		testcluster.Eventually(e, "the router's routes", func() error {
			return router.Run(e, "ip", "route", "replace", "2001:db8:2::2", "dev", "net1", "src", "2001:db8:100::77").Err()
		})
		router.IP(e, "route add 192.0.2.2 dev net1 src 198.51.100.77")
		return router
	}
	second := []probe.Target{probe.TCP(netip.MustParseAddr("192.0.2.2"), testcluster.Port), probe.TCP(netip.MustParseAddr("2001:db8:2::2"), testcluster.Port)}
	attach(e.plainNet).Expect(e, probe.Silent, second...)

	pod := e.start()
	router := attach(pod.Network())
	e.outside.Expect(e, probe.Answered, pod.Targets()...)
	router.Await(e, "the routes through net1", second...)
}

func TestAnAppWithNoPrivilegeOpensTheTunLinkThatItOwns(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, appOpensItsTunLink)
}

func appOpensItsTunLink(t *testing.T, kind delivery.Kind) {
	ns := installFor(t, kind).Namespace(t, grantsRouting)
	ns.Apply(`{"apiVersion": "podplumb.io/v1", "kind": "NetProfile", "metadata": {"name": "tun"},
		"spec": {"links": [{"name": "tun0", "type": "tun", "owner": 1000}]}}`).OK()
	as := func(uid int64) *corev1.SecurityContext {
		return &corev1.SecurityContext{RunAsUser: &uid, RunAsGroup: &uid, Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
	}
	manifest := testcluster.AppPod("tun", "podplumb.io/profile", "tun")
	manifest.Spec.Containers[0].SecurityContext = as(1000)
	manifest.Spec.Containers = append(manifest.Spec.Containers,
		corev1.Container{Name: "other", Image: testcluster.AppImage, Command: []string{"probe", "serve"}, SecurityContext: as(1001)})
	pod := ns.Start(manifest)
	wantDelivery(t, pod.Pod, kind)
	pod.ExecOnce("app", "probe", "tun", "tun0").OK()
	pod.Exec("other", "probe", "tun", "tun0").Fails("operation not permitted")
}
