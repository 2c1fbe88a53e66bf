package inject

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// setSysctls leaves the safe sysctls to the kubelet, and keeps the others for a privileged container.
func (d *byContainers) setSysctls(wanted []wantedSysctl) error {
	var safe []corev1.Sysctl
	var byKubelet []profile.Setting
	for _, s := range wanted {
		switch {
		case s.inPod && s.Optional:
		case s.inPod:
			byKubelet = append(byKubelet, s.Setting)
		case !s.Optional && d.namespace.Cluster.isSafe(s.Name): // the kubelet knows no optional
			safe = append(safe, forKubelet(s.Setting))
			byKubelet = append(byKubelet, s.Setting)
		default:
			if err := d.keepForContainer(s.Setting); err != nil {
				return err
			}
		}
	}
	if len(byKubelet) > 0 {
		if err := d.checkRuntime(byKubelet[0]); err != nil {
			return err
		}
	}
	if len(safe) > 0 && d.pod.SecurityContext == nil {
		d.patch.add("/spec/securityContext", corev1.PodSecurityContext{Sysctls: safe})
	} else {
		extend(&d.patch, sysctlsPath, len(d.pod.sysctls()), safe...)
	}
	return nil
}

func (d *byContainers) keepForContainer(s profile.Setting) error {
	key := string(s.Name)
	if since, safe := sysctlkey.SafeSince(s.Name); safe && !s.Optional {
		key += fmt.Sprintf(" (safe from Kubernetes %s, but %s)", since, d.namespace.Cluster.whyOlder())
	}
	switch {
	case s.From.Required:
	case d.underRequired() && !s.Optional:
		return d.blameSysctl(s, "%s takes a privileged container, and only the required profile may ask for one: remove it", key)
	case d.underRequired():
		return d.blameSysctl(s, "%s is optional, which takes a privileged container, and only the required profile may ask for one: remove optional", s.Name)
	case !d.policy.PrivilegedNamespaces.Match(d.namespace.Name):
		return d.blameSysctl(s, "%s takes a privileged container, which the namespace %s may not have: remove it, or ask an admin about --allow-privileged-namespaces",
			key, d.namespace.Name)
	}
	d.privileged = append(d.privileged, s)
	d.need(s.From, "a privileged container to set "+key, d.keyOf(s))
	return nil
}

// checkRuntime refuses a sysctl that is left to the kubelet, under a runtime that is known to ignore it.
// For gVisor see https://github.com/google/gvisor/issues/10790.
func (d *byContainers) checkRuntime(s profile.Setting) error {
	class := d.pod.RuntimeClassName
	if class == "" {
		return nil
	}
	isGVisor := namesGVisor(class)
	if lookUp := d.namespace.Cluster.RuntimeHandler; !isGVisor && lookUp != nil {
		handler, err := lookUp(class)
		if err != nil {
			return err
		}
		isGVisor = namesGVisor(handler)
	}
	if !isGVisor {
		return nil
	}
	return d.blameSysctl(s, "%s would not be set, since the RuntimeClass %s runs the pod in gVisor, which ignores securityContext.sysctls: remove it, or use another RuntimeClass",
		s.Name, class)
}

// namesGVisor knows gVisor by its own name and that of its program, also in a name such as runsc-kvm.
func namesGVisor(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool { return word == "gvisor" || word == "runsc" })
}

// sysctlPayload holds only what the sysctl container acts on, so that it reads little and a long address list
// is not in the pod twice.
func (d *byContainers) sysctlPayload() (payload.Payload, error) {
	p := payload.Payload{NodeSysctls: d.nodeSysctls()}
	for i, source := range d.plan.Sources {
		if len(source.Spec.Sysctls)+len(source.Spec.Forwarding)+len(source.Spec.Links) == 0 {
			continue
		}
		source.Spec = &profile.Spec{Sysctls: source.Spec.Sysctls, Forwarding: source.Spec.Forwarding, Links: source.Spec.Links}
		encoded, err := payload.Encode(source, d.sources[i].Revision)
		if err != nil {
			return p, err
		}
		p.Sources = append(p.Sources, encoded)
	}
	return p, nil
}

// nodeSysctls lists the node-wide keys that the pod sets, all of which the admin allows.
func (d *byContainers) nodeSysctls() (keys []profile.SysctlName) {
	for _, s := range d.plan.Sysctls {
		if sysctlkey.NodeWide(s.Name) {
			keys = append(keys, s.Name)
		}
	}
	return keys
}
