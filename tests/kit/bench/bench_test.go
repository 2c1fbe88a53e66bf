package bench_test

import (
	"testing"

	"github.com/podplumb/podplumb/tests/kit/bench"
)

func TestSidesTakeTurnsAndTheFirstRoundIsNotCounted(t *testing.T) {
	calls := 0
	byRound := func(first float64) func() float64 {
		return func() float64 {
			calls++
			return first + 2000*float64((calls-1)/2)
		}
	}
	samples := bench.Interleave(3, bench.Side{Measure: byRound(1000)}, bench.Side{Name: "peer", Measure: byRound(2000)})
	const figures = "| row | 5000 ms (3000 to 7000) | peer: 6000 ms (4000 to 8000) | "
	for want, target := range map[string]bench.Target{
		"1.2× as fast | at least 1.1× | met |":  bench.Faster(1.1),
		"1.2× as fast | at least 2× | missed |": bench.Faster(2),
		"0.833× | at most 0.5× | missed |":      bench.AtMost(0.5),
		"0.833× | at least 0.5× | met |":        bench.AtLeast(0.5),
		"0.833× | at most 4000 ms | missed |":   bench.Below(4000),
		"0.833× |  |  |":                        nil,
	} {
		if got := (bench.Row{What: "row", Unit: "ms", Ours: samples[0], Peer: samples[1], Target: target}).String(); got != figures+want {
			t.Errorf("got %s, want %s", got, figures+want)
		}
	}
}
