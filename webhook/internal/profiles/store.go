package profiles

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Store follows the cluster's profiles.
type Store struct {
	client *rest.RESTClient
	feeds  []*feed

	mu          sync.RWMutex
	profiles    map[Key]*Profile
	subscribers []func(Key, *Profile)
}

// New returns a store that is empty until it runs.
func New(config *rest.Config) (*Store, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	s := &Store{client: client, profiles: map[Key]*Profile{}}
	s.feeds = []*feed{{store: s, kind: profile.NetProfile}, {store: s, kind: profile.ClusterNetProfile}}
	return s, nil
}

// Run keeps the store current until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range s.feeds {
		source := cache.NewListWatchFromClient(s.client, resourceOf(f.kind), metav1.NamespaceAll, fields.Everything())
		reflector := cache.NewReflectorWithOptions(source, &object{}, f, cache.ReflectorOptions{Name: "profiles", TypeDescription: string(f.kind)})
		running.Go(func() { reflector.RunWithContext(ctx) })
	}
	running.Wait()
}

// Synced reports whether the store has been filled.
func (s *Store) Synced() bool { return s.feeds[0].synced.Load() && s.feeds[1].synced.Load() }

// Subscribe has changed called with each new revision of a profile, once Cached returns it, and with nil when the
// profile is deleted. An edit of metadata or status is no revision. changed must not block.
func (s *Store) Subscribe(changed func(Key, *Profile)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, changed)
}

// Cached returns a profile, or nil if the store does not have it.
func (s *Store) Cached(key Key) *Profile {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.profiles[key]
}

// Get is Cached, but asks the API server for a profile that is missing or invalid, since it may have been applied
// together with its pod. If there is none the error is a NotFoundError.
func (s *Store) Get(ctx context.Context, key Key) (*Profile, error) {
	if p := s.Cached(key); p != nil && p.Invalid == nil {
		return p, nil
	}
	var o object
	err := s.client.Get().NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(resourceOf(key.Kind())).Name(key.Name).Do(ctx).Into(&o)
	switch {
	case apierrors.IsNotFound(err):
		return nil, NotFoundError{key}
	case err != nil:
		return nil, errors.Wrapf(err, "reading the %s", key)
	}
	// The answer is not kept: the watch may have delivered a later revision, or the deletion, in the meantime.
	return s.parse(&o), nil
}

func (s *Store) parse(o *object) *Profile {
	revision := payload.Revision{UID: string(o.UID), Generation: o.Generation}
	if p := s.Cached(o.key()); p != nil && p.Revision == revision {
		return p
	}
	return Parse(o.key(), revision, o.Spec)
}

// set stores a profile, or deletes it if p is nil.
func (s *Store) set(key Key, p *Profile) {
	s.mu.Lock()
	changed, subscribers := s.profiles[key] != p, s.subscribers
	if p == nil {
		delete(s.profiles, key)
	} else {
		s.profiles[key] = p
	}
	s.mu.Unlock()
	for _, notify := range subscribers {
		if changed {
			notify(key, p)
		}
	}
}

// feed is the cache.ReflectorStore through which one kind reaches the store. An informer would keep each object too.
type feed struct {
	store  *Store
	kind   profile.Kind
	synced atomic.Bool
}

func (f *feed) Add(item any) error { return f.Update(item) }

func (f *feed) Update(item any) error {
	o := item.(*object)
	f.store.set(o.key(), f.store.parse(o))
	return nil
}

func (f *feed) Delete(item any) error {
	f.store.set(item.(*object).key(), nil)
	return nil
}

func (f *feed) Replace(items []any, _ string) error {
	gone := map[Key]bool{}
	f.store.mu.RLock()
	for key := range f.store.profiles {
		if key.Kind() == f.kind {
			gone[key] = true
		}
	}
	f.store.mu.RUnlock()
	for _, item := range items {
		o := item.(*object)
		delete(gone, o.key())
		f.store.set(o.key(), f.store.parse(o))
	}
	for key := range gone {
		f.store.set(key, nil)
	}
	f.synced.Store(true)
	return nil
}

func (*feed) Resync() error { return nil }
