package inject

import (
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podplumb/podplumb/internal/annotation"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// apiTokenDir is where the ServiceAccount admission plugin mounts the pod's token into each container that has nothing
// there. Ours have no use for it. Taking the place keeps it from them, also where no webhook runs, and spares the API
// server a second call to us, since that plugin then changes nothing.
const apiTokenDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// ErrNoServer holds back a pod whose agent would never hear of an edit of its profiles.
var ErrNoServer = errors.New("podplumb cannot tell the pod's agent where to follow its profiles: if this lasts, `podplumb doctor` and the webhook's log say why")

// privateVolumes may be mounted only by our containers.
var privateVolumes = []string{payload.StateVolume, payload.TokenVolume}

// additions are the containers and volumes that a pod should have of ours.
type additions struct {
	containers []corev1.Container
	volumes    []volume
}

// wanted works out the additions. Each field that the API server would default is spelled out, so that the next
// pass finds what this one wrote.
func (d *decision) wanted() (additions, error) {
	var a additions
	if len(d.privileged) > 0 {
		if err := d.addSysctlContainer(&a); err != nil {
			return a, err
		}
	}
	if d.configuresNetwork() {
		if err := d.addNetworkContainer(&a); err != nil {
			return a, err
		}
	}
	if len(a.containers) > 0 {
		a.volumes = slices.Insert(a.volumes, 0, inMemory(payload.StateVolume))
	}
	return a, nil
}

func (d *decision) addSysctlContainer(a *additions) error {
	p, err := d.sysctlPayload()
	if err != nil {
		return err
	}
	c, err := d.container(payload.SysctlContainer, "sysctl", p)
	// A runtime mounts /proc/sys read-only for any container that is not privileged.
	c.SecurityContext.Privileged = new(true)
	c.Resources = d.pod.resourcesFor(setupCPU, memoryFor(nil), true, d.namespace.Limits)
	a.containers = append(a.containers, c)
	return err
}

// addNetworkContainer adds the setup container, or the agent in its place.
func (d *decision) addNetworkContainer(a *additions) error {
	p := payload.Payload{Sources: d.sources, ProbePorts: d.pod.probePorts(), Nameservers: d.policy.ExtraNameservers, NodeSysctls: d.nodeSysctls()}
	name, command, cpu := payload.SetupContainer, "apply", setupCPU
	if d.plan.Reconcile {
		name, command, cpu = payload.AgentContainer, "run", agentCPU
		p.Server = d.namespace.Server
		if p.Server == nil && d.namespace.ServesAgents && d.plan.Sources[0].Kind != profile.Annotations {
			return ErrNoServer
		}
	}
	c, err := d.container(name, command, p)
	if err != nil {
		return err
	}
	c.Resources = d.pod.resourcesFor(cpu, memoryFor(d.plan.Sources), !d.plan.Reconcile, d.namespace.Limits)
	c.SecurityContext.AllowPrivilegeEscalation = new(false)
	c.SecurityContext.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	c.SecurityContext.Capabilities = &corev1.Capabilities{Add: d.capabilities(), Drop: []corev1.Capability{all}}
	if d.plan.Reconcile {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		// The kubelet starts no later container until the hook returns. A startup probe would cost a second more.
		c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"netsetup", "wait"}}}}
	}
	if p.Server != nil {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: payload.TokenVolume, MountPath: payload.TokenDir, ReadOnly: true})
		a.volumes = append(a.volumes, tokenFor(p.Server))
	}
	if d.sharesTun() {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: payload.TunVolume, MountPath: payload.TunDir})
		a.volumes = append(a.volumes, inMemory(payload.TunVolume))
	}
	d.askForTunDevices(&c)
	d.noteNetworkNeeds()
	a.containers = append(a.containers, c)
	return nil
}

// container is what all of ours have in common.
func (d *decision) container(name, command string, p payload.Payload) (corev1.Container, error) {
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
		// Each of the first three overrides what the pod may set for the app.
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), RunAsNonRoot: new(false), ReadOnlyRootFilesystem: new(true),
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

func (d *decision) capabilities() []corev1.Capability {
	capabilities := []corev1.Capability{netAdmin}
	// Legacy iptables talks to the kernel through a raw socket. An agent may be sent its first rules later.
	mayUseLegacy := d.mode != profile.ModeNFTables && d.mode != profile.ModeIPTablesNFT
	if mayUseLegacy && (d.plan.HasRules() || d.plan.Reconcile) {
		capabilities = append(capabilities, netRaw)
	}
	if d.sharesTun() {
		capabilities = append(capabilities, mknod)
	}
	return capabilities
}

// sharesTun reports whether we make the tun device's node. A device plugin brings its own.
func (d *decision) sharesTun() bool {
	return slices.ContainsFunc(d.plan.Links, func(l profile.Link) bool { return l.Type == profile.LinkTun }) &&
		!slices.ContainsFunc(d.plan.Links, func(l profile.Link) bool { return l.Resource != "" })
}

func (d *decision) askForTunDevices(ours *corev1.Container) {
	for _, link := range d.plan.Links {
		if link.Resource == "" {
			continue
		}
		name := corev1.ResourceName(link.Resource)
		if ours.Resources.Limits == nil {
			ours.Resources.Limits = corev1.ResourceList{}
		}
		ours.Resources.Limits[name] = *resource.NewQuantity(1, resource.DecimalSI)
		if theirs := d.pod.survey(name); theirs.limit.IsZero() {
			d.warn("no container can open the link %s: add %s: 1 to the resources.limits of the one that needs it", link.Name, name)
		}
	}
}

func (d *decision) noteNetworkNeeds() {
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
