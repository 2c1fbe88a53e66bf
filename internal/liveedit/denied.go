package liveedit

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
)

// addDenied puts a record in a report, with what it has gained over the one that was told before.
func addDenied(report *agentapi.Report, before, now *denied.Record) {
	report.Denied = now.Encode()
	report.DeniedNews = len(before.Filters) != len(now.Filters)
	for _, total := range now.Filters {
		at := slices.IndexFunc(before.Filters, func(t denied.Total) bool { return t.Filter == total.Filter && t.Since.Equal(total.Since) })
		if at >= 0 {
			total.Packets -= min(total.Packets, before.Filters[at].Packets)
		}
		report.DeniedNews = report.DeniedNews || at < 0
		report.Denials = append(report.Denials, total)
	}

	known := map[denied.Key]denied.Flow{}
	for _, flow := range before.Flows {
		known[flow.Key()] = flow
	}
	fresh := map[agentapi.Reason][]denied.Flow{}
	for _, flow := range now.Flows {
		was, had := known[flow.Key()]
		report.DeniedNews = report.DeniedNews || !had || len(was.Aliases) != len(flow.Aliases) || was.Address.IsValid() != flow.Address.IsValid()
		switch {
		case had || flow.SearchMiss:
		case flow.Audit:
			fresh[agentapi.WouldDeny] = append(fresh[agentapi.WouldDeny], flow)
		default:
			fresh[agentapi.Denied] = append(fresh[agentapi.Denied], flow)
		}
	}
	for reason, flows := range fresh {
		message := flows[0].String()
		if len(flows) > 1 {
			message += fmt.Sprintf(", and %d more: podplumb denied lists them", len(flows)-1)
		}
		report.Events = append(report.Events, agentapi.Event{Reason: reason, Message: cut(message)})
	}
}
