//go:build cluster

package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// withOwnVolume is a pod that never reaches the webhook, and asks the daemon for a spec by itself.
func withOwnVolume(t *testing.T, in *testcluster.Install, name string, source profile.Source, spec string) *corev1.Pod {
	t.Helper()
	var err error
	if source.Spec, err = profile.ParseSpec([]byte(spec)); err != nil {
		t.Fatal(err)
	}
	encoded, err := payload.Encode(source, payload.Revision{})
	if err != nil {
		t.Fatal(err)
	}
	attributes, err := payload.NodeRequest{Sources: []payload.Encoded{encoded}, Mode: profile.ModeAuto}.Attributes()
	if err != nil {
		t.Fatal(err)
	}
	pod := testcluster.AppPod(name)
	pod.Spec.Volumes = []corev1.Volume{{Name: payload.GateVolume, VolumeSource: corev1.VolumeSource{
		CSI: &corev1.CSIVolumeSource{Driver: in.Driver(), VolumeAttributes: attributes},
	}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: payload.GateVolume, MountPath: payload.GateDir, ReadOnly: true}}
	return pod
}

func TestTheDaemonTakesAHandWrittenVolumeOnlyAsARequest(t *testing.T) {
	t.Parallel()
	in, host := cluster.ByNode(t), cluster.Host(t)
	plain, routing, all := in.Namespace(t), in.Namespace(t, grantsRouting), in.Namespace(t, grantsAll)
	const (
		locked = "filter: {egress: {default: reject}}"
		route  = "routes: [{to: 203.0.113.0/24, via: $gateway}]"
	)
	own := profile.Source{Kind: profile.Annotations}
	required := profile.Source{Kind: profile.ClusterNetProfile, Name: "made-up", Required: true}

	selector := "appliesTo: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + plain.Name + "}}, podSelector: {matchLabels: {gateway: 'true'}}}"
	unselected := profile.Source{Kind: profile.ClusterNetProfile, Name: newClusterProfile(t, "{"+selector+", "+route+"}"), Required: true}

	elsewhere := withOwnVolume(t, in, "other-namespace", own, route)
	maps.Copy(elsewhere.Spec.Volumes[0].CSI.VolumeAttributes, map[string]string{"csi.storage.k8s.io/pod.namespace": all.Name})
	onHost := withOwnVolume(t, in, "host-network", own, locked)
	onHost.Spec.HostNetwork = true
	damaged := withOwnVolume(t, in, "damaged", own, locked)
	damaged.Spec.Volumes[0].CSI.VolumeAttributes[payload.SpecEnv] = "{"
	refusals := map[*corev1.Pod]string{
		withOwnVolume(t, in, "route", own, route):                                                 grantsRouting,
		withOwnVolume(t, in, "required", required, route):                                         grantsRouting,
		withOwnVolume(t, in, "node-sysctl", own, "sysctls: [{name: vm.max_map_count, value: 9}]"): "--allow-node-sysctls",
		withOwnVolume(t, in, "unselected", unselected, route):                                     "does not select the pod",
		elsewhere: grantsRouting, onHost: "remove hostNetwork", damaged: "not one that podplumb's webhook wrote",
	}
	create := func(ns *testcluster.Namespace, pod *corev1.Pod) {
		if _, err := ns.Create(pod); err != nil {
			t.Fatal(err)
		}
	}
	for pod := range refusals {
		create(plain, pod)
	}
	create(plain, withOwnVolume(t, in, "allowed", own, locked))
	create(routing, withOwnVolume(t, in, "guarded", required, "forwarding: true"))
	create(all, withOwnVolume(t, in, "unguarded", own, "forwarding: true"))

	plain.Ready("allowed").Expect(probe.Refused, host.Targets()...)
	for pod, want := range refusals {
		testcluster.Eventually(t, "the refusal of "+pod.Name, func() error {
			events := plain.Kubectl("get", "events", "--field-selector=involvedObject.name="+pod.Name).OK()
			if !strings.Contains(events, want) {
				return errors.Errorf("there are only: %s", events)
			}
			return nil
		})
		if started := plain.Kubectl("get", "pod", pod.Name, "-o", "jsonpath={..containerID}").OK(); started != "" {
			t.Errorf("%s has the container %s", pod.Name, started)
		}
	}
	cluster.Node.Expect(t, probe.Answered, host.Targets()...)

	t.Log("only the level all lets a packet leave with a source that is not the pod's")
	if guarded, unguarded := sendsUnderOtherSource(t, routing.Ready("guarded"), host), sendsUnderOtherSource(t, all.Ready("unguarded"), host); guarded || !unguarded {
		t.Errorf("with routing it left: %t; with all: %t", guarded, unguarded)
	}
}

// sendsUnderOtherSource reports whether a ping from an address that the CNI did not give gets past the pod's rules.
func sendsUnderOtherSource(t *testing.T, pod *testcluster.Pod, host *testcluster.Host) bool {
	t.Helper()
	other := netip.MustParseAddr("192.0.2.77")
	network := pod.Network()
	network.IP(t, fmt.Sprint("address add ", other, " dev lo"))
	network.Run(t, "nft", fmt.Sprintf("add table ip left; add chain ip left last { type filter hook postrouting priority 500; }; "+
		"add rule ip left last ip saddr %s counter drop", other)).OK()
	network.Run(t, "busybox", "ping", "-c1", "-W1", "-I", other.String(), host.IPv4.String())
	return !strings.Contains(network.Run(t, "nft", "list table ip left").OK(), "packets 0 ")
}

