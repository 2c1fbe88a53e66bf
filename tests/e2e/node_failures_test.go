//go:build cluster

package e2e

import (
	"sync"
	"testing"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// twoNodes is a cluster of its own, with an install that delivers by node.
type twoNodes struct {
	*testcluster.Cluster
	in            *testcluster.Install
	first, second *testcluster.Node
}

func newTwoNodes(t *testing.T) twoNodes {
	// The shared cluster has the bridge plugin. A killed daemon is back in a second or two.
	settings := []string{"NODE_CNI=ptp", "NODE_RUNTIME=nri", "NODE_BACKOFF=1s"}
	c := twoNodes{Cluster: testcluster.Private(t, settings...)}
	c.first = c.NodeNamed(testcluster.FirstNode)
	c.second = c.AddNode(t, settings...)
	c.in = c.Install(t, "--delivery", "node", "--replicas", "2")
	return c
}

// Each step disturbs a node or every daemon, so they take turns. A step that fails may leave the cluster broken.
func TestNoPodStartsUnlockedWhateverHappensToTheDaemonOrItsNode(t *testing.T) {
	t.Parallel()
	c := newTwoNodes(t)
	steps := []struct {
		name string
		run  func(*testing.T)
	}{
		{"the replicas spread and outlast a drain", c.drain},
		{"the daemon is absent", c.withoutTheDaemon},
		{"the daemon is killed, hung or slow", c.faults},
		{"everything restarts under traffic", c.restartsUnderTraffic},
		{"100 pods come and go", c.hundredPods},
		{"Services are balanced on sockets", c.socketLoadBalancing},
	}
	for _, step := range steps {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// onBothNodes runs two tests side by side. Unlike t.Parallel, it does not wait behind the package's other tests.
func (c twoNodes) onBothNodes(t *testing.T, onFirst, onSecond func(*testing.T, *testcluster.Node)) {
	var running sync.WaitGroup
	running.Go(func() { t.Run(c.first.Name, func(t *testing.T) { onFirst(t, c.first) }) })
	running.Go(func() { t.Run(c.second.Name, func(t *testing.T) { onSecond(t, c.second) }) })
	running.Wait()
}

func (c twoNodes) site(t *testing.T, labels ...string) lockedSite {
	t.Helper()
	return newLockedSite(t, c.Cluster, c.in, labels...)
}
