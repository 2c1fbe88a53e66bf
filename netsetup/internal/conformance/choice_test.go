//go:build kernel

package conformance

import (
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func TestAutoPrefersTheBackendInUse(t *testing.T) {
	t.Parallel()
	const nft, compat, legacy = profile.ModeNFTables, profile.ModeIPTablesNFT, profile.ModeIPTablesLegacy
	theirs := func(r *rig) { r.iptables("-A INPUT -p udp --dport 9 -j DROP") }
	for _, c := range []struct {
		name          string
		with          profile.FirewallMode
		prepare       func(*rig)
		mode, want    profile.FirewallMode
		wantTheReason string
	}{
		{"nothing is", nft, func(*rig) {}, profile.ModeAuto, nft, "first that works"},
		{"nothing is, among the variants", nft, func(*rig) {}, profile.ModeIPTables, compat, "first that works"},
		{"legacy is", legacy, theirs, profile.ModeAuto, legacy, "other rules"},
		{"legacy is, among the variants", legacy, theirs, profile.ModeIPTables, legacy, "other rules"},
		{"legacy was only listed", legacy, func(r *rig) { r.iptables("-L") }, profile.ModeAuto, nft, "first that works"},
		{"iptables-nft is", compat, theirs, profile.ModeAuto, compat, "other rules"},
		{"nftables is", nft, func(r *rig) {
			r.pod.Run("nft", "add table ip filter; add chain ip filter input; add rule ip filter input counter")
		}, profile.ModeAuto, nft, "other tables"},
		{"ours are in legacy", legacy, func(r *rig) { r.apply(r.rules(dropAll)) }, profile.ModeAuto, legacy, "our rules"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, c.with)
			c.prepare(r)
			r.firewall = r.open(c.mode)
			r.apply(r.rules(guarded))
			if got, reason := r.firewall.Backend(); got != c.want || !strings.Contains(reason, c.wantTheReason) {
				t.Errorf("it is %s, because %s", got, reason)
			}
			r.expect(guardedRows)
		})
	}
}
