//go:build cluster

package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// Each file of deployments/examples runs here with its images replaced, beside
// a plain pod that shows the opposite outcome. They share the outside host,
// since they name the same addresses.
func TestTheExamplesWorkInRealPods(t *testing.T) {
	t.Parallel()
	outside := cluster.Host(t)
	for last, ports := range map[int][]uint16{1: {51820}, 9: nil, 10: {443}, 20: {443, 514}, 21: nil} {
		for _, addr := range exampleAddresses(last) {
			outside.Claim(addr, ports...)
		}
	}
	plain := cluster.PlainNamespace(t).Start(testcluster.AppPod("plain"))
	plain.Targets()

	// Each has the least grant that node delivery needs for it.
	scenarios := map[string]struct {
		mode  string
		grant []string
		test  func(*example)
	}{
		"listener-tuning":   {"auto", nil, exampleListenerTuning},
		"vpn-server":        {"iptables-nft", []string{grantsAll}, exampleVPNServer},
		"block-destination": {"iptables-legacy", nil, exampleBlockDestination},
		"egress-lock":       {"iptables-nft", nil, exampleEgressLock},
		"transparent-proxy": {"iptables-legacy", []string{grantsRouting}, exampleTransparentProxy},
		"kill-switch":       {"nftables", nil, exampleKillSwitch},
		"second-network":    {"auto", []string{grantsRouting}, exampleSecondNetwork},
		"port-forwarder":    {"nftables", []string{grantsRouting}, examplePortForwarder},
		"sandbox":           {"nftables", nil, exampleSandbox},
		"wireguard-client":  {"nftables", []string{grantsAll}, exampleWireGuardClient},
		"tproxy":            {"iptables-nft", []string{grantsAll}, exampleTProxy},
		"dns-capture":       {"iptables-legacy", []string{grantsRouting}, exampleDNSCapture},
		"bandwidth-limit":   {"auto", []string{grantsRouting}, exampleBandwidthLimit},
		"mesh-gateway":      {"nftables", []string{grantsAll}, exampleMeshGateway},
	}
	files, err := filepath.Glob(testcluster.Root() + "/deployments/examples/*.yaml")
	if err != nil || len(files) != len(scenarios) {
		t.Fatalf("there are %d scenarios for the examples %q: %v", len(scenarios), files, err)
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The deliveries take turns, since an example's addresses and routes are the same for both.
			for _, kind := range deliveries(t) {
				t.Run(string(kind), func(t *testing.T) {
					ns := installFor(t, kind).Namespace(t, scenario.grant...)
					e := &example{T: t, kind: kind, ns: ns, outside: outside, plain: plain, plainNet: plain.Network()}
					e.load(name, scenario.mode)
					scenario.test(e)
				})
			}
		})
	}
}

func exampleAddresses(last int) []netip.Addr {
	return []netip.Addr{netip.MustParseAddr(fmt.Sprint("203.0.113.", last)), netip.MustParseAddr(fmt.Sprint("2001:db8:113::", last))}
}

func exampleTargets(last int, port uint16) []probe.Target {
	return probe.Targets(port, exampleAddresses(last)...)
}

func exampleTCP(last int, port uint16) []probe.Target {
	addresses := exampleAddresses(last)
	return []probe.Target{probe.TCP(addresses[0], port), probe.TCP(addresses[1], port)}
}

// example is one file under test.
type example struct {
	*testing.T
	kind     delivery.Kind
	ns       *testcluster.Namespace
	outside  *testcluster.Host
	plain    *testcluster.Pod
	plainNet *testcluster.Network

	profiles   string
	meta       *metav1.ObjectMeta // of the pod, or of the Deployment's template
	spec       *corev1.PodSpec
	pod        *corev1.Pod
	deployment *appsv1.Deployment
}

