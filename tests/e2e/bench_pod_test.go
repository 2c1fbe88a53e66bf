//go:build bench && cluster

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/bench"
)

// secondsToReady watches, since polling would blur the reading.
func secondsToReady(t *testing.T, ns *testcluster.Namespace, pod *corev1.Pod) float64 {
	t.Helper()
	changes, err := cluster.Client.CoreV1().Pods(ns.Name).Watch(t.Context(),
		metav1.ListOptions{FieldSelector: "metadata.name=" + pod.Name, ResourceVersion: "0", TimeoutSeconds: new(int64(120))})
	if err != nil {
		t.Fatal(err)
	}
	defer changes.Stop()
	start := time.Now()
	if _, err := ns.Create(pod); err != nil {
		t.Fatal(err)
	}
	for change := range changes.ResultChan() {
		if status, failed := change.Object.(*metav1.Status); failed {
			t.Fatalf("watching %s: %s", pod.Name, status.Message)
		}
		if pod, ok := change.Object.(*corev1.Pod); ok {
			for _, c := range pod.Status.Conditions {
				if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
					return time.Since(start).Seconds()
				}
			}
		}
	}
	t.Fatalf("%s did not become ready", pod.Name)
	return 0
}

func TestBenchPodStart(t *testing.T) {
	ns, host := cluster.Namespace(t), cluster.Host(t)
	denied := func(pod *testcluster.Pod) { pod.Expect(probe.Refused, probe.Targets(testcluster.Port, host.IPv4)...) }
	tuned := func(pod *testcluster.Pod) {
		if got := pod.Shell("cat /proc/sys/net/core/somaxconn; ip route"); !strings.HasPrefix(got, "8192") || !strings.Contains(got, "10.9.0.0/16") {
			t.Fatalf("%s has:\n%s", pod.Name, got)
		}
	}
	serial := 0
	side := func(name string, template *corev1.Pod, check func(*testcluster.Pod)) bench.Side {
		return bench.Side{Name: name, Measure: func() float64 {
			serial++
			pod := template.DeepCopy()
			pod.Name = fmt.Sprint("pod-", serial)
			seconds := secondsToReady(t, ns, pod)
			check(ns.Ready(pod.Name))
			return seconds
		}}
	}
	byHand := func(image string, command ...string) *corev1.Pod {
		pod := testcluster.AppPod("")
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "init", Image: image, Command: command, SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
		}}
		return pod
	}
	const peer = "a hand-written init container"
	s := bench.Interleave(5,
		side(peer, byHand(cluster.Image(t), "iptables-nft", "-A", "OUTPUT", "-d", host.IPv4.String(), "-j", "REJECT"), denied),
		side("", testcluster.AppPod("", "podplumb.io/egress-deny", host.IPv4.String()), denied),
		side("", testcluster.AppPod("", "podplumb.io/egress-deny", host.IPv4.String(), "podplumb.io/reconcile", "true"), denied),
		side(peer, byHand(testcluster.AppImage, "sh", "-ec", "sysctl -w net.core.somaxconn=8192; ip route add 10.9.0.0/16 via 10.244.0.1"), tuned),
		side("", testcluster.AppPod("", "podplumb.io/sysctls", "net.core.somaxconn=8192", "podplumb.io/routes", "10.9.0.0/16 via $gateway"), tuned))
	bench.Row{What: "Pod creation to Ready: a rule, in one container", Unit: "s", Ours: s[1], Peer: s[0], Target: bench.AtMost(1)}.Report(t)
	bench.Row{What: "The same, with the agent", Unit: "s", Ours: s[2], Peer: s[0], Target: bench.AtMost(1)}.Report(t)
	bench.Row{What: "Pod creation to Ready: an unsafe sysctl and a route", Unit: "s", Ours: s[4], Peer: s[3], Target: bench.AtMost(1)}.Report(t)
}

// procNumber reads the first number that follows label in a file of /proc.
func procNumber(t *testing.T, path, label string) float64 {
	t.Helper()
	text, err := os.ReadFile(path)
	found := regexp.MustCompile(label + `\s*(\d+)`).FindSubmatch(text)
	if found == nil {
		t.Fatalf("%s has no %q: %v", path, label, err)
	}
	number, _ := strconv.ParseFloat(string(found[1]), 64)
	return number
}

func TestBenchIdleAgent(t *testing.T) {
	const window = 10 * time.Second
	host := cluster.Host(t)
	pod := cluster.Namespace(t).Start(agentDenying("idle", host))
	pod.Expect(probe.Refused, host.Targets()...)
	testcluster.Eventually(t, "the agent to follow the server", func() error {
		if logs := pod.Logs(payload.AgentContainer); !strings.Contains(logs, "following the server") {
			return errors.New(logs)
		}
		return nil
	})
	process := pod.Process(payload.AgentContainer)
	cpuMilliseconds := func() (sum float64) {
		threads, _ := filepath.Glob(process + "/task/*/schedstat")
		for _, thread := range threads {
			sum += procNumber(t, thread, "^") / 1e6
		}
		return sum
	}
	<-time.After(3 * time.Second) // it gives memory back a moment after an apply, and only then is it idle
	before := cpuMilliseconds()
	<-time.After(window)
	cpu := cpuMilliseconds() - before
	for _, row := range []bench.Row{
		{What: "An idle agent that follows its server: resident", Unit: "MiB", Ours: bench.One("", procNumber(t, process+"/status", "VmRSS:")/1024), Target: bench.Below(15)},
		{What: "The same: private", Unit: "MiB", Ours: bench.One("", procNumber(t, process+"/status", "RssAnon:")/1024), Target: bench.Below(5)},
		{What: fmt.Sprint("The same: CPU time in ", window), Unit: "ms", Ours: bench.One("", cpu)},
	} {
		row.Report(t)
	}
}

func TestBenchImage(t *testing.T) {
	bench.Row{What: "The image, compressed", Unit: "MB", Ours: bench.One("", float64(imageCompressedBytes(t))/1e6), Target: bench.Below(30)}.Report(t)
}
