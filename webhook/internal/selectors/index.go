// Package selectors follows which pods the ClusterNetProfiles select, and has the API server send just those pods to
// the webhook.
package selectors

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// Profiles is what an Index needs of a profiles.Store.
type Profiles interface {
	Subscribe(func(profiles.Key, payload.Revision))
	Synced() bool
	Text(context.Context, profiles.Key) ([]byte, error)
}

// State is the cluster's selectors at one moment. It never changes.
type State struct {
	required.Selections
	// Unreadable has the profiles whose appliesTo is not valid, which were stored while nothing validated them.
	Unreadable map[string]bool
}

// Index reads each revision of each ClusterNetProfile once, for its appliesTo.
type Index struct {
	profiles Profiles
	// own is the install's namespace, whose pods the webhook never sees.
	own    string
	state  atomic.Pointer[State]
	synced atomic.Bool
	wake   chan struct{}
	// reading makes reads take turns, so that an older answer never replaces a newer one.
	reading sync.Mutex

	mu     sync.Mutex
	edited map[string]bool
	// busy is set while edits that were taken are being read.
	busy bool
}

// NewIndex returns an Index that is empty until it runs. The store must not run yet.
func NewIndex(store Profiles, ownNamespace string) *Index {
	x := &Index{profiles: store, own: ownNamespace, wake: make(chan struct{}, 1), edited: map[string]bool{}}
	x.state.Store(&State{required.Selections{}, map[string]bool{}})
	store.Subscribe(func(key profiles.Key, _ payload.Revision) {
		if key.Kind() == profile.ClusterNetProfile {
			x.note(key.Name)
			select {
			case x.wake <- struct{}{}:
			default:
			}
		}
	})
	return x
}

func (x *Index) note(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.edited[name] = true
}

func (x *Index) takeEdited() []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	defer clear(x.edited)
	x.busy = len(x.edited) > 0
	return slices.Collect(maps.Keys(x.edited))
}

// Run keeps the Index current until ctx ends.
func (x *Index) Run(ctx context.Context) {
	for ctx.Err() == nil {
		complete := x.profiles.Synced()
		pause := 50 * time.Millisecond
		for _, name := range x.takeEdited() {
			if err := x.Refresh(ctx, name); err != nil {
				glog.Warningf("Reading which pods a profile selects, which will be tried again: %v", err)
				x.note(name)
				complete = false
				pause = time.Second
			}
		}
		x.mu.Lock()
		x.busy = false
		x.mu.Unlock()
		retry := time.After(pause)
		if complete {
			x.synced.Store(true)
			retry = nil
		}
		select {
		case <-x.wake:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// Settled reports whether the Index has read every edit that the store has told of.
func (x *Index) Settled() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.edited) == 0 && !x.busy
}

// Synced reports whether every profile has been read once.
func (x *Index) Synced() bool { return x.synced.Load() }

// State gives the selectors as they were last read.
func (x *Index) State() *State { return x.state.Load() }

// Refresh reads one profile from the API server now.
func (x *Index) Refresh(ctx context.Context, name string) error {
	x.reading.Lock()
	defer x.reading.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	text, err := x.profiles.Text(ctx, profiles.Key{Name: name})
	if err != nil {
		return errors.WithStack(err)
	}
	before := x.State()
	next := &State{maps.Clone(before.Selections), maps.Clone(before.Unreadable)}
	delete(next.Selections, name)
	delete(next.Unreadable, name)
	switch selection, mistake := required.Parse(text); {
	case text == nil:
	case mistake != nil:
		next.Unreadable[name] = true
	case selection != nil:
		next.Selections[name] = selection
	}
	x.state.Store(next)
	return nil
}

// In gives what is required in a namespace.
func (x *Index) In(namespace string, labels map[string]string) required.Namespace {
	if namespace == x.own {
		return required.Selections(nil).In(labels)
	}
	return x.State().In(labels)
}
