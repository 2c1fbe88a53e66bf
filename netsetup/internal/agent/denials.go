//go:build linux

package agent

import (
	"context"
	"time"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/denials"
)

const (
	// collectGap is the time between readings of the kernel's counts. An idle filter costs two system calls for each family.
	collectGap = 2 * time.Second
	// countsGap is the least time between records that differ only in their counts.
	countsGap = 10 * time.Second
	// lastReport is how long an agent that is stopping gives its stream to send new flows, which a Job has until its end.
	lastReport = 500 * time.Millisecond
)

// collector is the loop's part in the record of denied flows.
type collector struct {
	next, published time.Time
	pause           time.Duration
	// unpublished is how much the record has gained since it was published.
	unpublished denials.Change
	failure     string
}

// Denied gives the record of denied flows as it was last published. The caller must not change it.
func (a *Agent) Denied() *denied.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.denied
}

// CollectDenied gives the record of this moment.
func (a *Agent) CollectDenied(ctx context.Context) (record *denied.Record, err error) {
	err = a.do(ctx, func(_ context.Context, l *loop) error {
		change, err := l.namespace.CollectDenials()
		l.collector.unpublished = max(l.collector.unpublished, change)
		record, _ = l.namespace.Denied()
		return err
	})
	return record, err
}

// FlushDenied publishes at once any flows that are new, and reports whether there were any.
func (a *Agent) FlushDenied(ctx context.Context) (news bool) {
	_ = a.do(ctx, func(_ context.Context, l *loop) error { // an agent that has stopped has flushed them
		news = l.flushDenied()
		return nil
	})
	return news
}

func (l *loop) flushDenied() bool {
	change, _ := l.namespace.CollectDenials() // the regular collection logs a failure
	news := max(l.collector.unpublished, change) == denials.News
	if news {
		l.publishDenied(time.Now())
	}
	return news
}

// collectIfDue says when to call it again.
func (l *loop) collectIfDue() time.Time {
	c, now := &l.collector, time.Now()
	if !l.namespace.RecordsDenials() && c.unpublished == denials.Nothing {
		return now.Add(time.Hour)
	}
	if now.Before(c.next) {
		return c.next
	}
	c.next = now.Truncate(collectGap).Add(collectGap) // so that a daemon wakes once for all of its pods
	change, err := l.namespace.CollectDenials()
	if err != nil && err.Error() != c.failure {
		c.failure = err.Error()
		l.namespace.Log.Warningf("%v", err)
	}
	c.unpublished = max(c.unpublished, change)
	since := now.Sub(c.published)
	if c.unpublished == denials.News && since >= c.pause || c.unpublished == denials.Counts && since >= max(c.pause, countsGap) {
		l.publishDenied(now)
	}
	return c.next
}

func (l *loop) publishDenied(now time.Time) {
	record, _ := l.namespace.Denied() // which fails only in another process than the agent's
	l.collector.unpublished = denials.Nothing
	l.collector.published = now
	l.collector.pause = denied.Pause(len(record.Encode()))
	l.agent.edit(func(status *podstatus.Agent) {
		l.agent.denied = record
		status.Denials++
	})
}
