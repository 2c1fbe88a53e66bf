package daemon

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/podplumb/podplumb/node/internal/pods"
)

func newDurations() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "podplumb_node_hook_duration_seconds",
		Help:    "How long the kubelet or the container runtime waited for the daemon, for a pod that has opted in.",
		Buckets: []float64{.0001, .00025, .0005, .001, .002, .003, .004, .005, .006, .008, .01, .015, .025, .05, .1, .25, .5, 1},
	}, []string{"hook"})
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func addMetrics(registry *prometheus.Registry, durations *prometheus.HistogramVec, set *pods.Set, ready func() error) {
	podsIn := func(state string, count func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "podplumb_node_pods", Help: "The opted-in pods on this node.", ConstLabels: prometheus.Labels{"state": state},
		}, func() float64 { return float64(count()) })
	}
	registry.MustRegister(
		durations,
		podsIn("set-up", func() int { return set.Count().SetUp }),
		podsIn("waiting", func() int { return set.Count().Waiting }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "podplumb_node_ready", Help: "1 while the daemon can set up new pods."}, func() float64 {
			if ready() != nil {
				return 0
			}
			return 1
		}),
	)
}
