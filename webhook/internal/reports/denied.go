package reports

import (
	"encoding/json"
	"hash/maphash"
	"time"

	"github.com/podplumb/podplumb/internal/wire/denied"
)

// These bound what records of denied flows cost the API server. A write counts once, and once more for each denied.PauseBytes.
const (
	deniedWritesPerSecond, deniedBurst = 20, 200
	// freeDeniedBytes of a connection's first record join the write that the connection causes anyway.
	freeDeniedBytes = 1 << 10
)

// pendingDenied is a Connection's record of denied flows, from its report until it has been written.
type pendingDenied struct {
	record json.RawMessage
	hash   uint64
	// due is when it may be written, and next when the one after it may.
	due, next time.Time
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
		if !news && p.denials.Tokens() < deniedBurst/2 {
			return
		}
		turn := p.denials.ReserveN(now, 1+len(record)/denied.PauseBytes)
		if turn.Delay() > maxDetailDelay {
			turn.Cancel()
			return
		}
		d.due = now.Add(max(turn.Delay(), d.next.Sub(now)))
	}
	c.setDenied(record)
	d.hash = hash
	p.queue.AddAfter(c.name, max(gather, d.due.Sub(now)))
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
