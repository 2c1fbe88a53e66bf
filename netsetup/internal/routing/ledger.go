//go:build linux

package routing

import (
	"net/netip"
	"slices"
)

// Ledger records the changes that the kernel cannot mark as ours. The caller
// keeps it from one run to the next. Its maps are by the names of links.
type Ledger struct {
	// Addresses are those that we added.
	Addresses []LinkAddress `json:"addresses,omitempty"`
	// MTUs, Masters and Offloads hold the former values of what we changed.
	MTUs     map[string]int             `json:"mtus,omitempty"`
	Masters  map[string]string          `json:"masters,omitempty"`
	Offloads map[string]map[string]bool `json:"offloads,omitempty"`
	// Shaped has the links that we gave a qdisc.
	Shaped map[string]bool `json:"shaped,omitempty"`
	// Announced holds the addresses of which a link's neighbours have been told.
	Announced map[string][]netip.Addr `json:"announced,omitempty"`
}

// Empty reports whether there is nothing to put back.
func (l *Ledger) Empty() bool {
	return len(l.Addresses)+len(l.MTUs)+len(l.Masters)+len(l.Offloads)+len(l.Shaped) == 0
}

func (l *Ledger) forget(link string) {
	delete(l.MTUs, link)
	delete(l.Masters, link)
	delete(l.Offloads, link)
	delete(l.Shaped, link)
	delete(l.Announced, link)
}

// keepFirst notes a value unless one is there, which is then the one from before our first change.
func keepFirst[V any](values *map[string]V, key string, value V) {
	if *values == nil {
		*values = map[string]V{}
	}
	if _, known := (*values)[key]; !known {
		(*values)[key] = value
	}
}

// Recorded gives c without what the ledger lacks, and reports whether a repair of c leaves the ledger as it is.
func (l *Ledger) Recorded(c Config) (recorded Config, whole bool) {
	whole = true
	c.Links = slices.Clone(c.Links)
	for i, link := range c.Links {
		kept := &c.Links[i]
		kept.Addresses = slices.DeleteFunc(slices.Clone(link.Addresses), func(p netip.Prefix) bool {
			return !slices.Contains(l.Addresses, LinkAddress{link.Name, p})
		})
		if _, known := l.MTUs[link.Name]; !known {
			kept.MTU = 0
		}
		if _, known := l.Masters[link.Name]; !known {
			kept.Master = ""
		}
		if l.Offloads[link.Name] == nil {
			kept.Offloads = nil
		}
		if !l.Shaped[link.Name] {
			kept.Shape = nil
		}
		whole = whole && kept.MTU == link.MTU && len(kept.Addresses) == len(link.Addresses) && !link.hasSettings()
	}
	return c, whole
}
