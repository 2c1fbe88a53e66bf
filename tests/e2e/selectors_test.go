//go:build cluster

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// selecting applies a profile that rejects a port in some pods of a namespace, and waits until new pods get it.
func selecting(t *testing.T, ns *testcluster.Namespace, label string, port int) (name string) {
	t.Helper()
	name = newClusterProfile(t, fmt.Sprintf(`{appliesTo: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, `+
		`podSelector: {matchLabels: {%s: "true"}}}, reconcile: true, filter: {egress: {rules: [{action: reject, ports: [%d]}]}}}`, ns.Name, label, port))
	cluster.Kubectl(t, "wait", "clusternetprofile/"+name, "--for=condition=Active", "--timeout=5m").OK()
	return name
}

func labelledPod(name string, labels ...string) *corev1.Pod {
	pod := restrict(testcluster.AppPod(name))
	pod.Labels = map[string]string{}
	for _, label := range labels {
		pod.Labels[label] = "true"
	}
	return pod
}

func TestTwoSelectingProfilesBothHoldInOnePod(t *testing.T) {
	t.Parallel()
	underEachDelivery(t, func(t *testing.T, kind delivery.Kind) {
		ns, host := installFor(t, kind).Namespace(t), cluster.Host(t, 81, 82, 83)
		early := ns.Start(labelledPod("early", "ci"))
		ci := selecting(t, ns, "ci", 81)
		selecting(t, ns, "untrusted", 82)
		for _, pod := range []*corev1.Pod{labelledPod("both", "ci", "untrusted"), labelledPod("neither")} {
			if _, err := ns.Create(pod); err != nil {
				t.Fatal(err)
			}
		}
		both, neither := ns.Ready("both"), ns.Ready("neither")
		wantDelivery(t, both.Pod, kind)
		port := func(port uint16) []probe.Target { return probe.Targets(port, host.IPv4, host.IPv6) }
		both.Expect(probe.Refused, slices.Concat(port(81), port(82))...)
		both.Expect(probe.Answered, port(83)...)
		neither.Expect(probe.Answered, slices.Concat(port(81), port(82))...)
		early.Expect(probe.Answered, port(81)...)

		t.Log("the pod that is older than its profile is listed, for a tenant too")
		viewer := newTenant(t, cluster, ns, "view")
		for _, list := range []func() testcluster.Result{
			func() testcluster.Result { return cluster.Podplumb(t, "pods", "--stale", "-n", ns.Name) },
			func() testcluster.Result { return viewer.podplumb("pods", "--stale") },
		} {
			testcluster.Eventually(t, "the stale pod alone", func() error {
				if got := list(); !strings.Contains(got.Stdout, "early") || !strings.Contains(got.Stdout, ci) || strings.Contains(got.Stdout, "both") || strings.Contains(got.Stdout, "neither") {
					return errors.New(got.String())
				}
				return nil
			})
		}

		t.Log("labels take a running pod neither in nor out")
		ns.Kubectl("label", "pod", "both", "ci-").Fails("no longer selects the pod")
		ns.Kubectl("label", "pod", "neither", "ci=true").Fails("selects the pod")
		ns.Kubectl("label", "pod", "both", "neither", "team=a").OK()

		t.Log("an edit reaches the pod")
		cluster.Kubectl(t, "patch", "clusternetprofile", ci, "--type=json", "-p", `[{"op": "replace", "path": "/spec/filter/egress/rules/0/ports", "value": [83]}]`).OK()
		both.Network().Await(t, "the edit", port(81)...)
		both.Expect(probe.Refused, slices.Concat(port(82), port(83))...)
	})
}

func TestWhileTheWebhookIsDownOnlySelectedPodsAreRefused(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t)
	ns := in.Namespace(t)
	selecting(t, ns, "ci", 81)
	awaitInjection(t, ns, labelledPod("selected", "ci"))

	t.Log("doctor says that other pods have no Pod Security, and another install keeps the entries")
	in.RunJob(t)
	wantPhrases(t, "doctor", cluster.Podplumb(t, in.Args("doctor")...).Stdout, "pods that no profile selects have no Pod Security", ns.Name)

	in.Scale(t, 0)
	wantDenied(t, ns, labelledPod("selected", "ci"), "failed calling webhook")
	ns.Start(labelledPod("other", "web"))
	ns.Kubectl("label", "pod", "other", "team=a").OK()
	ns.Kubectl("label", "pod", "other", "ci=true").Fails("failed calling webhook")
}

func TestASelectingProfileGuardsExecAndWarnsOfANamespacesLabels(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	name := newClusterProfile(t, fmt.Sprintf(`{appliesTo: {namespaceSelector: {matchLabels: {locked: %s}}, podSelector: {matchLabels: {ci: "true"}}}, `+
		`reconcile: true, filter: {egress: {rules: [{action: reject, ports: [81]}]}}}`, ns.Name))
	cluster.Kubectl(t, "wait", "clusternetprofile/"+name, "--for=condition=Active", "--timeout=5m").OK()
	label := func(args ...string) testcluster.Result {
		return cluster.Kubectl(t, append([]string{"label", "namespace", ns.Name}, args...)...)
	}
	// The profile is Active by whichever install wrote its status.
	testcluster.Eventually(t, "a warning", func() error {
		if got := label("locked="+ns.Name, "--dry-run=server"); !strings.Contains(got.Stderr, name) || !strings.Contains(got.Stderr, "is now required here") {
			return errors.New(got.String())
		}
		return nil
	})
	label("locked=" + ns.Name).OK()
	ns.Kubectl("create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant").OK()
	awaitInjection(t, ns, labelledPod("selected", "ci"))
	ns.Start(labelledPod("selected", "ci"))
	ns.Start(testcluster.AppPod("own", "podplumb.io/egress-deny", "192.0.2.1", "podplumb.io/reconcile", "true"))
	exec := func(pod string) testcluster.Result {
		return ns.Kubectl("--as=tenant", "exec", pod, "-c", "podplumb-agent", "--", "netsetup", "--help")
	}
	testcluster.Eventually(t, "an exec into a pod that is not selected", func() error { return exec("own").Err() })
	exec("selected").Fails("under a required profile")
	wantPhrases(t, "the warning", label("locked-").Stderr, name, "is no longer required here")
}

func awaitInjection(t *testing.T, ns *testcluster.Namespace, pod *corev1.Pod) {
	t.Helper()
	testcluster.Eventually(t, "this install's entries", func() error {
		if pod, _, err := ns.DryRun(pod); err != nil || len(pod.Spec.InitContainers) == 0 {
			return errors.Errorf("the pod is not injected: %v", err)
		}
		return nil
	})
}
