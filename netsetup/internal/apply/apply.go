//go:build linux

package apply

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Apply puts a goal in force, in place of the last one. If it fails, it takes back what it has done.
func (n *Namespace) Apply(ctx context.Context, goal Goal) error { return n.ApplyWith(ctx, goal, nil) }

// ApplyWith is Apply with news of some Services. Where the kernel cannot record denials, the rules go in force without
// that, unless it is all that a filter is for.
func (n *Namespace) ApplyWith(ctx context.Context, goal Goal, services []payload.Service) error {
	defer n.followDenials(n.state.Facts == nil)
	if err := n.readDenials(); err != nil {
		n.Log.Warningf("%v", err)
	}
	err := n.applyOnce(ctx, goal, services, n.Records)
	var refused recordsRefused
	switch {
	case err == nil:
		n.cannotRecord = ""
	case errors.As(err, &refused) && len(Auditing(goal.Plan)) == 0 && ctx.Err() == nil:
		if err = n.applyOnce(ctx, goal, services, false); err == nil {
			n.cannotRecord = refused.Error()
			n.Log.Warningf("the rules are in force, but what they deny is not recorded: %v", refused)
		}
	}
	return err
}

// recordsRefused is the failure of rules that record denials, which may be its cause.
type recordsRefused struct{ error }

func (r recordsRefused) Unwrap() error { return r.error }

func (n *Namespace) applyOnce(ctx context.Context, goal Goal, services []payload.Service, records bool) error {
	return n.withRouter(func(router *routing.Router) error {
		known, err := n.findFacts(router, goal.Plan, services)
		if err != nil {
			return err
		}
		known.Records = records
		if err := n.check(ctx, goal, known); err != nil {
			return err
		}
		w, err := n.decide(goal.Plan, known)
		if err != nil {
			return err
		}
		if err := n.reserve(n.applied(goal.Sources, known), w); err != nil {
			return err
		}
		defer n.settleHosts()
		t := &transaction{Namespace: n, router: router, edit: n.planEdit(goal, w, known)}
		if err = n.openHosts(w); err == nil {
			err = t.run(ctx, w)
		}
		if err == nil {
			next := n.applied(goal.Sources, known)
			next.Counters = n.carriedInto(w)
			err = n.commit(next)
		}
		if err != nil {
			defer n.abandon()
			return t.rollBack(context.WithoutCancel(ctx), err)
		}
		n.wanted = w
		n.counted = w
		return nil
	})
}

func (n *Namespace) findFacts(router *routing.Router, plan *profile.Plan, services []payload.Service) (facts.Facts, error) {
	known, err := n.Given.facts(router, n.state.Facts)
	if err != nil {
		return known, err
	}
	known.Services = withServices(known, plan, services)
	known.Translated = nil
	if slices.ContainsFunc(plan.Sources, dependsOnTranslations) {
		known.Translated = findTranslations(known)
	}
	known.GuardSource = n.guardsSource(plan)
	return known, n.findProbeSources(router, &known)
}

// check refuses a goal that cannot be had here.
func (n *Namespace) check(ctx context.Context, goal Goal, known facts.Facts) error {
	if services := goal.Plan.Services(); len(services) > 0 && !n.FollowsServices {
		return errors.Errorf("services needs podplumb's server, to learn where %s leads: create the pod through the webhook, or accept the Service's addresses", services[0])
	}
	if err := n.checkDenies(goal, known); err != nil || n.Check == nil {
		return err
	}
	return n.Check(goal.Plan, known.Services, func() bool { return n.usesIPTables(ctx, goal.Plan) })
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
		if len(rules.FlowSets()) > 0 {
			return recordsRefused{err}
		}
		return err
	}
	if next != n.firewall {
		backend, reason := next.Backend()
		n.Log.Infof("the rules are in force on %s: %s", backend, reason)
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
