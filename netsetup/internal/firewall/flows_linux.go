package firewall

import (
	"github.com/podplumb/podplumb/netsetup/internal/firewall/iptables"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nft"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Flows reads and trims the sets of denied flows. A set that does not exist gives ENOENT.
type Flows interface {
	Read(ruleset.FlowSet) (map[ruleset.FlowKey]uint64, error)
	Delete(ruleset.FlowSet, []ruleset.FlowKey) error
}

// WithFlows lends the Flows of the backend that has the rules.
func (f *Firewall) WithFlows(use func(Flows) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.choices[0].mode == profile.ModeNFTables:
		return use(nft.Flows{Conn: f.conn})
	case f.conn != nil:
		return use(iptables.Flows{Socket: f.conn.Socket})
	}
	return f.ns.Do(func() error { // in a kernel without nf_tables
		socket, err := nfnetlink.Open()
		if err != nil {
			return err
		}
		defer socket.Close()
		return use(iptables.Flows{Socket: socket})
	})
}
