package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

// gatedScene is a scene whose pod has its profiles from its node's daemon, and what the server has published of it.
type gatedScene struct {
	*scene
	report  *PodReport
	servers *NamespaceReport
}

func newGatedScene(t *testing.T) *gatedScene {
	s := &gatedScene{scene: newScene(t), servers: &NamespaceReport{Replicas: []string{"a"}, Expires: time.Unix(1, 0)}}
	s.report = &PodReport{PodUID: s.pod.UID, Replica: "a", Agent: *s.agent.Report}
	s.pod.Spec.InitContainers = nil
	s.pod.Status.InitContainerStatuses = nil
	s.gate(true, base, lock)
	return s
}

func (s *gatedScene) gate(reconcile bool, refs ...agentapi.Ref) {
	request := payload.NodeRequest{Mode: "auto", Reconcile: reconcile}
	for _, ref := range refs {
		request.Sources = append(request.Sources, payload.Encoded{Kind: ref.Kind, Name: ref.Name, Required: ref == base, Revision: at(1), Spec: []byte("{}")})
	}
	attributes, err := request.Attributes()
	if err != nil {
		s.Fatal(err)
	}
	s.pod.Spec.Volumes = []corev1.Volume{{
		Name: payload.GateVolume, VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "p.node.podplumb.io", VolumeAttributes: attributes}},
	}}
}

func (s *gatedScene) fault(text string) { s.servers.NodeFaults = map[string]string{"node": text} }

// unmounted is a new pod whose volume no daemon has made.
func (s *gatedScene) unmounted() {
	s.report = nil
	s.pod.Status.ContainerStatuses[0].State = waiting("ContainerCreating")
}

// shut is a pod with a sandbox, whose volume still leads nowhere.
func (s *gatedScene) shut() {
	s.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}}
	s.pod.Status.ContainerStatuses[0].State = waiting("CreateContainerError")
	s.pod.Status.ContainerStatuses[0].State.Waiting.Message = `failed to mkdir "/pods/u/volumes/kubernetes.io~csi/` + payload.GateVolume + `/mount"`
}

