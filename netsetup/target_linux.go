package netsetup

import (
	"context"
	"encoding/json"
	"os"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/netns"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Target is a network namespace, and all that it takes to set it up. Its methods may be called from any goroutine,
// one at a time. No two Targets may have the same namespace and different state directories.
type Target struct {
	net *netns.Handle
	// ipc is nil where the calling thread's will do, or none is to be changed.
	ipc    *netns.Handle
	config agent.Config
	// dir is what Close deletes, once wrote is set.
	dir   string
	wrote bool
	// pod is set for a pod that is served from outside.
	pod *Pod
	// kept is set from Keep on.
	kept *keeper
}

// Open returns the Target that config describes, and changes nothing. Another namespace than the caller's takes SYS_ADMIN.
func Open(config Config) (*Target, error) {
	net, err := netns.Open(config.NetNS)
	if err != nil {
		return nil, err
	}
	t := &Target{net: net, dir: config.dirOf(net.Inode), pod: config.Pod}
	t.config, err = config.engine(net.Inode)
	if err == nil && config.IPCNS != nil {
		t.ipc, err = netns.OpenIPC(config.IPCNS)
	}
	if err != nil {
		t.Detach()
		return nil, err
	}
	return t, nil
}

// inside runs f on a thread that is in the target's namespaces.
func (t *Target) inside(f func() error) error {
	if t.ipc == nil {
		return t.net.Do(f)
	}
	return t.ipc.Do(func() error { return t.net.Do(f) })
}

// Apply makes the namespace match the sources, in place of what was applied before. If it fails, it takes back what
// it has done. After [Target.Keep] it is an update: the new sources are kept from then on.
func (t *Target) Apply(ctx context.Context, sources ...profile.Source) error {
	goal, err := goalOf(sources)
	if err != nil {
		return err
	}
	return t.apply(ctx, goal)
}

func (t *Target) apply(ctx context.Context, goal apply.Goal) error {
	if t.kept != nil {
		return t.kept.agent.Update(ctx, goal.Sources)
	}
	if at := slices.IndexFunc(goal.Plan.Sources, func(s profile.Source) bool { return s.Spec.NeedsAgent() }); at >= 0 {
		return errors.Errorf("%s has hosts, services, listed look-ups or audit, which need a process that stays: use `netsetup run`", goal.Plan.Sources[at])
	}
	return t.write(ctx, func(namespace *apply.Namespace) error { return namespace.Apply(ctx, goal) })
}

// write calls change while no other process writes to the namespace.
func (t *Target) write(ctx context.Context, change func(*apply.Namespace) error) error {
	return t.inside(func() error {
		namespace, err := apply.OpenToWrite(ctx, t.config.Options, agent.RefuseIfRunning)
		if err != nil {
			return err
		}
		defer namespace.Close()
		t.wrote = true
		return change(namespace)
	})
}

// read calls look with the namespace's state, and takes no lock.
func (t *Target) read(look func(*apply.Namespace) error) error {
	return t.inside(func() error {
		namespace, err := apply.Open(t.config.Options)
		if err != nil {
			return err
		}
		defer namespace.Close()
		return look(namespace)
	})
}

// Status compares the namespace with the sources that were applied last. It changes nothing, and drift is not an error.
func (t *Target) Status(ctx context.Context) (*Report, error) {
	if t.kept != nil {
		return t.kept.agent.Snapshot(ctx)
	}
	return t.status(ctx, apply.Goal{}, true)
}

// status compares the namespace with goal, or if preferApplied is set, with whatever was applied last.
func (t *Target) status(ctx context.Context, goal apply.Goal, preferApplied bool) (report *Report, err error) {
	err = t.read(func(namespace *apply.Namespace) (err error) {
		if applied, _ := namespace.Remembered(); preferApplied && applied != nil {
			if goal, err = apply.NewGoal(applied); err != nil {
				return err
			}
		}
		if goal.Plan == nil {
			return errors.New("nothing has been applied in this network namespace: name a profile to compare it with")
		}
		if report, err = namespace.Status(ctx, goal); err != nil {
			report = nil
			return err
		}
		report.Agent, err = agent.Ask(ctx, namespace.Dir())
		return err
	})
	return report, err
}

// Denied gives the flows that the filters have denied or would have. Only an agent records them.
func (t *Target) Denied(ctx context.Context) (record *DeniedFlows, err error) {
	if t.kept != nil {
		return t.kept.agent.CollectDenied(ctx)
	}
	err = t.read(func(namespace *apply.Namespace) error {
		status, err := agent.Ask(ctx, namespace.Dir())
		if err == nil && status == nil {
			err = errors.New("no agent runs in this network namespace, and only one records what is denied: use `netsetup run`")
		}
		if err == nil {
			record, err = namespace.Denied()
		}
		return err
	})
	return record, err
}

// Cleanup stops keeping the namespace, removes all that was added to it, on every backend, gives its sysctls their
// former values, and forgets the variables.
func (t *Target) Cleanup(ctx context.Context) error {
	t.stopKeeping()
	return t.write(ctx, func(namespace *apply.Namespace) error { return namespace.Cleanup(ctx) })
}

// Detach ends the Target. What it applied stays in force, and its state stays for a later Target or command.
func (t *Target) Detach() {
	t.stopKeeping()
	_ = t.net.Close() // a handle has nothing to write
	if t.ipc != nil {
		_ = t.ipc.Close()
	}
}

// Close is Detach for a namespace that is done with: it deletes the state too, if this Target wrote any.
func (t *Target) Close() error {
	t.Detach()
	if !t.wrote {
		return nil
	}
	return errors.Wrap(os.RemoveAll(t.dir), "delete the state")
}

// goalOf validates sources, which a program may have built by hand, and merges them.
func goalOf(sources []profile.Source) (goal apply.Goal, err error) {
	if goal.Plan, err = planOf(sources); err != nil {
		return goal, err
	}
	for i, source := range sources {
		// The state has room to spare, and payload.Encode would take longer to compress a long list than we to apply it.
		spec, err := json.Marshal(source.Spec)
		if err != nil {
			return goal, errors.Wrapf(err, "source %d (%s)", i+1, source)
		}
		goal.Sources = append(goal.Sources, payload.Encoded{Kind: source.Kind, Name: source.Name, Required: source.Required, Spec: spec})
	}
	return goal, nil
}
