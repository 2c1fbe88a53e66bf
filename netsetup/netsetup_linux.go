package netsetup

import (
	"context"
	"net/netip"
	"time"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Options adjust how a namespace is set up. The zero value suits most callers.
type Options struct {
	// FirewallMode beats the profiles' own, which beats $PODPLUMB_FIREWALL_MODE. The default is auto.
	FirewallMode profile.FirewallMode
	// StateDir keeps each namespace's variables and what there is to undo. The default is /run/podplumb.
	StateDir string
	// Nameservers are added to $nameservers.
	Nameservers []netip.Prefix
	// Resync is how often Run compares although no event asked it to. The
	// default is 5 seconds on legacy iptables, which sends none, and otherwise a minute.
	Resync time.Duration
	// FreeMemory has Run return memory to the system after each apply. It suits a process that does nothing else.
	FreeMemory bool
}

// Report is what Status finds. Its JSON form is that of `netsetup status -o json`.
type Report = podstatus.Report

// Apply makes the namespace match the sources, in place of what was applied
// before. If it fails, it takes back what it has done.
//
// With no sources, Apply, SetSysctls and Run use those that the webhook put in
// the environment of the container. If those ask for an agent, Apply does what
// Run would do first, so that the agent can carry on from there.
func Apply(ctx context.Context, options Options, sources ...profile.Source) error {
	return options.withGoal(sources, func(t *Target, goal apply.Goal) error {
		if t.config.Pod {
			if err := routing.RenewSharedTunDevice(); err != nil {
				return err
			}
		}
		if len(sources) == 0 && (goal.Plan.Reconcile || t.config.Follow != nil) {
			return t.inside(func() error { return agent.ApplyOnce(ctx, t.agentConfig(goal)) })
		}
		return t.apply(ctx, goal)
	})
}

// SetSysctls is the sysctl step of Apply alone, forwarding included. It keeps
// no state, so Cleanup does not undo it.
func SetSysctls(options Options, sources ...profile.Source) error {
	return options.withGoal(sources, func(t *Target, goal apply.Goal) error {
		return t.inside(func() error { return apply.SetSysctls(t.config.Options, goal.Plan) })
	})
}

// Run is Apply, and then repairs whatever drifts until ctx ends. It returns an
// error only if it cannot start, and leaves everything in force when it stops.
func Run(ctx context.Context, options Options, sources ...profile.Source) error {
	return options.withGoal(sources, func(t *Target, goal apply.Goal) error { return t.run(ctx, new(t.agentConfig(goal))) })
}

// Wait returns once a Run in this namespace, in any process, has its first
// apply in force. If that failed, Wait returns the reason.
func Wait(ctx context.Context, options Options) error {
	t, err := options.here()
	if err != nil {
		return err
	}
	defer t.Detach()
	return t.read(func(namespace *apply.Namespace) error { return agent.Wait(ctx, namespace.Dir()) })
}

// Status compares the namespace with the sources, or with no sources, with
// those that were applied last. It changes nothing, and drift is not an error.
func Status(ctx context.Context, options Options, sources ...profile.Source) (*Report, error) {
	if len(sources) == 0 && !inPod() {
		t, err := options.here()
		if err != nil {
			return nil, err
		}
		defer t.Detach()
		return t.Status(ctx)
	}
	var report *Report
	err := options.withGoal(sources, func(t *Target, goal apply.Goal) (err error) {
		report, err = t.status(ctx, goal, len(sources) == 0)
		return err
	})
	return report, err
}

// DeniedFlows is what Denied finds. Its JSON form is that of `netsetup denied -o json`.
type DeniedFlows = denied.Record

// Denied gives the flows that the namespace's filters have denied or would have, as a Run has last collected them.
func Denied(ctx context.Context, options Options) (*DeniedFlows, error) {
	t, err := options.here()
	if err != nil {
		return nil, err
	}
	defer t.Detach()
	return t.Denied(ctx)
}

// Cleanup removes all that Apply or Run added, on every backend, gives the
// namespace's sysctls their former values, and forgets the variables.
func Cleanup(ctx context.Context, options Options) error {
	t, err := options.here()
	if err != nil {
		return err
	}
	defer t.Detach()
	return t.Cleanup(ctx)
}
