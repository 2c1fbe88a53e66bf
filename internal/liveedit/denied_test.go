package liveedit

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
)

func TestAReportTellsWhatARecordHasGained(t *testing.T) {
	filter := denied.Filter{Direction: "egress", Source: "lock"}
	record := func(packets uint64, ports ...uint16) *denied.Record {
		r := &denied.Record{Filters: []denied.Total{{Filter: filter, Packets: packets}}}
		for _, port := range ports {
			r.Flows = append(r.Flows, denied.Flow{Filter: filter, Proto: "tcp", Address: netip.MustParseAddr("203.0.113.9"), Port: port, Rule: "default", Verdict: "drop"})
		}
		return r
	}
	for want, now := range map[string]*denied.Record{
		"2 false []": record(7, 1),
		"4 true [{Denied lock default: drop tcp to 203.0.113.9:3, and 1 more: podplumb denied lists them}]": record(9, 3, 2, 1),
	} {
		var report agentapi.Report
		addDenied(&report, record(5, 1), now)
		if got := fmt.Sprint(report.Denials[0].Packets, report.DeniedNews, report.Events); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
