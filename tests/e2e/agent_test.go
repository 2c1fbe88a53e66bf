//go:build cluster

package e2e

import (
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func agentDenying(name string, host *testcluster.Host, more ...string) *corev1.Pod {
	return testcluster.AppPod(name, append(more, "podplumb.io/reconcile", "true", "podplumb.io/egress-deny", host.IPv4.String()+","+host.IPv6.String())...)
}

// agentReports waits until the status inside the agent's container meets a condition.
func agentReports(t *testing.T, pod *testcluster.Pod, what string, holds func(*podstatus.Report) bool) {
	t.Helper()
	testcluster.Eventually(t, what, func() error {
		result := pod.Exec(payload.AgentContainer, "netsetup", "status", "-o", "json")
		report, err := podstatus.Decode([]byte(result.Stdout))
		if err != nil || report.Agent == nil || !holds(report) || (result.Code == 0) != report.InSync {
			return errors.Errorf("status %d: %s%s", result.Code, result.Stdout, result.Stderr)
		}
		return nil
	})
}

func TestTheAgentRepairsAPodOnEachBackend(t *testing.T) {
	t.Parallel()
	for mode, flush := range map[string]string{
		"nftables":        "nft flush ruleset",
		"iptables-nft":    "nft flush ruleset",
		"iptables-legacy": "ip6tables-legacy --flush",
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			host := cluster.Host(t)
			manifest := agentDenying("app", host, "podplumb.io/firewall-mode", mode, "podplumb.io/routes", "10.9.0.0/16 via $gateway")
			manifest.Spec.InitContainers = []corev1.Container{{Name: "first", Image: testcluster.AppImage, Command: testcluster.DialCommand(host.Targets()...)}}
			pod := cluster.Namespace(t).Start(manifest)
			for _, outcome := range pod.Dialled("first") {
				if outcome.Verdict != probe.Refused {
					t.Errorf("in the first init container, %s", outcome)
				}
			}

			for i, meddling := range []string{flush, "ip route delete 10.9.0.0/16"} {
				pod.Network().Run(t, strings.Fields(meddling)...).OK()
				agentReports(t, pod, "the repair of "+meddling, func(r *podstatus.Report) bool {
					return r.InSync && r.Agent.Repairs > uint64(i) && string(r.Backend) == mode
				})
			}
			pod.Expect(probe.Refused, host.Targets()...)
			if routes := pod.Shell("ip route"); !strings.Contains(routes, "10.9.0.0/16") {
				t.Errorf("the route is not back:\n%s", routes)
			}
		})
	}
}

func TestAKilledAgentLeavesTheRulesAndItsSuccessorReportsASysctlThatItCannotRewrite(t *testing.T) {
	t.Parallel()
	host, ns := cluster.Host(t), cluster.Namespace(t)
	pod := ns.Start(agentDenying("app", host, "podplumb.io/forwarding", "true"))
	table := func() string {
		return pod.Network().Run(t, "nft", "--handle", "--stateless", "--terse", "list", "ruleset").OK()
	}
	before := table()
	pod.Kill(payload.AgentContainer)
	pod.Expect(probe.Refused, host.Targets()...)

	pod.Network().Run(t, "sysctl", "net.ipv4.ip_forward=0").OK()
	ns.WaitForPod("app", func(pod *corev1.Pod) error {
		for _, status := range pod.Status.InitContainerStatuses {
			if status.Name == payload.AgentContainer && status.RestartCount == 1 && status.Ready {
				return nil
			}
		}
		return errors.New("the agent is not back")
	})
	agentReports(t, pod, "the sysctl's drift", func(r *podstatus.Report) bool {
		return !r.InSync && strings.Contains(r.Agent.RepairError, `net.ipv4.ip_forward is "0"`)
	})
	if after := table(); after != before {
		t.Errorf("the rules were written anew, from:\n%s\nto:\n%s", before, after)
	}
}

func TestAFailedFirstApplyHoldsTheAppBackAndDescribeSaysWhy(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	const reason = "no link reaches 10.77.0.1"
	for _, reconcile := range []string{"false", "true"} {
		_, err := ns.Create(testcluster.AppPod(reconcile, "podplumb.io/reconcile", reconcile, "podplumb.io/routes", "10.9.0.0/16 via 10.77.0.1 dev eth0"))
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"false", "true"} {
		if message := ns.Failure(name); !strings.Contains(message, reason) {
			t.Errorf("with reconcile %s, the termination message is %q", name, message)
		}
		// By the second try, the kubelet has had every chance to start the app.
		pod := ns.WaitForPod(name, func(pod *corev1.Pod) error {
			if pod.Status.InitContainerStatuses[0].RestartCount == 0 {
				return errors.New("there has been no second try")
			}
			return nil
		})
		if app := pod.Status.ContainerStatuses[0]; app.ContainerID != "" {
			t.Errorf("with reconcile %s, the app has started: %+v", name, app)
		}
		if described := ns.Kubectl("describe", "pod", name).OK(); !strings.Contains(described, reason) {
			t.Errorf("with reconcile %s:\n%s", name, described)
		}
	}
}

func TestANewSandboxGetsItsRulesBeforeTheAppAndItsOwnVariables(t *testing.T) {
	t.Parallel()
	host, ns := cluster.Host(t), cluster.Namespace(t)
	manifest := agentDenying("app", host)
	manifest.Spec.InitContainers = []corev1.Container{{Name: "first", Image: testcluster.AppImage, Command: testcluster.DialCommand(host.Targets()...)}}
	old := ns.Start(manifest)
	old.KillSandbox()
	ns.WaitForPod("app", func(pod *corev1.Pod) error {
		if app := pod.Status.ContainerStatuses[0]; pod.Status.PodIP == old.Status.PodIP || app.RestartCount == 0 || !app.Ready {
			return errors.New("it is not running in a new sandbox")
		}
		return nil
	})
	pod := ns.Ready("app")
	for _, outcome := range pod.Dialled("first") {
		if outcome.Verdict != probe.Refused {
			t.Errorf("in the first init container, %s", outcome)
		}
	}
	agentReports(t, pod, "the new address", func(r *podstatus.Report) bool {
		return r.InSync && r.Variables["$podIP"][0] == pod.Status.PodIP
	})
}
