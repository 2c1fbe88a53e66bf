package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/annotation"
	"github.com/podplumb/podplumb/internal/names"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/internal/podstatus"
	"github.com/podplumb/podplumb/webhook"
)

// PodStatus is the agent's own report where there is one, and beside it what the pod's object says.
type PodStatus struct {
	Version int `json:"version"`
	*podstatus.Report
	Pod Admitted `json:"pod"`
}

// Admitted is what a pod was given when it was created.
type Admitted struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Annotated bool     `json:"annotated"`
	Sources   []string `json:"sources,omitempty"`
	// Sysctls are those that the kubelet sets, with no container of ours.
	Sysctls  []string `json:"sysctls,omitempty"`
	NetAdmin []string `json:"netAdmin,omitempty"`
	Steps    []Step   `json:"steps,omitempty"`
	// Problem says why the pod does not have what it asked for.
	Problem string `json:"problem,omitempty"`
}

// A Step is one of podplumb's containers.
type Step struct {
	Container string    `json:"container"`
	State     StepState `json:"state"`
	Message   string    `json:"message,omitempty"`
}

// StepState says how far a Step has come.
type StepState string

// The states of a Step.
const (
	Waiting StepState = "waiting"
	Running StepState = "running"
	Done    StepState = "done"
	Failed  StepState = "failed"
)

// ReadPod reports on one pod.
func ReadPod(ctx context.Context, c *kube.Client, namespace, name string) (*PodStatus, error) {
	pod, err := c.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, errors.Wrapf(err, "namespace %s", namespace)
	}
	s := &PodStatus{Version: podstatus.Version, Pod: admitted(pod)}
	if s.Pod.Annotated && len(s.Pod.Steps) == 0 {
		// Any image will do to see whether something is missing, so the pod's owner needs no right to read the install.
		if s.Pod.Problem, err = newAudit(c, webhook.Settings{Image: names.Product}).missing(ctx, pod, ""); err != nil {
			return nil, err
		}
	}
	if slices.Contains(s.Pod.Steps, Step{Container: payload.AgentContainer, State: Running}) {
		s.Report, err = askAgent(ctx, c, pod)
	}
	return s, err
}

func admitted(pod *corev1.Pod) Admitted {
	a := Admitted{Namespace: pod.Namespace, Name: pod.Name, Annotated: annotation.OptsIn(pod.Annotations)}
	for _, source := range sources(pod) {
		a.Sources = append(a.Sources, podstatus.Source{Name: source.String(), Generation: source.Generation}.String())
	}
	if security := pod.Spec.SecurityContext; security != nil {
		for _, sysctl := range security.Sysctls {
			a.Sysctls = append(a.Sysctls, sysctl.Name+"="+sysctl.Value)
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		switch security := container.SecurityContext; {
		case slices.Contains(ourContainers, container.Name):
			step := stepOf(pod, container.Name)
			if a.Steps = append(a.Steps, step); step.State == Failed {
				a.Problem = container.Name + " failed"
			}
		case security != nil && security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "NET_ADMIN"):
			a.NetAdmin = append(a.NetAdmin, container.Name)
		}
	}
	return a
}

func stepOf(pod *corev1.Pod, container string) Step {
	step := Step{Container: container, State: Waiting}
	at := slices.IndexFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container })
	if at < 0 {
		return step
	}
	status := pod.Status.InitContainerStatuses[at]
	switch ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); {
	case status.State.Running != nil:
		step.State = Running
	case ended != nil && ended.ExitCode == 0:
		step.State = Done
	case ended != nil:
		step.State, step.Message = Failed, strings.TrimSpace(cmp.Or(ended.Message, ended.Reason))
	case status.State.Waiting != nil:
		step.Message = cmp.Or(status.State.Waiting.Message, status.State.Waiting.Reason)
	}
	return step
}

// OK is false if the pod lacks something that it asked for.
func (s *PodStatus) OK() bool { return s.Pod.Problem == "" && (s.Report == nil || s.InSync) }

// WriteText prints the status for a person.
func (s *PodStatus) WriteText(w io.Writer) error {
	if s.Report != nil {
		return s.Report.WriteText(w)
	}
	pod := s.Pod
	state := "set up once; with the annotation " + string(annotation.Reconcile) + " an agent would compare and repair"
	switch {
	case pod.Problem != "":
		state = pod.Problem
	case !pod.Annotated && len(pod.Steps) == 0:
		state = "it has no podplumb annotation or container"
	case slices.ContainsFunc(pod.Steps, func(step Step) bool { return step.State != Done }):
		state = "being set up"
	}
	rows := [][]string{{"Pod:", pod.Namespace + "/" + pod.Name}, {"State:", state}}
	for _, row := range [][]string{
		{"Sources:", strings.Join(pod.Sources, ", ")}, {"Pod sysctls:", strings.Join(pod.Sysctls, ", ")}, {"NET_ADMIN:", strings.Join(pod.NetAdmin, ", ")},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	for _, step := range pod.Steps {
		rows = append(rows, []string{step.Container + ":", strings.TrimSuffix(fmt.Sprintf("%s: %s", step.State, step.Message), ": ")})
	}
	return table(w, rows)
}
