package health

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Pod is the little that Judge needs of a pod's object. It holds no rules, so a server can keep one for each pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	Annotated       bool
	Labels          Labels
	// Ended is set once the pod has finished, or is being deleted and its app has stopped.
	Ended bool
	// NotStarted says why Kubernetes has not set the pod up.
	NotStarted string
	Steps      []Step
	// Server is the host name of the server that its agent follows, if it does.
	Server string
	// Gate is nil unless its node's daemon sets it up.
	Gate *Gate
	// Profiles are those that it was given, and then those that it only names.
	Profiles []Use

	appRan, tooManyProfiles bool
	// own is set unless the pod has a setup container, an agent or a Gate, which record all of its sources.
	own *ownSettings
}

// A Use is one of a pod's profiles.
type Use struct {
	agentapi.Ref
	Required bool
	// Given says that the Gate or one of our containers holds the profile, at the revision Admitted. That is zero for a profile
	// that `podplumb inject` read from a file.
	Given    bool
	Admitted payload.Revision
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

// A server keeps a Pod for each pod, so these bound what one can cost it, whatever its owner writes.
const (
	maxMessageBytes = 1000
	// maxEntries is for each list. A pod with more profiles is Unknown.
	maxEntries = 100
)

// IsOurs reports whether a container's name is one of podplumb's.
func IsOurs(container string) bool {
	return container == payload.SysctlContainer || container == payload.SetupContainer || container == payload.AgentContainer
}

// PodOf summarizes a pod.
func PodOf(pod *corev1.Pod) *Pod {
	p := &Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotated: annotation.OptsIn(pod.Annotations), Labels: LabelsOf(pod.Labels), Ended: ended(pod)}
	for _, container := range pod.Spec.InitContainers {
		if IsOurs(container.Name) {
			p.Steps = append(p.Steps, stepOf(pod, container.Name))
		}
	}
	p.appRan = slices.ContainsFunc(pod.Status.ContainerStatuses, ran)
	p.NotStarted = notStarted(pod, len(p.Steps) > 0)

	container, given := PayloadOf(pod)
	// The volume comes first, or a tenant could hide it behind a container with one of our names.
	if volume := GateVolume(pod); volume != nil {
		p.Gate, given.Sources = gateOf(pod, volume, p.NotStarted == "")
	} else if given.Server != nil {
		p.Server = clip(given.Server.Host)
	}
	for _, source := range given.Sources {
		if source.Kind != profile.Annotations {
			p.Profiles = append(p.Profiles, givenUse(source))
		}
	}
	p.addNamedProfiles(pod.Annotations)
	if len(p.Profiles) > maxEntries {
		p.Profiles = slices.Clone(p.Profiles[:maxEntries])
		p.tooManyProfiles = true
	}
	if p.Gate == nil && (container == "" || container == payload.SysctlContainer) {
		p.own = ownSettingsOf(pod, container != "")
	}
	return p
}

// givenUse clips each text, since a pod that no webhook has seen can hold any.
func givenUse(source payload.Encoded) Use {
	return Use{
		Ref:      agentapi.Ref{Kind: profile.Kind(clip(string(source.Kind))), Name: clip(source.Name)},
		Required: source.Required, Given: true,
		Admitted: payload.Revision{UID: clip(source.UID), Generation: source.Generation},
	}
}

func (p *Pod) addNamedProfiles(annotations map[string]string) {
	named, ok := annotations[string(annotation.Profile)]
	if !ok {
		return
	}
	listed := map[agentapi.Ref]bool{}
	for _, use := range p.Profiles {
		listed[use.Ref] = true
	}
	request, _ := annotation.Parse(map[string]string{string(annotation.Profile): named}) // ownSettings keeps the error
	for _, source := range request.Profiles {
		// The name is a part of the annotation, and would keep all of it in memory.
		if ref := (agentapi.Ref{Kind: source.Kind, Name: strings.Clone(source.Name)}); !listed[ref] {
			p.Profiles = append(p.Profiles, Use{Ref: ref})
		}
	}
}

