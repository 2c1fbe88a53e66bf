//go:build kernel

package iptables

import (
	"net/netip"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/internal/testnet"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnl"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

func only(stage ruleset.Stage, to string, action ruleset.Action) ruleset.Section {
	addr := netip.MustParseAddr(to)
	test := ruleset.Test{Field: ruleset.To, Addresses: []netipx.IPRange{netipx.IPRangeFrom(addr, addr)}}
	return ruleset.Section{Stage: stage, Lists: [][]ruleset.Rule{{{Family: ruleset.IPv4, Tests: []ruleset.Test{test}, Action: action}}}}
}

// Both versions drop the packet, but either's NAT with the other's filter would pass it.
func TestNothingLeaksBetweenTheCommitsOfNATAndFilter(t *testing.T) {
	drop := ruleset.Action{Verb: ruleset.Drop}
	denied := &ruleset.Ruleset{Sections: []ruleset.Section{only(ruleset.Egress, "127.0.0.2", drop)}}
	diverted := &ruleset.Ruleset{Sections: []ruleset.Section{
		only(ruleset.DNATOut, "127.0.0.2", ruleset.Action{Verb: ruleset.SetDest, Addr: netip.MustParseAddr("127.0.0.3")}),
		only(ruleset.Egress, "127.0.0.3", drop),
	}}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, variant := range []Variant{NFT, Legacy} {
		pod := testnet.New(t).Host("pod")
		pod.Serve(testnet.UDP, 53)
		probe := testnet.Probe{Proto: testnet.UDP, To: "127.0.0.2:53"}
		if got := pod.Probe(probe); got.Outcome != testnet.Answered {
			t.Fatalf("without rules: %v", got)
		}
		pod.Do(func() {
			conn, err := nfnl.Dial()
			check(err)
			defer conn.Close()
			b := &Backend{Variant: variant, Conn: conn, LockFile: filepath.Join(t.TempDir(), "lock"), LockWait: time.Minute}
			_, err = b.Converge(t.Context(), denied)
			check(err)
			for _, next := range []*ruleset.Ruleset{diverted, denied} {
				got, _, err := b.read(t.Context())
				check(err)
				c := plan(b.want(next)[ruleset.IPv4], got[ruleset.IPv4])
				for _, e := range slices.Concat(c.stage, c.enter, c.sweep) {
					check(b.restore(t.Context(), changes{ruleset.IPv4: c}, func(*change) []edit { return []edit{e} }))
					if got := pod.Probe(probe); got.Outcome != testnet.Dropped {
						t.Errorf("%s: after %+v: %v", variant, e, got)
					}
				}
				if drift, _, err := b.Compare(t.Context(), next); err != nil || len(drift) > 0 {
					t.Errorf("%s: at the end: %v %q", variant, err, drift)
				}
			}
		})
	}
}
