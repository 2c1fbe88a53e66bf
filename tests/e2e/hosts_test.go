//go:build cluster

package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// connectedTwice is what a client prints for a name with an address in each family.
const connectedTwice = "connected\nconnected"

var resolvers = map[string]string{"glibc": "connect-glibc", "musl": "connect-musl", "go": "probe connect"}

// namedHost is an outside host that has a name in the namespace's own domain.
func namedHost(t *testing.T, ns *testcluster.Namespace, label string) (string, *testcluster.Host) {
	host := cluster.Host(t)
	name := label + "." + ns.Name + ".test"
	cluster.Zone(t).Set(name, host.IPv4.String(), host.IPv6.String())
	return name, host
}

func wantConnect(t *testing.T, pod *testcluster.Pod, client, name, want string) {
	t.Helper()
	if got := pod.Shell(client + " " + name + " 8080"); got != want {
		t.Errorf("%s %s: %q, want %q", client, name, got, want)
	}
}

// holdConnection connects a pod to a probe server. Each call of the result requires that the connection still answers.
func holdConnection(t *testing.T, pod *testcluster.Pod, addr netip.Addr) (wantOpen func()) {
	t.Helper()
	conn, err := pod.Network().DialContext(t.Context(), "tcp", netip.AddrPortFrom(addr, testcluster.Port).String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	answers := bufio.NewReader(conn)
	wantOpen = func() {
		t.Helper()
		_ = conn.SetDeadline(time.Now().Add(probe.Patient)) // a closed connection fails the read too
		fmt.Fprintln(conn)
		if _, err := answers.ReadString('\n'); err != nil {
			t.Errorf("the connection to %s: %v", addr, err)
		}
	}
	wantOpen()
	return wantOpen
}

func awaitStatus(t *testing.T, ns *testcluster.Namespace, pod string, phrases ...string) {
	t.Helper()
	awaitOutput(t, func() testcluster.Result { return cluster.Podplumb(t, "status", "-n", ns.Name, pod) }, phrases...)
}

func wantTrace(t *testing.T, ns *testcluster.Namespace, pod, to, verdict string) {
	t.Helper()
	if got := cluster.Podplumb(t, "trace", "-n", ns.Name, pod, "--to", to).OK(); !strings.Contains(got, "\n"+verdict+" ") {
		t.Errorf("trace --to %s: want %s, got\n%s", to, verdict, got)
	}
}

func TestAPodReachesItsNamesAndNothingElse(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		ns := installFor(t, kind).Namespace(t)
		zone, domain := cluster.Zone(t), ns.Name+".test"
		first, firstHost := namedHost(t, ns, "first")
		secret, secretHost := namedHost(t, ns, "secret")
		lock := func(hosts string) {
			ns.Apply(profileManifest("NetProfile", "lock", `{filter: {egress: {default: reject, rules: [{action: accept, hosts: [`+hosts+`], ports: [8080]}]}}}`)).OK()
		}
		listed := first + `, "*.cdn.` + domain + `"`
		lock(listed)
		spec := restrict(testcluster.AppPod("runner", "podplumb.io/profile", "lock"))
		spec.Spec.Containers[0].Image = cluster.ClientsImage(t)
		spec.Spec.Containers[0].Command = []string{"sh", "-c", "connect-musl " + first + " 8080; exec probe serve"}
		pod := ns.Start(spec)
		wantDelivery(t, pod.Pod, kind)
		testcluster.Eventually(t, "the first command", func() error {
			if log := pod.Logs("app"); !strings.Contains(log, "serving") {
				return errors.New(log)
			}
			return nil
		})
		wantPhrases(t, "the first command", pod.Logs("app"), connectedTwice)

		// With fewer than five dots in a name, each resolver tries the three search domains first.
		for resolver, client := range resolvers {
			name, host := namedHost(t, ns, resolver+".cdn")
			pod.Expect(probe.Refused, host.Targets()...)
			wantConnect(t, pod, client, name, connectedTwice)
			wantConnect(t, pod, client, secret, "no such host")
			wantConnect(t, pod, client, "kubernetes.default", "refused")
		}
		pod.Expect(probe.Refused, secretHost.Targets()...)
		if slices.ContainsFunc(zone.Asked(), func(name string) bool { return strings.HasPrefix(name, secret) }) {
			t.Errorf("the nameserver was asked for %s", secret)
		}
		awaitStatus(t, ns, "runner", "listed by lock", "musl.cdn."+domain, "glibc.cdn."+domain, "go.cdn."+domain, firstHost.IPv6.String())
		wantTrace(t, ns, "runner", net.JoinHostPort(firstHost.IPv4.String(), "8080"), "accept")
		wantTrace(t, ns, "runner", secret+":8080", "reject")

		wantOpen := holdConnection(t, pod, firstHost.IPv4)
		_, moved := namedHost(t, ns, "first")
		wantConnect(t, pod, "connect-glibc", first, connectedTwice)
		pod.Expect(probe.Answered, moved.Targets()...)

		if kind == delivery.Containers {
			pod.Kill(payload.AgentContainer)
			wantOpen()
			pod.Expect(probe.Answered, moved.Targets()...)
		}
		lock(listed + ", " + secret)
		testcluster.Eventually(t, "the edit", func() error {
			if got := pod.Shell("probe connect " + secret + " 8080 || echo failed"); got != connectedTwice {
				return errors.New(got)
			}
			return nil
		})
		wantOpen()
		pod.Expect(probe.Answered, slices.Concat(moved.Targets(), firstHost.Targets())...)
	})
}

func TestARequiredProfilesNamesBoundATenantsOwn(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		ns := installFor(t, kind).Namespace(t)
		both, _ := namedHost(t, ns, "both")
		own, ownHost := namedHost(t, ns, "own")
		required := func(services string) testcluster.Result {
			return cluster.Apply(t, profileManifest("ClusterNetProfile", ns.Name,
				`{filter: {egress: {default: reject, rules: [{action: accept, hosts: [`+both+`]}, {action: accept, services: [`+services+`]}]}}}`))
		}
		required("default/kubernetes").OK()
		t.Cleanup(func() {
			cluster.Kubectl(t, "label", "namespace", ns.Name, "podplumb.io/require-").OK()
			cluster.Kubectl(t, "delete", "clusternetprofile", ns.Name).OK()
		})
		cluster.Kubectl(t, "label", "namespace", ns.Name, "podplumb.io/require="+ns.Name).OK()
		testcluster.Eventually(t, "the requirement", func() error {
			if pod, _ := mustAdmit(t, ns, restrict(testcluster.AppPod("plain"))); len(pod.Spec.Volumes) == 1 {
				return errors.New("a plain pod gets nothing")
			}
			return nil
		})
		required("db").Fails("NAMESPACE/db")

		pod := ns.Start(restrict(testcluster.AppPod("tenant",
			"podplumb.io/egress-allow", both+", "+own+", service/default/kubernetes", "podplumb.io/lookups", "any")))
		wantDelivery(t, pod.Pod, kind)
		wantConnect(t, pod, "probe connect", both, connectedTwice)
		wantConnect(t, pod, "probe connect", own, "no such host")
		pod.Expect(probe.Refused, ownHost.Targets()...)
		wantPhrases(t, "the API server", pod.Shell(`probe connect "$KUBERNETES_SERVICE_HOST" 443`), "connected")
	})
}

func TestANameInTheWrongFieldIsRefused(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	ns.Apply(profileManifest("NetProfile", "lock", `{filter: {egress: {default: reject, rules: [{action: accept, name: api.example.com}]}}}`)).
		Fails("rules[0].name", "hosts: [api.example.com]")
}
