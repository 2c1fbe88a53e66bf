//go:build linux

// Package agent keeps a network namespace at its goal: it applies it, repairs
// what others undo, and takes newer goals while it runs.
package agent

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Config says what an agent keeps in force.
type Config struct {
	apply.Options
	// Goal is where it starts, unless an earlier agent of the pod had come further.
	Goal apply.Goal
	// Resync is the time between comparisons that no event asked for. Left out, it suits the backend.
	Resync time.Duration
	// SavedDir, if set, is on a disk, and keeps the sources that are in force over a reboot.
	SavedDir string
	// MemoryLimit, unless zero, is the container's in bytes. An update that would not fit is refused.
	MemoryLimit int64
	// SysctlResync, unless zero, is the longest time between comparisons of the sysctls.
	SysctlResync time.Duration
	// Settled, if set, is called a moment after each apply, when its memory is garbage.
	Settled func()
	Shared  hosts.Shared
	// NoSocket is for a namespace whose state no other process looks at.
	NoSocket bool
	// Follow, if set, runs on a goroutine of its own from the first apply until its context ends.
	Follow func(context.Context, *Agent)
}

// Agent is a running agent. Its methods are safe for concurrent use.
type Agent struct {
	// requests run on the loop's goroutine, whose thread is in the namespace.
	requests chan func(context.Context, *loop)
	stopped  chan struct{}

	mu       sync.Mutex
	sources  []payload.Encoded
	services []agentapi.ServiceVersion
	denied   *denied.Record
	status   podstatus.Agent
	changed  chan struct{}
}

// Run applies the goal to the calling thread's network namespace, and keeps it
// in force until ctx ends. It leaves everything in force when it returns.
func Run(ctx context.Context, config Config) error {
	config.WaitForLinks = true
	config.Records = true
	learned := make(chan struct{}, 1)
	config.Hosts = &hosts.Config{Shared: config.Shared, Changed: func() { signal(learned) }}
	namespace, err := apply.OpenToWrite(ctx, config.Options, RefuseIfRunning)
	if err != nil {
		return err
	}
	defer namespace.Close()
	a := &Agent{
		requests: make(chan func(context.Context, *loop)), stopped: make(chan struct{}),
		status: podstatus.Agent{Started: time.Now().UTC()}, changed: make(chan struct{}),
	}
	var socket *socket
	if !config.NoSocket {
		if socket, err = listen(namespace.Dir()); err != nil {
			return err
		}
		defer socket.close()
	}

	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	stop := sync.OnceFunc(func() { close(a.stopped) })
	defer stop()
	ctx, endLoop := context.WithCancel(ctx)
	defer endLoop()

	l := &loop{
		agent: a, namespace: namespace, resync: config.Resync, sysctlResync: config.SysctlResync, settled: config.Settled,
		memoryLimit: config.MemoryLimit, saved: saved{dir: config.SavedDir}, learned: learned, refusedServices: map[profile.ServiceName]error{},
	}
	defer l.close()
	if err := l.start(ctx, config.Goal); err != nil {
		if socket != nil {
			socket.refuse(ctx, err, config.Pod)
		}
		return err
	}
	config.Goal = apply.Goal{} // the parsed address lists can be large
	l.publishDenied(time.Time{})
	if socket != nil {
		go socket.serve(func() answer {
			status, _ := a.Status()
			return answer{Status: &status}
		})
	}
	if follow := config.Follow; follow != nil {
		background.Go(func() { follow(following, a) })
	}
	l.run(ctx)
	stop()
	l.flushDenied()
	if config.Follow != nil && !config.NoSocket {
		<-time.After(time.Until(l.collector.published.Add(lastReport)))
	}
	l.namespace.Log.Infof("stopping, and leaving everything in force")
	return nil
}

// Sources gives the sources that are in force. The caller must not change them.
func (a *Agent) Sources() []payload.Encoded {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sources
}

// Update puts a whole new list of sources in force, and keeps it for the next
// agent of this pod. If it fails, the earlier ones stay.
func (a *Agent) Update(ctx context.Context, sources []payload.Encoded) error {
	return a.do(ctx, func(ctx context.Context, l *loop) error { return l.update(ctx, sources) })
}

// SetChallengePort opens a TCP port in the firewall for the server's callback, or with 0 closes it.
func (a *Agent) SetChallengePort(ctx context.Context, port uint16) error {
	return a.do(ctx, func(ctx context.Context, l *loop) error {
		before := l.namespace.Given.ChallengePort
		l.namespace.Given.ChallengePort = port
		err := l.applySources(ctx, a.Sources())
		if err != nil {
			l.namespace.Given.ChallengePort = before
		}
		return err
	})
}

// SetUpdateError says why the newest sources are not in force, or with "" that they are.
func (a *Agent) SetUpdateError(text string) {
	a.edit(func(status *podstatus.Agent) { status.UpdateError = text })
}

// Status gives the agent's account of itself, and a channel that closes when that changes.
func (a *Agent) Status() (podstatus.Agent, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.status, a.changed
}

func (a *Agent) edit(change func(*podstatus.Agent)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.status
	change(&a.status)
	if !reflect.DeepEqual(before, a.status) {
		close(a.changed)
		a.changed = make(chan struct{})
	}
}

// do has the loop call f. Once begun, f is not bound to the caller's context,
// since the caller must learn whether the change was made.
func (a *Agent) do(ctx context.Context, f func(context.Context, *loop) error) error {
	result := make(chan error, 1)
	select {
	case a.requests <- func(ctx context.Context, l *loop) { result <- f(ctx, l) }:
		return <-result
	case <-a.stopped:
		return errors.New("the agent has stopped")
	case <-ctx.Done():
		return ctx.Err()
	}
}
