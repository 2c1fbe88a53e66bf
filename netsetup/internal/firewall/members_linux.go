package firewall

import (
	"net/netip"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/iptables"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nft"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Members reads and writes the members of the sets for hosts, by the sets' names. It takes no lock of the Firewall's,
// so that DNS does not wait for an apply. A set that does not exist gives ENOENT.
type Members interface {
	List(set string) ([]netip.Addr, error)
	Add(bySet map[string][]netip.Addr) error
	Delete(bySet map[string][]netip.Addr) error
}

// MembersOn gives the Members of a backend, over a connection of nfnetlink.DialQuietly.
func MembersOn(backend profile.FirewallMode, conn *nfnetlink.Conn) Members {
	if backend == profile.ModeNFTables {
		return nft.Members{Conn: conn}
	}
	return iptables.Members{Socket: conn.Socket}
}

// fill has the sets of some versions of the rules filled. A version may be nil.
func (f *Firewall) fill(c *candidate, versions ...*ruleset.Ruleset) error {
	if f.options.Fill == nil {
		return nil
	}
	var sets []ruleset.HostSet
	for _, rules := range versions {
		if rules != nil {
			sets = append(sets, rules.HostSets()...)
		}
	}
	return f.options.Fill(c.mode, sets)
}
