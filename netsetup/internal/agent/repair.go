//go:build linux

package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// reconciler is a part of the namespace that is compared and repaired on its own.
type reconciler struct {
	repair    func(context.Context) outcome
	due       bool
	lastRound time.Time
	failure   string // of the last round
	pace      pace
}

// outcome is what a round did.
type outcome struct {
	repaired []podstatus.Item
	// retry is a failure that another try may cure, and lasting one that it will not.
	retry, lasting error
}

// reconcileIfDue gives a reconciler a round if it is time, and says when to look at it again.
func (l *loop) reconcileIfDue(ctx context.Context, d *reconciler) time.Time {
	revisit := func() time.Time { return d.pace.revisit(d.lastRound.Add(l.interval(d))) }
	now := time.Now()
	d.due = d.due || !now.Before(revisit())
	if d.due && !now.Before(d.pace.notBefore) {
		l.round(ctx, d)
	}
	if d.due {
		return d.pace.notBefore
	}
	return revisit()
}

// round compares, repairs, and reports.
func (l *loop) round(ctx context.Context, d *reconciler) {
	d.due = false
	d.lastRound = time.Now()
	result := d.repair(ctx)
	if ctx.Err() != nil {
		return
	}
	failure := ""
	if err := cmp.Or(result.retry, result.lasting); err != nil {
		failure = err.Error()
		if failure != d.failure {
			l.namespace.Log.Errorf("cannot repair: %s", failure)
		}
	}
	d.failure = failure
	wasFighting := d.pace.fighting()
	repaired := len(result.repaired) > 0
	d.pace.record(d.lastRound, time.Now(), repaired)
	d.pace.recordFailure(time.Now(), result.retry != nil)

	what := summary(result.repaired)
	switch fighting := d.pace.fighting(); {
	case fighting && !wasFighting:
		l.namespace.Log.Warningf("backing off, since another program keeps undoing the repairs (the last: %s): stop that program from flushing what is not its own", what)
	case wasFighting && !fighting:
		l.namespace.Log.Infof("no longer backing off")
	case repaired:
		l.namespace.Log.Infof("repaired in %s: %s", time.Since(d.lastRound).Round(10*time.Microsecond), what)
	}
	l.agent.edit(func(status *podstatus.Agent) {
		status.Fighting = l.rules.pace.fighting() || l.network.pace.fighting()
		status.RepairError = strings.Trim(l.rules.failure+"; "+l.network.failure, "; ")
		if repaired {
			status.Repairs++
			status.LastRepair = &podstatus.Repair{Time: d.lastRound.UTC(), What: what}
		}
	})
}

func (l *loop) repairRules(ctx context.Context) outcome {
	repaired, err := l.namespace.RepairRules(ctx)
	return outcome{repaired: repaired, retry: err}
}

func (l *loop) repairNetwork(ctx context.Context) outcome {
	var dnsErr error
	if l.namespace.TranslationsChanged() {
		dnsErr = l.applySources(ctx, l.agent.Sources())
	}
	routes, routesErr := l.repairRouting()
	sysctls, sysctlsErr := l.namespace.RepairSysctls()
	saveErr := l.saved.save(l.agent.Sources())
	return outcome{repaired: append(routes, sysctls...), retry: cmp.Or(routesErr, saveErr, dnsErr), lasting: sysctlsErr}
}

func (l *loop) repairRouting() ([]podstatus.Item, error) {
	if l.unrouted {
		return nil, nil
	}
	waited := l.waiting
	drift, err := l.compareRouting()
	if err != nil || len(drift) == 0 {
		return nil, err
	}
	repairErr := l.namespace.RepairRouting()
	// Our own writes must not wake us. The comparison covers what others did meanwhile.
	left, err := l.compareRouting()
	if err != nil {
		return nil, err
	}
	if repairErr == nil && len(left) > 0 {
		l.network.due = true
	}
	return slices.DeleteFunc(drift, func(item podstatus.Item) bool {
		if waited[item.Name] && !slices.Contains(left, item) {
			l.namespace.Log.Infof("%s %s no longer waits", item.Kind, item.Name)
			return true
		}
		return repairErr != nil && slices.Contains(left, item)
	}), repairErr
}

// compareRouting returns the items that have drifted, and notes those that wait.
func (l *loop) compareRouting() ([]podstatus.Item, error) {
	l.routes.Forget()
	items, err := l.namespace.RoutingItems()
	waiting := map[string]bool{}
	for _, item := range items {
		if item.State == podstatus.Waiting {
			waiting[item.Name] = true
			if !l.waiting[item.Name] {
				l.namespace.Log.Infof("%v", item)
			}
		}
	}
	l.waiting = waiting
	l.unrouted = err == nil && len(items) == 0 && !l.namespace.HasRouting()
	return slices.DeleteFunc(items, func(item podstatus.Item) bool { return !item.Drifted() }), err
}

// summary names the first few items, which is all that a log line or an Event has room for.
func summary(items []podstatus.Item) string {
	const most = 3
	var texts []string
	for _, item := range items[:min(len(items), most)] {
		texts = append(texts, item.String())
	}
	if len(items) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(texts, "; ")
}
