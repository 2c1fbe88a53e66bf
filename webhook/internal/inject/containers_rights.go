package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// baseContext overrides what the pod may set for the app. It and the two contexts below also spell out each field for
// which another webhook's default could contradict the rest: the API server refuses a container that is privileged and
// has allowPrivilegeEscalation: false, or has an unmasked /proc outside a user namespace.
func baseContext() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsUser:              new(int64(0)),
		RunAsGroup:             new(int64(0)),
		RunAsNonRoot:           new(false),
		ReadOnlyRootFilesystem: new(true),
		ProcMount:              new(corev1.DefaultProcMount),
	}
}

// privilegedContext is for a container that writes sysctls: a runtime mounts /proc/sys read-only for any other.
func privilegedContext() *corev1.SecurityContext {
	c := baseContext()
	c.Privileged = new(true)
	c.AllowPrivilegeEscalation = new(true)
	c.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	return c
}

func confinedContext(capabilities []corev1.Capability) *corev1.SecurityContext {
	c := baseContext()
	c.Privileged = new(false)
	c.AllowPrivilegeEscalation = new(false)
	c.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	c.Capabilities = &corev1.Capabilities{Add: capabilities, Drop: []corev1.Capability{all}}
	return c
}

func isPrivileged(c *corev1.SecurityContext) bool { return c.Privileged != nil && *c.Privileged }

func (d *byContainers) capabilities() []corev1.Capability {
	capabilities := []corev1.Capability{netAdmin}
	// Legacy iptables talks to the kernel through a raw socket. So does either variant about the ipsets in which an agent
	// records denials, and the agent itself to answer a query that may not leave. An announcement is a raw packet too.
	announces := slices.ContainsFunc(d.plan.Links, func(l profile.Link) bool { return l.Announce })
	mayUseLegacy := d.mode != profile.ModeNFTables && d.mode != profile.ModeIPTablesNFT
	if mayUseLegacy && d.plan.HasRules() || d.mode != profile.ModeNFTables && d.plan.Reconcile || d.plan.NeedsAgent() || announces {
		capabilities = append(capabilities, netRaw)
	}
	if d.sharesTun() {
		capabilities = append(capabilities, mknod)
	}
	return capabilities
}
