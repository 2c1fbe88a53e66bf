//go:build linux

// Package pods sets up and keeps the opted-in pods of one node. The kubelet tells it what each asks for (volumes.go),
// the runtime when each has a sandbox (sandboxes.go), and the server of edits (edits.go). A worker serves one sandbox.
package pods

import (
	"context"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/golang/glog"
	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/node/internal/budget"
	"github.com/podplumb/podplumb/node/internal/gate"
	"github.com/podplumb/podplumb/node/internal/handover"
	"github.com/podplumb/podplumb/node/internal/policy"
)

// Config is what a Set works with. Each of the three directories has one for each pod, named by its UID.
type Config struct {
	// StateDir is in memory, SavedDir on a disk, and KubeletDir is the kubelet's own.
	StateDir, SavedDir, KubeletDir string
	Policy                         *policy.Policy
	Budget                         *budget.Budget
	Queues                         *handover.Sockets
	HostIPs                        []netip.Addr
}

// Set is the pods whose volume has been published. Its methods are safe for concurrent use.
type Set struct {
	Config
	ctx      context.Context // the daemon's
	presence *gate.Presence

	mu    sync.Mutex
	byUID map[string]*pod
	// stream is nil while there is no server. streamReplaced closes when it changes.
	stream         Stream
	streamReplaced chan struct{}
}

type pod struct {
	// request belongs to the pod's worker, but for the fields that never change.
	request  request
	gate     gate.Gate
	savedDir string
	logger   *slog.Logger
	// worker is that of the pod's last sandbox, or nil. Set.mu guards it.
	worker *worker
}

// Load takes over the pods of the last daemon. They are served until ctx ends.
func Load(ctx context.Context, config Config) (*Set, error) {
	s := &Set{Config: config, ctx: ctx, byUID: map[string]*pod{}, streamReplaced: make(chan struct{})}
	if _, err := s.listPods(s.SavedDir); err != nil {
		return nil, err
	}
	uids, err := s.listPods(s.StateDir)
	if err != nil {
		return nil, err
	}
	for _, uid := range uids {
		r, err := loadRequest(filepath.Join(s.StateDir, uid))
		if err == nil {
			s.byUID[uid] = s.newPod(r)
		} else if !errors.Is(err, fs.ErrNotExist) { // without a request the kubelet has had no answer, and asks again
			glog.Errorf("The pod %s keeps its rules, but gets no edit and no new sandbox: %v: create it again", uid, err)
		}
	}
	s.presence, err = gate.NewPresence(s.StateDir)
	return s, err
}

// listPods gives the UIDs in a directory of ours. It deletes what is left there of pods that the kubelet has forgotten.
func (s *Set) listPods(dir string) (uids []string, _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, errors.WithStack(err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(s.KubeletDir, entry.Name())); !errors.Is(err, fs.ErrNotExist) {
			uids = append(uids, entry.Name())
		} else if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	return uids, nil
}

func (s *Set) newPod(r request) *pod {
	return &pod{
		request:  r,
		gate:     gate.Gate{Dir: filepath.Join(s.StateDir, r.Pod.UID)},
		savedDir: filepath.Join(s.SavedDir, r.Pod.UID),
		logger:   logging.Glog().With("pod", r.Pod.Namespace+"/"+r.Pod.Name),
	}
}

// Count is how many pods are set up, and how many wait for a sandbox or for their rules.
type Count struct{ SetUp, Waiting int }

// Count counts the pods.
func (s *Set) Count() (count Count) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.byUID {
		if p.worker != nil && p.worker.ctx.Err() == nil && p.worker.setUp.Load() {
			count.SetUp++
		} else {
			count.Waiting++
		}
	}
	return count
}

// Wait returns once the daemon's context has ended, and each worker with it. Every rule stays in force.
func (s *Set) Wait() {
	<-s.ctx.Done()
	for _, w := range s.allWorkers() {
		<-w.ended
	}
}

func (s *Set) allWorkers() (workers []*worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.byUID {
		if p.worker != nil {
			workers = append(workers, p.worker)
		}
	}
	return workers
}
