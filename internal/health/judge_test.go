package health

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var (
	lock    = agentapi.Ref{Kind: profile.NetProfile, Name: "lock"}
	base    = agentapi.Ref{Kind: profile.ClusterNetProfile, Name: "base"}
	running = corev1.ContainerState{Running: new(corev1.ContainerStateRunning)}
)

func at(generation int64) payload.Revision { return payload.Revision{UID: "u", Generation: generation} }

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

func exited(code int32, message string) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Message: message}}
}

func outline(t *testing.T, spec string) *Outline {
	parsed, err := profile.ParseSpec([]byte(spec))
	if err != nil {
		t.Fatal(err)
	}
	return OutlineOf(parsed)
}

// scene is a healthy pod whose agent has generation 1 of the required profile base and of lock, until a case changes it.
type scene struct {
	*testing.T
	pod    *corev1.Pod
	wanted Wanted
	agent  Observed
}

func newScene(t *testing.T) *scene {
	s := &scene{
		T: t,
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: "pod", Annotations: map[string]string{"podplumb.io/profile": "lock"}},
			Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app"}}},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: running}}},
		},
		wanted: Wanted{Required: required.Namespace{Labelled: "base"}, Profiles: map[agentapi.Ref]Profile{}},
		agent:  Observed{Report: &Agent{Profiles: []agentapi.Applied{{Ref: base, Revision: at(1)}, {Ref: lock, Revision: at(1)}}}},
	}
	s.edit(base, 1, `{"filter": {"egress": {"default": "drop"}}}`)
	s.edit(lock, 1, `{"filter": {"egress": {"default": "drop"}}}`)
	s.inject(payload.AgentContainer, running, at(1), base, lock)
	return s
}

func (s *scene) edit(ref agentapi.Ref, generation int64, spec string) {
	s.wanted.Profiles[ref] = Profile{Revision: at(generation), Outline: outline(s.T, spec)}
}

func (s *scene) inject(container string, state corev1.ContainerState, revision payload.Revision, refs ...agentapi.Ref) {
	var given payload.Payload
	for _, ref := range refs {
		given.Sources = append(given.Sources, payload.Encoded{Kind: ref.Kind, Name: ref.Name, Required: ref == base, Revision: revision, Spec: []byte("{}")})
	}
	if container == payload.AgentContainer {
		given.Server = &payload.Server{Host: "server"}
	} else {
		s.agent = Observed{}
	}
	vars, err := given.Env()
	if err != nil {
		s.Fatal(err)
	}
	s.pod.Spec.InitContainers = []corev1.Container{{Name: container, Env: []corev1.EnvVar{{Name: vars[0].Name, Value: vars[0].Value}}}}
	s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: container, State: state}}
}

// bare leaves the pod with no container of ours and one sysctl, in a namespace that requires nothing.
func (s *scene) bare() {
	s.pod.Spec.InitContainers = nil
	s.pod.Status.InitContainerStatuses = nil
	s.pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net/ipv4/ip_local_port_range", Value: "2000   3000"}}}
	s.wanted.Required.Labelled = ""
	s.agent = Observed{}
	s.edit(lock, 1, `{"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "2000 3000"}]}`)
}

