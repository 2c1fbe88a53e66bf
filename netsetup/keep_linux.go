package netsetup

import (
	"cmp"
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/liveedit"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// keeper is an agent that runs in the background.
type keeper struct {
	agent *agent.Agent
	stop  context.CancelFunc
	// ended is closed once the agent has stopped, and err then says why it could not start.
	ended chan struct{}
	err   error
}

// Keep is [Target.Apply], and then repairs whatever drifts until the Target ends. ctx bounds only the first apply.
// Routes and links may wait for a link that appears later. In a pod, what an earlier Target kept goes before the sources.
func (t *Target) Keep(ctx context.Context, sources ...profile.Source) error {
	goal, err := goalOf(sources)
	if err != nil {
		return err
	}
	return t.keep(ctx, goal)
}

func (t *Target) keep(ctx context.Context, goal apply.Goal) error {
	if t.kept != nil {
		return t.apply(ctx, goal)
	}
	if t.pod != nil {
		t.config.Admitted = apply.AdmitOutside(goal.Plan, cmp.Or(t.config.DefaultMode, profile.ModeAuto), t.pod.RawSockets)
	}
	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	k := &keeper{stop: stop, ended: make(chan struct{})}
	started := make(chan *agent.Agent, 1)
	config := t.agentConfig(goal)
	config.Follow = func(_ context.Context, a *agent.Agent) { started <- a }
	go func() {
		defer close(k.ended)
		k.err = t.run(lifetime, &config)
	}()
	select {
	case k.agent = <-started:
		t.kept = k
		t.wrote = true
		return nil
	case <-k.ended:
		stop()
		return k.err
	case <-ctx.Done():
		stop()
		<-k.ended
		return errors.WithStack(context.Cause(ctx))
	}
}

// run is the agent, on the calling goroutine. It empties config, so that the goal, which can be large, can be freed.
func (t *Target) run(ctx context.Context, config *agent.Config) error {
	return t.inside(func() error {
		own := *config
		*config = agent.Config{}
		return agent.Run(ctx, own)
	})
}

func (t *Target) agentConfig(goal apply.Goal) agent.Config {
	config := t.config
	config.Goal = goal
	// A filter that arrives later must know the direction of the connections that are open by then.
	config.Given.Conntrack = config.Pod
	return config
}

func (t *Target) stopKeeping() {
	if t.kept != nil {
		t.kept.stop()
		<-t.kept.ended
		t.kept = nil
	}
}

// EncodedSource is a source with its revision, in the form in which podplumb's webhook and server send it.
type EncodedSource = payload.Encoded

// Agent is what keeps a Target. It takes updates and reports changes from any goroutine, until the Target ends.
type Agent = liveedit.Agent

// ApplyEncoded is [Target.Apply] for sources that podplumb has sent.
func (t *Target) ApplyEncoded(ctx context.Context, sources []EncodedSource) error {
	goal, err := apply.NewGoal(sources)
	if err != nil {
		return err
	}
	return t.apply(ctx, goal)
}

// KeepEncoded is [Target.Keep] for sources that podplumb has sent. In a pod, the last update goes before them.
func (t *Target) KeepEncoded(ctx context.Context, sources []EncodedSource) (Agent, error) {
	goal, err := apply.NewGoal(sources)
	if err == nil {
		err = t.keep(ctx, goal)
	}
	if err != nil {
		return nil, err
	}
	return t.kept.agent, nil
}
