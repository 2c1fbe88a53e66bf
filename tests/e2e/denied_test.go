//go:build cluster

package e2e

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// awaitOutput runs a command until it prints each phrase.
func awaitOutput(t *testing.T, run func() testcluster.Result, phrases ...string) (output string) {
	t.Helper()
	testcluster.Eventually(t, fmt.Sprintf("the output to have %q", phrases), func() error {
		result := run()
		output = result.Stdout
		if result.Err() != nil || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(output, p) }) {
			return errors.New(output + result.Stderr)
		}
		return nil
	})
	return output
}

func replicasOf(t *testing.T, ns *testcluster.Namespace, app string, want int) (pods []*testcluster.Pod) {
	t.Helper()
	var names []string
	testcluster.Eventually(t, "the replicas", func() error {
		names = strings.Fields(ns.Kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[*].metadata.name}").OK())
		if len(names) != want {
			return errors.Errorf("they are %v", names)
		}
		return nil
	})
	for _, name := range names {
		pods = append(pods, ns.Ready(name))
	}
	return pods
}

func TestAuditLearnAndEnforce(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		in := installFor(t, kind)
		ns := in.Namespace(t)
		viewer := newTenant(t, cluster, ns, "view").podplumb
		api, apiHost := namedHost(t, ns, "edge")
		cluster.Zone(t).Alias("api."+ns.Name+".test", api)
		api = "api." + ns.Name + ".test"
		byAddress, other := cluster.Host(t), cluster.Host(t)
		ns.Start(backend("db-0", "db"))
		db := newService(t, cluster, ns, "db")

		ns.Apply(strings.ReplaceAll(testcluster.DocsBlock(t, "guides/lock-egress.md", "mode: audit"), "busybox, command: [sleep, infinity]", testcluster.AppImage)).OK()
		pods := replicasOf(t, ns, "runner", 2)
		cluster.Node.Await(t, "kube-proxy", probe.Targets(servicePort, db...)...)
		wantDelivery(t, pods[0].Pod, kind)
		use := func() {
			t.Helper()
			wantConnect(t, pods[0], "probe connect", api, connectedTwice)
			wantPhrases(t, "the Service", pods[1].Shell("probe connect db 80"), connectedTwice)
			wantPhrases(t, "the API server", pods[1].Shell(`probe connect "$KUBERNETES_SERVICE_HOST" 443`), "connected")
			pods[1].Expect(probe.Answered, probe.UDP(byAddress.IPv6, testcluster.Port))
		}
		use()
		open := []func(){holdConnection(t, pods[0], apiHost.IPv6), holdConnection(t, pods[0], apiHost.IPv4)}

		denied := func() testcluster.Result { return viewer("denied", "deploy/runner", "-n", ns.Name) }
		awaitOutput(t, denied, "would reject", api, "service/"+ns.Name+"/db", "service/default/kubernetes", byAddress.IPv6.String(), "only auditing")
		wantPhrases(t, "pods", viewer("pods", "-n", ns.Name).Stdout, "only auditing")
		wantPhrases(t, "status", viewer("status", pods[0].Name, "-n", ns.Name).Stdout, "only auditing")
		viewer("denied", "any", "-n", in.SystemNamespace).Fails("view role")
		viewer("denied", "db-0", "-n", ns.Name).Fails("has no agent", "podplumb.io/reconcile")

		learned := viewer("learn", "deploy/runner", "-n", ns.Name).OK()
		wantPhrases(t, "the profile", learned, "in 2 pods", "did not overflow", "hosts: ["+api+"]", "services: [db]", "services: [default/kubernetes]")
		ns.Apply(learned).OK()
		ns.Kubectl("wait", "netprofile/runner", "--for=condition=Ready", "--timeout=5m").OK()
		for _, wantOpen := range open {
			wantOpen()
		}
		use()
		_, moved := namedHost(t, ns, "edge")
		wantConnect(t, pods[0], "probe connect", api, connectedTwice)
		pods[0].Expect(probe.Answered, probe.TCP(moved.IPv4, testcluster.Port))

		follower := cluster.Command(t, "podplumb", "denied", "deploy/runner", "-n", ns.Name, "--follow")
		stream, err := follower.StdoutPipe()
		if err != nil || follower.Start() != nil {
			t.Fatal(err)
		}
		defer time.AfterFunc(5*time.Minute, func() { _ = follower.Process.Kill() }).Stop()
		pods[0].Expect(probe.Refused, probe.TCP(other.IPv4, testcluster.Port), probe.UDP(moved.IPv4, testcluster.Port))
		pods[1].Expect(probe.Refused, probe.TCP(byAddress.IPv6, testcluster.Port))
		lines := bufio.NewScanner(stream)
		for lines.Scan() && !strings.Contains(lines.Text(), ": reject tcp to "+other.IPv4.String()) {
			t.Log(lines.Text())
		}
		if lines.Text() == "" {
			t.Error("--follow did not tell of the denial")
		}
		_ = follower.Process.Kill()
		_ = follower.Wait()
		wantConnect(t, pods[0], "probe connect", "secret."+ns.Name+".test", "no such host")
		if got := awaitOutput(t, denied, "look-up", "secret."+ns.Name+".test"); strings.Contains(got, "would") {
			t.Errorf("the audit's flows outlast it:\n%s", got)
		}
		if event := ns.WaitForEvent("runner filter.egress.default: reject"); event.Type != "Warning" || event.Reason != "Denied" {
			t.Errorf("the Event is %+v", event)
		}
		series := fmt.Sprintf(`podplumb_denied_packets_total{direction="egress",mode="enforce",pod_namespace=%q,profile="runner"} `, ns.Name)
		testcluster.Eventually(t, series, func() error {
			for _, replica := range in.Replicas(t) {
				text, _ := cluster.Client.CoreV1().Pods(replica.Namespace).ProxyGet("http", replica.Name, "8080", "metrics", nil).DoRaw(t.Context())
				if _, value, found := strings.Cut(string(text), series); found && value[0] != '0' {
					return nil
				}
			}
			return errors.New("no replica has it above 0")
		})
	})
}