func TestAPodOfANodesDaemonIsHealthyOnlyWhileThatVouchesForIt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*gatedScene)
		// want is the pod's state, and then each profile's.
		want, reason string
	}{
		"all is well":              {func(*gatedScene) {}, "InForce InForce InForce", ""},
		"only new pods are held":   {func(s *gatedScene) { s.fault("is not ready") }, "InForce InForce InForce", ""},
		"an edit on its way":       {func(s *gatedScene) { s.edit(base, 2, "{}") }, "Updating Updating InForce", "now at 2"},
		"drift":                    {func(s *gatedScene) { s.report.Agent.Drift = "a route" }, "Drifted Drifted Drifted", "a route"},
		"no required profile":      {func(s *gatedScene) { s.gate(true, lock) }, "NotInjected NotInjected InForce", "lacks the required profile"},
		"a volume written by hand": {func(s *gatedScene) { clear(s.pod.Spec.Volumes[0].CSI.VolumeAttributes) }, "NotInjected NotInjected NotInjected", "lacks"},
		"one with nothing else amiss": {func(s *gatedScene) {
			clear(s.pod.Spec.Volumes[0].CSI.VolumeAttributes)
			s.pod.Annotations = nil
			s.wanted.Required.Labelled = ""
		}, "SetupFailed", "remove the volume"},
		"an edit that has arrived": {func(s *gatedScene) {
			s.edit(lock, 2, "{}")
			s.report.Agent.Profiles[1].Revision = at(2)
		}, "InForce InForce InForce", ""},
		"an edit that was refused": {func(s *gatedScene) {
			s.edit(lock, 2, "{}")
			s.report.Agent.Refusal = "it takes a grant"
		}, "Refused InForce Refused", "it takes a grant"},
		"an edit, without reconcile": {func(s *gatedScene) {
			s.gate(false, base, lock)
			s.edit(lock, 2, "{}")
		}, "RestartNeeded InForce RestartNeeded", "create the pod again"},

		"the daemon has never reported": {func(s *gatedScene) { s.report = nil }, "NoDaemon NoDaemon NoDaemon", "does not report on it"},
		"it reported on an earlier pod": {func(s *gatedScene) { s.report.PodUID = "earlier" }, "NoDaemon NoDaemon NoDaemon", "does not report on it"},
		"it has gone": {func(s *gatedScene) {
			s.report.Replica = ""
			s.fault("does not run there")
		}, "NoDaemon NoDaemon NoDaemon", "node does not run there"},
		"its replica has died":   {func(s *gatedScene) { s.report.Replica = "b" }, "NoServer NoServer NoServer", "no sign of life"},
		"all replicas have died": {func(s *gatedScene) { s.servers.Expires = time.Time{} }, "NoServer NoServer NoServer", "no replica"},

		"a new pod": {(*gatedScene).unmounted, "Starting Starting Starting", "ContainerCreating"},
		"one on a node that cannot serve": {func(s *gatedScene) {
			s.unmounted()
			s.fault("cannot set up pods (NRI is off)")
		}, "Held Held Held", "NRI is off"},
		"a sandbox that the daemon missed": {func(s *gatedScene) {
			s.shut()
			s.report.Replica = ""
		}, "Held Held Held", "has not set it up"},
		"one that it has since set up": {(*gatedScene).shut, "Starting Starting Starting", ""},
		"one that it cannot set up": {func(s *gatedScene) {
			s.shut()
			s.report.Agent = Agent{Failure: "no such module"}
		}, "Held Held Held", "no such module"},
		"a pod that has finished": {func(s *gatedScene) {
			s.pod.Status.Phase = corev1.PodSucceeded
			s.report.Replica = ""
		}, "Ended Ended Ended", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newGatedScene(t)
			c.change(s)
			pod := PodOf(s.pod)
			verdict := Judge(pod, s.wanted, Observe(pod, s.report, []*NamespaceReport{s.servers}, time.Unix(0, 0)))
			got := string(verdict.State)
			for _, p := range verdict.Profiles {
				got += " " + string(p.State)
			}
			healthy := strings.HasPrefix(c.want, "InForce") || strings.HasPrefix(c.want, "Ended")
			if got != c.want || !strings.Contains(verdict.Reason, c.reason) || verdict.Healthy != healthy {
				t.Errorf("got %s, want %s with %q: %+v", got, c.want, c.reason, verdict)
			}
		})
	}
}

func TestUnderNodeDeliveryARestrictedNamespaceTakesWhatItIsGranted(t *testing.T) {
	const routes = `{"routes": [{"to": "192.0.2.0/24", "dev": "$uplink"}]}`
	for _, c := range []struct {
		spec, granted string
		// fix is empty if a tenant's pod may use the profile. closes is about a namespace that requires it.
		fix    string
		closes bool
	}{
		{`{"filter": {"egress": {"default": "drop"}}, "sysctls": [{"name": "net.core.somaxconn", "value": 9}]}`, "", "", false},
		{routes, "", "podplumb.io/grant=routing", false},
		{routes, "routing", "", false},
		{`{"sysctls": [{"name": "net.ipv4.ip_nonlocal_bind", "value": 1}]}`, "routing", "podplumb.io/grant=all", false},
		{`{"netAdmin": ["app"]}`, "all", "pod-security.kubernetes.io/enforce=privileged", true},
	} {
		labels := map[string]string{"podplumb.io/require": "base", "podplumb.io/grant": c.granted, "pod-security.kubernetes.io/enforce": "restricted"}
		asked := outline(t, c.spec)
		var fix string
		if confinement := ConfinementOf(labels, delivery.Node); confinement.Forbids(asked) {
			fix = confinement.Fix(asked)
		}
		if closed := Closed(labels, Profile{Outline: asked}, delivery.Node); fix != c.fix || (closed != "") != c.closes {
			t.Errorf("%+v: got the fix %q, and %q", c, fix, closed)
		}
	}
}
