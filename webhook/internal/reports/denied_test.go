package reports

import (
	"testing"

	"golang.org/x/time/rate"
)

func TestOneNamespacesScansKeepNoOtherWaiting(t *testing.T) {
	p := &Pods{denials: rate.NewLimiter(deniedWritesPerSecond, deniedBurst), denialsIn: map[string]*rate.Limiter{}}
	granted := 0
	for range 1000 {
		if _, ok := p.turnForDenied("scanning", 8, true); ok {
			granted++
		}
	}
	if delay, ok := p.turnForDenied("other", 1, true); !ok || delay > 0 || granted == 0 || granted > 100 {
		t.Errorf("the scans got %d writes, and then the other namespace %t after %s", granted, ok, delay)
	}
}
