package ruleset

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/wire/denied"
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
	// Audit lets every other name out too.
	Audit bool
}

// Filter names the filter.
func (l Listed) Filter() denied.Filter {
	return denied.Filter{Direction: Egress.Direction(), Source: l.Source, Audit: l.Audit}
}

func (l Listed) covers(name string) bool {
	return slices.ContainsFunc(l.Names, func(host profile.Host) bool { return host.Covers(name) })
}

// BeginsWithListed reports whether a name is a listed one with more labels after it, as a search list makes.
func (l Listed) BeginsWithListed(name string) bool {
	for end := range len(name) {
		if name[end] == '.' && l.covers(name[:end]) {
			return true
		}
	}
	return false
}

// Audits reports whether some filter only audits its look-ups.
func (l Lookups) Audits() bool {
	return slices.ContainsFunc(l.Filters, func(f Listed) bool { return f.Audit })
}

// Enforces reports whether any query can be refused.
func (l Lookups) Enforces() bool {
	return slices.ContainsFunc(l.Filters, func(f Listed) bool { return !f.Audit })
}

// Objections gives the filters that do not list a name, up to the first that is enforced. learned tells of the pod's
// addresses by name.
func (l Lookups) Objections(name string, learned func(netip.Addr) bool) (filters []Listed, refused bool) {
	if domain := l.ClusterDomain; domain != "" && (name == domain || strings.HasSuffix(name, "."+domain)) {
		return nil, false
	}
	if addr, ok := reversed(name); ok && (IsPrivate(addr) || learned(addr)) {
		return nil, false
	}
	for _, filter := range l.Filters {
		if !filter.covers(name) {
			filters = append(filters, filter)
			if !filter.Audit {
				return filters, true
			}
		}
	}
	return filters, false
}

// RefusedBy names the source that keeps a query in the pod, or is empty.
func (l Lookups) RefusedBy(name string, learned func(netip.Addr) bool) (source string) {
	if filters, refused := l.Objections(name, learned); refused {
		return filters[len(filters)-1].Source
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
