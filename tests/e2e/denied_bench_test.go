//go:build bench && cluster

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/bench"
)

func TestBenchDenied(t *testing.T) {
	host := cluster.Host(t)
	side := func(kind delivery.Kind) bench.Side {
		ns := installFor(t, kind).Namespace(t)
		network := ns.Start(restrict(testcluster.AppPod("app", "podplumb.io/egress-deny", host.IPv4.String(), "podplumb.io/reconcile", "true"))).Network()
		denied := func() testcluster.Result { return cluster.Podplumb(t, "denied", "app", "-n", ns.Name) }
		awaitOutput(t, denied, "Nothing has been denied")
		port := uint16(1000)
		return bench.Side{Measure: func() float64 {
			port++
			time.Sleep(rand.N(time.Second)) //nolint:forbidigo // so that the packet meets each phase of the agent's checks
			return bench.Milliseconds(func() {
				network.Expect(t, probe.Refused, probe.TCP(host.IPv4, port))
				for poll := time.Tick(100 * time.Millisecond); !strings.Contains(denied().OK(), fmt.Sprint("tcp/", port)); {
					<-poll
				}
			}) / 1000
		}}
	}
	s := bench.Interleave(5, side(delivery.Containers), side(delivery.Node))
	bench.Row{What: "From a new denial until `podplumb denied` shows it, with an agent", Unit: "s", Ours: s[0], Target: bench.Below(5)}.Report(t)
	bench.Row{What: "The same, under node delivery", Unit: "s", Ours: s[1], Target: bench.Below(5)}.Report(t)
}
