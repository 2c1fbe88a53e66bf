package chains

import (
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// record builds the chain that counts a packet as its rule's, and leads to the one that counts it in its filter's total
// and takes the action. The verdict has lines of its own: when a set is full, nftables skips the rest of the rule that
// would add to it.
func (b *Builder) record(action ruleset.Action) string {
	last := b.counting(action.Record, true)
	if action.Verb == ruleset.Reject {
		last = append(last, do(ruleset.Reject, isProtocol(profile.TCP)))
	}
	total := b.chain("total", append(last, do(action.Verb)))
	return b.chain("flows", append(b.counting(action.Record, false), leadTo(Goto, total)))
}

func (b *Builder) counting(record *ruleset.Record, total bool) (lines []Line) {
	for _, set := range record.Sets() {
		if set.Total != total || !b.Family.Covers(set.Family) {
			continue
		}
		for _, tests := range b.Dialect.Counting(set) {
			line := do(CountIn, tests...)
			line.Family = set.Family
			line.Set = set
			lines = append(lines, line)
		}
	}
	return lines
}
