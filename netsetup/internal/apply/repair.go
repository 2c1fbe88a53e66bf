//go:build linux

package apply

import (
	"cmp"
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
)

// The Repair methods bring one part back to the last Apply, and return
// the drift that they undid. They write nothing if nothing differs, and take
// nothing back if they fail: half a repair is better than none.

// Resume takes over from an earlier process that applied the goal here. It puts
// only the firewall in force, and leaves the rest to the repairs.
func (n *Namespace) Resume(ctx context.Context, goal Goal) error {
	if n.state.Facts == nil {
		return errors.New("nothing has been applied in this network namespace")
	}
	known, err := n.Given.facts(nil, n.state.Facts)
	if err != nil {
		return err
	}
	known.GuardSource = n.guardsSource(goal.Plan)
	w, err := n.decide(goal.Plan, known)
	if err != nil {
		return err
	}
	if err := n.openHosts(w); err != nil {
		return err
	}
	n.wanted = w
	n.counted = w
	defer n.followDenials(false)
	return n.setRules(ctx, w.mode, w.rules)
}

// RepairRules repairs the firewall.
func (n *Namespace) RepairRules(ctx context.Context) ([]podstatus.Item, error) {
	if n.firewall == nil {
		return nil, nil
	}
	applied, err := n.firewall.Apply(ctx, n.wanted.rules)
	if err != nil {
		return nil, err
	}
	return firewallDrift(applied.Drift), n.hostsErr()
}

// RepairSysctls repairs the sysctls, and returns an error for those that it cannot write.
func (n *Namespace) RepairSysctls() (repaired []podstatus.Item, err error) {
	for _, s := range n.wanted.sysctls {
		item := n.state.Sysctls.Compare(sysctl.Proc, s)
		if item.State == podstatus.InForce {
			continue
		}
		// An optional key can appear later, with its link.
		switch setErr := n.state.Sysctls.Set(sysctl.Proc, s); {
		case setErr == nil && item.Drifted():
			repaired = append(repaired, item)
		case setErr != nil && !s.Optional && err == nil:
			err = setErr
		}
	}
	return repaired, err
}

// RoutingItems compares the links, addresses, routes and route rules, and writes nothing.
func (n *Namespace) RoutingItems() (items []podstatus.Item, err error) {
	err = n.withRouter(func(router *routing.Router) error {
		items, err = router.Compare(n.wanted.routing)
		return err
	})
	return items, err
}

// RepairRouting repairs what RoutingItems found to have drifted.
func (n *Namespace) RepairRouting() error {
	repair := func(config routing.Config) error {
		return n.withRouter(func(router *routing.Router) error { return router.Repair(config) })
	}
	recorded, whole := n.state.Routing.Recorded(n.wanted.routing)
	if whole {
		return repair(n.wanted.routing)
	}
	// What cannot be recorded waits, as Cleanup would not know of it.
	if err := n.reserve(n.state, n.wanted); err != nil {
		return cmp.Or(repair(recorded), err)
	}
	err := repair(n.wanted.routing)
	return cmp.Or(err, errors.Wrap(n.save(), "after a repair"))
}

// HasRouting reports whether the last Apply had links, routes or route rules.
func (n *Namespace) HasRouting() bool { return !n.wanted.routing.Empty() }

// HasSysctls reports whether the last Apply had sysctls. Most of them change with no event.
func (n *Namespace) HasSysctls() bool { return len(n.wanted.sysctls) > 0 }
