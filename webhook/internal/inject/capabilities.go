package inject

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/suggest"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	netAdmin corev1.Capability = "NET_ADMIN"
	netRaw   corev1.Capability = "NET_RAW"
	mknod    corev1.Capability = "MKNOD"
	all      corev1.Capability = "ALL"
)

// patchTheirs patches the pod's own containers. It runs before any is added, while their indexes are those of the request.
func (d *decision) patchTheirs(via deliverer) error {
	if err := d.checkNetAdminNames(); err != nil {
		return err
	}
	for i, c := range d.pod.theirs() {
		at := c.path(i)
		if err := checkApart(c); err != nil {
			return err
		}
		var change corev1.Capabilities
		i := slices.IndexFunc(d.plan.Sources, c.isNetAdminOf)
		if i >= 0 {
			var err error
			if change.Add, err = d.netAdminFor(c, d.plan.Sources[i]); err != nil {
				return err
			}
			if err := d.passMode(at, c); err != nil {
				return err
			}
			d.need(d.plan.Sources[i], "NET_ADMIN on container "+c.Name, annotation.NetAdmin)
		}
		if d.guardsEgress() {
			change.Drop = d.netRawFor(c, i >= 0 || names(c.capabilities().Add, netAdmin))
		}
		d.patch.changeCapabilities(at, c, change)
		if err := via.mount(at, c); err != nil {
			return err
		}
	}
	return nil
}

func (c *container) isNetAdminOf(source profile.Source) bool {
	return slices.Contains(source.Spec.NetAdmin, profile.AllContainers) || slices.Contains(source.Spec.NetAdmin, profile.ContainerName(c.Name))
}

// guardsEgress reports whether the pod has an egress filter. A required profile may gain one while the pod runs.
func (d *decision) guardsEgress() bool {
	return slices.ContainsFunc(d.plan.Sources, func(s profile.Source) bool { return s.Required || s.Spec.Filter.Egress != nil })
}

// checkApart refuses a container that takes a name or a volume that is only for ours.
func checkApart(c *container) error {
	if isOurs(c.Name) {
		return inContainer(c.Name).Saying("the container name %s is reserved for podplumb's own init container: rename yours", c.Name)
	}
	for _, m := range c.VolumeMounts {
		if slices.Contains(privateVolumes, m.Name) {
			return inContainer(c.Name).Saying("container %s mounts the volume %s, which is only for podplumb's containers: remove the mount", c.Name, m.Name)
		}
	}
	return nil
}

func (d *decision) checkNetAdminNames() error {
	var names []profile.ContainerName
	for _, c := range d.pod.theirs() {
		names = append(names, profile.ContainerName(c.Name))
	}
	for _, source := range d.plan.Sources {
		for _, name := range source.Spec.NetAdmin {
			if name != profile.AllContainers && !slices.Contains(names, name) {
				return d.blame(source, annotation.NetAdmin, string(name), "the pod has no container %q: use %s", name, suggest.OneOf(append(names, profile.AllContainers)))
			}
		}
	}
	return nil
}

// netAdminFor returns what the container has yet to add.
func (d *decision) netAdminFor(c *container, source profile.Source) ([]corev1.Capability, error) {
	if source.Required && !d.policy.trusts(c.Name, c.Image) {
		return nil, errors.Errorf("the required profile %s gives container %s NET_ADMIN, with which it could undo that profile: "+
			"ask an admin to remove netAdmin, or to name the container with --trust-container", source, c.Name)
	}
	has := c.capabilities()
	if names(has.Drop, netAdmin) {
		return nil, inContainer(c.Name).Saying("container %s is to get NET_ADMIN but drops it by name, and a drop wins: remove it from capabilities.drop", c.Name)
	}
	if d.pod.runsAsNonRoot(c) {
		d.warnAt(inContainer(c.Name), "container %s does not run as root, so NET_ADMIN is not effective unless its program has that file capability", c.Name)
	}
	if slices.Contains(has.Add, netAdmin) {
		return nil, nil
	}
	return []corev1.Capability{netAdmin}, nil
}

// netRawFor returns what the container has yet to drop, since raw sockets get past netfilter.
func (d *decision) netRawFor(c *container, hasNetAdmin bool) []corev1.Capability {
	switch {
	case d.policy.trusts(c.Name, c.Image):
	case c.SecurityContext != nil && c.SecurityContext.Privileged:
		d.warnAt(inContainer(c.Name), "container %s is privileged, so it can get past the egress filter", c.Name)
	case hasNetAdmin: // it can remove the filter anyway, and legacy iptables needs a raw socket
	case names(c.capabilities().Add, netRaw):
		d.warnAt(inContainer(c.Name), "container %s asks for NET_RAW, with which it can get past the egress filter", c.Name)
	case !c.dropsNetRaw():
		return []corev1.Capability{netRaw}
	}
	return nil
}

// passMode gives a container the firewall mode, under each name that it does not set itself.
func (d *decision) passMode(at string, c *container) error {
	type named struct {
		Name string `json:"name"`
	}
	var own []named
	if len(c.Env) > 0 {
		if err := json.Unmarshal(c.Env, &own); err != nil {
			return errors.Wrapf(err, "reading the env of container %s", c.Name)
		}
	}
	missing := slices.DeleteFunc(slices.Clone(d.modeEnv), func(v corev1.EnvVar) bool { return slices.Contains(own, named{v.Name}) })
	extend(&d.patch, at+"/env", len(own), missing...)
	return nil
}

// resolveModeEnv works out the variables that tell the net-admin containers the firewall mode.
func (d *decision) resolveModeEnv() error {
	d.modeEnv = []corev1.EnvVar{{Name: payload.ModeEnv, Value: string(d.mode)}}
	for _, variable := range d.plan.FirewallModeEnv {
		value, err := variable.ValueFor(d.mode)
		if err != nil {
			return errors.Wrap(err, "firewallModeEnv")
		}
		d.modeEnv = append(d.modeEnv, corev1.EnvVar{Name: string(variable.Name), Value: string(value)})
	}
	return nil
}

func (p *patch) changeCapabilities(at string, c *container, change corev1.Capabilities) {
	at += "/securityContext"
	switch {
	case len(change.Add)+len(change.Drop) == 0:
	case c.SecurityContext == nil:
		p.add(at, corev1.SecurityContext{Capabilities: &change})
	case c.SecurityContext.Capabilities == nil:
		p.add(at+"/capabilities", change)
	default:
		extend(p, at+"/capabilities/add", len(c.capabilities().Add), change.Add...)
		extend(p, at+"/capabilities/drop", len(c.capabilities().Drop), change.Drop...)
	}
}

func (c *container) capabilities() corev1.Capabilities {
	if c.SecurityContext == nil || c.SecurityContext.Capabilities == nil {
		return corev1.Capabilities{}
	}
	return *c.SecurityContext.Capabilities
}

// dropsNetRaw counts only the spellings that each runtime honours.
func (c *container) dropsNetRaw() bool {
	drop := c.capabilities().Drop
	return slices.Contains(drop, netRaw) || slices.Contains(drop, all)
}

// names reports whether the list has the capability in any spelling that some runtime honours.
func names(list []corev1.Capability, capability corev1.Capability) bool {
	return slices.ContainsFunc(list, func(entry corev1.Capability) bool {
		return strings.TrimPrefix(strings.ToUpper(string(entry)), "CAP_") == string(capability)
	})
}

// mountsAt reports whether the container mounts something at dir or below it.
func (c *container) mountsAt(dir string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m mount) bool { return strings.HasPrefix(path.Clean(m.MountPath)+"/", dir+"/") })
}