func (e *example) check(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// load applies the file's profiles as they are, and reads its last document, the workload.
func (e *example) load(name, mode string) {
	text, err := os.ReadFile(testcluster.Root() + "/deployments/examples/" + name + ".yaml")
	e.check(err)
	last := strings.LastIndex(string(text), "\n---\n")
	e.profiles = string(text[:last+1])
	e.ns.Apply(e.profiles).OK()
	workload, _, err := scheme.Codecs.UniversalDeserializer().Decode(text[last+len("\n---\n"):], nil, nil)
	e.check(err)
	switch workload := workload.(type) {
	case *corev1.Pod:
		e.pod, e.meta, e.spec = workload, &workload.ObjectMeta, &workload.Spec
	case *appsv1.Deployment:
		e.deployment, e.meta, e.spec = workload, &workload.Spec.Template.ObjectMeta, &workload.Spec.Template.Spec
	}
	e.meta.Annotations["podplumb.io/firewall-mode"] = mode
	for i := range e.spec.InitContainers {
		e.spec.InitContainers[i].Image = testcluster.AppImage
	}
	for i := range e.spec.Containers {
		if e.spec.Containers[i].Image = testcluster.AppImage; i > 0 {
			e.spec.Containers[i].Command = []string{"probe", "serve"} // the first has the port
		}
	}
}

func (e *example) start() *testcluster.Pod {
	e.Helper()
	pod := e.ns.Ready(e.create())
	wantDelivery(e.T, pod.Pod, e.kind)
	return pod
}

// create returns the name of the workload's pod.
func (e *example) create() (name string) {
	e.Helper()
	if e.pod != nil {
		_, err := e.ns.Create(e.pod)
		e.check(err)
		return e.pod.Name
	}
	_, err := cluster.Client.AppsV1().Deployments(e.ns.Name).Create(e.Context(), e.deployment, metav1.CreateOptions{})
	e.check(err)
	testcluster.Eventually(e, "the Deployment's pod", func() error {
		pods, err := cluster.Client.CoreV1().Pods(e.ns.Name).List(e.Context(), metav1.ListOptions{})
		if err != nil || len(pods.Items) == 0 {
			return errors.Errorf("there is none: %v", err)
		}
		name = pods.Items[0].Name
		return nil
	})
	return name
}

// seenAs requires that each server saw the source of its family.
func (e *example) seenAs(outcomes []probe.Outcome, v4, v6 netip.Addr) {
	e.Helper()
	for _, outcome := range outcomes {
		if outcome.SeenAs != v4 && outcome.SeenAs != v6 {
			e.Errorf("%s, want %s or %s", outcome, v4, v6)
		}
	}
}

const capNetAdmin = 1 << 12

func (e *example) capabilities(pod *testcluster.Pod, container string) uint64 {
	e.Helper()
	line := pod.Exec(container, "grep", "CapBnd", "/proc/self/status").OK()
	bits, err := strconv.ParseUint(strings.Fields(line)[1], 16, 64)
	e.check(err)
	return bits
}

func exampleListenerTuning(e *example) {
	read := []string{"cat", "/proc/sys/net/core/somaxconn", "/proc/sys/net/ipv4/ip_local_port_range", "/proc/sys/net/ipv4/tcp_keepalive_time"}
	const want = "16384\n10240\t65000\n120"
	node := cluster.Node.Run(e, read...).OK()
	if got := e.start().Exec("app", read...).OK(); strings.TrimSpace(got) != want {
		e.Errorf("the app reads %q, want %q", got, want)
	}
	if after, plain := cluster.Node.Run(e, read...).OK(), e.plainNet.Run(e, read...).OK(); after != node || strings.Contains(plain, "16384") {
		e.Errorf("the node went from %q to %q, and a plain pod has %q", node, after, plain)
	}

	restricted := installFor(e.T, e.kind).Namespace(e, enforceRestricted)
	restricted.Apply(e.profiles).OK()
	if _, _, err := restricted.DryRun(e.pod); (err == nil) != (e.kind == delivery.Node) {
		e.Errorf("only by node may somaxconn pass Pod Security restricted: got %v", err)
	}
	e.meta.Annotations["podplumb.io/profile"] = "keepalives"
	if _, _, err := restricted.DryRun(e.pod); err != nil {
		e.Errorf("the safe keys alone: %v", err)
	}
}

func exampleBlockDestination(e *example) {
	e.plainNet.Expect(e, probe.Answered, exampleTargets(9, testcluster.Port)...)
	pod := e.start()
	pod.Expect(probe.Refused, exampleTargets(9, testcluster.Port)...)
	pod.Expect(probe.Answered, exampleTargets(10, testcluster.Port)...)
	if added := e.capabilities(pod, "app") &^ e.capabilities(e.plain, "app"); added != 0 {
		e.Errorf("the app has gained the capabilities %#x", added)
	}
}

func exampleEgressLock(e *example) {
	unlisted := append(exampleTargets(10, testcluster.Port), exampleTargets(20, 443)...)
	e.plainNet.Expect(e, probe.Answered, unlisted...)
	resolver := cluster.Host(e, 53)
	e.spec.DNSPolicy = corev1.DNSNone
	e.spec.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{resolver.IPv4.String(), resolver.IPv6.String()}}
	e.spec.InitContainers[0].Command = testcluster.DialCommand(unlisted...)

	pod := e.start() // and so its readiness probe passes
	for _, outcome := range pod.Dialled("migrate") {
		if outcome.Verdict != probe.Refused {
			e.Errorf("in the first init container, %s", outcome)
		}
	}
	pod.Expect(probe.Answered, append(exampleTCP(10, 443), probe.Targets(53, resolver.IPv4, resolver.IPv6)...)...)
	pod.Expect(probe.Refused, append(unlisted, resolver.Targets()...)...)
	e.outside.Expect(e, probe.Answered, pod.Targets()...)
}

func exampleSandbox(e *example) {
	pod := e.start()
	pod.Expect(probe.Answered, exampleTargets(10, testcluster.Port)...)
	pod.Expect(probe.Refused, e.plain.Targets()...)
	e.plain.Exec("app", "probe", "connect", "kubernetes.default.svc.cluster.local", "443").OK()
	if got := pod.Shell("nslookup -type=a kubernetes.default.svc.cluster.local; probe connect 10.96.0.1 443; probe connect " + pod.Status.HostIP + " 10250; true"); !strings.Contains(got, "10.96.0.1") || strings.Contains(got, "connected") {
		e.Errorf("want the look-up to work, and neither the Service nor the node: %s", got)
	}
}

func exampleBandwidthLimit(e *example) {
	from := e.start().Network()
	send := func(to *testcluster.Network, address netip.Addr, size int64) time.Duration {
		var listener net.Listener
		e.check(to.Do(func() (err error) {
			listener, err = net.Listen("tcp", netip.AddrPortFrom(address, 0).String())
			return err
		}))
		defer listener.Close()
		conn, err := from.DialContext(e.Context(), "tcp", listener.Addr().String())
		e.check(err)
		return testnet.Transfer(e, conn, listener, size)
	}
	if took := send(e.outside.Network, e.outside.IPv4, 1e6); took < 900*time.Millisecond {
		e.Errorf("a second's worth took %v", took)
	}
	send(e.plainNet, e.plain.IPv6, 150e6) // at the limit, this would outlast the transfer's deadline
}
