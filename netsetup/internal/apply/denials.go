//go:build linux

package apply

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/denials"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// followDenials ends an apply of the agent's. fresh says that it was the first in this network namespace.
func (n *Namespace) followDenials(fresh bool) {
	if n.Hosts == nil || n.wanted == nil {
		return
	}
	if n.recorder == nil {
		var forgetErr, err error
		if fresh {
			forgetErr = denials.Forget(n.store.Dir)
		}
		if n.recorder, err = denials.Open(n.store.Dir); cmp.Or(forgetErr, err) != nil {
			n.Log.Warningf("the record of denied flows begins anew: %v", cmp.Or(forgetErr, err))
		}
	}
	n.recorder.Follow(n.wanted.rules.FlowSets(), n.wanted.lookups, n.cannotRecord, time.Now())
}

// RecordsDenials reports whether CollectDenials has anything to do.
func (n *Namespace) RecordsDenials() bool { return n.recorder != nil && n.recorder.Active() }

// collecting keeps a daemon's pods, which are all due at once, from each taking a megabyte at the same time.
var collecting sync.Mutex

// CollectDenials brings the record up to date, and says how much it has gained since the last call.
func (n *Namespace) CollectDenials() (denials.Change, error) {
	collecting.Lock()
	defer collecting.Unlock()
	readErr := n.readDenials()
	change, saveErr := n.recorder.Save()
	return change, cmp.Or(readErr, saveErr)
}

// readDenials also comes ahead of an edit, which may remove a rule with its sets.
func (n *Namespace) readDenials() (err error) {
	if !n.RecordsDenials() || n.firewall == nil {
		return nil
	}
	var flows []denied.Flow
	err = n.firewall.WithFlows(func(kernel firewall.Flows) (err error) {
		flows, err = n.recorder.Read(kernel)
		return err
	})
	var resolved []denials.Resolved
	if n.hosts != nil {
		refusals, learned := n.hosts.TakeNews()
		for filter, queries := range refusals.Queries {
			n.recorder.CountLookups(filter, queries)
		}
		flows = slices.AppendSeq(flows, maps.Values(refusals.Flows))
		if len(flows) > 0 || learned && n.wanted.lookups.Audits() {
			resolved = resolvedBy(n.hosts)
		}
	}
	if len(flows)+len(resolved) > 0 {
		n.recorder.Add(flows, resolved, n.state.Facts, time.Now())
	}
	return err
}

func resolvedBy(keeper *hosts.Keeper) (resolved []denials.Resolved) {
	for name, addr := range keeper.Pairs {
		resolved = append(resolved, denials.Resolved{Name: name, Addr: addr})
	}
	return resolved
}

// Denied gives the record as it was last collected, in this process or by an agent.
func (n *Namespace) Denied() (*denied.Record, error) {
	if n.recorder != nil {
		return n.recorder.Record(), nil
	}
	saved, err := denials.Open(n.store.Dir)
	return saved.Record(), err
}

// Auditing names the filters of a plan that deny nothing.
func Auditing(plan *profile.Plan) (filters []string) {
	for _, source := range plan.Sources {
		for _, direction := range source.Spec.Audited() {
			filters = append(filters, denied.Filter{Source: source.String(), Direction: direction}.String())
		}
	}
	return filters
}

func addAuditing(w *wanted, report *podstatus.Report) {
	for _, filter := range w.auditing {
		report.Items = append(report.Items, podstatus.Item{Kind: podstatus.Firewall, Name: filter, State: podstatus.Auditing, Detail: "it denies nothing"})
	}
}
