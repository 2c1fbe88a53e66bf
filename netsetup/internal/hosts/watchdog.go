package hosts

import (
	"sync/atomic"
	"time"
)

// A reader is stuck once it has had one packet in hand for watchdogTicks. Ticks are counted, not time, since a whole
// container or machine can be paused.
const (
	watchdogTick  = 5 * time.Second
	watchdogTicks = 3
)

// watchdog has a count that is odd while a packet is in hand.
type watchdog struct{ steps atomic.Uint64 }

// step marks the beginning or the end of the work on a packet.
func (w *watchdog) step() { w.steps.Add(1) }

func (w *watchdog) run(stop <-chan struct{}, tick time.Duration, stuck func()) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var last uint64
	for ticks := 0; ticks < watchdogTicks; {
		select {
		case <-stop:
			return
		case <-ticker.C:
		}
		steps := w.steps.Load()
		ticks++
		if steps != last || steps%2 == 0 {
			ticks = 0
		}
		last = steps
	}
	stuck()
}