// PayloadOf returns what the last of a pod's podplumb containers was told, and that container's name.
func PayloadOf(pod *corev1.Pod) (string, payload.Payload) {
	for _, container := range slices.Backward(pod.Spec.InitContainers) {
		if !IsOurs(container.Name) {
			continue
		}
		given, err := payload.FromEnv(func(name string) string { return env(&container, name) })
		if err == nil {
			return container.Name, given
		}
	}
	return "", payload.Payload{}
}

func env(container *corev1.Container, name string) string {
	for _, variable := range container.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

// OptsIn reports whether the pod has our annotations, containers or volume. One that has none matters only where a
// profile is required of it.
func (p *Pod) OptsIn() bool { return p.Annotated || len(p.Steps) > 0 || p.Gate != nil }

// TakesEdits reports whether a server brings the pod the edits of its profiles.
func (p *Pod) TakesEdits() bool { return p.Server != "" || p.Gate != nil && p.Gate.Reconcile }

// HasAgent reports whether the pod has the agent's container, or its node's daemon does that work.
func (p *Pod) HasAgent() bool {
	if p.Gate != nil {
		return p.Gate.Reconcile
	}
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Container == payload.AgentContainer })
}

// Uses lists the profiles that the pod has or should have, given those that are required of it.
func (p *Pod) Uses(required []string) []Use {
	uses := p.Profiles
	for _, name := range slices.Backward(required) {
		ref := agentapi.Ref{Kind: profile.ClusterNetProfile, Name: name}
		if !p.HasRequired(name) {
			others := slices.DeleteFunc(slices.Clone(uses), func(u Use) bool { return u.Ref == ref })
			uses = slices.Insert(others, 0, Use{Ref: ref, Required: true})
		}
	}
	return uses
}

// HasRequired reports whether the pod was given a ClusterNetProfile as a required one.
func (p *Pod) HasRequired(name string) bool {
	return slices.ContainsFunc(p.Profiles, func(u Use) bool {
		return u.Required && u.Ref == agentapi.Ref{Kind: profile.ClusterNetProfile, Name: name}
	})
}

// NeedsOutline reports whether Judge will look at a profile's Outline, since the pod has no record of it.
func (p *Pod) NeedsOutline(use Use) bool { return !use.Given && p.own != nil }

func ended(pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return true
	}
	// A grace period can be as long as the pod's owner likes, so a pod counts for as long as its app runs.
	running := func(s corev1.ContainerStatus) bool { return s.State.Running != nil }
	return pod.DeletionTimestamp != nil && !slices.ContainsFunc(pod.Status.ContainerStatuses, running)
}

func ran(s corev1.ContainerStatus) bool {
	return s.State.Running != nil || s.State.Terminated != nil || s.LastTerminationState.Terminated != nil
}

func notStarted(pod *corev1.Pod, hasSteps bool) string {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	// Containers that ran in an earlier sandbox say nothing of the one that is being made.
	noSandbox := !ended(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionFalse
	})
	switch {
	case !noSandbox && slices.ContainsFunc(statuses, ran):
		return ""
	case pod.Status.Reason != "":
		return clip(strings.TrimSuffix(pod.Status.Reason+": "+pod.Status.Message, ": "))
	case pod.Spec.NodeName == "":
		return "it is on no node yet"
	case hasSteps && !noSandbox && !ended(pod):
		return "" // the steps say more
	}
	for _, status := range statuses {
		if status.State.Waiting != nil {
			return "it is in " + clip(status.State.Waiting.Reason)
		}
	}
	return "no container has started"
}

func stepOf(pod *corev1.Pod, container string) Step {
	step := Step{Container: container, State: Waiting}
	at := slices.IndexFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == container })
	if at < 0 {
		return step
	}
	status := pod.Status.InitContainerStatuses[at]
	switch exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); {
	case status.State.Running != nil:
		step.State = Running
	case exit != nil && exit.ExitCode == 0:
		step.State = Done
	case exit != nil:
		step.State = Failed
		step.Message = clip(cmp.Or(exit.Message, exit.Reason))
	case status.State.Waiting != nil:
		step.Message = clip(cmp.Or(status.State.Waiting.Message, status.State.Waiting.Reason))
	}
	return step
}

// clip copies the start of a text, so that the rest can be freed.
func clip(text string) string {
	text = strings.TrimSpace(text)
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], ""))
}
