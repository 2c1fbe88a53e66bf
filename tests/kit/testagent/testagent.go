// Package testagent stands in for a pod's agent, in tests of what talks to the server.
package testagent

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Agent puts in force whatever merges, and touches no kernel.
type Agent struct {
	mu      sync.Mutex
	sources []payload.Encoded
	State   podstatus.Agent
	changed chan struct{}
	// Fault fails every update while it is set.
	Fault    error
	Followed []payload.Service
	Record   *denied.Record
	// Ports are the challenge ports that were set.
	Ports []uint16
}

// New returns an agent with the sources in force.
func New(sources ...payload.Encoded) *Agent {
	return &Agent{sources: sources, changed: make(chan struct{})}
}

// Edit changes the agent under its lock, and tells whoever waits for its status.
func (a *Agent) Edit(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	close(a.changed)
	a.changed = make(chan struct{})
}

// Sources are those in force.
func (a *Agent) Sources() []payload.Encoded {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sources
}

// Status gives State, and a channel that closes at the next Edit.
func (a *Agent) Status() (podstatus.Agent, <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.State, a.changed
}

// Services lists Followed.
func (a *Agent) Services() (versions []agentapi.ServiceVersion) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, service := range a.Followed {
		versions = append(versions, agentapi.ServiceVersion{Name: service.Name, Digest: service.Digest()})
	}
	return versions
}

// SetServices replaces Followed.
func (a *Agent) SetServices(_ context.Context, news []payload.Service) {
	a.Edit(func() { a.Followed = news })
}

// Snapshot is always in sync.
func (a *Agent) Snapshot(context.Context) (*podstatus.Report, error) {
	return &podstatus.Report{Version: podstatus.Version, InSync: true}, nil
}

// Update takes valid sources, unless Fault is set.
func (a *Agent) Update(_ context.Context, sources []payload.Encoded) error {
	_, err := payload.Plan(sources)
	if err = cmp.Or(a.Fault, err); err == nil {
		a.Edit(func() { a.sources = sources })
	}
	return err
}

// SetUpdateError records the text in State.
func (a *Agent) SetUpdateError(text string) { a.Edit(func() { a.State.UpdateError = text }) }

// SetServerError records the text in State.
func (a *Agent) SetServerError(text string) { a.Edit(func() { a.State.ServerError = text }) }

// SetChallengePort records the port in Ports.
func (a *Agent) SetChallengePort(_ context.Context, port uint16) error {
	a.Edit(func() { a.Ports = append(a.Ports, port) })
	return nil
}

// Expect requires the revisions in force, and the complaint about the last edit.
func (a *Agent) Expect(t *testing.T, revisions, complaint string) {
	t.Helper()
	var got []string
	for _, source := range a.Sources() {
		got = append(got, fmt.Sprint(source.UID, source.Generation))
	}
	status, _ := a.Status()
	if strings.Join(got, " ") != revisions || !strings.Contains(status.UpdateError, complaint) || complaint == "" && status.UpdateError != "" {
		t.Errorf("in force are %v, with the error %q; want %s, with %q", got, status.UpdateError, revisions, complaint)
	}
}

// Source is a NetProfile whose name is the first letter of its UID.
func Source(uid string, generation int64, spec string) payload.Encoded {
	return payload.Encoded{Kind: profile.NetProfile, Name: uid[:1], Revision: payload.Revision{UID: uid, Generation: generation}, Spec: []byte(spec)}
}

// Denied is Record.
func (a *Agent) Denied() *denied.Record {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.Record
}

// FlushDenied finds nothing new.
func (*Agent) FlushDenied(context.Context) bool { return false }
