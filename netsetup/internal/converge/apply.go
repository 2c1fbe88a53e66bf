//go:build linux

package converge

import (
	"context"
	"maps"
	"slices"

	"github.com/golang/glog"
	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Apply puts a goal in force, in place of the last one. If it fails, it takes back what it has done.
func (n *Namespace) Apply(ctx context.Context, goal Goal) error {
	return n.withRouter(func(router *routing.Router) error {
		known, err := n.Given.facts(router, n.state.Facts)
		if err != nil {
			return err
		}
		w, err := n.decide(goal.Plan, known)
		if err != nil {
			return err
		}
		t := &transaction{Namespace: n, router: router}
		if err := t.run(ctx, w); err != nil {
			return t.rollBack(context.WithoutCancel(ctx), err)
		}
		n.wanted = w
		n.state.Sources, n.state.Next, n.state.Facts, n.state.Patient = goal.Sources, nil, &known, n.Patient
		n.state.Backend = ""
		if n.firewall != nil {
			n.state.Backend, _ = n.firewall.Backend()
		}
		return errors.Wrap(n.save(), "the profile is in force, but")
	})
}

// transaction is one Apply, and what it takes to undo it.
type transaction struct {
	*Namespace
	router *routing.Router
	undo   []func(context.Context) error
}

// run leaves for last the steps that cannot be wholly undone: the firewall,
// which deletes conntrack entries, and the removal of what is stale.
func (t *transaction) run(ctx context.Context, w *wanted) error {
	ledger, values := maps.Clone(t.state.Sysctls), readSysctls(w.sysctls)
	t.undo = append(t.undo, func(context.Context) error {
		t.state.Sysctls = ledger
		return restoreSysctls(w.sysctls, values)
	})
	// Some keys must come before the links, as disable_ipv6 does, and a link's own come after.
	early, afterLinks, last := splitSysctls(w.sysctls)
	if err := t.setSysctls(early); err != nil {
		return err
	}

	before, err := t.router.Current()
	if err != nil {
		return err
	}
	routed := !before.Empty() || !w.routing.Empty()
	if routed {
		t.undo = append(t.undo, func(context.Context) error { return t.router.Restore(before) })
		if err := t.router.Ensure(w.routing); err != nil {
			return err
		}
	}
	if err := t.setSysctls(afterLinks); err != nil {
		return err
	}

	if err := t.setRules(ctx, w.mode, w.rules); err != nil {
		return err
	}
	t.undo = append(t.undo, t.restoreRules)
	if err := t.setSysctls(last); err != nil {
		return err
	}

	if routed {
		if err := t.router.Prune(w.routing); err != nil {
			return err
		}
	}
	return t.state.Sysctls.Release(sysctl.Proc, w.sysctls)
}

func (t *transaction) rollBack(ctx context.Context, cause error) error {
	for _, undo := range slices.Backward(t.undo) {
		if err := undo(ctx); err != nil {
			cause = errors.Errorf("%v; and what was there before could not all be put back: %v", cause, err)
		}
	}
	return cause
}

// setRules is atomic.
func (n *Namespace) setRules(ctx context.Context, mode profile.FirewallMode, rules *ruleset.Ruleset) error {
	if rules.Empty() {
		// A pod's namespace has no past but what its state says.
		if n.Pod && n.state.Backend == "" && n.firewall == nil {
			return nil
		}
		err := firewall.Remove(ctx, n.firewallOptions(mode))
		if err == nil {
			n.setFirewall(nil, "")
		}
		return err
	}
	next := n.firewall
	if next == nil || mode != n.mode {
		var err error
		if next, err = firewall.Open(ctx, n.firewallOptions(mode)); err != nil {
			return err
		}
	}
	if _, err := next.Apply(ctx, rules); err != nil {
		if next != n.firewall {
			_ = next.Close() // the error that matters is Apply's
		}
		return err
	}
	if next != n.firewall {
		backend, reason := next.Backend()
		glog.Infof("the rules are in force on %s: %s", backend, reason)
	}
	n.setFirewall(next, mode)
	return nil
}

// restoreRules goes back to the rules that the state describes.
func (n *Namespace) restoreRules(ctx context.Context) error {
	if n.state.Facts == nil {
		return n.setRules(ctx, n.mode, &ruleset.Ruleset{})
	}
	plan, err := payload.Plan(n.state.Sources)
	if err != nil {
		return err
	}
	rules, err := compile.Compile(plan, *n.state.Facts)
	if err != nil {
		return err
	}
	return n.setRules(ctx, n.state.Backend, rules)
}

// Cleanup removes all that is ours, and forgets the variables.
func (n *Namespace) Cleanup(ctx context.Context) error {
	// Forwarding goes before the filter that guards it.
	if err := n.state.Sysctls.Release(sysctl.Proc, nil); err != nil {
		glog.Warningf("leaving a sysctl as it is: %v", err)
	}
	if err := n.withRouter(func(router *routing.Router) error { return router.Prune(routing.Config{}) }); err != nil {
		return err
	}
	if err := firewall.Remove(ctx, n.firewallOptions(profile.ModeAuto)); err != nil {
		return err
	}
	if !n.store.Locked() {
		return nil
	}
	return n.store.Clear()
}
