package profile

import "slices"

// Kind says what sort of thing a Spec came from.
type Kind string

// The kinds of source.
const (
	NetProfile        Kind = "NetProfile"
	ClusterNetProfile Kind = "ClusterNetProfile"
	Annotations       Kind = "Annotations"
)

// Source is a Spec and where it came from.
type Source struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"` // empty for Annotations
	// Required marks a profile that the pod's namespace imposes, or that selects the pod.
	Required bool  `json:"required,omitempty"`
	Spec     *Spec `json:"spec,omitempty"`
}

// String names the source as the profile annotation does: NAME or
// cluster/NAME. The annotations themselves are pod/annotations.
func (s Source) String() string {
	switch s.Kind {
	case Annotations:
		return "pod/annotations"
	case ClusterNetProfile:
		return "cluster/" + s.Name
	default:
		return s.Name
	}
}

// Plan is what all of a pod's sources ask for together. Merge makes it.
type Plan struct {
	FirewallMode    FirewallMode // empty if no source names one
	Reconcile       bool         // also where a source takes the agent without saying so
	NetAdmin        []ContainerName
	FirewallModeEnv []ModeEnv
	Sysctls         []Setting // forwarding too; in the order to write them
	Links           []Link
	Routes          []Route     // each with its Table
	RouteRules      []RouteRule // each with its Priority

	// Sources holds the firewall's rules: the required profiles, the other
	// profiles as they were given, and last the annotations. Each source's filter
	// is a filter of its own; their other rule lists join in this order.
	Sources []Source

	// Overruled says which wishes gave way to the required profile's.
	Overruled []string
}

// Setting is a sysctl that a Plan writes.
type Setting struct {
	Sysctl
	// From is the source that asked for it.
	From Source
	// Forwarding is the entry of Spec.Forwarding that it stands for, if any. Under
	// ForwardAll it is written only if the pod has an address of the key's family.
	Forwarding Forwarding
}

// HasRules reports whether the plan needs a firewall backend.
func (p *Plan) HasRules() bool {
	for _, source := range p.Sources {
		s := source.Spec
		if s.Filter != (Filters{}) {
			return true
		}
		for range s.Matches() {
			return true
		}
	}
	return false
}

// DeclinesReconcile reports whether reconcile is set to false, and not merely left out. Beside required profiles
// only those have a say.
func (p *Plan) DeclinesReconcile() bool {
	deciding := p.Required()
	if len(deciding) == 0 {
		deciding = p.Sources
	}
	return !p.Reconcile && slices.ContainsFunc(deciding, func(s Source) bool { return s.Spec.Reconcile != nil })
}

// Required gives those of the sources that are required.
func (p *Plan) Required() []Source {
	if i := slices.IndexFunc(p.Sources, func(s Source) bool { return !s.Required }); i >= 0 {
		return p.Sources[:i]
	}
	return p.Sources
}
