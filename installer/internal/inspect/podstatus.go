package inspect

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// PodStatus is the verdict on a pod, its agent's own report where there is one, and what the pod's object says.
type PodStatus struct {
	Version int `json:"version"`
	health.Verdict
	*podstatus.Report
	// ReportedAt is set if Report is the one that the agent last sent to its server, and not one of this moment.
	ReportedAt time.Time `json:"reportedAt,omitzero"`
	Pod        Admitted  `json:"pod"`

	// last is the stored report, which is all that is known of a pod that has ended.
	last  *podstatus.Report
	ended bool
}

// Admitted is what a pod was given when it was created.
type Admitted struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Annotated bool     `json:"annotated"`
	Delivery  Delivery `json:"delivery"`
	// Node is set for a pod that its node's daemon sets up.
	Node string `json:"node,omitempty"`
	// Agent says that an agent or the daemon repairs it, and brings it edits.
	Agent   bool     `json:"agent"`
	Sources []string `json:"sources,omitempty"`
	// Sysctls are those that the kubelet sets, with no container of ours.
	Sysctls  []string      `json:"sysctls,omitempty"`
	NetAdmin []string      `json:"netAdmin,omitempty"`
	Steps    []health.Step `json:"steps,omitempty"`
	// Problem says why the pod does not have what it should.
	Problem string `json:"problem,omitempty"`
}

// ReadPod reports on one pod.
func ReadPod(ctx context.Context, c *kube.Client, namespace, name string) (*PodStatus, error) {
	return settled(ctx, func() (*PodStatus, bool, error) {
		object, err := c.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, false, errors.Wrapf(err, "namespace %s", namespace)
		}
		s, err := newSurvey(ctx, c, namespace, name)
		if err != nil {
			return nil, false, err
		}
		status, err := s.podStatus(ctx, object)
		return status, err == nil && s.unheard(object, status.State), err
	})
}

func (s *survey) podStatus(ctx context.Context, object *corev1.Pod) (_ *PodStatus, err error) {
	pod := health.PodOf(object)
	status := &PodStatus{Version: podstatus.Version, Pod: admitted(object, pod)}
	agent := s.observe(pod)
	if pod.Gate == nil && slices.Contains(pod.Steps, health.Step{Container: payload.AgentContainer, State: health.Running}) {
		status.Report, agent = askIfAllowed(ctx, s.client, pod, agent)
	}
	if stored := s.report(pod); status.Report == nil && stored != nil && stored.Details != nil {
		if status.last, err = podstatus.Decode(stored.Details.Report); err != nil {
			return nil, err
		}
		if !pod.Ended {
			status.Report = status.last
			status.ReportedAt = stored.Details.Time
		}
	}
	status.ended = pod.Ended
	if status.Verdict, err = s.judge(ctx, pod, agent); err != nil {
		return nil, err
	}
	status.Pod.Problem = status.Reason
	if status.Report != nil {
		status.InSync = status.Healthy // a pod that holds on to old rules is not in sync
	}
	return status, nil
}

func admitted(object *corev1.Pod, pod *health.Pod) Admitted {
	a := Admitted{Namespace: pod.Namespace, Name: pod.Name, Annotated: pod.Annotated, Delivery: deliveryOf(pod), Agent: pod.HasAgent(), Steps: pod.Steps}
	if pod.Gate != nil {
		a.Node = pod.Gate.Node
	}
	for _, source := range health.SourcesOf(object) {
		a.Sources = append(a.Sources, podstatus.Source{Name: source.String(), Generation: source.Generation}.String())
	}
	if security := object.Spec.SecurityContext; security != nil {
		for _, sysctl := range security.Sysctls {
			a.Sysctls = append(a.Sysctls, sysctl.Name+"="+sysctl.Value)
		}
	}
	for _, container := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
		if !health.IsOurs(container.Name) && health.HasNetAdmin(&container) {
			a.NetAdmin = append(a.NetAdmin, container.Name)
		}
	}
	return a
}

// OK is false unless what the pod should have now is in force.
func (s *PodStatus) OK() bool { return s.Healthy }

// WriteText prints the status for a person.
func (s *PodStatus) WriteText(w io.Writer) error {
	w = printable{w}
	pod := s.Pod
	rows := [][]string{{"Pod:", pod.Namespace + "/" + pod.Name}, {"State:", s.stateText()}}
	if text := auditing(s.Verdict); text != "" {
		rows = append(rows, []string{"Mode:", text})
	}
	if pod.Delivery == ByNode {
		rows = append(rows, []string{"Delivery:", strings.TrimSpace("node " + pod.Node)})
	}
	if slices.ContainsFunc(s.Profiles, func(p health.ProfileVerdict) bool { return p.Actual != p.Wanted }) {
		rows = append(rows, []string{"Generations:", generations(s.Profiles) + " (in force/wanted)"})
	}
	if !s.ReportedAt.IsZero() {
		rows = append(rows, []string{"Reported:", stamp(s.ReportedAt) + ", which is the time of all that follows"})
	}
	if s.Report != nil {
		return s.WriteTextUnder(w, rows)
	}
	for _, row := range [][]string{
		{"Sources:", strings.Join(pod.Sources, ", ")}, {"Pod sysctls:", strings.Join(pod.Sysctls, ", ")}, {"NET_ADMIN:", strings.Join(pod.NetAdmin, ", ")},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	for _, step := range pod.Steps {
		rows = append(rows, []string{step.Container + ":", strings.TrimSuffix(fmt.Sprintf("%s: %s", step.State, oneLine(step.Message)), ": ")})
	}
	return table(w, rows)
}

func (s *PodStatus) stateText() string {
	switch {
	case !s.Healthy:
		return string(s.State) + ": " + oneLine(s.Reason)
	case s.State == health.NotOptedIn:
		return "it has no podplumb annotation or container"
	case s.State == health.Ended:
		return "it has ended"
	case s.Pod.Agent:
		return "in sync"
	case s.Pod.Delivery == ByNode:
		return "set up once; without " + string(annotation.Reconcile) + ": false, the node's daemon would repair it and bring it edits"
	}
	return "set up once; with the annotation " + string(annotation.Reconcile) + " an agent would compare and repair"
}
