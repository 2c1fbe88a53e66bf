package ruleset

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Lookups says which queries the agent lets out of the Queries stage.
type Lookups struct {
	// ClusterDomain passes every filter, with the names below it.
	ClusterDomain string
	// Filters must each list a name.
	Filters []Listed
}

// Listed are the names that one source's filter lets the pod look up.
type Listed struct {
	Source string
	Names  []profile.Host
}

// RefusedBy names the first source that keeps a query in the pod, or is empty. learned tells of the pod's addresses by name.
func (l Lookups) RefusedBy(name string, learned func(netip.Addr) bool) (source string) {
	if domain := l.ClusterDomain; domain != "" && (name == domain || strings.HasSuffix(name, "."+domain)) {
		return ""
	}
	if addr, ok := reversed(name); ok && (IsPrivate(addr) || learned(addr)) {
		return ""
	}
	for _, filter := range l.Filters {
		if !slices.ContainsFunc(filter.Names, func(host profile.Host) bool { return host.Covers(name) }) {
			return filter.Source
		}
	}
	return ""
}

// reversed gives the address that a reverse look-up asks about.
func reversed(name string) (netip.Addr, bool) {
	labels, ipv4 := strings.CutSuffix(name, ".in-addr.arpa")
	labels, ipv6 := strings.CutSuffix(labels, ".ip6.arpa")
	if ipv4 == ipv6 {
		return netip.Addr{}, false
	}
	parts := strings.Split(labels, ".")
	slices.Reverse(parts)
	text := strings.Join(parts, ".")
	if ipv6 {
		if len(parts) != 32 || slices.ContainsFunc(parts, func(part string) bool { return len(part) != 1 }) {
			return netip.Addr{}, false
		}
		var groups []string
		for nibbles := range slices.Chunk(parts, 4) {
			groups = append(groups, strings.Join(nibbles, ""))
		}
		text = strings.Join(groups, ":")
	}
	addr, err := netip.ParseAddr(text)
	return addr, err == nil && addr.Is4() == ipv4
}