func TestAPodIsHealthyOnlyIfWhatItShouldHaveNowIsInForce(t *testing.T) {
	const otherRange = `{"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "2000 4000"}]}`
	for name, c := range map[string]struct {
		change func(*scene)
		// want is the pod's state, and then each profile's.
		want, reason string
	}{
		"all is well": {func(*scene) {}, "InForce InForce InForce", ""},

		"an edit on its way": {func(s *scene) { s.edit(lock, 2, "{}") }, "Updating InForce Updating", "generation 1 of lock, which is now at 2"},
		"a profile made again": {func(s *scene) {
			s.wanted.Profiles[lock] = Profile{Revision: payload.Revision{UID: "other", Generation: 1}}
		}, "Updating InForce Updating", "earlier profile"},
		"a tenant's refused edit does not count against the required profile": {func(s *scene) {
			s.edit(lock, 2, "{}")
			s.agent.Report.Refusal = "no room"
		}, "Refused InForce Refused", "no room"},
		"nor does one that needs a restart": {func(s *scene) {
			s.edit(lock, 2, "{}")
			s.agent.Report.Profiles[1].Revision = at(2)
			s.agent.Report.Restart = "sysctls have changed"
		}, "RestartNeeded InForce RestartNeeded", "sysctls have changed"},
		"drift":             {func(s *scene) { s.agent.Report.Drift = "a route" }, "Drifted Drifted Drifted", "a route"},
		"a deleted profile": {func(s *scene) { s.wanted.Profiles[base] = Profile{Missing: true} }, "ProfileMissing ProfileMissing InForce", "cluster/base"},
		"an invalid one":    {func(s *scene) { s.wanted.Profiles[lock] = Profile{Revision: at(2), Invalid: true} }, "ProfileInvalid InForce ProfileInvalid", "generation 2"},
		"an unreadable one": {func(s *scene) { delete(s.wanted.Profiles, base) }, "Unknown Unknown InForce", "may not read cluster/base"},

		"an agent of the first release that fails with nothing to apply": {func(s *scene) { s.agent.Report.Failing = true }, "Drifted Drifted Drifted", "Events"},
		"one that fails with an edit to apply": {func(s *scene) {
			s.edit(lock, 2, "{}")
			s.agent.Report.Failing = true
		}, "Refused Refused Refused", "Events"},

		"an agent that never reported": {func(s *scene) { s.agent = Observed{} }, "NoServer NoServer NoServer", "has not reported"},
		"one that has gone silent":     {func(s *scene) { s.agent.NoServer = "silent" }, "NoServer NoServer NoServer", "silent"},
		"one that was stopped":         {func(s *scene) { s.pod.Status.InitContainerStatuses[0].State = exited(0, "") }, "Starting Starting Starting", "not running"},
		"one that crashed":             {func(s *scene) { s.pod.Status.InitContainerStatuses[0].State = exited(1, "no module") }, "SetupFailed SetupFailed SetupFailed", "no module"},

		"the requirement is gone": {func(s *scene) { s.wanted.Required.Labelled = "" }, "RestartNeeded RestartNeeded InForce", "no longer requires"},
		"the requirement is newer than the pod": {func(s *scene) {
			s.inject(payload.AgentContainer, running, at(1), lock)
		}, "NotInjected NotInjected InForce", "lacks the required profile base"},

		"set up once": {func(s *scene) { s.inject(payload.SetupContainer, exited(0, ""), at(1), base, lock) }, "InForce InForce InForce", ""},
		"set up once, and edited": {func(s *scene) {
			s.inject(payload.SetupContainer, exited(0, ""), at(1), base, lock)
			s.edit(base, 2, "{}")
		}, "RestartNeeded RestartNeeded InForce", "no agent"},
		"set up once, in a sandbox that is gone": {func(s *scene) {
			s.inject(payload.SetupContainer, exited(0, ""), at(1), base, lock)
			s.pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse}}
		}, "Starting Starting Starting", "nothing is in force"},
		"injected from a file": {func(s *scene) {
			s.inject(payload.SetupContainer, exited(0, ""), payload.Revision{}, lock)
			s.wanted = Wanted{Profiles: map[agentapi.Ref]Profile{lock: {Missing: true}}}
		}, "InForce InForce", ""},
		"a file does not stand for a required profile": {func(s *scene) {
			s.inject(payload.SetupContainer, exited(0, ""), payload.Revision{}, base, lock)
		}, "RestartNeeded RestartNeeded InForce", "cluster/base"},
		"only a sysctl container, and a profile that has gained rules": {func(s *scene) {
			s.inject(payload.SysctlContainer, exited(0, ""), at(1), base)
			s.edit(lock, 2, `{"filter": {"egress": {"default": "drop"}}}`)
		}, "RestartNeeded InForce RestartNeeded", "no container that sets up its network"},

		"no container is needed": {(*scene).bare, "InForce InForce", ""},
		"but its sysctl is edited": {func(s *scene) {
			s.bare()
			s.edit(lock, 2, otherRange)
		}, "RestartNeeded RestartNeeded", "is not set to 2000 4000"},
		"unless an annotation overrules that": {func(s *scene) {
			s.bare()
			s.edit(lock, 2, otherRange)
			s.pod.Annotations["podplumb.io/sysctls"] = "net.ipv4.ip_local_port_range=2000 3000"
		}, "InForce InForce", ""},
		"stuck in ContainerCreating": {func(s *scene) {
			s.bare()
			s.pod.Status.ContainerStatuses[0].State = waiting("ContainerCreating")
		}, "Starting Starting", "ContainerCreating"},
		"rejected by the kubelet": {func(s *scene) {
			s.bare()
			s.pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "SysctlForbidden"}
		}, "SetupFailed SetupFailed", "SysctlForbidden"},
		"never injected": {func(s *scene) {
			s.bare()
			s.pod.Annotations["podplumb.io/egress-deny"] = "192.0.2.1"
		}, "NotInjected NotInjected", "it was not injected"},
		"never given NET_ADMIN": {func(s *scene) {
			s.bare()
			s.edit(lock, 1, `{"netAdmin": ["*"]}`)
		}, "NotInjected NotInjected", "container app"},
		"annotations that no webhook saw": {func(s *scene) {
			s.bare()
			s.pod.Annotations = map[string]string{"podplumb.io/egress-deny": "nonsense"}
		}, "NotInjected", "annotations are wrong"},
		"nothing to do with us": {func(s *scene) {
			s.bare()
			s.pod.Annotations = nil
		}, "NotOptedIn", ""},

		"finished, whatever has changed since": {func(s *scene) {
			s.pod.Status.Phase = corev1.PodSucceeded
			s.pod.Status.InitContainerStatuses[0].State = exited(137, "")
			s.edit(lock, 2, "{}")
			s.agent = Observed{}
		}, "Ended Ended Ended", ""},
		"being deleted, with its app still running": {func(s *scene) {
			s.pod.DeletionTimestamp = new(metav1.Now())
			s.edit(base, 2, "{}")
		}, "Updating Updating InForce", "cluster/base"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.change(s)
			verdict := Judge(PodOf(s.pod), s.wanted, s.agent)
			got := string(verdict.State)
			for _, p := range verdict.Profiles {
				got += " " + string(p.State)
			}
			if got != c.want || !strings.Contains(verdict.Reason, c.reason) || verdict.Healthy != (c.reason == "") {
				t.Errorf("got %s, want %s with %q: %+v", got, c.want, c.reason, verdict)
			}
		})
	}
}

