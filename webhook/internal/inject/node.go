package inject

import (
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// byNode delivers by the daemon on the pod's node. The pod gets one volume, the gate, which carries its sources and
// keeps each container that mounts it from being created until they are in force.
type byNode struct {
	*decision
	// level is the namespace's, if the pod asks for more than the default.
	level grant.Level
}

func (d *byNode) checkPod() error {
	for _, v := range d.pod.Volumes {
		if v.CSI != nil && v.CSI.Driver == d.policy.Driver && v.Name != payload.GateVolume {
			return errors.Errorf("the volume %s has the driver %s, which is only for the volume that podplumb adds: remove it", v.Name, v.CSI.Driver)
		}
	}
	return nil
}

// setSysctls leaves them all to the daemon, which can also repair and edit them.
func (d *byNode) setSysctls(wanted []wantedSysctl) error {
	for _, s := range wanted {
		if !s.From.Required && !sysctlkey.Safe(s.Name) && !d.policy.PrivilegedNamespaces.Match(d.namespace.Name) {
			return d.blameSysctl(s.Setting, "%s takes privilege, which the namespace %s may not use: remove it, or ask an admin about --allow-privileged-namespaces",
				s.Name, d.namespace.Name)
		}
	}
	return nil
}

func (d *byNode) mount(at string, c *container) error {
	dir := payload.GateDir
	if d.sharesTun() && !c.mountsAt(payload.TunDir) {
		dir = payload.TunGateDir
	}
	if slices.ContainsFunc(c.VolumeMounts, func(m mount) bool { return m.MountPath == dir && m.Name != payload.GateVolume }) {
		return inContainer(c.Name).Saying("container %s has a mount at %s, which podplumb needs for its own volume: move yours", c.Name, dir)
	}
	d.patch.setGateMount(at, c, dir)
	return nil
}

func (d *byNode) add() error {
	attributes, err := payload.NodeRequest{
		Sources: d.sources, Services: d.services, ProbePorts: d.pod.probePorts(), Mode: d.mode, Reconcile: !d.plan.DeclinesReconcile(),
		NoRawSockets: d.pod.dropsNetRaw() || d.guardsEgress(),
	}.Attributes()
	if err != nil {
		return err
	}
	gate := &corev1.CSIVolumeSource{Driver: d.policy.Driver, ReadOnly: new(true), VolumeAttributes: attributes}
	d.placeContainers(nil)
	d.placeVolumes([]volume{{Name: payload.GateVolume, CSI: gate}})
	if grant.GuardsSource(d.plan, d.level) && forwardsUnderOtherSources(d.plan) {
		d.warn("what the pod forwards cannot leave, since it keeps a source that is not the pod's, as do a gateway's replies to other pods: "+
			"masquerade the clients of a tun link, or ask an admin to label the namespace %s", grant.All.Label())
	}
	return nil
}

func (*byNode) uncounted() int { return 0 }

// forwardsUnderOtherSources is false for a VPN's server and for a port forwarder, whose packets to the cluster have the
// pod's own source in both directions.
func forwardsUnderOtherSources(plan *profile.Plan) bool {
	forwards := slices.ContainsFunc(plan.Sysctls, func(s profile.Setting) bool { return sysctlkey.Forwards(s.Name) && s.Value != "0" })
	masquerades := slices.ContainsFunc(plan.Sources, func(s profile.Source) bool { return len(s.Spec.SNAT) > 0 })
	forwardsPorts := slices.ContainsFunc(plan.Sources, func(s profile.Source) bool { return len(s.Spec.DNAT.Inbound) > 0 })
	hasTun := slices.ContainsFunc(plan.Links, func(l profile.Link) bool { return l.Type == profile.LinkTun })
	return forwards && (!masquerades || !forwardsPorts && !hasTun)
}

func (s *podSpec) dropsNetRaw() bool {
	for _, c := range s.theirs() {
		if !c.dropsNetRaw() {
			return false
		}
	}
	return true
}
