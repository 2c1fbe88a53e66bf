package chains

import (
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// record builds the chain that counts a packet in its sets, and then takes the action. The verdict has lines of its
// own: when a set is full, nftables skips the rest of the rule that would add to it.
func (b *Builder) record(action ruleset.Action) string {
	var lines []Line
	for _, set := range action.Record.Sets() {
		if !b.Family.Covers(set.Family) {
			continue
		}
		for _, tests := range b.Dialect.Counting(set) {
			line := do(CountIn, tests...)
			line.Family = set.Family
			line.Set = set
			lines = append(lines, line)
		}
	}
	if action.Verb == ruleset.Reject {
		lines = append(lines, do(ruleset.Reject, isProtocol(profile.TCP)))
	}
	return b.chain("flows", append(lines, do(action.Verb)))
}
