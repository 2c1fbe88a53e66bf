//go:build linux

package agent

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	// Legacy iptables sends no events, so there polling is all that we have.
	legacyResync = 5 * time.Second
	eventResync  = time.Minute
	// translationResync is for DNS backends that no server tells of, and no event either.
	translationResync = 2 * time.Second
	// settleTime is the wait from an apply until Config.Settled is called.
	settleTime = time.Second
)

// loop is the part of an agent that one goroutine owns.
type loop struct {
	// refusedServices says why the latest news of each is not in force.
	refusedServices map[profile.ServiceName]error
	collector       collector
	agent           *Agent
	namespace       *apply.Namespace
	resync          time.Duration
	sysctlResync    time.Duration
	settled         func()
	memoryLimit     int64
	saved           saved

	routes     *routing.Watcher
	watched    *firewall.Firewall
	ruleEvents <-chan struct{}
	stopWatch  context.CancelFunc
	settle     *time.Timer

	// services is news that no apply has used yet.
	services []payload.Service
	// learned tells of news from DNS. changeDue is set while such news, or a Service's, waits to be published.
	learned    <-chan struct{}
	changeDue  <-chan time.Time
	lastChange time.Time

	// Each has a pace of its own, so that a fight over a route never keeps a flushed firewall waiting.
	rules, network reconciler
	waiting        map[string]bool // the routing items that wait for a link
	// unrouted says that the pod has no routing items. To list its routes in vain would take 128 KiB of stack.
	unrouted bool
}

// start makes the first apply. In a pod it prefers what an earlier agent had
// reached, which is at least as new as what the pod was created with.
func (l *loop) start(ctx context.Context, goal apply.Goal) (err error) {
	l.rules.repair = l.repairRules
	l.network.repair = l.repairNetwork
	if l.routes, err = routing.Watch(); err != nil {
		return err
	}
	if !l.namespace.Pod {
		return l.apply(ctx, goal)
	}
	beforeReboot, loadErr := l.saved.load(goal.Sources)
	applied, interrupted := l.namespace.Remembered()
	if applied == nil && loadErr != nil {
		return loadErr
	}
	if interrupted != nil {
		err = l.finish(ctx, interrupted)
		if err == nil {
			return nil
		}
		l.namespace.Log.Warningf("the update that was under way when the last agent stopped has failed: %v", err)
	}
	if applied == nil {
		applied = beforeReboot
	}
	if applied == nil {
		return l.apply(ctx, goal)
	}
	if goal, err = apply.NewGoal(applied); err != nil {
		return err
	}
	// To give up over drift that cannot be repaired would leave the firewall unguarded too.
	if err = l.apply(ctx, goal); err != nil && l.namespace.Resume(ctx, goal) == nil {
		l.watchRules(ctx)
		l.publish(goal)
		return nil
	}
	return err
}

func (l *loop) applySources(ctx context.Context, sources []payload.Encoded) error {
	goal, err := apply.NewGoal(sources)
	if err != nil {
		return err
	}
	return l.apply(ctx, goal)
}

// finish gives an update that was cut short one more try. It forgets it first, since it may be what ended the last agent.
func (l *loop) finish(ctx context.Context, interrupted []payload.Encoded) error {
	if err := l.namespace.Announce(nil); err != nil {
		return err
	}
	return l.applySources(ctx, interrupted)
}

func (l *loop) update(ctx context.Context, sources []payload.Encoded) error {
	goal, err := l.decodeWithinLimit(sources)
	if err != nil {
		return err
	}
	if err := l.namespace.Announce(sources); err != nil {
		return err
	}
	err = l.apply(ctx, goal)
	if err != nil && ctx.Err() == nil {
		if err := l.namespace.Announce(nil); err != nil {
			l.namespace.Log.Warningf("%v", err)
		}
	}
	return err
}

