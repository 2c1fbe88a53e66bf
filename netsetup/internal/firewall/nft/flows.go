package nft

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Counting has a line for each protocol with ports, and one for the others, whose headers have something else there.
func (*table) Counting(set ruleset.FlowSet) (lines [][]ruleset.Test) {
	if set.Total {
		return [][]ruleset.Test{nil}
	}
	var others []ruleset.Test
	for _, protocol := range []profile.Protocol{profile.TCP, profile.UDP, profile.SCTP} {
		test := ruleset.Test{Field: ruleset.Proto, Protocols: []profile.Protocol{protocol}}
		if len(set.Protocols) == 0 || slices.Contains(set.Protocols, protocol) {
			lines = append(lines, []ruleset.Test{test})
		}
		test.Not = true
		others = append(others, test)
	}
	if len(set.Protocols) == 0 || slices.ContainsFunc(set.Protocols, func(p profile.Protocol) bool { return !p.HasPorts() }) {
		lines = append(lines, others)
	}
	return lines
}

func writeCount(line chains.Line) string {
	set := line.Set
	address := ipWord(set.Family) + " daddr"
	port := "th dport"
	if set.Redirected {
		address = "ct original " + address
		port = "ct original proto-dst"
	}
	if set.BySource() {
		address = ipWord(set.Family) + " saddr"
	}
	if line.Protocol() == 0 {
		port = "th dport & 0"
	}
	key := address + " . meta l4proto . " + port
	if set.Total {
		key = "meta l4proto"
	}
	return fmt.Sprintf("update @%s { %s counter }", set.Name(), key)
}
