//go:build linux

package pods

import (
	"context"
	"slices"
	"time"

	"github.com/podplumb/podplumb/internal/liveedit"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/node/internal/budget"
)

// heartbeat is the longest time between a pod's reports. The daemon's own come more often.
const heartbeat = time.Minute

// Stream takes messages for the server. It never blocks.
type Stream interface {
	Send(agentapi.NodeReport) error
}

// SetStream has every pod report to a new stream, or with nil to none.
func (s *Set) SetStream(stream Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream = stream
	close(s.streamReplaced)
	s.streamReplaced = make(chan struct{})
}

func (s *Set) currentStream() (_ Stream, replaced <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream, s.streamReplaced
}

func (s *Set) send(report agentapi.NodeReport) {
	if stream, _ := s.currentStream(); stream != nil {
		_ = stream.Send(report) // the next stream begins with all that still holds
	}
}

// Offer hands a new revision of a profile, or news of Services, to the pods that the server names. None gets another namespace's NetProfile.
func (s *Set) Offer(update agentapi.NodeUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, uid := range update.Pods {
		p := s.byUID[uid]
		if p == nil || p.worker == nil || !p.request.Reconcile {
			continue
		}
		if len(update.Services) > 0 && payload.CheckServices(update.Services) == nil {
			p.worker.inbox.putServices(update.Services)
		}
		kind := update.Profile.Kind
		if kind == profile.ClusterNetProfile || kind == profile.NetProfile && update.Namespace == p.request.Pod.Namespace {
			p.worker.inbox.put(update.Profile)
		}
	}
}

// follow takes edits and reports on the pod, until the worker stops.
func (w *worker) follow(agent liveedit.Agent) {
	updater := liveedit.Updater{Agent: agent, Log: w.log}
	reporter := liveedit.NewReporter(agent, heartbeat, w.log)
	stream, replaced := w.set.currentStream()
	send := func(report agentapi.Report) error {
		return stream.Send(agentapi.NodeReport{Pod: w.sandbox.Pod, Report: &report})
	}
	due := time.NewTimer(0)
	defer due.Stop()
	var changed <-chan struct{}
	for {
		select {
		case <-w.ctx.Done():
			// A Job has new flows until its end.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), time.Second)
			defer cancel()
			if stream != nil && (agent.FlushDenied(ctx) || reporter.OwesDenied()) {
				_, _ = reporter.Report(ctx, send) // there is no later try
			}
			return
		case <-replaced:
			stream, replaced = w.set.currentStream()
			w.inbox.take()
			updater.Forget()
			reporter.NewStream()
			due.Reset(0)
		case <-w.inbox.arrived:
			services, offers := w.inbox.take()
			if len(services) > 0 {
				agent.SetServices(w.ctx, services)
			}
			updater.Offer(w.ctx, offers...)
		case <-updater.Retry:
			updater.Settle(w.ctx)
		case <-changed:
			changed = nil
			due.Reset(reporter.Pause())
		case <-due.C:
			if stream != nil {
				changed, _ = reporter.Report(w.ctx, send) // a stream that fails is replaced
				due.Reset(heartbeat)
			}
		}
	}
}

// checkedAgent holds a pod's edits to the policy, and its work to the budget.
type checkedAgent struct {
	liveedit.Agent
	worker *worker
}

func (a checkedAgent) Update(ctx context.Context, sources []payload.Encoded) error {
	w := a.worker
	inForce := agentapi.ProfilesOf(a.Sources())
	edited := slices.DeleteFunc(slices.Clone(sources), func(s payload.Encoded) bool {
		return s.Kind == profile.Annotations || slices.Contains(inForce, agentapi.Applied{Ref: agentapi.RefOf(s), Revision: s.Revision})
	})
	return w.set.Budget.Do(ctx, budget.IsLarge(sources) || budget.IsLarge(a.Sources()), func() error {
		if err := w.admitEdit(ctx, edited); err != nil {
			return err
		}
		held := w.account.Held()
		err := a.Agent.Update(ctx, sources)
		if err != nil {
			w.account.Reset(held)
		}
		return err
	})
}

func (a checkedAgent) SetServices(ctx context.Context, news []payload.Service) {
	large := budget.IsLarge(a.Sources()) || budget.AreLarge(news)
	_ = a.worker.set.Budget.Do(ctx, large, func() error { // which fails only as the worker stops
		a.Agent.SetServices(ctx, news)
		return nil
	})
}

func (w *worker) admitEdit(ctx context.Context, edited []payload.Encoded) error {
	asked := &w.pod.request
	level, err := w.set.Policy.CheckEdit(ctx, asked.Pod.Namespace, w.sandbox.Labels, asked.Level, edited)
	if err != nil || level == asked.Level {
		return err
	}
	next := *asked
	next.Level = level
	if err := next.save(w.pod.gate.Dir); err != nil {
		return err
	}
	asked.Level = level
	return nil
}

func (a checkedAgent) Snapshot(ctx context.Context) (report *podstatus.Report, _ error) {
	err := a.worker.set.Budget.Do(ctx, budget.IsLarge(a.Sources()), func() (err error) {
		report, err = a.Agent.Snapshot(ctx)
		return err
	})
	return report, err
}
