package inject

import (
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// apiTokenDir is where the ServiceAccount admission plugin mounts the pod's token into each container that has nothing
// there. Ours have no use for it. Taking the place keeps it from them, also where no webhook runs, and spares the API
// server a second call to us, since that plugin then changes nothing.
const apiTokenDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// ErrNoServer holds back a pod whose agent would never hear of an edit of its profiles.
var ErrNoServer = errors.New("podplumb cannot tell the pod's agent where to follow its profiles: if this lasts, `podplumb doctor` and the webhook's log say why")

// additions are the containers and volumes that a pod should have of ours.
type additions struct {
	containers []corev1.Container
	volumes    []volume
}

// wanted works out the additions. Each field that the API server would default is spelled out, so that the next
// pass finds what this one wrote.
func (d *byContainers) wanted() (additions, error) {
	containers, err := d.containers()
	if err != nil {
		return additions{}, err
	}
	a := additions{containers: containers}
	if len(a.containers) > 0 {
		a.volumes = append(a.volumes, inMemory(payload.StateVolume))
	}
	if server := d.server(); server != nil {
		a.volumes = append(a.volumes, tokenFor(server))
	}
	if d.getsEdits() {
		a.volumes = append(a.volumes, onDisk(payload.SavedVolume))
		d.allowEviction(payload.SavedVolume)
	}
	if d.sharesTun() {
		a.volumes = append(a.volumes, inMemory(payload.TunVolume))
	}
	d.noteNetworkNeeds()
	return a, nil
}

func (d *byContainers) containers() ([]corev1.Container, error) {
	var agent []corev1.Container
	if d.plan.Reconcile {
		c, err := d.agentContainer()
		if err != nil {
			return nil, err
		}
		agent = append(agent, c)
	}
	var first corev1.Container
	var err error
	switch privileged := len(d.privileged) > 0; {
	case privileged && !d.mayHaveRules():
		first, err = d.sysctlContainer()
	case privileged && d.plan.Reconcile:
		first, err = d.setupContainer()
		// In a new sandbox it applies the last edit that the agent took, so it needs as much memory.
		copyMemory(first.Resources, agent[0].Resources)
	case d.hasRulesOrRoutes() && !d.plan.Reconcile:
		first, err = d.setupContainer()
	default:
		return agent, nil
	}
	return append([]corev1.Container{first}, agent...), err
}

func copyMemory(to, from corev1.ResourceRequirements) {
	copyIn := func(to, from corev1.ResourceList) {
		delete(to, corev1.ResourceMemory)
		if memory, ok := from[corev1.ResourceMemory]; ok && to != nil {
			to[corev1.ResourceMemory] = memory
		}
	}
	copyIn(to.Requests, from.Requests)
	copyIn(to.Limits, from.Limits)
}

// mayHaveRules reports whether the pod has rules, links or routes, or can get some by an edit of a profile. Its sysctls
// must then be written in one apply with them, or it would forward packets before the filter is there.
func (d *byContainers) mayHaveRules() bool { return d.hasRulesOrRoutes() || d.followsProfiles() }

func (d *byContainers) followsProfiles() bool {
	return d.plan.Reconcile && d.plan.Sources[0].Kind != profile.Annotations
}

// server is where the pod's agent finds the server, or nil.
func (d *byContainers) server() *payload.Server {
	if !d.plan.Reconcile {
		return nil
	}
	return d.namespace.Server
}

func (d *byContainers) sysctlContainer() (corev1.Container, error) {
	p, err := d.sysctlPayload()
	if err != nil {
		return corev1.Container{}, err
	}
	c, err := d.container(payload.SysctlContainer, "sysctl", p)
	if err != nil {
		return c, err
	}
	c.SecurityContext = privilegedContext()
	c.Resources, err = d.resourcesFor(runsOnce, setupCPU, d.memoryFor(nil))
	return c, err
}

func (d *byContainers) setupContainer() (corev1.Container, error) {
	c, err := d.networkContainer(payload.SetupContainer, "apply")
	if err != nil {
		return c, err
	}
	if len(d.privileged) > 0 {
		c.SecurityContext = privilegedContext()
	}
	c.Resources, err = d.resourcesFor(runsOnce, setupCPU, d.memoryFor(d.plan.Sources))
	d.askForTunDevices(&c)
	return c, err
}

func (d *byContainers) agentContainer() (corev1.Container, error) {
	d.NeedsServer = d.server() == nil && len(d.plan.Services()) > 0
	if d.namespace.ServesAgents && (d.NeedsServer || d.server() == nil && d.followsProfiles()) {
		return corev1.Container{}, ErrNoServer
	}
	c, err := d.networkContainer(payload.AgentContainer, "run")
	if err != nil {
		return c, err
	}
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// The kubelet starts no later container until the hook returns. A startup probe would cost a second more.
	c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"netsetup", "wait"}}}}
	if d.server() != nil {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: payload.TokenVolume, MountPath: payload.TokenDir, ReadOnly: true})
	}
	c.Resources, err = d.resourcesFor(sidecar, d.agentCPU(), d.memoryFor(d.plan.Sources))
	d.askForTunDevices(&c)
	return c, err
}

