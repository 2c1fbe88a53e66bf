package reports

import (
	"encoding/json"
	"hash/maphash"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/podplumb/podplumb/internal/wire/denied"
)

// These bound what records of denied flows cost the API server. A write counts once, and once more for each denied.PauseBytes.
const (
	deniedWritesPerSecond, deniedBurst = 20, 200
	maxDeniedDelay                     = 10 * time.Second
	// freeDeniedBytes of a connection's first record join the write that the connection causes anyway.
	freeDeniedBytes = 1 << 10
)

// pendingDenied is a Connection's record of denied flows, from its report until it has been written.
type pendingDenied struct {
	record json.RawMessage
	hash   uint64
	// due is when it may be written, and next when the one after it may.
	due, next time.Time
	// owed says that news has been passed over, so the next record has it too.
	owed bool
}

// Deny takes a pod's record of denied flows. One with no news is passed over unless there is room to spare.
func (c *Connection) Deny(record []byte, news bool) {
	p := c.pods
	p.mu.Lock()
	defer p.mu.Unlock()
	d := &c.denied
	hash := maphash.Bytes(p.seed, record)
	if len(record) == 0 || hash == d.hash || p.waitingBytes+len(record) > maxWaitingDetailBytes {
		return
	}
	now := time.Now()
	if free := d.hash == 0 && len(record) <= freeDeniedBytes; !free && d.record == nil {
		d.owed = d.owed || news
		delay, granted := p.turnForDenied(c.name.Namespace, 1+len(record)/denied.PauseBytes, d.owed)
		if !granted {
			return
		}
		d.due = now.Add(max(delay, d.next.Sub(now)))
	}
	d.owed = false
	c.setDenied(record)
	d.hash = hash
	p.queue.AddAfter(c.name, max(gather, d.due.Sub(now)))
}

// turnForDenied needs the lock. A namespace has a quarter of the writes, so that its scans keep no other waiting.
func (p *Pods) turnForDenied(namespace string, writes int, news bool) (delay time.Duration, granted bool) {
	if p.denialsIn[namespace] == nil {
		maps.DeleteFunc(p.denialsIn, func(_ string, idle *rate.Limiter) bool { return idle.Tokens() >= float64(idle.Burst()) })
		p.denialsIn[namespace] = rate.NewLimiter(deniedWritesPerSecond/4, deniedBurst/4)
	}
	limiters := []*rate.Limiter{p.denialsIn[namespace], p.denials}
	for _, limiter := range limiters {
		wait := time.Duration((float64(writes) - limiter.Tokens()) / float64(limiter.Limit()) * float64(time.Second))
		if wait > maxDeniedDelay || !news && limiter.Tokens() < float64(limiter.Burst())/2 {
			return 0, false
		}
		delay = max(delay, wait)
	}
	for _, limiter := range limiters {
		limiter.ReserveN(time.Now(), writes)
	}
	return delay, true
}

// setDenied needs the lock.
func (c *Connection) setDenied(record json.RawMessage) {
	c.pods.waitingBytes += len(record) - len(c.denied.record)
	c.denied.record = record
}

// deniedWritten needs the lock.
func (c *Connection) deniedWritten(written pendingDenied) {
	if written.record == nil {
		return
	}
	c.denied.next = time.Now().Add(denied.Pause(len(written.record)))
	if c.denied.hash == written.hash {
		c.setDenied(nil)
	} else { // another came during the write
		c.denied.due = c.denied.next
		c.pods.touch(c.name)
	}
}
