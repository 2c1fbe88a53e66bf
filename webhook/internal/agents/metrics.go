package agents

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are about this replica's agents alone, so they add up over replicas.
type metrics struct {
	bootstraps, repairs *prometheus.CounterVec
	updates             prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, sessions *sessions) *metrics {
	with := promauto.With(registerer)
	gauge := func(name, help string, matches func(*agentState) bool) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			return float64(sessions.count(func(a *session) bool { return matches(a.state.Load()) }))
		})
	}
	gauge("podplumb_agents_connected", "Agents that follow their profiles through this replica.",
		func(*agentState) bool { return true })
	gauge("podplumb_agents_failing", "Connected agents that cannot apply an edit or undo a drift.",
		func(s *agentState) bool { return s.failing })
	gauge("podplumb_agents_needing_restart", "Connected agents whose pod needs a restart for an edit to take full effect.",
		func(s *agentState) bool { return s.needsRestart })
	return &metrics{
		bootstraps: with.NewCounterVec(prometheus.CounterOpts{
			Name: "podplumb_agent_bootstraps_total", Help: "Bootstrap requests, renewals included, by HTTP status.",
		}, []string{"code"}),
		repairs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "podplumb_agent_repairs_total", Help: "Drifts that agents have undone, by their pod's namespace.",
		}, []string{"pod_namespace"}),
		updates: with.NewCounter(prometheus.CounterOpts{
			Name: "podplumb_agent_updates_total", Help: "Revisions of profiles that were sent to agents.",
		}),
	}
}
