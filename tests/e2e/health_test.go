//go:build cluster

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// lockProfile lets a pod reach one of the live ports.
func lockProfile(port uint16, more string) string {
	return profileManifest("NetProfile", "lock", fmt.Sprintf(
		"{filter: {egress: {default: reject, rules: [{name: let-out, action: accept, ports: [%d]}]}}, %s}", port, more))
}

func TestAPodIsHealthyOnlyWhileWhatItShouldHaveIsInForce(t *testing.T) {
	t.Parallel()
	in := installed{cluster.Default(t), t}
	ns, host := in.Namespace(t), liveHost(t)
	viewer := newTenant(t, cluster, ns, "view")
	tuned := func(value int) string {
		return profileManifest("NetProfile", "tuned", fmt.Sprintf("{sysctls: [{name: net.ipv4.tcp_syncookies, value: %d}]}", value))
	}
	ns.Apply(lockProfile(livePortA, "") + tuned(0)).OK()
	stuck := testcluster.AppPod("stuck", "podplumb.io/profile", "tuned")
	stuck.Spec.Volumes = []corev1.Volume{{Name: "absent", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}}}
	stuck.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "absent", MountPath: "/absent"}}
	for _, pod := range []*corev1.Pod{
		testcluster.AppPod("agent", "podplumb.io/profile", "lock", "podplumb.io/reconcile", "true", "podplumb.io/firewall-mode", "nftables"),
		testcluster.AppPod("light", "podplumb.io/profile", "tuned"),
		testcluster.AppPod("once", "podplumb.io/profile", "lock"),
		stuck,
	} {
		_, err := ns.Create(pod)
		in.must(err)
	}
	agent, once := ns.Ready("agent"), ns.Ready("once")

	t.Log("a pod that is stuck in ContainerCreating has nothing in force")
	ns.WaitForEvent(`secret "absent" not found`)
	viewer.awaitStates("agent=InForce light=InForce once=InForce stuck=Starting")
	viewer.wantVerdict("stuck", "Starting", "ContainerCreating")
	viewer.wantVerdict("agent", "InForce")
	if got := viewer.states("--stale"); got != "stuck=Starting" {
		t.Errorf("--stale lists %s", got)
	}
	awaitProfile(t, cluster, ns.Name, "tuned", "1: 1/2 True/Valid False/Starting")
	in.awaitSum(podsSeries(ns, "Starting"), 1)
	ns.Kubectl("delete", "pod", "stuck", "--wait=false").OK()
	awaitProfile(t, cluster, ns.Name, "lock", "1: 2/2 True/Valid True/InForce")

	t.Log("an edit cannot reach a pod with no agent, with a container of ours or without")
	ns.Apply(lockProfile(livePortB, "") + tuned(1)).OK()
	viewer.wantVerdict("once", "RestartNeeded", "generation 1 of lock, which is now at 2", "create the pod again")
	viewer.wantVerdict("light", "RestartNeeded", "net.ipv4.tcp_syncookies is not set to 1")
	liveExpect(t, once, host, livePortA)
	awaitProfile(t, cluster, ns.Name, "lock", "2: 1/2 True/Valid False/RestartNeeded")
	awaitProfile(t, cluster, ns.Name, "tuned", "2: 0/1 True/Valid False/RestartNeeded")
	viewer.awaitStates("agent=InForce light=RestartNeeded once=RestartNeeded")
	if table := viewer.podplumb("pods").Stdout; !regexp.MustCompile(`(?m)^once +containers +no +lock 1/2 +RestartNeeded +it has`).MatchString(table) {
		t.Errorf("got\n%s", table)
	}
	in.awaitSum(podsSeries(ns, "RestartNeeded"), 2)
	ns.Kubectl("delete", "pod", "once", "light").OK()
	awaitProfile(t, cluster, ns.Name, "lock", "2: 1/1 True/Valid True/InForce")

	t.Log("kubectl wait returns only once an edit is in force")
	ns.Apply(lockProfile(livePortA, "")).OK()
	viewer.kubectl("wait", "netprofile/lock", "--for=condition=Ready", "--timeout=5m").OK()
	liveExpect(t, agent, host, livePortA)

	t.Log("and never for one that was refused, though the profile was Ready just before")
	ns.Apply(lockProfile(livePortB, "links: [{name: lo, type: vxlan, vni: 1}]")).OK()
	viewer.kubectl("wait", "netprofile/lock", "--for=condition=Ready", "--timeout=0").Fails()
	viewer.awaitStates("agent=Refused")
	viewer.wantVerdict("agent", "Refused", "generation 4 of lock is not in force")
	awaitProfile(t, cluster, ns.Name, "lock", "4: 0/1 True/Valid False/Refused")
	liveExpect(t, agent, host, livePortA)

	t.Log("an edit that needs a restart is not in force")
	ns.Apply(lockProfile(livePortA, "sysctls: [{name: net.core.somaxconn, value: 1234}]")).OK()
	viewer.awaitStates("agent=RestartNeeded")
	viewer.wantVerdict("agent", "RestartNeeded", "sysctls")
	awaitProfile(t, cluster, ns.Name, "lock", "5: 0/1 True/Valid False/RestartNeeded")

	t.Log("nor is a profile that is gone")
	ns.Kubectl("delete", "netprofile", "lock").OK()
	viewer.wantVerdict("agent", "ProfileMissing", "lock does not exist")

	t.Log("drift that another program keeps causing")
	ns.Apply(lockProfile(livePortA, "routes: [{to: 203.0.113.0/24, via: $gateway, dev: $uplink}]")).OK()
	viewer.awaitStates("agent=InForce")
	testcluster.Eventually(t, "a fight to show", func() error {
		agent.Network().Run(t, "sh", "-c", "for i in $(seq 12); do ip route del 203.0.113.0/24; sleep 0.05; done")
		if got := viewer.states(); got != "agent=Drifted" {
			return errors.New(got)
		}
		return nil
	})
}

