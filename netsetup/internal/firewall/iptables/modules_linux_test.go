package iptables

import (
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

func TestEachTableMatchAndTargetHasItsModule(t *testing.T) {
	const input = "*filter\n-A OUTPUT -j PODPLUMB-EGRESS\n-A PODPLUMB-EGRESS -p tcp -m tcp --dport 1 -m owner --uid-owner 5 -j REJECT --reject-with tcp-reset\n" +
		"-A PODPLUMB-EGRESS -j DROP\nCOMMIT\n*nat\n-A PODPLUMB-SNAT -j SNAT --to-source ::1\nCOMMIT\n"
	for variant, want := range map[Variant]string{
		Legacy: "ip6table_filter xt_tcpudp xt_owner ip6t_REJECT ip6table_nat xt_nat",
		NFT:    "nft_compat xt_tcpudp xt_owner ip6t_REJECT nft_chain_nat xt_nat",
	} {
		if got := variant.modules(ruleset.IPv6, input); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %q, want %s", variant, got, want)
		}
	}
}

// The first three are what iptables 1.8.9 said under Debian's kernel, with the loading of modules turned off.
func TestAMissingModuleIsToldFromOtherFailures(t *testing.T) {
	for said, want := range map[string]bool{
		"iptables-restore: unable to initialize table 'filter' Error occurred at line: 1":          true,
		"Warning: Extension owner revision 0 not supported, missing kernel module? line 20 failed": true,
		"line 40: CHAIN_ADD failed (No such file or directory): chain POSTROUTING":                 true,
		"line 4: CHAIN_DEL failed (Device or resource busy): chain PODPLUMB-EGRESS":                false,
	} {
		if lacksModule().MatchString(said) != want {
			t.Errorf("%q: want %t", said, want)
		}
	}
}
