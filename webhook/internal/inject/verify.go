package inject

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/wire/payload"
)

// Mismatch says that the final pod is not what this replica would make of it. Either a later webhook has changed it, or
// it was injected with other settings or another revision of a profile, as happens for moments in an upgrade or after
// an edit. Nothing in the pod tells the two apart, and in the second case another try succeeds.
type Mismatch struct{ error }

// Verify holds a new pod under a required profile, as it is after every mutating webhook, to exactly what Decide
// gives it, and the rest of the pod to what cannot loosen that.
func (p *Policy) Verify(data []byte, namespace Namespace) error {
	pod, whole, err := readBothWays(data)
	if err != nil {
		return err
	}
	if err := p.confine(pod, whole); err != nil {
		return err
	}
	pod.Spec.InitContainers = p.withOursFirst(pod.Spec.InitContainers)
	// In a rollover, the replica that has just set the agents' CA may be a step ahead of this one, or behind.
	if set := pod.Spec.carried(payload.AgentContainer).Server; set != nil && namespace.Server != nil {
		server := *namespace.Server
		server.CAID = set.CAID
		server.CABundle = set.CABundle
		namespace.Server = &server
	}
	d := decision{policy: p, namespace: namespace, annotations: pod.Metadata.Annotations, pod: &pod.Spec, final: true}
	if err := d.run(); err != nil {
		return Mismatch{err}
	}
	if len(d.patch) > 0 {
		return Mismatch{errors.Errorf("the pod differs at %s from what the required profile %s gives it: if podplumb or a profile is being updated, try again; "+
			"otherwise a later webhook has changed it, so ask an admin to exempt podplumb's containers from that webhook, or about --trust-container",
			strings.ReplaceAll(d.patch[0].Path[1:], "/", "."), strings.Join(namespace.Required, " with "))}
	}
	return nil
}

// withOursFirst moves our containers past trusted ones, which a webhook that runs after us may put ahead of them.
func (p *Policy) withOursFirst(containers []initContainer) []initContainer {
	var ours, trusted []initContainer
	for i, c := range containers {
		switch {
		case c.whole != nil:
			ours = append(ours, c)
		case p.trusts(c.Name, c.Image):
			trusted = append(trusted, c)
		default:
			return slices.Concat(ours, trusted, containers[i:])
		}
	}
	return append(ours, trusted...)
}

// carried returns the payload in one of our containers, which is empty if there is none that can be read.
func (s *podSpec) carried(name string) payload.Payload {
	var env []corev1.EnvVar
	if c := s.ours(name); c != nil {
		env = c.Env
	}
	carried, _ := payload.FromEnv(func(name string) string {
		if i := slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
			return env[i].Value
		}
		return ""
	})
	return carried
}

// VerifyUpdate checks a new image, size or ephemeral container in a pod under a required profile.
func (p *Policy) VerifyUpdate(data, oldData []byte) error {
	pod, whole, err := readBothWays(data)
	if err != nil {
		return err
	}
	old, oldWhole, err := readBothWays(oldData)
	if err != nil {
		return err
	}
	for _, c := range pod.Spec.InitContainers {
		switch before := old.Spec.ours(c.Name); {
		case c.whole == nil:
		case before == nil || before.Image != c.Image:
			return errors.Errorf("under a required profile the image of %s cannot be changed: create the pod again to get the current one", c.Name)
		case hasLowerLimit(c.whole, before):
			return errors.Errorf("under a required profile the limits of %s cannot be lowered: resize only the pod's own containers", c.Name)
		}
	}
	// The kubelet starts an ephemeral container even while init containers are running or failing.
	if waiting := unfinished(oldWhole); waiting != "" && len(pod.Spec.EphemeralContainers) > len(old.Spec.EphemeralContainers) {
		return errors.Errorf("an ephemeral container would run before %s has put the required profile in force: wait for it, or see why it fails with `kubectl describe pod`", waiting)
	}
	return p.confine(pod, whole)
}

// unfinished names a container of ours that has not yet done its job, if there is one.
func unfinished(pod *corev1.Pod) string {
	for _, c := range pod.Spec.InitContainers {
		done := slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
			if c.RestartPolicy != nil {
				return s.Name == c.Name && s.Started != nil && *s.Started
			}
			return s.Name == c.Name && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
		})
		if isOurs(c.Name) && !done {
			return c.Name
		}
	}
	return ""
}

// DecideEphemeral gives the ephemeral containers that are being added to a pod under a required profile what
// VerifyUpdate asks of them, without which a plain `kubectl debug` would be refused.
func DecideEphemeral(pod, old *Pod) (Result, error) {
	var p patch
	for i, c := range pod.Spec.EphemeralContainers {
		if slices.ContainsFunc(old.Spec.EphemeralContainers, func(o container) bool { return o.Name == c.Name }) {
			continue
		}
		at := "/spec/ephemeralContainers/" + strconv.Itoa(i)
		if !c.dropsNetRaw() {
			p.changeCapabilities(at, &c, corev1.Capabilities{Drop: []corev1.Capability{netRaw}})
		}
		if pod.Spec.hasGate() {
			p.setGateMount(at, &c, payload.GateDir)
		}
	}
	encoded, err := p.encode()
	return Result{Patch: encoded}, err
}
