// Package allowlist holds what an install allows its pods. The webhook and the node daemon both enforce it.
package allowlist

import (
	"net/netip"
	"path"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Lists are the install's flags, parsed.
type Lists struct {
	// Namespaces may use podplumb, and PrivilegedNamespaces may set the sysctls that take privilege.
	Namespaces, PrivilegedNamespaces Patterns
	// NodeSysctls are the node-wide keys that pods may raise.
	NodeSysctls []profile.SysctlName
	// ExtraNameservers are added to $nameservers.
	ExtraNameservers []netip.Prefix
	// ClusterDomain may be looked up under every filter. It is empty for the default.
	ClusterDomain string
	// ProbeSources are where the kubelet's probes come from, beside what a pod finds out.
	ProbeSources []netip.Prefix
}

// Patterns selects namespaces by name, with * and ? as wildcards. Without any pattern it selects all.
type Patterns []string

// Match reports whether the namespace is selected.
func (p Patterns) Match(namespace string) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace) // the pattern was checked with the flags
		return matched
	})
}
