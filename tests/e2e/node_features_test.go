//go:build cluster

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestARestrictedPodIsLockedAndTunedWithNoContainerOfOurs(t *testing.T) {
	t.Parallel()
	const node = testcluster.FirstNode
	s := newLockedSite(t, cluster, cluster.ByNode(t))
	before := cluster.Node.Run(t, "cat", "/proc/sys/net/core/somaxconn").OK()
	inUserNamespace := s.optedIn("user-namespace", node)
	inUserNamespace.Spec.HostUsers = new(false)
	s.create(inUserNamespace)
	s.create(s.optedIn("locked", node))
	s.create(s.plain("plain", node))

	s.wantLocked(s.Ready("locked"), livePortA)
	s.wantUntouched(s.Ready("plain"))
	mapped := s.Ready("user-namespace")
	s.wantLocked(mapped, livePortA)
	if users := strings.Fields(mapped.Shell("cat /proc/self/uid_map")); users[1] == "0" {
		t.Errorf("the pod has the node's users: %v", users)
	}
	if now := cluster.Node.Run(t, "cat", "/proc/sys/net/core/somaxconn").OK(); now != before {
		t.Errorf("the node's somaxconn went from %s to %s", before, now)
	}
}

func TestAnAllowListLetsAPodReachItsOwnNameserversAndNotTheDaemons(t *testing.T) {
	t.Parallel()
	ns, resolver := cluster.ByNode(t).Namespace(t, enforceRestricted), cluster.Host(t, 53)
	allow := []string{"podplumb.io/egress-allow", "192.0.2.9"}
	own := restrict(testcluster.AppPod("own-nameserver", allow...))
	own.Spec.DNSPolicy = corev1.DNSNone
	own.Spec.DNSConfig = &corev1.PodDNSConfig{Nameservers: []string{resolver.IPv4.String()}}
	if _, err := ns.Create(own); err != nil {
		t.Fatal(err)
	}
	lookUp := []string{"nslookup", "-type=a", "-timeout=60", "kubernetes.default.svc.cluster.local"}

	usual := ns.Start(restrict(testcluster.AppPod("cluster-dns", allow...)))
	wantPhrases(t, "the look-up", usual.Exec("app", lookUp...).OK(), "Address: 10.96.0.1")
	usual.Expect(probe.Refused, probe.Targets(53, resolver.IPv4)...)

	pod := ns.Ready(own.Name)
	pod.Expect(probe.Answered, probe.Targets(53, resolver.IPv4)...)
	// A datagram that the pod's own firewall stops fails at once. CoreDNS would leave this one unanswered.
	pod.Expect(probe.Refused, probe.UDP(netip.MustParseAddr("10.96.0.10"), 53))
}

func TestTheDaemonSetsAPodsIPCSysctlsAndNotTheNodes(t *testing.T) {
	t.Parallel()
	ns := cluster.ByNode(t).Namespace(t, grantsRouting)
	read := []string{"cat", "/proc/sys/kernel/msgmax", "/proc/sys/fs/mqueue/msg_max"}
	before := cluster.OnNode(t, read...).OK()
	// Only a user namespace's own root may change its IPC sysctls.
	pods := map[string]bool{"node-users": true, "user-namespace": false}
	for name, hostUsers := range pods {
		pod := testcluster.AppPod(name, "podplumb.io/sysctls", "kernel.msgmax=12345\nfs.mqueue.msg_max=77")
		pod.Spec.HostUsers = &hostUsers
		pod.Spec.Containers[0].Command = []string{"sh", "-ec", strings.Join(read, " ") + "; exec probe serve"}
		if _, err := ns.Create(pod); err != nil {
			t.Fatal(err)
		}
	}
	for name, kind := range map[string]delivery.Kind{"node-users": delivery.Node, "user-namespace": delivery.Containers} {
		pod := ns.Ready(name)
		wantDelivery(t, pod.Pod, kind)
		pod.Targets()
		wantPhrases(t, name, pod.Logs("app"), "12345\n77\n")
	}
	if now := cluster.OnNode(t, read...).OK(); now != before {
		t.Errorf("the node's went from %q to %q", before, now)
	}
}

func TestTheDaemonEditsAndRepairsPodsOnEachBackend(t *testing.T) {
	t.Parallel()
	in := cluster.ByNode(t)
	s := newLockedSite(t, cluster, in, grantsRouting)
	flushes := map[string]string{"nftables": "nft flush ruleset", "iptables-nft": "nft flush ruleset", "iptables-legacy": "ip6tables-legacy --flush"}
	for mode := range flushes {
		s.create(s.optedIn(mode, testcluster.FirstNode, "podplumb.io/firewall-mode", mode, "podplumb.io/routes", "10.9.0.0/16 via $gateway"))
	}
	s.create(s.optedIn("once", testcluster.FirstNode, "podplumb.io/reconcile", "false"))
	var pods []*testcluster.Pod
	for mode := range flushes {
		pod := s.Ready(mode)
		s.wantLocked(pod, livePortA)
		pods = append(pods, pod)
	}
	once := s.Ready("once")

	t.Log("an edit changes the rules, and no other packet's fate on the way")
	var stops []func()
	for _, pod := range pods {
		stops = append(stops, s.keepSending(pod))
	}
	s.open(livePortB)
	for i, pod := range pods {
		liveAwait(t, pod, s.host, livePortB)
		stops[i]()
	}
	s.WaitForEvent("generation 2 of lock is in force")

	t.Log("rules, routes and sysctls come back")
	for _, pod := range pods {
		network := pod.Network()
		for _, meddling := range []string{flushes[pod.Name], "ip route delete 10.9.0.0/16", "sysctl net.core.somaxconn=5"} {
			network.Run(t, strings.Fields(meddling)...).OK()
		}
	}
	for _, pod := range pods {
		awaitRepair(t, pod, s.host)
	}
	if event := s.WaitForEvent("firewall ruleset"); event.Reason != "DriftRepaired" {
		t.Errorf("the event is %s", event.Reason)
	}
	liveAwaitMetric(t, in, fmt.Sprintf("podplumb_agent_repairs_total{pod_namespace=%q} ", s.Name))
	liveExpect(t, once, s.host, livePortA)
}

func awaitRepair(t *testing.T, pod *testcluster.Pod, host *testcluster.Host) {
	t.Helper()
	network := pod.Network()
	testcluster.Eventually(t, "the repair of "+pod.Name, func() error {
		found := network.Run(t, "sh", "-c", "cat /proc/sys/net/core/somaxconn; ip route").OK()
		closed := network.Dial(t, probe.Patient, probe.TCP(host.IPv6, livePortA))[0]
		if !strings.HasPrefix(found, "1234\n") || !strings.Contains(found, "10.9.0.0/16") || closed.Verdict != probe.Refused {
			return errors.Errorf("%s, and it has:\n%s", closed, found)
		}
		return nil
	})
	liveExpect(t, pod, host, livePortB)
}
