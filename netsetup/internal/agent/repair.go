//go:build linux

package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang/glog"

	"github.com/podplumb/podplumb/internal/podstatus"
)

// parts is a set of the things that are compared and repaired each on its own.
type parts uint8

const (
	rules parts = 1 << iota
	routes
	sysctls
	everything = rules | routes | sysctls
)

// round compares the parts that are due, repairs them, and reports.
func (l *loop) round(ctx context.Context) {
	started, due := time.Now(), l.due
	l.due = 0
	var repaired []podstatus.Item
	var failures []string
	// The firewall goes first, since while it is wrong packets leak.
	for _, part := range []parts{rules, routes, sysctls} {
		if due&part != 0 {
			items, err := l.repair(ctx, part)
			if ctx.Err() != nil {
				return
			}
			if err != nil && fmt.Sprint(l.failures[part]) != err.Error() {
				glog.Errorf("cannot repair: %v", err)
			}
			repaired, l.failures[part] = append(repaired, items...), err
		}
		if err := l.failures[part]; err != nil {
			failures = append(failures, err.Error())
		}
	}

	wasFighting := l.pace.fighting()
	l.pace.record(started, time.Now(), len(repaired) > 0)
	// A sysctl that cannot be written now never can be, so it waits for the resync.
	l.pace.recordFailure(time.Now(), l.failures[rules] != nil || l.failures[routes] != nil)

	what := summary(repaired)
	switch fighting := l.pace.fighting(); {
	case fighting && !wasFighting:
		glog.Warningf("backing off, since another program keeps undoing the repairs (the last: %s): stop that program from flushing what is not its own", what)
	case wasFighting && !fighting:
		glog.Info("no longer backing off")
	case len(repaired) > 0:
		glog.Infof("repaired in %s: %s", time.Since(started).Round(10*time.Microsecond), what)
	}
	l.agent.edit(func(status *podstatus.Agent) {
		status.Fighting, status.RepairError = l.pace.fighting(), strings.Join(failures, "; ")
		if len(repaired) > 0 {
			status.Repairs++
			status.LastRepair = &podstatus.Repair{Time: started.UTC(), What: what}
		}
	})
}

func (l *loop) repair(ctx context.Context, part parts) ([]podstatus.Item, error) {
	switch part {
	case rules:
		return l.namespace.RepairRules(ctx)
	case routes:
		return l.repairRouting()
	default:
		return l.namespace.RepairSysctls()
	}
}

func (l *loop) repairRouting() ([]podstatus.Item, error) {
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
		l.due |= routes
	}
	return slices.DeleteFunc(drift, func(item podstatus.Item) bool {
		if waited[item.Name] && !slices.Contains(left, item) {
			glog.Infof("%s %s no longer waits", item.Kind, item.Name)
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
			if waiting[item.Name] = true; !l.waiting[item.Name] {
				glog.Info(item)
			}
		}
	}
	l.waiting = waiting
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
