package agentserver

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are about this replica's agents and daemons alone, so they add up over replicas.
type metrics struct {
	bootstraps *prometheus.CounterVec
	repairs    *lingering
	denied     *lingering
	updates    prometheus.Counter
	ignored    prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, sessions *sessions, nodes *nodeSessions) *metrics {
	with := promauto.With(registerer)
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "podplumb_agents_connected", Help: "Agents that follow their profiles through this replica.",
	}, func() float64 { return float64(sessions.size()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "podplumb_node_daemons_connected", Help: "Node daemons that follow their pods' profiles through this replica.",
	}, func() float64 { return float64(len(nodes.all())) })
	return &metrics{
		bootstraps: with.NewCounterVec(prometheus.CounterOpts{
			Name: "podplumb_agent_bootstraps_total", Help: "Bootstrap requests, renewals included, by HTTP status.",
		}, []string{"code"}),
		repairs: &lingering{series: map[string]*series{}, counters: with.NewCounterVec(prometheus.CounterOpts{
			Name: "podplumb_agent_repairs_total", Help: "Drifts that agents and node daemons have undone, by their pod's namespace.",
		}, []string{"pod_namespace"})},
		denied: &lingering{series: map[string]*series{}, counters: with.NewCounterVec(prometheus.CounterOpts{
			Name: "podplumb_denied_packets_total", Help: "Packets that filters have denied, or in the mode audit would have.",
		}, []string{"pod_namespace", "profile", "direction", "mode"})},
		updates: with.NewCounter(prometheus.CounterOpts{
			Name: "podplumb_agent_updates_total", Help: "Revisions of profiles that were sent to agents and node daemons, once for each pod.",
		}),
		ignored: with.NewCounter(prometheus.CounterOpts{
			Name: "podplumb_node_reports_ignored_total", Help: "Reports of node daemons that were malformed, or about a pod that is not theirs or has gone.",
		}),
	}
}

// linger lets a series' last value be scraped, and outlasts an agent's reconnecting.
const linger = 15 * time.Minute

// lingering has a series for each set of labels that an agent has. It is there from 0, or increase() would miss the first
// count, and goes some time after the last agent, since namespaces come and go.
type lingering struct {
	counters *prometheus.CounterVec

	mu     sync.Mutex
	series map[string]*series
}

type series struct {
	agents int
	expiry *time.Timer
}

// join gives an agent the counter of some labels, until it leaves.
func (b *lingering) join(labels ...string) (counter prometheus.Counter, leave func()) {
	key := strings.Join(labels, " ")
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.series[key]
	if s == nil {
		s = &series{expiry: time.AfterFunc(linger, func() { b.expire(labels) })}
		b.series[key] = s
	}
	s.agents++
	return b.counters.WithLabelValues(labels...), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		s.agents--
		s.expiry.Reset(linger)
	}
}

func (b *lingering) expire(labels []string) {
	key := strings.Join(labels, " ")
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.series[key]; s != nil && s.agents == 0 {
		delete(b.series, key)
		b.counters.DeleteLabelValues(labels...)
	}
}
