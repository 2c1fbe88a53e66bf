package inject

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

// checkImages refuses, under a required profile, a container that has our name and somebody else's program.
func (d *byContainers) checkImages() error {
	for _, c := range d.pod.InitContainers {
		if c.whole != nil && d.underRequired() && !d.policy.isOurRepository(c.Image) {
			return inContainer(c.Name).Saying("container %s has the image %s, but under a required profile it must have %s: "+
				"leave the container out, or, if another webhook moved the image, ask an admin to name it with --image-mirror",
				c.Name, c.Image, d.policy.Image)
		}
	}
	return nil
}

// adopt takes over from a container that is already there what other admission plugins set between our passes.
func (d *byContainers) adopt(wanted, present *corev1.Container) {
	if d.keepsImage(wanted, present) {
		wanted.Image = present.Image
	}
	if present.ImagePullPolicy != "" {
		wanted.ImagePullPolicy = present.ImagePullPolicy
	}
	// A tenant who could starve the agent could keep a required profile's later edits from the pod.
	starved := d.underRequired() && !d.final && hasLowerLimit(present, wanted)
	tooLarge := !d.final && (d.outgrowsPod(present) || pinsCPUs(present, wanted))
	if len(present.Resources.Limits)+len(present.Resources.Requests) > 0 && !starved && !tooLarge {
		devices := wanted.Resources.Limits
		maps.DeleteFunc(devices, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name == corev1.ResourceCPU || name == corev1.ResourceMemory
		})
		wanted.Resources = corev1.ResourceRequirements{Requests: present.Resources.Requests, Limits: corev1.ResourceList{}}
		maps.Copy(wanted.Resources.Limits, devices)
		maps.Copy(wanted.Resources.Limits, present.Resources.Limits)
	}
	wanted.ResizePolicy = present.ResizePolicy
}

// hasLowerLimit reports whether c may use less CPU or memory than other. No limit is the highest.
func hasLowerLimit(c, other *corev1.Container) bool {
	return slices.ContainsFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		limit, limited := c.Resources.Limits[name]
		otherLimit, otherLimited := other.Resources.Limits[name]
		return limited && (!otherLimited || limit.Cmp(otherLimit) < 0)
	})
}

func (d *byContainers) keepsImage(wanted, present *corev1.Container) bool {
	switch {
	case d.policy.isOurImage(present.Image):
		return true
	case d.underRequired():
		// A tenant may not pick an older release. But in a rolling upgrade the replica that checks the final pod can
		// be of another release than the one that set the image a moment before.
		return d.final
	default:
		return present.Image != "" && hasRights(present, wanted)
	}
}

// hasRights reports whether present has all the rights of wanted already, so that its image gains none from us.
func hasRights(present, wanted *corev1.Container) bool {
	has := present.SecurityContext
	wants := wanted.SecurityContext
	switch {
	case has == nil || !equality.Semantic.DeepEqual(has.RunAsUser, wants.RunAsUser):
		return false
	case isPrivileged(wants) && !isPrivileged(has):
		return false
	case wants.Capabilities != nil && (has.Capabilities == nil || !covers(has.Capabilities.Add, wants.Capabilities.Add) ||
		slices.ContainsFunc(wants.Capabilities.Add, func(c corev1.Capability) bool { return names(has.Capabilities.Drop, c) })):
		return false
	}
	return covers(present.VolumeMounts, wanted.VolumeMounts)
}

func covers[T any](list, part []T) bool {
	for _, entry := range part {
		if !slices.ContainsFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(entry, other) }) {
			return false
		}
	}
	return true
}
