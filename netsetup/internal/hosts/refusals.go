package hosts

import (
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// maxRefusedNames bounds those that wait to be collected.
const maxRefusedNames = 256

// Refusals are the queries that filters have refused, or would have. The zero value has none.
type Refusals struct {
	// Queries counts them all, also those past the bound.
	Queries map[denied.Filter]uint64
	Flows   map[denied.Key]denied.Flow
}

func (r *Refusals) add(by ruleset.Listed, name string) {
	if r.Queries == nil {
		*r = Refusals{map[denied.Filter]uint64{}, map[denied.Key]denied.Flow{}}
	}
	r.Queries[by.Filter()]++
	flow := denied.Flow{Filter: by.Filter(), Proto: denied.Lookup, Name: name, Rule: string(ruleset.Egress) + ".lookups", Verdict: string(ruleset.Reject)}
	if before, known := r.Flows[flow.Key()]; known {
		flow = before
	} else if len(r.Flows) >= maxRefusedNames {
		return
	} else {
		flow.SearchMiss = by.BeginsWithListed(name)
	}
	flow.Packets++
	r.Flows[flow.Key()] = flow
}
