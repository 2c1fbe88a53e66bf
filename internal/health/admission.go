package health

import (
	"fmt"
	"slices"

	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Confinement is what Pod Security forbids in a namespace. The zero value forbids nothing.
type Confinement struct {
	// Level is baseline or restricted, both of which forbid our containers.
	Level string
	// byNode says that the namespace's pods need none of those, unless they ask for more than is granted.
	byNode  bool
	granted grant.Level
}

// ConfinementOf gives the confinement of a namespace with these labels, whose install has the given delivery.
func ConfinementOf(labels map[string]string, by delivery.Kind) Confinement {
	level := podsecurity.Level(labels[podsecurity.EnforceLevelLabel])
	if level != podsecurity.LevelBaseline && level != podsecurity.LevelRestricted {
		return Confinement{}
	}
	return Confinement{Level: string(level), byNode: by == delivery.Node, granted: grant.Of(labels)}
}

// DeliveryOf gives the delivery of the install that has written one of a namespace's reports. It is a setting and no
// sign of life, so a report that has expired counts too.
func DeliveryOf(reports []*NamespaceReport) delivery.Kind {
	if slices.ContainsFunc(reports, func(r *NamespaceReport) bool { return r.Delivery == delivery.Node }) {
		return delivery.Node
	}
	return delivery.Containers
}

// Forbids reports whether a pod with this profile is refused. The outline is needed only if there is a Level.
func (c Confinement) Forbids(o *Outline) bool {
	if c.Level == "" {
		return false
	}
	if c.byNode {
		return len(o.NetAdmin) > 0 || o.level() > c.granted
	}
	takesContainer := func(s profile.Sysctl) bool { return s.Optional || !sysctlkey.Safe(s.Name) }
	return o.Network || o.Reconcile != nil && *o.Reconcile || len(o.NetAdmin) > 0 || slices.ContainsFunc(o.Sysctls, takesContainer)
}

// Fix gives the label that would make the namespace take a profile that c Forbids.
func (c Confinement) Fix(o *Outline) string {
	if c.byNode && len(o.NetAdmin) == 0 {
		return o.level().Label()
	}
	return podsecurity.EnforceLevelLabel + "=privileged"
}

// Closed says why no pod can be created in a namespace with these labels, and gives the fix. required is the
// profile that they require, with its Outline if they have a Confinement. It returns "" for an open namespace.
func Closed(labels map[string]string, required Profile, by delivery.Kind) string {
	name, requires := labels[annotation.RequireLabel]
	switch {
	case !requires:
		return ""
	case name == "":
		return fmt.Sprintf("its label %s is empty: set it to a ClusterNetProfile's name", annotation.RequireLabel)
	case required.Missing:
		return fmt.Sprintf("its required profile %s does not exist: create that ClusterNetProfile, or correct the label %s", name, annotation.RequireLabel)
	}
	return Unfit(labels, name, required, by)
}

// Unfit is Closed for the pods of which an existing profile is required.
func Unfit(labels map[string]string, name string, required Profile, by delivery.Kind) string {
	confinement := ConfinementOf(labels, by)
	confinement.granted = grant.All // what an admin requires is not limited
	if required.Invalid {
		return fmt.Sprintf("its required profile %s is not valid: podplumb check shows the mistake", name)
	}
	if required.Outline == nil || !confinement.Forbids(required.Outline) {
		return ""
	}
	otherwise := "install with --delivery node"
	if len(required.Outline.NetAdmin) > 0 { // a container's own capability, under either delivery
		otherwise = "do without the profile's netAdmin, under --delivery node"
	}
	return fmt.Sprintf("it enforces Pod Security %s, which forbids what its required profile %s needs: label it %s, or %s",
		confinement.Level, name, confinement.Fix(required.Outline), otherwise)
}
