//go:build linux

package pods

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/liveedit"
	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/node/internal/budget"
	"github.com/podplumb/podplumb/node/internal/sandbox"
)

var retries = backoff.Exponential{First: time.Second, Max: time.Minute}

// A worker sets up one sandbox, opens its gate, and keeps it until the sandbox or the daemon stops.
type worker struct {
	set     *Set
	pod     *pod
	sandbox sandbox.Sandbox
	log     logging.Logger
	account *budget.Account
	inbox   inbox
	queue   netsetup.SocketStore

	ctx  context.Context
	stop context.CancelCauseFunc
	// setUp says that the pod's sources have been put in force in this sandbox, by this daemon or an earlier one.
	setUp atomic.Bool
	// tried closes after the first attempt, whose outcome is firstErr.
	tried    chan struct{}
	firstErr error
	ended    chan struct{}
}

func newWorker(s *Set, p *pod, box sandbox.Sandbox) *worker {
	w := &worker{
		set: s, pod: p, sandbox: box, log: logging.To(p.logger), account: s.Budget.Open(box.Pod.Namespace), queue: s.Queues.Of(box.ID),
		inbox: inbox{arrived: make(chan struct{}, 1)}, tried: make(chan struct{}), ended: make(chan struct{}),
	}
	w.ctx, w.stop = context.WithCancelCause(s.ctx)
	_, err := os.Stat(w.marker())
	w.setUp.Store(err == nil)
	return w
}

func (w *worker) sandboxesDir() string { return filepath.Join(w.pod.gate.Dir, "sandboxes") }

// dir has the engine's state, and marker is the file that keeps setUp for the next daemon.
func (w *worker) dir() string    { return filepath.Join(w.sandboxesDir(), w.sandbox.ID) }
func (w *worker) marker() string { return filepath.Join(w.dir(), "set-up") }

// run begins once the worker of the pod's last sandbox, if there was one, has ended.
func (w *worker) run(last *worker) {
	defer close(w.ended)
	if last != nil {
		<-last.ended
	}
	if target, agent := w.applyUntilDone(); target != nil {
		w.follow(agent)
		target.Detach()
	}
	w.account.Close()
	if !errors.Is(context.Cause(w.ctx), errSandboxStopped) {
		return
	}
	w.queue.Store(nil)
	if err := w.forgetSandboxes(); err != nil {
		w.log.Warningf("%v", err)
	}
	// A failure is not taken back, since the kubelet is about to meet it again in a new sandbox.
	if w.setUp.Load() {
		w.set.send(agentapi.NodeReport{Pod: w.sandbox.Pod, Gone: true})
	}
}

func (w *worker) forgetSandboxes() error {
	if err := w.pod.gate.Shut(); err != nil {
		return err
	}
	return errors.Wrap(os.RemoveAll(w.sandboxesDir()), "deleting a sandbox's state")
}

// applyUntilDone returns nil only if the worker is stopped first.
func (w *worker) applyUntilDone() (*netsetup.Target, liveedit.Agent) {
	for failures := 0; ; failures++ {
		target, agent, err := w.attempt()
		if failures == 0 {
			w.firstErr = err
			close(w.tried)
		}
		if err == nil || w.ctx.Err() != nil {
			return target, agent
		}
		w.log.Errorf("the pod is held, since it cannot be set up: %v", err)
		_, replaced := w.set.currentStream()
		w.set.send(agentapi.NodeReport{Pod: w.sandbox.Pod, Failure: clip(err)})
		select {
		case <-time.After(retries.Delay(failures + 1)):
		case <-replaced:
		case <-w.ctx.Done():
			return nil, nil
		}
	}
}

func (w *worker) attempt() (*netsetup.Target, liveedit.Agent, error) {
	target, err := w.openTarget()
	if err != nil {
		return nil, nil, err
	}
	agent, err := w.apply(target)
	if err == nil {
		err = w.openGate()
	}
	if err != nil {
		target.Detach()
		w.account.Close()
		if w.ctx.Err() == nil {
			w.queue.Store(nil) // answers must not wait for a reader that may never come
		}
		return nil, nil, err
	}
	return target, agent, nil
}

func (w *worker) openGate() error {
	if err := os.WriteFile(w.marker(), nil, 0o600); err != nil {
		return errors.WithStack(err)
	}
	w.setUp.Store(true)
	// Such a container cannot start unless the daemon adds its device, or removes a mount that cannot be ID-mapped.
	if w.pod.request.Tun || w.sandbox.OwnUsers {
		return w.set.presence.Open(w.pod.gate, w.sandbox.NetNS)
	}
	return w.pod.gate.Open(w.sandbox.NetNS)
}

func clip(err error) string {
	text := err.Error()
	return text[:min(len(text), agentapi.MaxEventBytes)]
}
