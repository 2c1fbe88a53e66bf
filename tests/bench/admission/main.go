// Command admission measures /mutate beside a controller-runtime webhook. It is a module of its own, so that the
// peer stays out of the product's go.mod.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/pkg/errors"
)

var (
	rounds     = flag.Int("rounds", 15, "how often each side is measured")
	cpuProfile = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

func main() {
	if flag.Parse(); *cpuProfile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*cpuProfile))))
		defer pprof.StopCPUProfile()
	}
	// A server's caches space its collections out. With an empty heap, both sides would do little but collect.
	caches := make([]byte, 32<<20)
	defer runtime.KeepAlive(caches)

	ours := podplumb(map[string][]byte{"few": allowList(10), "many": allowList(10_000)})
	for _, size := range []int{6, 60} {
		pod := podOfSize(size*1000, "podplumb.io/routes", "10.20.0.0/16 via 10.0.0.1")
		injected := admitted(ours, pod)
		theirs := controllerRuntime(injected)
		if !jsonpatch.Equal(injected, admitted(theirs, pod)) {
			check(errors.New("the two webhooks give different pods"))
		}
		body := reviewOf(pod)
		callOurs, _ := caller(ours, body)
		callTheirs, _ := caller(theirs, body)
		times := measure(callOurs, callTheirs, func() { json.Valid(body) })
		what := fmt.Sprintf("/mutate, a pod of %d KB", size)
		fmt.Printf("%s: %s; controller-runtime %s; %.1f× faster\n", what, times[0], times[1], times[1].over(times[0]))
		fmt.Printf("%s: %s; json.Valid %s; %.1f× the time\n", what, times[0], times[2], times[0].over(times[2]))
	}

	var calls []func()
	for _, name := range []string{"many", "few"} {
		pod := podOfSize(6000, "podplumb.io/profile", name)
		admitted(ours, pod)
		call, _ := caller(ours, reviewOf(pod))
		calls = append(calls, call)
	}
	times := measure(calls...)
	fmt.Printf("/mutate, a profile of 10,000 CIDRs: %s; of 10 CIDRs %s; %.1f× the time\n", times[0], times[1], times[0].over(times[1]))
}

// sample is the time of one call in each round, sorted.
type sample []time.Duration

func (s sample) median() time.Duration { return s[len(s)/2] }

func (s sample) over(other sample) float64 { return float64(s.median()) / float64(other.median()) }

func (s sample) String() string {
	return fmt.Sprintf("%d µs (%d to %d)", s.median().Microseconds(), s[0].Microseconds(), s[len(s)-1].Microseconds())
}

// measure takes turns between the sides. It counts the process's CPU time, which includes the garbage collector's
// and leaves out waiting for a core.
func measure(sides ...func()) []sample {
	samples := make([]sample, len(sides))
	for range *rounds {
		for i, call := range sides {
			start, calls := cpuTime(), time.Duration(0)
			for ; calls%16 != 0 || cpuTime()-start < 100*time.Millisecond; calls++ {
				call()
			}
			samples[i] = append(samples[i], (cpuTime()-start)/calls)
		}
	}
	for _, s := range samples {
		slices.Sort(s)
	}
	return samples
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "admission:", err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