func TestARequiredProfileHoldsInARestrictedNamespace(t *testing.T) {
	t.Parallel()
	in, host := cluster.ByNode(t), cluster.Host(t, 81, 82)
	// What an admin requires may go beyond the namespace's level.
	name := newClusterProfile(t, "{routes: [{to: 203.0.113.0/24, via: $gateway}], filter: {egress: {rules: [{action: reject, ports: [81]}]}}}")
	ns := in.Namespace(t, enforceRestricted, "podplumb.io/require="+name)
	locked, other := probe.Targets(81, host.IPv4, host.IPv6), probe.Targets(82, host.IPv4, host.IPv6)
	ns.Apply(profileManifest("NetProfile", "own", "{filter: {egress: {rules: [{action: reject, ports: [82]}, {action: accept, ports: [81]}]}}}")).OK()

	handWritten := restrict(withOwnVolume(t, in, "hand-written", profile.Source{Kind: profile.Annotations}, "filter: {egress: {default: accept}}"))
	for _, pod := range []*corev1.Pod{handWritten, restrict(testcluster.AppPod("own", "podplumb.io/profile", "own"))} {
		if _, err := ns.Create(pod); err != nil {
			t.Fatal(err)
		}
	}
	rewritten, own := ns.Ready(handWritten.Name), ns.Ready("own")
	rewritten.Expect(probe.Refused, locked...)
	rewritten.Expect(probe.Answered, other...)
	wantPhrases(t, "the routes", rewritten.Shell("ip route"), "203.0.113.0/24")
	own.Expect(probe.Refused, append(other, locked...)...)

	t.Log("a pod cannot step out of the daemon's reach")
	class, err := cluster.Client.NodeV1().RuntimeClasses().Create(t.Context(), &nodev1.RuntimeClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: "kata"}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "runtimeclass", class.Name).OK() })
	sandboxed := restrict(testcluster.AppPod("sandboxed"))
	sandboxed.Spec.RuntimeClassName = &class.Name
	for pod, want := range map[*corev1.Pod]string{
		sandboxed: "restricted",
		restrict(testcluster.AppPod("choosing", "podplumb.io/delivery", "containers")):           "cannot choose",
		restrict(testcluster.AppPod("routing", "podplumb.io/routes", "10.0.0.0/8 via $gateway")): "only filters",
	} {
		testcluster.Eventually(t, "the refusal of "+pod.Name, func() error {
			if _, _, err := ns.DryRun(pod); err == nil {
				return testcluster.Hopeless(errors.New("it was admitted"))
			} else if !strings.Contains(err.Error(), want) { // the API server may not know the class yet
				return err
			}
			return nil
		})
	}

	t.Log("an ephemeral container is behind the gate and the rules")
	patch := specPatch(t, fmt.Sprintf("ephemeralContainers: [{name: debug, image: %q, command: [sleep, '3600'], "+
		"securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]", testcluster.AppImage))
	debugged, err := cluster.Client.CoreV1().Pods(ns.Name).Patch(t.Context(), own.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers")
	if err != nil || len(debugged.Spec.EphemeralContainers[0].VolumeMounts) != 1 {
		t.Fatalf("got %+v, %v", debugged.Spec.EphemeralContainers, err)
	}
	ns.WaitForPod(own.Name, func(pod *corev1.Pod) error {
		if statuses := pod.Status.EphemeralContainerStatuses; len(statuses) == 0 || statuses[0].State.Running == nil {
			return errors.New("the ephemeral container is not running")
		}
		return nil
	})
	for _, outcome := range own.DialFrom("debug", probe.Patient, locked...) {
		if outcome.Verdict != probe.Refused {
			t.Errorf("from the ephemeral container: %s", outcome)
		}
	}

	t.Log("an edit of the tenant's own profile cannot steer around it, whatever the namespace is granted")
	ns.Kubectl("label", "namespace", ns.Name, grantsAll).OK()
	ns.Apply(profileManifest("NetProfile", "own", fmt.Sprintf("{dnat: {outbound: [{action: dnat, proto: [tcp], ports: [82], target: '%s:81'}]}}", host.IPv4))).OK()
	newTenant(t, cluster, ns, "view").awaitStates("hand-written=InForce own=Refused")
	own.Expect(probe.Refused, append(other, locked...)...)
}

func TestARefusalInARestrictedNamespaceNamesTheGrant(t *testing.T) {
	t.Parallel()
	ns := cluster.ByNode(t).Namespace(t, enforceRestricted)
	_, _, err := ns.DryRun(restrict(testcluster.AppPod("routing", "podplumb.io/routes", "10.0.0.0/8 via $gateway")))
	wantPhrases(t, "the refusal", fmt.Sprint(err), grantsRouting)
}
