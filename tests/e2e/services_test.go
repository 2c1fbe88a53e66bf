//go:build cluster

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// servicePort differs from the backends' own.
const servicePort = 80

// newService makes a dual-stack Service for the pods of backend, and gives its addresses.
func newService(t *testing.T, c *testcluster.Cluster, ns *testcluster.Namespace, name string) (addresses []netip.Addr) {
	t.Helper()
	ns.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {service: %[1]s}, ipFamilyPolicy: RequireDualStack,
  ports: [{name: tcp, port: %d, targetPort: %d}, {name: udp, protocol: UDP, port: %[2]d, targetPort: %[3]d}]}}`, name, servicePort, testcluster.Port)).OK()
	service, err := c.Client.CoreV1().Services(ns.Name).Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range service.Spec.ClusterIPs {
		addresses = append(addresses, netip.MustParseAddr(address))
	}
	return addresses
}

func backend(name, service string) *corev1.Pod {
	pod := restrict(testcluster.AppPod(name))
	pod.Labels = map[string]string{"service": service}
	return pod
}

// addMeshProxy takes the app's connections to a proxy in the pod, which leads them to an endpoint, as a sidecar does.
func addMeshProxy(t *testing.T, pod *testcluster.Pod, endpoint netip.Addr) {
	network := pod.Network()
	network.Run(t, "nft", "add table inet mesh; add chain inet mesh out { type nat hook output priority -100; }; "+
		"add rule inet mesh out meta skuid 1000 meta l4proto tcp redirect to :15001").OK()
	var listener net.Listener
	if err := network.Do(func() (err error) { listener, err = net.Listen("tcp4", ":15001"); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for app, err := listener.Accept(); err == nil; app, err = listener.Accept() {
			if server, err := network.DialContext(t.Context(), "tcp", netip.AddrPortFrom(endpoint, testcluster.Port).String()); err == nil {
				go func() {
					_, _ = io.Copy(server, app) // the app's outcome tells of a failure
					server.Close()
				}()
				_, _ = io.Copy(app, server)
			}
			app.Close()
		}
	}()
}

func TestAServiceStaysReachableAndItsNeighbourDoesNot(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		ns := installFor(t, kind).Namespace(t)
		for name, service := range map[string]string{"db-0": "db", "neighbour": "neighbour"} {
			if _, err := ns.Create(backend(name, service)); err != nil {
				t.Fatal(err)
			}
		}
		db, next := newService(t, cluster, ns, "db"), newService(t, cluster, ns, "neighbour")
		first, neighbour := ns.Ready("db-0"), ns.Ready("neighbour")
		denied := slices.Concat(probe.Targets(servicePort, next...), neighbour.Targets())
		cluster.Node.Await(t, "kube-proxy", slices.Concat(probe.Targets(servicePort, db...), denied)...)

		lock := func(services string) {
			ns.Apply(profileManifest("NetProfile", "lock", `{filter: {egress: {default: reject, rules: [{action: accept, services: [`+services+`]}]}}}`)).OK()
		}
		lock("db, later")
		spec := restrict(testcluster.AppPod("client", "podplumb.io/profile", "lock"))
		spec.Spec.InitContainers = []corev1.Container{{
			Name: "first", Image: testcluster.AppImage, Command: testcluster.DialCommand(probe.Targets(servicePort, db...)...),
			SecurityContext: spec.Spec.Containers[0].SecurityContext,
		}}
		client := ns.Start(spec)
		wantDelivery(t, client.Pod, kind)
		if got := client.Dialled("first"); len(got) != 4 || slices.ContainsFunc(got, func(o probe.Outcome) bool { return o.Verdict != probe.Answered }) {
			t.Errorf("its first command met %v", got)
		}
		network := client.Network()
		wantPhrases(t, "by its name", client.Shell("probe connect db 80"), connectedTwice)
		client.Expect(probe.Refused, denied...)
		wantPhrases(t, "the status", cluster.Podplumb(t, "status", "-n", ns.Name, "client").Stdout, "later", "there is no such Service")

		second := ns.Start(backend("db-1", "db"))
		network.Await(t, "the Service to be scaled", second.Targets()...)
		ns.Kubectl("label", "pod", "db-0", "service-").OK()
		testcluster.Eventually(t, "the old endpoint to close", func() error {
			if got := network.Dial(t, probe.Brief, first.Targets()...); slices.ContainsFunc(got, func(o probe.Outcome) bool { return o.Verdict != probe.Refused }) {
				return errors.Errorf("%v", got)
			}
			return nil
		})
		client.Expect(probe.Answered, probe.Targets(servicePort, db...)...)

		ns.Kubectl("delete", "service", "db").OK()
		anew := newService(t, cluster, ns, "db")
		network.Await(t, "the Service that was made anew", probe.Targets(servicePort, anew...)...)
		client.Expect(probe.Refused, denied...)

		lock("db, default/kubernetes")
		awaitStatus(t, ns, "client", "default/kubernetes", anew[0].String())
		wantPhrases(t, "the API server", client.Shell(`probe connect "$KUBERNETES_SERVICE_HOST" 443`), "connected")
		wantTrace(t, ns, "client", "service/db:80", "accept")
		wantTrace(t, ns, "client", "service/neighbour:80", "reject")

		addMeshProxy(t, client, second.IPv4)
		client.Expect(probe.Answered, probe.TCP(anew[0], servicePort))
		client.Expect(probe.Refused, probe.TCP(next[0], servicePort))
	})
}

// socketLoadBalancing comes last, since the webhook takes a minute to see that it has ended.
func (c twoNodes) socketLoadBalancing(t *testing.T) {
	ns := c.in.Namespace(t)
	db := ns.Start(backend("db", "db"))
	service := netip.AddrPortFrom(newService(t, c.Cluster, ns, "db")[0], servicePort)
	for _, node := range c.Nodes() {
		node.BalanceOnSockets(t, map[netip.AddrPort]netip.AddrPort{
			netip.MustParseAddrPort("10.96.0.10:53"): netip.MustParseAddrPort("198.19.0.53:53"),
			service:                                  netip.AddrPortFrom(db.IPv4, testcluster.Port),
		})
	}
	c.in.Scale(t, 0)
	c.in.Scale(t, 1)
	host := c.Host(t)
	c.Zone(t).Set("api.example.test", host.IPv4.String(), host.IPv6.String())

	testcluster.Eventually(t, "a deny of the Services' range to be refused", func() error {
		_, _, err := ns.DryRun(testcluster.AppPod("range", "podplumb.io/egress-deny", "10.96.0.0/16"))
		if err == nil || !strings.Contains(err.Error(), "deny the backends' range too") {
			return errors.Errorf("got %v", err)
		}
		return nil
	})
	pods := map[string][]string{
		"addresses": {"podplumb.io/egress-allow", host.IPv4.String() + "," + host.IPv6.String()},
		"names":     {"podplumb.io/egress-allow", "api.example.test, service/db"},
		"denies":    {"podplumb.io/egress-deny", service.Addr().String() + ", 10.244.0.0/16"},
	}
	for _, kind := range []string{"containers", "node"} {
		for name, annotations := range pods {
			if _, err := ns.Create(restrict(testcluster.AppPod(kind+"-"+name, append(annotations, "podplumb.io/delivery", kind)...))); err != nil {
				t.Fatal(err)
			}
		}
	}
	for _, kind := range []string{"containers", "node"} {
		for name := range pods {
			pod := ns.Ready(kind + "-" + name)
			wantConnect(t, pod, "probe connect", "api.example.test", connectedTwice)
			want := probe.Refused
			if name == "names" {
				want = probe.Answered
			}
			pod.Expect(want, probe.Targets(servicePort, service.Addr())...)
		}
	}
}
