package tally

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestTotals(t *testing.T) {
	stored := status{ObservedGeneration: 3, Servers: []share{{"ns/a", "a1", 5, 2}, {"ns/a", "a2", 5, 3}, {"ns/b", "b1", 4, 4}}}
	for _, test := range []struct {
		name                    string
		mine                    share
		generation              int64
		pods, upToDate, servers int
	}{
		{"replicas share their pods, and installs add up", share{"ns/a", "a1", 5, 2}, 3, 9, 9, 3},
		{"a new generation voids the others' counts", share{"ns/a", "a1", 5, 1}, 4, 9, 1, 3},
		{"an agent that moved counts once", share{"ns/a", "a3", 5, 2}, 3, 9, 9, 4},
		{"an install without pods leaves no share", share{"ns/a", "a1", 0, 0}, 3, 4, 4, 1},
	} {
		got := stored.with(test.mine, test.generation)
		if got.Pods != test.pods || got.UpToDate != test.upToDate || len(got.Servers) != test.servers || got.ObservedGeneration != test.generation {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

func TestReplicasAgreeInWhateverOrderTheyWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var shares []share
		pods, upToDate := rapid.IntRange(40, 50).Draw(t, "pods"), 0
		for i, count := range rapid.SliceOfN(rapid.IntRange(0, 10), 1, 4).Draw(t, "counts") {
			shares, upToDate = append(shares, share{"ns/a", fmt.Sprint("replica", i), pods, count}), upToDate+count
		}
		s := status{ObservedGeneration: 1, Servers: []share{{"ns/a", "replica0", 99, 99}}}
		for _, mine := range rapid.Permutation(shares).Draw(t, "order") {
			s = s.with(mine, 2)
		}
		if s.Pods != pods || s.UpToDate != upToDate {
			t.Fatalf("got %+v, want %d of %d", s, upToDate, pods)
		}
		for _, mine := range shares {
			if again := s.with(mine, 2); !again.equal(s) {
				t.Fatalf("%s would write again: %+v", mine.Replica, again)
			}
		}
	})
}