func TestAScanFloodsNeitherTheAPIServerNorTheEvents(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	host := cluster.Host(t)
	pod := ns.Start(testcluster.AppPod("scanner", "podplumb.io/egress-deny", host.IPv4.String(), "podplumb.io/reconcile", "true"))
	denied := func() testcluster.Result { return cluster.Podplumb(t, "denied", "scanner", "-n", ns.Name) }
	awaitOutput(t, denied, "Nothing has been denied")
	writes := func() int64 {
		report, err := cluster.Dynamic.Resource(health.PodReports).Namespace(ns.Name).Get(t.Context(), "scanner", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return report.GetGeneration()
	}
	before, began := writes(), time.Now()
	_ = pod.Network().Do(func() error {
		for port := range uint16(20_000) {
			probe.Dial(probe.UDP(host.IPv4, port+1), probe.Brief)
		}
		return nil
	})
	awaitOutput(t, denied, "overflowed")
	ns.WaitForEvent("more: podplumb denied lists them")
	events := strings.Count(ns.Kubectl("get", "events", "--field-selector", "reason=Denied", "-o", "name").OK(), "event/")
	if got := writes() - before; got > 1+int64(time.Since(began).Seconds()) || events > 6 {
		t.Errorf("%d writes and %d Events in %s", got, events, time.Since(began))
	}
}

func TestAJobsLastFlowIsLearned(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		ns := installFor(t, kind).Namespace(t)
		name, _ := namedHost(t, ns, "upload")
		job := restrict(testcluster.AppPod("job", "podplumb.io/egress-mode", "audit"))
		job.Spec.RestartPolicy = corev1.RestartPolicyNever
		job.Spec.Containers[0].Command = []string{"sh", "-c", "until probe dial tcp/127.0.0.1:1234 | grep -q answered; do sleep 0.1; done; nslookup -type=txt only." + ns.Name + ".test; probe connect " + name + " 8080"}
		pod := ns.Start(job)
		awaitOutput(t, func() testcluster.Result { return cluster.Podplumb(t, "denied", "job", "-n", ns.Name) }, "Nothing has been denied")
		if err := pod.Network().Do(func() error { return probe.Serve(t.Context(), "127.0.0.1:1234") }); err != nil {
			t.Fatal(err)
		}
		ns.Kubectl("wait", "pod/job", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m").OK()
		awaitOutput(t, func() testcluster.Result { return cluster.Podplumb(t, "learn", "job", "-n", ns.Name) },
			"hosts: ["+name+"]", "alsoResolve: [only."+ns.Name+".test]")
	})
}
