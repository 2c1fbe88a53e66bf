package agentserver

import (
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// A pod gets so many Events about denied flows at once, and then one in each deniedEventGap.
const (
	deniedEventBurst = 5
	deniedEventGap   = 5 * time.Minute
)

// podDenials is a podReporter's part in the metric and the Events of denied flows.
type podDenials struct {
	series map[denied.Filter]prometheus.Counter
	leaves []func()
	// events has a limiter for each reason, so that a draft's findings hide no real denial.
	events map[agentapi.Reason]*rate.Limiter
}

func (r *podReporter) takeDenied(report agentapi.Report) {
	for _, total := range report.Denials {
		if counter := r.deniedCounter(total.Filter); counter != nil {
			counter.Add(float64(total.Packets))
		}
	}
	if r.published != nil && len(report.Denied) > 0 {
		r.published.Deny(checkedDenied(report.Denied, r.server.config.API), report.DeniedNews)
	}
}

// deniedCounter gives nil for a filter that the pod cannot have, so that a report cannot make up series.
func (r *podReporter) deniedCounter(filter denied.Filter) prometheus.Counter {
	d := &r.denials
	if counter := d.series[filter]; counter != nil {
		return counter
	}
	isSource := func(key profiles.Key) bool {
		return profile.Source{Kind: key.Kind(), Name: key.Name}.String() == filter.Source
	}
	own := filter.Source == profile.Source{Kind: profile.Annotations}.String() || slices.ContainsFunc(r.profiles, isSource)
	if !own || new(profile.Filters).Of(filter.Direction) == nil {
		return nil
	}
	mode := profile.Enforce
	if filter.Audit {
		mode = profile.Audit
	}
	counter, leave := r.server.metrics.denied.join(r.pod.Namespace, filter.Source, filter.Direction, string(mode))
	if d.series == nil {
		d.series = map[denied.Filter]prometheus.Counter{}
	}
	d.series[filter] = counter
	d.leaves = append(d.leaves, leave)
	return counter
}

// allows is true for any reason that is not about denied flows.
func (d *podDenials) allows(reason agentapi.Reason) bool {
	if reason != agentapi.Denied && reason != agentapi.WouldDeny {
		return true
	}
	if d.events == nil {
		d.events = map[agentapi.Reason]*rate.Limiter{}
	}
	if d.events[reason] == nil {
		d.events[reason] = rate.NewLimiter(rate.Every(deniedEventGap), deniedEventBurst)
	}
	return d.events[reason].Allow()
}

func (d *podDenials) close() {
	for _, leave := range d.leaves {
		leave()
	}
}

// checkedDenied keeps only the fields of a record, as text. It names the API server's Service, which apps reach with no
// look-up and tenants may not read.
func checkedDenied(text []byte, api netip.AddrPort) []byte {
	if len(text) > denied.MaxBytes {
		return nil
	}
	record, err := denied.Decode(text)
	if err != nil {
		return nil
	}
	for i, flow := range record.Flows {
		if flow.Direction == "egress" && api.IsValid() && flow.Address == api.Addr() {
			record.Flows[i].Service = "default/kubernetes"
		}
	}
	return record.Encode()
}