func TestAPodCostsLittleWhateverItsOwnerWrites(t *testing.T) {
	s := newScene(t)
	s.bare()
	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprint("p", i))
		s.wanted.Profiles[agentapi.Ref{Kind: profile.NetProfile, Name: names[i]}] = Profile{Revision: at(1), Outline: new(Outline)}
		s.pod.Spec.Containers = append(s.pod.Spec.Containers, corev1.Container{Name: names[i]})
	}
	s.pod.Annotations["podplumb.io/profile"] = strings.Join(names, ",")
	pod := PodOf(s.pod)
	if cap(pod.Profiles) > 2*maxEntries || len(pod.own.containers) > maxEntries {
		t.Errorf("it keeps %d profiles and %d containers", cap(pod.Profiles), len(pod.own.containers))
	}
	if verdict := Judge(pod, s.wanted, s.agent); verdict.State != Unknown {
		t.Errorf("a pod that was checked only in part is %s", verdict.State)
	}
}

// These are frozen: what a release has stored must stay readable.
const (
	storedPodReport = `{"apiVersion":"podplumb.io/v1","kind":"PodReport","metadata":{"name":"web"},"podUID":"pod","replica":"a/1",
		"connected":"2026-01-01T00:00:00Z","agent":{"profiles":[{"kind":"NetProfile","name":"lock","uid":"u","generation":2}],"drift":"a route"}}`
	storedNamespaceReport = `{"apiVersion":"podplumb.io/v1","kind":"NamespaceReport","metadata":{"name":"podplumb"},
		"expires":"2026-01-01T00:01:00Z","replicas":["a/1"],"clusterProfiles":{"base":{"uid":"u","generation":3,"outline":{"network":true}}}}`
)

func TestAReportCountsOnlyWhileItsReplicaShowsASignOfLife(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		change  func(*PodReport, *NamespaceReport)
		after   time.Duration
		current bool
	}{
		"as it was stored":          {func(*PodReport, *NamespaceReport) {}, 59 * time.Second, true},
		"all replicas have died":    {func(*PodReport, *NamespaceReport) {}, time.Minute, false},
		"its replica has restarted": {func(_ *PodReport, n *NamespaceReport) { n.Replicas = []string{"a/2"} }, 0, false},
		"the connection has ended":  {func(p *PodReport, _ *NamespaceReport) { p.Replica = "" }, 0, false},
		"it is an earlier pod's":    {func(p *PodReport, _ *NamespaceReport) { p.PodUID = "earlier" }, 0, false},
	} {
		var report PodReport
		var servers NamespaceReport
		if json.Unmarshal([]byte(storedPodReport), &report) != nil || json.Unmarshal([]byte(storedNamespaceReport), &servers) != nil ||
			report.Agent.revisionOf(lock) != at(2) || servers.ClusterProfiles["base"].Revision != at(3) || !servers.ClusterProfiles["base"].Outline.Network {
			t.Fatalf("read %+v and %+v", report, servers)
		}
		c.change(&report, &servers)
		got := Observe(&Pod{UID: "pod"}, &report, []*NamespaceReport{&servers}, start.Add(c.after))
		if current := got.Report != nil && got.NoServer == ""; current != c.current {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestARequiredProfileCanCloseItsNamespace(t *testing.T) {
	rules := Profile{Outline: outline(t, `{"filter": {"egress": {"default": "drop"}}}`)}
	safe := Profile{Outline: outline(t, `{"sysctls": [{"name": "net.ipv4.tcp_syncookies", "value": 0}]}`)}
	for _, c := range []struct {
		name, level string
		required    Profile
		want        string
	}{
		{"base", "privileged", rules, ""},
		{"base", "restricted", safe, ""},
		{"base", "baseline", rules, "Pod Security baseline"},
		{"base", "", Profile{Missing: true}, "does not exist"},
		{"base", "", Profile{Invalid: true}, "not valid"},
		{"", "", Profile{}, "is empty"},
	} {
		got := Closed(map[string]string{"podplumb.io/require": c.name, "pod-security.kubernetes.io/enforce": c.level}, c.required, delivery.Containers)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
