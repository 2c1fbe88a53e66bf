package profilestatus

import (
	"context"
	"encoding/json"
	stderrors "errors"
	"maps"
	"path"
	"reflect"
	"sync"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

const (
	// profilesPerSecond bounds the reads of a profile's status, each of which may be followed by a write.
	profilesPerSecond = 20
	// maxEdited bounds the queue. Past it, the edited profiles are found by listing them.
	maxEdited = 10_000
	scanPage  = 25
	// recheck puts right what another writer has left, such as a replica of an earlier release.
	recheck = 10 * time.Minute
)

// writer keeps the status of each profile in line with the last count.
type writer struct {
	raw      rest.Interface
	metadata metadata.Interface
	outlines *outlines
	last     func() *count
	queue    *watchcache.Queue[profiles.Key]
	// scans holds the collections whose profiles all need a look.
	scans   *watchcache.Queue[collection]
	checked time.Time

	mu sync.Mutex
	// edited waits for the next count, which knows the new revision's pods.
	edited     map[profiles.Key]bool
	overflowed bool
}

// A collection is the profiles of one kind in one namespace, or in all.
type collection struct {
	kind      profile.Kind
	namespace string
}

func newWriter(config *rest.Config, outlines *outlines, last func() *count) (*writer, error) {
	raw, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, errors.Wrap(err, "making a client for profiles")
	}
	w := &writer{
		raw: raw.RESTClient(), outlines: outlines, last: last, edited: map[profiles.Key]bool{},
		queue: watchcache.NewQueue[profiles.Key]("the status of the", profilesPerSecond),
		scans: watchcache.NewQueue[collection]("the status of each", profilesPerSecond),
	}
	w.metadata, err = metadata.NewForConfig(config)
	return w, errors.Wrap(err, "making a client for profiles")
}

func (w *writer) run(ctx context.Context) {
	var running sync.WaitGroup
	// A scan takes longer than one write may.
	running.Go(func() { w.scans.Work(ctx, 1, func(_ context.Context, c collection) error { return w.scan(ctx, c) }) })
	w.queue.Work(ctx, 2, w.write)
	running.Wait()
}

func (w *writer) profileChanged(key profiles.Key, revision payload.Revision) {
	if w.last() == nil || revision == (payload.Revision{}) {
		return // a replica that begins to count looks at all of them
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.edited)+w.queue.Len() < maxEdited {
		w.edited[key] = true
	} else {
		w.overflowed = true
	}
}

// counted queues the profiles whose status a new count may have changed.
func (w *writer) counted(before, next *count) {
	w.mu.Lock()
	edited := w.edited
	overflowed := w.overflowed
	w.edited = map[profiles.Key]bool{}
	w.overflowed = false
	w.mu.Unlock()
	if next.publication == nil {
		return
	}
	for key := range edited {
		w.queue.Add(key)
	}
	if before == nil || before.publication == nil || overflowed {
		w.scans.Add(collection{kind: profile.ClusterNetProfile})
		w.scans.Add(collection{kind: profile.NetProfile})
		before = &count{namespaces: next.namespaces}
	}
	if time.Since(w.checked) > recheck {
		w.checked = time.Now()
		for key := range next.profiles {
			w.queue.Add(key)
		}
	}
	for _, key := range changed(before, next) {
		w.queue.Add(key)
	}
	for name, now := range next.namespaces {
		if now.served && before.namespaces[name] != now {
			w.scans.Add(collection{profile.NetProfile, name})
		}
	}
}

// changed lists the profiles whose usage differs between two counts.
func changed(before, next *count) (keys []profiles.Key) {
	all := maps.Clone(next.profiles)
	maps.Copy(all, before.profiles)
	for key := range all {
		if !reflect.DeepEqual(before.profiles[key], next.profiles[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// scan queues each profile of a collection, a page at a time, so that an edit never waits behind many of them.
func (w *writer) scan(ctx context.Context, c collection) error {
	resource := profiles.KeyOf(c.kind, "any", "").Resource()
	options := metav1.ListOptions{Limit: scanPage}
	for w.last() != nil {
		page, err := w.metadata.Resource(resource).Namespace(c.namespace).List(ctx, options)
		if expired, ok := stderrors.AsType[*apierrors.StatusError](err); ok && expired.ErrStatus.Continue != "" {
			options.Continue = expired.ErrStatus.Continue // the list need not be of one moment
			continue
		}
		if err != nil {
			return errors.WithStack(err)
		}
		for _, item := range page.Items {
			w.queue.Add(profiles.Key{Namespace: item.Namespace, Name: item.Name})
		}
		if page.Continue == "" {
			break
		}
		options.Continue = page.Continue
		drained := func(context.Context) (bool, error) { return w.queue.Len() < scanPage, nil }
		if err := wait.PollUntilContextCancel(ctx, period/4, true, drained); err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

// write gives one profile the status that the last count calls for.
func (w *writer) write(ctx context.Context, key profiles.Key) error {
	if c := w.last(); c == nil || c.publication == nil || key.Namespace != "" && !c.namespaces[key.Namespace].served {
		return nil
	}
	if err := w.queue.Limiter.Wait(ctx); err != nil {
		return errors.WithStack(err)
	}
	stored, err := w.read(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	c := w.last()
	if c == nil {
		return nil
	}
	confinement := c.namespaces[key.Namespace].Confinement
	now, err := w.outlines.profile(ctx, key, confinement.Level != "")
	if err != nil {
		return err
	}
	u := stored.uncounted(now.Revision)
	if counted := c.profiles[key]; counted != nil {
		u = *counted
	}
	// Counts of one generation must never be written as those of another. The next count brings the key back.
	if u.revision != now.Revision || now.Revision != (payload.Revision{UID: string(stored.Metadata.UID), Generation: stored.Metadata.Generation}) {
		return nil
	}
	next := stored.Status.with(now, u, confinement)
	if equality.Semantic.DeepEqual(next, stored.Status) {
		return nil
	}
	patch, err := json.Marshal(object{Metadata: metav1.ObjectMeta{ResourceVersion: stored.Metadata.ResourceVersion}, Status: next})
	if err == nil {
		_, err = w.metadata.Resource(key.Resource()).Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return errors.WithStack(err)
}

// object is a profile without most of its spec, which as a map would take many times the memory of its text.
type object struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		AppliesTo json.RawMessage `json:"appliesTo"`
	} `json:"spec,omitzero"`
	Status status `json:"status"`
}

// uncounted is the usage of a profile that the last count lacks. That count has each profile whose selectors were known.
func (o object) uncounted(revision payload.Revision) usage {
	return usage{revision: revision, unregistered: o.Spec.AppliesTo != nil}
}

func (w *writer) read(ctx context.Context, key profiles.Key) (stored object, _ error) {
	resource := key.Resource()
	text, err := w.raw.Get().AbsPath(path.Join("/apis", resource.Group, resource.Version)).
		NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(resource.Resource).Name(key.Name).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	return stored, errors.WithStack(err)
}
