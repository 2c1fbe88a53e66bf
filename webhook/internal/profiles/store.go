package profiles

import (
	"context"
	"sync"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/limiter"
)

// These bound a store's memory, whatever the cluster holds. The index has room for some 50,000 profiles, and the
// cache for 50 of the largest or 10,000 of ten rules. What does not fit is read again when it is needed.
const (
	indexBytes = 16 << 20
	cacheBytes = 24 << 20
	// A read holds one profile's text.
	maxReads, maxReadsPerNamespace = 8, 4
)

// Store follows the revisions of the cluster's profiles, and reads a profile's spec when it is first needed.
type Store struct {
	client *client
	index  *index
	feeds  []*feed
	reads  *limiter.Limiter
	// decisions has a slot for each admission request that holds large specs.
	decisions *limiter.Limiter

	mu    sync.Mutex
	cache *limiter.Cache[*Profile]
	// waiting counts each namespace's admission requests that wait for a read or a slot.
	waiting map[string]int
}

// New returns a store that is empty until it runs.
func New(config *rest.Config) (*Store, error) {
	client, err := newClient(config)
	if err != nil {
		return nil, err
	}
	s := &Store{
		client:    client,
		index:     newIndex(indexBytes),
		reads:     limiter.NewLimiter(maxReads, maxReadsPerNamespace),
		decisions: limiter.NewLimiter(maxLargeDecisions, maxLargeDecisionsPerNamespace),
		cache:     limiter.NewCache[*Profile](cacheBytes),
		waiting:   map[string]int{},
	}
	for _, kind := range []profile.Kind{profile.NetProfile, profile.ClusterNetProfile} {
		s.feeds = append(s.feeds, &feed{client: client, index: s.index, kind: kind})
	}
	return s, nil
}

// Run keeps the store current until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range s.feeds {
		running.Go(func() { f.run(ctx) })
	}
	running.Wait()
}

// Synced reports whether the store has listed the profiles.
func (s *Store) Synced() bool { return s.feeds[0].synced.Load() && s.feeds[1].synced.Load() }

// Subscribe has changed called with each new revision of a profile, and with the zero Revision when the profile is
// deleted. An edit of metadata or status is no revision. changed must not block.
func (s *Store) Subscribe(changed func(Key, payload.Revision)) { s.index.subscribe(changed) }

// Revision gives a profile's current revision, or the zero one if there is no such profile. It reads nothing from
// the API server, unless there are more profiles than the index holds.
func (s *Store) Revision(ctx context.Context, key Key) (payload.Revision, error) {
	if r, known := s.index.get(key); known {
		return r.Revision, nil
	}
	summary, err := s.Summary(ctx, key)
	return summary.Revision, err
}

// Summary is Revision, and says too whether the profile is valid. That takes one read of each revision.
func (s *Store) Summary(ctx context.Context, key Key) (Summary, error) {
	if r, _ := s.index.get(key); r.checked {
		return r.Summary, nil
	}
	p, err := s.Current(ctx, key)
	if p == nil {
		return Summary{}, err
	}
	return p.summary(), nil
}

// Current gives the revision of a profile that the watch has told of or a later one, or nil if there is none.
func (s *Store) Current(ctx context.Context, key Key) (*Profile, error) {
	if p := s.cached(key); p != nil {
		return p, nil
	}
	if s.Synced() && s.index.absent(key) {
		return nil, nil
	}
	p, err := s.load(ctx, key, func(p *Profile) bool { return p != nil })
	if errors.As(err, new(NotFoundError)) {
		return nil, nil
	}
	return p, err
}

// Text reads a profile's spec from the API server, and neither parses nor keeps it. It is nil if there is no such profile.
func (s *Store) Text(ctx context.Context, key Key) ([]byte, error) {
	release, err := s.reads.Acquire(ctx, key.Namespace)
	if err != nil {
		return nil, errors.Wrapf(err, "waiting to read the %s", key)
	}
	defer release()
	o, err := s.client.get(ctx, key)
	if errors.As(err, new(NotFoundError)) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return o.Spec, nil
}

// cached gives a profile if it is in memory and not known to be outdated, and otherwise nil.
func (s *Store) cached(key Key) *Profile {
	r, _ := s.index.get(key)
	if p := s.lastParsed(key); p != nil && p.Revision.UID == r.Revision.UID && p.Revision.Generation >= r.Revision.Generation {
		return p
	}
	return nil
}

func (s *Store) lastParsed(key Key) *Profile {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, _ := s.cache.Get(types.NamespacedName(key))
	return p
}

// load reads a profile from the API server, unless another caller has cached one that will do by its turn.
func (s *Store) load(ctx context.Context, key Key, willDo func(*Profile) bool) (p *Profile, err error) {
	release, err := s.reads.Acquire(ctx, key.Namespace)
	if err != nil {
		return nil, errors.Wrapf(err, "waiting to read the %s", key)
	}
	defer release()
	if p := s.cached(key); willDo(p) {
		return p, nil
	}
	read := s.index.beginRead(key)
	defer func() { s.index.endRead(read, p) }()
	o, err := s.client.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.parse(ctx, o)
}

func (s *Store) parse(ctx context.Context, o *object) (*Profile, error) {
	key := o.key()
	release, err := AwaitParser(ctx, key.Namespace, len(o.Spec))
	if err != nil {
		return nil, err
	}
	defer release()
	if p := s.lastParsed(key); p != nil && p.Revision == o.revision() {
		return p, nil
	}
	p := Parse(key, o.revision(), o.Spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.Put(types.NamespacedName(key), p, p.bytes())
	return p, nil
}
