//go:build bench

package agentserver

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/tests/kit/bench"
)

// TestBenchNodes times an edit from one replica's cache until the last daemon has decoded it. The daemons then report on
// each pod, and the writes that this causes are counted. The API server is a stand-in, and all share one process.
func TestBenchNodes(t *testing.T) {
	const nodes, podsPerNode, window = 1000, 100, 10 * time.Second
	c := newCluster(t, time.Hour)
	admitted := revision("shared", "u", 1)
	c.set(testNamespace, admitted)
	daemons, pods := make([]*stream, nodes), make([][]agentapi.PodID, nodes)
	reportAll := func(i int, has payload.Encoded, events ...agentapi.Event) {
		for _, pod := range pods[i] {
			report := agentapi.Report{Profiles: agentapi.ProfilesOf([]payload.Encoded{has}), Events: events, NextWithinSeconds: 300}
			daemons[i].say(agentapi.NodeReport{Pod: pod, Report: &report})
		}
	}
	for i := range nodes {
		node := fmt.Sprint("node", i)
		for j := range podsPerNode {
			pods[i] = append(pods[i], c.addPod(fmt.Sprint(node, "-", j), func(pod *corev1.Pod) { pod.Spec.NodeName = node }, admitted.Encoded))
		}
		c.addDaemon(node, testInstall.Namespace, "podplumb-node", node)
		c.index.pods.Store(testInstall.Namespace+"/"+node, (*health.Pod)(nil))
		daemons[i] = must(c.connect(node))
		reportAll(i, admitted.Encoded)
	}
	generation := int64(1)
	var last payload.Encoded
	times := bench.Interleave(3, bench.Side{Measure: func() float64 {
		generation++
		edit := revision("shared", "u", generation)
		last = edit.Encoded
		return bench.Milliseconds(func() {
			c.set(testNamespace, edit)
			for _, daemon := range daemons {
				for reached := 0; reached < podsPerNode; {
					if update := must(agentapi.Read[agentapi.NodeUpdate](daemon.reader, agentapi.MaxUpdateBytes)); update.Profile.Generation == generation {
						reached += len(update.Pods)
					}
				}
			}
		}) / 1000
	}})
	bench.Row{What: "An edit, to the daemons of 100,000 pods on 1,000 simulated nodes", Unit: "s", Ours: times[0], Target: bench.Below(2)}.Report(t)

	writes := func() (count int) {
		c.api.with(func() { count = len(c.api.logs["podreports"]) + len(c.api.events) })
		return count
	}
	before, began := writes(), time.Now()
	for i := range nodes {
		reportAll(i, last, agentapi.Event{Reason: agentapi.ProfileApplied, Message: "applied"})
	}
	<-time.After(window)
	rate := float64(writes()-before) / time.Since(began).Seconds()
	// The limiters allow 100 PodReports and 50 Events a second, and a burst of 100 of each.
	bench.Row{What: "That replica's writes to the API server, once each pod has reported", Unit: "/s", Ours: bench.One("", rate), Target: bench.Below(200)}.Report(t)
}
