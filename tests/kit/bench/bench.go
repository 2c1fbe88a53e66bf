// Package bench measures podplumb beside a peer, and prints the rows of `make bench`.
//
// A row is a test named TestBench… under the build tag bench, in whichever package has what it needs. The test first
// checks that both sides give the same result, and fails only if they do not: a missed target is printed, since a
// busy machine can miss any.
package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Side is one of the things that a row compares.
type Side struct {
	Name string
	// Measure takes one reading, in the row's unit.
	Measure func() float64
}

// Sample is a side's readings.
type Sample struct {
	Name     string
	Readings []float64
}

// Interleave measures the sides in turn, so that a change in the machine's load meets them alike.
// One round before the counted ones warms the caches.
func Interleave(rounds int, sides ...Side) []Sample {
	samples := make([]Sample, len(sides))
	order := rand.New(rand.NewPCG(1, 1)) // a side is slower after some than after others
	for round := range rounds + 1 {
		for _, i := range order.Perm(len(sides)) {
			side := sides[i]
			if reading := side.Measure(); round > 0 {
				samples[i] = Sample{side.Name, append(samples[i].Readings, reading)}
			}
		}
	}
	return samples
}

// One is a sample of a single reading, such as a size.
func One(name string, reading float64) Sample { return Sample{name, []float64{reading}} }

// Milliseconds times one call.
func Milliseconds(call func()) float64 {
	start := time.Now()
	call()
	return time.Since(start).Seconds() * 1000
}

// Median is the middle reading.
func (s Sample) Median() float64 {
	sorted := slices.Sorted(slices.Values(s.Readings))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s Sample) format(unit string) string {
	if len(s.Readings) == 0 {
		return ""
	}
	text := number(s.Median()) + " " + unit
	if len(s.Readings) > 1 {
		text += fmt.Sprintf(" (%s to %s)", number(slices.Min(s.Readings)), number(slices.Max(s.Readings)))
	}
	if s.Name != "" {
		text = s.Name + ": " + text
	}
	return text
}

// number keeps three digits, and never uses an exponent.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Row is a line of the table.
type Row struct {
	What, Unit string
	// Peer may be left out under the target Below, or none.
	Ours, Peer Sample
	// Target may be left out, for a figure that is only reported.
	Target Target
}

// Target words what a row's medians came to, what they should come to, and whether they do.
type Target func(ours, peer float64, unit string) (result, target string, met bool)

// Faster wants the peer's time to be at least that many times ours.
func Faster(times float64) Target {
	return func(ours, peer float64, _ string) (string, string, bool) {
		return number(peer/ours) + "× as fast", "at least " + number(times) + "×", peer/ours >= times
	}
}

// AtMost wants our figure to be at most that many times the peer's.
func AtMost(times float64) Target {
	return func(ours, peer float64, _ string) (string, string, bool) {
		return number(ours/peer) + "×", "at most " + number(times) + "×", ours/peer <= times
	}
}

// AtLeast wants our figure, such as a rate, to be at least that many times the peer's.
func AtLeast(times float64) Target {
	return func(ours, peer float64, _ string) (string, string, bool) {
		return number(ours/peer) + "×", "at least " + number(times) + "×", ours/peer >= times
	}
}

// Below wants our figure to be no more than limit, in the row's unit.
func Below(limit float64) Target {
	return func(ours, _ float64, unit string) (string, string, bool) {
		return "", "at most " + number(limit) + " " + unit, ours <= limit
	}
}

func (r Row) String() string {
	var peer float64
	var ratio, target, verdict string
	if len(r.Peer.Readings) > 0 {
		peer = r.Peer.Median()
		ratio = number(r.Ours.Median()/peer) + "×"
	}
	if r.Target != nil {
		result, wanted, met := r.Target(r.Ours.Median(), peer, r.Unit)
		target = wanted
		verdict = "missed"
		if met {
			verdict = "met"
		}
		if result != "" {
			ratio = result
		}
	}
	return "| " + strings.Join([]string{r.What, r.Ours.format(r.Unit), r.Peer.format(r.Unit), ratio, target, verdict}, " | ") + " |"
}

// Report logs the row, and adds it to the table that `make bench` prints.
func (r Row) Report(t testing.TB) {
	t.Helper()
	t.Log(r)
	path := os.Getenv("PODPLUMB_BENCH_TABLE")
	if path == "" {
		return
	}
	table, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	fmt.Fprintln(table, r)
}
