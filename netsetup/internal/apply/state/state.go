//go:build linux

// Package state keeps what netsetup must remember about a network namespace
// from one run to the next.
package state

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/filelock"
	"github.com/podplumb/podplumb/netsetup/internal/netns"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const version = 1

// State is the content of the state file.
type State struct {
	Version   int            `json:"version"`
	Namespace netns.Identity `json:"namespace"`

	// Sources are the last that were applied whole.
	Sources []payload.Encoded `json:"sources,omitempty"`
	// Next is set while an update is under way, so that a crash cannot roll it back.
	Next []payload.Encoded `json:"next,omitempty"`

	// Facts is nil until an apply has succeeded in this namespace.
	Facts   *facts.Facts         `json:"facts,omitempty"`
	Backend profile.FirewallMode `json:"backend,omitempty"`
	// WaitForLinks says that routes and links may wait for what they need, as they do under the agent.
	WaitForLinks bool           `json:"patient,omitempty"`
	Routing      routing.Ledger `json:"routing,omitzero"`
	Sysctls      sysctl.Ledger  `json:"sysctls,omitempty"`
	// Counters has, by each rule's ID, what it had matched in chains that have been replaced since.
	Counters map[string]Count `json:"counters,omitempty"`
}

// Count is the traffic that a rule has matched.
type Count struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Store is the directory of one namespace's state.
type Store struct {
	Dir       string
	namespace netns.Identified
	pod       bool
	lock      *os.File
}

// Open finds the store of the calling thread's network namespace, and writes
// nothing. A pod has root to itself. On a host, many namespaces share it.
func Open(root string, pod bool) (*Store, error) { return open(root, pod, netns.KernelCookie) }

func open(root string, pod bool, cookie func() (string, error)) (*Store, error) {
	namespace, err := netns.Identify(cookie)
	if err != nil {
		return nil, err
	}
	if !pod {
		root = Subdirectory(root, namespace.Inode)
	}
	return &Store{Dir: root, namespace: namespace, pod: pod}, nil
}

// Subdirectory is where a namespace has its state, in a root that many share.
func Subdirectory(root string, inode uint64) string {
	return filepath.Join(root, "net-"+strconv.FormatUint(inode, 10))
}

func (s *Store) file() string { return filepath.Join(s.Dir, "state.json") }

// Load reads the state. That of an earlier namespace counts as none, but a
// pod's sources outlive its sandbox.
func (s *Store) Load() (State, error) {
	var state State
	data, err := os.ReadFile(s.file())
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	}
	if err != nil {
		return state, errors.Wrap(err, "read the state")
	}
	err = json.Unmarshal(data, &state)
	switch {
	case state.Version > version:
		return State{}, errors.Errorf("%s has format version %d, and this release reads version %d: use the newer netsetup that wrote it", s.file(), state.Version, version)
	case err != nil || state.Version != version:
		return State{}, errors.Errorf("%s is damaged: delete it, and the variables will be resolved anew", s.file())
	case s.namespace.Is(state.Namespace):
		return state, nil
	case s.pod:
		return State{Sources: state.Sources, Next: state.Next}, nil
	}
	return State{}, nil
}

// Clear forgets the namespace.
func (s *Store) Clear() error {
	s.Release()
	if err := os.Remove(s.file()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.Wrap(err, "delete the state")
	}
	return s.namespace.Unname()
}

const lockTimeout = 30 * time.Second

// Lock makes this process the namespace's only writer until Unlock. While
// another holds the lock it waits, unless giveUp returns an error.
func (s *Store) Lock(ctx context.Context, giveUp func() error) error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return errors.Wrap(err, "make the state directory")
	}
	lock, err := os.OpenFile(filepath.Join(s.Dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return errors.Wrap(err, "lock the state")
	}
	if err := filelock.Await(ctx, int(lock.Fd()), lock.Name(), lockTimeout, giveUp); err != nil {
		_ = lock.Close()
		return err
	}
	s.lock = lock
	return nil
}

// Locked reports whether this process holds the lock.
func (s *Store) Locked() bool { return s.lock != nil }

// Unlock gives the lock up, if it is held.
func (s *Store) Unlock() {
	if s.lock != nil {
		_ = s.lock.Close()
		s.lock = nil
	}
}