func (l *loop) apply(ctx context.Context, goal apply.Goal) error {
	err := l.namespace.ApplyWith(ctx, goal, l.services)
	// Even a failed apply may have opened the firewall anew, to put its rules back.
	l.watchRules(ctx)
	l.rules.due = true
	l.network.due = true
	l.unrouted = false
	if l.settle != nil {
		l.settle.Stop()
	}
	if l.settled != nil {
		l.settle = time.AfterFunc(settleTime, l.settled)
	}
	if err == nil {
		// This comes before anyone hears that the goal is in force. The next round reports a failure, and tries again.
		_ = l.saved.save(goal.Sources)
		used := goal.Plan.Services()
		l.services = slices.DeleteFunc(l.services, func(s payload.Service) bool { return slices.Contains(used, s.Name) })
		l.publish(goal)
	}
	return err
}

func (l *loop) publish(goal apply.Goal) {
	_, needsRestart := l.namespace.Admitted.Limit(goal.Plan)
	described := apply.Describe(goal.Sources)
	if before, _ := l.agent.Status(); before.Sources == nil || !reflect.DeepEqual(l.agent.Sources(), goal.Sources) {
		l.namespace.Log.Infof("in force: %v", described)
		for _, change := range needsRestart {
			l.namespace.Log.Warningf("this takes a new pod: %s", change)
		}
	}
	services := l.namespace.Services()
	l.agent.edit(func(status *podstatus.Agent) {
		l.agent.sources = goal.Sources
		l.agent.services = services
		status.ServiceError = l.serviceError()
		status.Sources = described
		status.NeedsRestart = needsRestart
		status.Auditing = apply.Auditing(goal.Plan)
	})
}

func (l *loop) watchRules(ctx context.Context) {
	filter := l.namespace.Firewall()
	if filter == l.watched {
		return
	}
	if l.stopWatch != nil {
		l.stopWatch()
	}
	l.watched = filter
	l.ruleEvents = nil
	if filter == nil {
		return
	}
	ctx, l.stopWatch = context.WithCancel(ctx)
	var err error
	if l.ruleEvents, err = filter.Watch(ctx); err != nil {
		l.namespace.Log.Warningf("polling the firewall, as it cannot be watched: %v", err)
	}
}

// interval is the time between the rounds that no event asks for.
func (l *loop) interval(d *reconciler) time.Duration {
	if l.resync > 0 {
		return l.resync
	}
	if d == &l.network && l.namespace.HasTranslations() {
		return translationResync
	}
	if d == &l.network && l.sysctlResync > 0 && l.namespace.HasSysctls() {
		return l.sysctlResync
	}
	if l.watched != nil {
		if backend, _ := l.watched.Backend(); backend == profile.ModeIPTablesLegacy || l.ruleEvents == nil {
			return legacyResync
		}
	}
	return eventResync
}

// run sleeps until there is something to do, and does it, until ctx ends.
func (l *loop) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		// The firewall goes first, since while it is wrong packets leak.
		forRules := l.reconcileIfDue(ctx, &l.rules)
		forNetwork := l.reconcileIfDue(ctx, &l.network)
		timer.Reset(min(time.Until(forRules), time.Until(forNetwork), time.Until(l.collectIfDue())))

		var routeEvents <-chan struct{}
		if l.namespace.HasRouting() || l.namespace.HasSysctls() { // some sysctls change with an event too
			routeEvents = l.routes.C
		}
		learned := l.learned
		if l.changeDue != nil {
			learned = nil // so that a flood of look-ups does not wake the loop for each
		}
		select {
		case <-ctx.Done():
			return
		case <-learned:
			l.noteChange()
		case <-l.changeDue:
			l.publishChange()
		case request := <-l.agent.requests:
			request(ctx, l)
		case <-routeEvents:
			l.network.due = true
		case _, open := <-l.ruleEvents:
			l.rules.due = true
			if !open {
				l.ruleEvents = nil
			}
		case <-timer.C:
		}
	}
}

func (l *loop) close() {
	if l.routes != nil {
		l.routes.Close()
	}
	if l.stopWatch != nil {
		l.stopWatch()
	}
	if l.settle != nil {
		l.settle.Stop()
	}
}