func TestTheViewRoleShowsATenantTheirOwnPodsAndNoRoleCanForgeThem(t *testing.T) {
	t.Parallel()
	in := installed{cluster.Default(t), t}
	ns, host := in.Namespace(t), cluster.Host(t)
	viewer, admin := newTenant(t, cluster, ns, "view"), newTenant(t, cluster, ns, "admin")
	spec := func(more string) string {
		return fmt.Sprintf("{reconcile: true, filter: {egress: {rules: [{name: keep-out, action: reject, to: [%s]}]}}, %s}", host.IPv4, more)
	}
	shared := newClusterProfile(t, spec(""))
	ns.Apply(fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {podplumb.io/profile: cluster/%s}}
    spec: {terminationGracePeriodSeconds: 2, containers: [{name: app, image: %s}]}`, shared, testcluster.AppImage)).OK()
	ns.Kubectl("rollout", "status", "deploy/web", "--timeout=5m").OK()
	name := ns.Kubectl("get", "pods", "-o", "jsonpath={.items[0].metadata.name}").OK()
	pod := ns.Ready(name)
	viewer.awaitStates(name + "=InForce")
	in.says(viewer.podplumb("status", "deploy/web").OK(), name, "cluster/"+shared+" 1/1")

	t.Log("the agent's items and counters, with no exec")
	viewer.kubectl("exec", name, "--", "true").Fails("forbidden")
	pod.Expect(probe.Refused, probe.TCP(host.IPv4, testcluster.Port))
	// New details come with each change, and otherwise once a minute.
	cluster.Apply(t, profileManifest("ClusterNetProfile", shared, spec("routes: [{to: 203.0.113.0/24, dev: $uplink}]"))).OK()
	awaitProfile(t, cluster, "", shared, "2: 1/1 True/Valid True/InForce")
	testcluster.Eventually(t, "the counter", func() error {
		pod.Expect(probe.Refused, probe.TCP(host.IPv4, testcluster.Port))
		result := viewer.podplumb("status", name, "-o", "json")
		var report struct {
			InSync     bool
			ReportedAt string
			Items      []struct{ Kind, State string }
			Counters   []struct {
				Rule    string
				Packets int
			}
		}
		err := json.Unmarshal([]byte(result.Stdout), &report)
		if err != nil || !report.InSync || report.ReportedAt == "" || len(report.Items) == 0 || len(report.Counters) != 2 || report.Counters[0].Packets == 0 {
			return errors.New(result.String())
		}
		return nil
	})
	in.says(viewer.podplumb("status", name).OK(), "in sync", "keep-out", "203.0.113.0/24", "(generation 2)")

	t.Log("nothing of other namespaces, and no way to write a report")
	viewer.podplumb("pods", "-A").Fails("view role in all namespaces", "-n")
	viewer.podplumb("pods", "-n", in.SystemNamespace).Fails("forbidden")
	viewer.kubectl("get", "clusternetprofile", shared).Fails("forbidden")
	for _, report := range []string{"podreport/" + name, "namespacereport/" + in.Name} {
		admin.kubectl("get", report).OK()
		admin.kubectl("patch", report, "--type=merge", "--patch", `{"replica": "made-up"}`).Fails("forbidden")
		admin.kubectl("delete", report).Fails("forbidden")
	}
	if in.may("admin@"+ns.Name, ns.Name, "create podplumb.io/podreports") || in.may("admin@"+ns.Name, ns.Name, "create podplumb.io/namespacereports") {
		t.Error("a tenant may make a report")
	}
	in.says(cluster.Podplumb(t, "pods", "-A").Stdout, ns.Name+" ", name)

	t.Log("a workload whose new pods are refused is not healthy, though its old pod is")
	ns.Kubectl("label", "namespace", ns.Name, "pod-security.kubernetes.io/enforce=baseline").OK()
	testcluster.Eventually(t, "the label to be in force", func() error {
		if _, _, err := ns.DryRun(optedInPod("tried")); err == nil {
			return errors.New("a pod was admitted")
		}
		return nil
	})
	ns.Kubectl("scale", "deploy/web", "--replicas=2").OK()
	testcluster.Eventually(t, "the refusal to show", func() error {
		if result := viewer.podplumb("status", "deploy/web"); result.Code != 1 || !strings.Contains(result.Stdout, "deploy/web cannot create a pod") {
			return errors.New(result.String())
		}
		return nil
	})
	viewer.podplumb("status", "sts/web").Fails(`"web" not found`)

	t.Log("a report goes with its pod")
	ns.Kubectl("delete", "deploy/web").OK()
	testcluster.Eventually(t, "the reports to go", func() error {
		if left := viewer.kubectl("get", "podreports,namespacereports", "-o", "name").OK(); left != "" {
			return errors.New(left)
		}
		return nil
	})
}
