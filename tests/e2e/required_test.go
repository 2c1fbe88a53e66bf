//go:build cluster

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// podWith is an AppPod whose spec has these members too, given in YAML's flow style.
func podWith(t *testing.T, spec string, annotations ...string) *corev1.Pod {
	t.Helper()
	plain, err := json.Marshal(testcluster.AppPod("tenant", annotations...))
	if err != nil {
		t.Fatal(err)
	}
	merged, err := strategicpatch.StrategicMergePatch(plain, specPatch(t, spec), corev1.Pod{})
	if err != nil {
		t.Fatal(err)
	}
	pod := new(corev1.Pod)
	if err := json.Unmarshal(merged, pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func specPatch(t *testing.T, spec string) []byte {
	t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return patch
}

func TestATenantCannotLoosenARequiredProfile(t *testing.T) {
	t.Parallel()
	cluster.Default(t)
	host := cluster.Host(t, 81, 82)
	name := newClusterProfile(t, "{reconcile: true, filter: {egress: {rules: [{action: reject, ports: [81]}]}}}")
	ns := cluster.Namespace(t, "podplumb.io/require="+name)
	ns.Apply(profileManifest("NetProfile", "own", "{filter: {egress: {rules: [{action: reject, ports: [82]}, {action: accept, ports: [81]}]}}}") +
		profileManifest("NetProfile", "detour", "{dnat: {outbound: [{action: dnat, proto: [tcp], target: '10.0.0.1:80'}]}}")).OK()
	unschedulable := podWith(t, fmt.Sprintf("initContainers: [{name: podplumb-agent, image: %q, resources: {limits: {example.com/absent: 1}}}]", cluster.Image(t)))
	unschedulable.Name = "stuck"
	tighter := podWith(t, "containers: [{name: app, resources: {limits: {memory: 64Mi}}}]", "podplumb.io/profile", "own")
	tighter.Name = "own"
	for _, pod := range []*corev1.Pod{testcluster.AppPod("plain"), tighter, unschedulable} {
		if _, err := ns.Create(pod); err != nil {
			t.Fatal(err)
		}
	}

	t.Run("in a new pod", func(t *testing.T) {
		ns := ns.For(t)
		for annotation, want := range map[string]string{
			"net-admin=app":                       "netAdmin",
			"reconcile=false":                     "reconcile",
			"firewall-mode=iptables-legacy":       "firewallMode",
			"routes=10.0.0.0/8 via $gateway":      "routes",
			"masquerade=true":                     "snat",
			"sysctls=net.ipv4.ip_nonlocal_bind=1": "net.ipv4.ip_nonlocal_bind",
			"profile=detour":                      "dnat",
		} {
			key, value, _ := strings.Cut(annotation, "=")
			wantDenied(t, ns, testcluster.AppPod("tenant", "podplumb.io/"+key, value), "may add only filters and safe sysctls", want)
		}
		for spec, want := range map[string]string{
			"containers: [{name: app, securityContext: {capabilities: {add: [NET_ADMIN]}}}]": "Pod Security baseline",
			"containers: [{name: app, securityContext: {capabilities: {add: [NET_RAW]}}}]":   "Pod Security baseline",
			"initContainers: [{name: i, image: i, securityContext: {privileged: true}}]":     "Pod Security baseline",
			"volumes: [{name: node, hostPath: {path: /}}]":                                   "Pod Security baseline",
			"hostPID: true":     "Pod Security baseline",
			"hostNetwork: true": "hostNetwork",
			"initContainers: [{name: podplumb-agent, image: mine}]":                                                   "it must have " + cluster.Image(t),
			"initContainers: [{name: podplumb-sysctl, image: mine, securityContext: {privileged: true}}]":             "it must have " + cluster.Image(t),
			"containers: [{name: podplumb-setup, image: mine}]":                                                       "is reserved",
			"shareProcessNamespace: true":                                                                             "may not share processes",
			"containers: [{name: app, volumeMounts: [{name: podplumb-state, mountPath: /x}]}]":                        "only for podplumb's containers",
			"volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t, audience: podplumb.io/x}}]}}]": "podplumb's audience",
			"dnsConfig: {nameservers: [192.0.2.9]}":                                                                   "$nameservers",
			"dnsPolicy: Default":                                                                                      "$nameservers",
			`dnsConfig: {options: [{name: "ndots:1\nnameserver 192.0.2.9"}]}`:                                         "$nameservers",
		} {
			wantDenied(t, ns, podWith(t, spec), want)
		}
		disarmed := podWith(t, fmt.Sprintf("initContainers: [{name: podplumb-agent, image: %q, command: [netsetup, cleanup]}]", cluster.Image(t)))
		if admitted, _ := mustAdmit(t, ns, disarmed); admitted.Spec.InitContainers[0].Command[1] != "run" {
			t.Errorf("got %+v, want our own command", admitted.Spec.InitContainers)
		}
	})

	plain, own := ns.Ready("plain"), ns.Ready("own")
	locked := probe.Targets(81, host.IPv4, host.IPv6)
	plain.Expect(probe.Refused, locked...)
	plain.Expect(probe.Answered, probe.Targets(82, host.IPv4, host.IPv6)...)
	own.Expect(probe.Refused, append(probe.Targets(82, host.IPv4, host.IPv6), locked...)...)
	own.Expect(probe.Answered, host.Targets()...)

	t.Run("in a running pod", func(t *testing.T) {
		ns := ns.For(t)
		debug := func(pod, members string) error {
			patch := specPatch(t, fmt.Sprintf("ephemeralContainers: [{name: debug, image: %q, command: [sleep, '3600'], %s}]", testcluster.AppImage, members))
			_, err := cluster.Client.CoreV1().Pods(ns.Name).Patch(t.Context(), pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers")
			return err
		}
		for members, want := range map[string]string{
			"securityContext: {capabilities: {add: [NET_ADMIN]}}":   "Pod Security baseline",
			"securityContext: {capabilities: {add: [NET_RAW]}}":     "Pod Security baseline",
			"targetContainerName: podplumb-agent":                   "may not share processes",
			"volumeMounts: [{name: podplumb-state, mountPath: /x}]": "only for podplumb's containers",
		} {
			wantPhrases(t, members, fmt.Sprint(debug("plain", members)), want)
		}
		wantPhrases(t, "a pod without its rules", fmt.Sprint(debug("stuck", "")), "before podplumb-agent has put the required profile in force")
		ns.Kubectl("set", "image", "pod/plain", "podplumb-agent="+testcluster.AppImage).Fails("cannot be changed")
		if version, err := cluster.Client.Discovery().ServerVersion(); err != nil || version.Minor >= "33" { // when resizing came
			ns.Kubectl("patch", "pod", "own", "--subresource=resize", "-p",
				string(specPatch(t, "initContainers: [{name: podplumb-agent, resources: {limits: {memory: 17Mi}}}]"))).Fails("cannot be lowered")
		}
		ns.Kubectl("set", "image", "pod/plain", "app=another", "--dry-run=server").OK()

		if err := debug("plain", "targetContainerName: app"); err != nil {
			t.Fatal(err)
		}
		ns.WaitForPod("plain", func(pod *corev1.Pod) error {
			if statuses := pod.Status.EphemeralContainerStatuses; len(statuses) == 0 || statuses[0].State.Running == nil {
				return errors.New("the ephemeral container is not running")
			}
			return nil
		})
		if raw := plain.Exec("debug", "ping", "-c1", "127.0.0.1"); !strings.Contains(raw.Stderr, "permission denied") {
			t.Errorf("the ephemeral container has raw sockets: %s", raw)
		}
	})
}

func TestARequiredProfileThatIsMissingAdmitsNoPod(t *testing.T) {
	t.Parallel()
	wantDenied(t, cluster.Namespace(t, "podplumb.io/require=absent"), testcluster.AppPod("plain"), "podplumb.io/require", `ClusterNetProfile "absent"`)
	wantDenied(t, cluster.Namespace(t, "podplumb.io/require="), testcluster.AppPod("plain"), "podplumb.io/require", "is empty")
}