// networkContainer is what the setup container and the agent have in common. A setup container ahead of an agent gets
// the server too, since the first apply is the one that finds the way there.
func (d *byContainers) networkContainer(name, command string) (corev1.Container, error) {
	c, err := d.container(name, command, payload.Payload{
		Sources: d.sources, ProbePorts: d.pod.probePorts(), Nameservers: d.policy.ExtraNameservers, NodeSysctls: d.nodeSysctls(),
		ProbeSources: d.policy.ProbeSources, ClusterDomain: d.clusterDomain(), Services: d.services, Server: d.server(),
	})
	c.SecurityContext = confinedContext(d.capabilities())
	if d.getsEdits() {
		prepareForEdits(&c)
	}
	if d.sharesTun() {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: payload.TunVolume, MountPath: payload.TunDir})
	}
	return c, err
}

func (d *byContainers) clusterDomain() string {
	if d.policy.ClusterDomain == payload.DefaultClusterDomain {
		return ""
	}
	return d.policy.ClusterDomain
}

// container is what all of ours have in common.
func (d *byContainers) container(name, command string, p payload.Payload) (corev1.Container, error) {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
	}
	c := corev1.Container{
		Name:            name,
		Image:           d.policy.Image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"netsetup", command},
		Env: []corev1.EnvVar{
			{Name: payload.ModeEnv, Value: string(d.mode)},
			field(payload.PodIPsEnv, "status.podIPs"),
			field(payload.HostIPsEnv, "status.hostIPs"),
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: payload.StateVolume, MountPath: payload.StateDir},
			{Name: payload.StateVolume, MountPath: apiTokenDir, ReadOnly: true},
		},
		TerminationMessagePath:   corev1.TerminationMessagePathDefault,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	variables, err := p.Env()
	for _, v := range variables {
		c.Env = append(c.Env, corev1.EnvVar{Name: v.Name, Value: v.Value})
	}
	return c, err
}

func (d *byContainers) noteNetworkNeeds() {
	for _, source := range d.plan.Sources {
		s := source.Spec
		keys := []annotation.Key{annotation.Masquerade, annotation.EgressDeny, annotation.EgressAllow, annotation.Routes}
		reconciles := d.plan.Reconcile && s.Reconcile != nil && *s.Reconcile
		if reconciles {
			keys = append(keys, annotation.Reconcile)
		}
		alone := profile.Plan{Sources: []profile.Source{source}}
		if reconciles || alone.HasRules() || len(s.Links)+len(s.Routes)+len(s.RouteRules) > 0 {
			d.need(source, "a container with NET_ADMIN", keys...)
		}
	}
}

// tokenFor is the volume with the token by which the agent proves to the server which pod it is.
func tokenFor(server *payload.Server) volume {
	token := corev1.ServiceAccountTokenProjection{
		Audience: payload.Audience(server.Host), ExpirationSeconds: new(int64(payload.TokenSeconds)), Path: payload.TokenFile,
	}
	return volume{Name: payload.TokenVolume, Projected: &corev1.ProjectedVolumeSource{
		Sources:     []corev1.VolumeProjection{{ServiceAccountToken: &token}},
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
	}}
}

// inMemory is an emptyDir that never reaches a disk, and on which, unlike on some nodes' disks, device nodes work.
func inMemory(name string) volume {
	return volume{Name: name, EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
}
