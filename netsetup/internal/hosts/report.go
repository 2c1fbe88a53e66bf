package hosts

import (
	"net/netip"
	"slices"
	"time"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// Report lists what the journal in a state directory holds, for a process that is not the agent.
func Report(dir string, sets []ruleset.HostSet) (podstatus.Hosts, error) {
	t, err := load(dir)
	if err != nil {
		return podstatus.Hosts{}, err
	}
	return t.report(newIndex(sets), time.Now()), nil
}

// report has the listed names that were looked up last first, since a stored report keeps only so many.
func (t *table) report(x index, now time.Time) podstatus.Hosts {
	report := podstatus.Hosts{Evicted: t.evicted}
	places := map[string]int{}
	for _, p := range slices.Backward(t.oldestFirst()) {
		if !admits(x.listing(p.name), p) {
			continue
		}
		at, listed := places[p.name]
		if !listed {
			at = len(report.Learned)
			places[p.name] = at
			report.Learned = append(report.Learned, podstatus.Learned{Name: p.name})
		}
		learned := &report.Learned[at]
		if t.fresh(p, now) {
			learned.Addresses = append(learned.Addresses, p.addr)
		} else {
			learned.Draining = append(learned.Draining, p.addr)
		}
	}
	for _, learned := range report.Learned {
		slices.SortFunc(learned.Addresses, netip.Addr.Compare)
		slices.SortFunc(learned.Draining, netip.Addr.Compare)
	}
	return report
}
