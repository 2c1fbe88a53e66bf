package bench

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/podplumb/podplumb/tests/kit/bench"
)

const rounds = 15

func TestBenchMutate(t *testing.T) {
	// A server's caches space its collections out. With an empty heap, both sides would do little but collect.
	caches := make([]byte, 32<<20)
	defer runtime.KeepAlive(caches)
	ours := podplumb(map[string][]byte{"few": allowList(10), "many": allowList(10_000)})

	for _, size := range []int{6, 60} {
		pod := podOfSize(size*1000, "podplumb.io/routes", "10.20.0.0/16 via 10.0.0.1")
		injected := admitted(ours, pod)
		theirs, floor := controllerRuntime(injected), ready(injected)
		if !jsonpatch.Equal(injected, admitted(theirs, pod)) || !jsonpatch.Equal(injected, admitted(floor, pod)) {
			t.Fatal("the webhooks give different pods")
		}
		body := reviewOf(pod)
		callOurs, _ := caller(ours, body)
		callTheirs, _ := caller(theirs, body)
		callFloor, _ := caller(floor, body)
		times := bench.Interleave(rounds, cpu("", callOurs), cpu("controller-runtime", callTheirs), cpu("", callFloor))
		what := fmt.Sprintf("`/mutate`, a pod of %d KB, CPU time", size)
		bench.Row{What: what, Unit: "µs", Ours: times[0], Peer: times[1], Target: bench.Faster(15)}.Report(t)
		bench.Row{What: "Its floor: reading the pod, and encoding a ready container", Unit: "µs", Ours: times[2], Peer: times[1]}.Report(t)
	}

	using := func(profile string) func() {
		pod := podOfSize(6000, "podplumb.io/profile", profile)
		admitted(ours, pod)
		call, _ := caller(ours, reviewOf(pod))
		return call
	}
	times := bench.Interleave(rounds, cpu("", using("many")), cpu("10 CIDRs", using("few")))
	bench.Row{What: "`/mutate`, a profile of 10,000 CIDRs, CPU time", Unit: "µs", Ours: times[0], Peer: times[1], Target: bench.AtMost(3)}.Report(t)
}

// cpu measures a call by the process's CPU time, which includes the garbage collector's.
func cpu(name string, call func()) bench.Side {
	used := func() time.Duration {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return bench.Side{Name: name, Measure: func() float64 {
		start, calls := used(), 0
		for ; calls%16 != 0 || used()-start < 100*time.Millisecond; calls++ {
			call()
		}
		return float64((used() - start).Microseconds()) / float64(calls)
	}}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
