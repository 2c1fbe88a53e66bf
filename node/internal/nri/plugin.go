//go:build linux

// Package nri is the daemon as the container runtime sees it: a plugin that hears of each sandbox and container.
//
// The runtime takes a plugin that is late, dead or absent for a yes, and holds one lock over all pods while it waits.
// So a hook answers at once or nearly, makes no API call, and leaves it to the gate to hold a pod back.
package nri

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/containerd/nri/pkg/api"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/node/internal/sandbox"
)

// applyWait is how long a new sandbox waits for its rules. The runtime gives up after 2 s.
const applyWait = 500 * time.Millisecond

// The tun device's numbers, from the kernel's Documentation/admin-guide/devices.txt.
const tunMajor, tunMinor = 10, 200

// plugin answers the hooks of one connection.
type plugin struct {
	*Client
	// untested says why the runtime may not hold a gate. Configure sets it, before any other hook runs.
	untested error
}

func (p *plugin) Configure(_ context.Context, _, runtime, version string) (api.EventMask, error) {
	if runtime == "v2" { // containerd 2.0 gives the last word of its module's path
		runtime = "containerd"
	}
	p.untested = p.CheckRuntime(runtime + "://" + version)
	return 0, nil // all the events that there are methods for
}

func (p *plugin) Synchronize(_ context.Context, pods []*api.PodSandbox, _ []*api.Container) ([]*api.ContainerUpdate, error) {
	boxes := make([]sandbox.Sandbox, len(pods))
	for i, pod := range pods {
		boxes[i] = sandboxOf(pod)
	}
	return nil, p.connected(p, boxes)
}

// RunPodSandbox returns an error only for a real failure. The runtime then destroys the sandbox, and the kubelet shows
// the text on the pod.
func (p *plugin) RunPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	box := sandboxOf(pod)
	defer p.timed(box, "RunPodSandbox")()
	return errors.Wrap(p.Pods.Start(box, applyWait), "podplumb")
}

func (p *plugin) StopPodSandbox(_ context.Context, pod *api.PodSandbox) error {
	p.Pods.Stop(sandboxOf(pod))
	return nil
}

// RemovePodSandbox is all that is heard of a sandbox which the runtime gives up right after RunPodSandbox.
func (p *plugin) RemovePodSandbox(ctx context.Context, pod *api.PodSandbox) error {
	return p.StopPodSandbox(ctx, pod)
}

func (p *plugin) CreateContainer(_ context.Context, pod *api.PodSandbox, container *api.Container) (*api.ContainerAdjustment, []*api.ContainerUpdate, error) {
	box := sandboxOf(pod)
	defer p.timed(box, "CreateContainer")()
	gets, err := p.Pods.AllowContainer(box)
	if err != nil || !gets.OptedIn {
		return nil, nil, errors.Wrap(err, "podplumb")
	}
	adjustment := new(api.ContainerAdjustment)
	for _, mount := range container.GetMounts() {
		// The gate has done its work, and could not be ID-mapped into a user namespace.
		if mount.GetDestination() == payload.GateDir || mount.GetDestination() == payload.TunGateDir {
			adjustment.RemoveMount(mount.GetDestination())
		}
		if mount.GetDestination() == payload.TunGateDir && gets.Tun {
			adjustment.AddDevice(&api.LinuxDevice{
				Path: payload.TunDir + "/tun", Type: "c", Major: tunMajor, Minor: tunMinor, FileMode: api.FileMode(os.FileMode(0o666)),
			})
		}
	}
	return adjustment, nil, nil
}

// timed measures a hook for the pods that have opted in, whose figures the others' would drown.
func (p *plugin) timed(box sandbox.Sandbox, hook string) (done func()) {
	if !p.Pods.Knows(box.Pod) {
		return func() {}
	}
	timer := prometheus.NewTimer(p.Durations.WithLabelValues(hook))
	return func() { timer.ObserveDuration() }
}

func sandboxOf(pod *api.PodSandbox) sandbox.Sandbox {
	box := sandbox.Sandbox{
		ID: pod.GetId(), Pod: agentapi.PodID{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUid()},
		Labels: pod.GetLabels(), Handler: pod.GetRuntimeHandler(), PID: pod.GetPid(),
	}
	for _, namespace := range pod.GetLinux().GetNamespaces() {
		switch namespace.GetType() {
		case "network":
			box.NetNS = namespace.GetPath()
		case "ipc":
			box.OwnIPC = true
		case "user":
			box.OwnUsers = true
		}
	}
	for _, text := range pod.GetIps() {
		if address, err := netip.ParseAddr(text); err == nil { // without any, the engine takes the uplink's
			box.IPs = append(box.IPs, address.Unmap())
		}
	}
	return box
}
