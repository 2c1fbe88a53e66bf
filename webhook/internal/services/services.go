// Package services follows the Services that pods name. Each has watches of its own, so the others cost the server nothing.
package services

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pkg/errors"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	discovery "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	// One replica follows so many Services, and so many for the pods of one namespace.
	maxFollowed, maxFollowedPerNamespace = 1000, 250
	// linger keeps a Service followed from a pod's admission until its agent has connected.
	linger = 30 * time.Second
)

// Index holds the Services that are followed. Its methods are safe for concurrent use.
type Index struct {
	core      core.ServicesGetter
	discovery discovery.EndpointSlicesGetter

	mu       sync.Mutex
	followed map[cache.ObjectName]*followed
	// byNamespace counts, for each namespace of pods, its subscriptions to each Service.
	byNamespace map[string]map[cache.ObjectName]int
}

// New makes no request.
func New(config *rest.Config) (*Index, error) {
	x := &Index{followed: map[cache.ObjectName]*followed{}, byNamespace: map[string]map[cache.ObjectName]int{}}
	var err error
	if x.core, err = core.NewForConfig(config); err == nil {
		x.discovery, err = discovery.NewForConfig(config)
	}
	return x, errors.Wrap(err, "making a client for Services")
}

// Subscription is one pod's interest in one Service.
type Subscription struct {
	index     *Index
	namespace string
	name      profile.ServiceName
	changed   func()
	// followed is nil if there was no room.
	followed *followed
}

// Follow subscribes to the Service that a pod in the namespace means by a name. changed, which must not block, is
// called once it has been read, and after each change. The caller closes the result.
func (x *Index) Follow(namespace string, name profile.ServiceName, changed func()) *Subscription {
	s := &Subscription{index: x, namespace: namespace, name: name, changed: changed}
	key := cache.NewObjectName(name.In(namespace))
	x.mu.Lock()
	defer x.mu.Unlock()
	own := x.byNamespace[namespace]
	if x.followed[key] == nil && len(x.followed) >= maxFollowed || own[key] == 0 && len(own) >= maxFollowedPerNamespace {
		return s
	}
	if x.followed[key] == nil {
		x.followed[key] = x.start(key)
	}
	if own == nil {
		own = map[cache.ObjectName]int{}
		x.byNamespace[namespace] = own
	}
	own[key]++
	s.followed = x.followed[key]
	s.followed.subscribers[s] = true
	return s
}

// Refused reports whether there was no room for the Service.
func (s *Subscription) Refused() bool { return s.followed == nil }

// Get gives the Service and its digest, which is empty until the Service has been read.
func (s *Subscription) Get() (service payload.Service, digest string) {
	if s.Refused() {
		service = payload.Service{Unfollowed: true, Problem: fmt.Sprintf(
			"podplumb's server follows at most %d Services, and %d for one namespace: name fewer", maxFollowed, maxFollowedPerNamespace)}
		digest = service.Digest()
	} else {
		s.index.mu.Lock()
		service = s.followed.service
		digest = s.followed.digest
		s.index.mu.Unlock()
	}
	service.Name = s.name
	return service, digest
}

// Wait is Get once the Service has been read.
func (s *Subscription) Wait(ctx context.Context) (payload.Service, error) {
	if !s.Refused() {
		select {
		case <-s.followed.read:
		case <-ctx.Done():
			return payload.Service{}, errors.Errorf("the Service %s could not be read in time: if this lasts, the webhook's log says why", s.name)
		}
	}
	service, _ := s.Get()
	return service, nil
}

// Close ends the watches with their last subscription.
func (s *Subscription) Close() {
	if s.Refused() {
		return
	}
	x := s.index
	x.mu.Lock()
	defer x.mu.Unlock()
	key := s.followed.key
	own := x.byNamespace[s.namespace]
	own[key]--
	if own[key] == 0 {
		delete(own, key)
	}
	if len(own) == 0 {
		delete(x.byNamespace, s.namespace)
	}
	delete(s.followed.subscribers, s)
	if len(s.followed.subscribers) == 0 {
		s.followed.stop()
		delete(x.followed, key)
	}
}

// readTimeout leaves time to answer within the API server's patience.
const readTimeout = 5 * time.Second

// Read gives some Services as they are now, and keeps them followed for a while.
func (x *Index) Read(ctx context.Context, namespace string, names []profile.ServiceName) ([]payload.Service, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	subscriptions := make([]*Subscription, len(names))
	for i, name := range names {
		subscriptions[i] = x.Follow(namespace, name, func() {})
		time.AfterFunc(linger, subscriptions[i].Close)
	}
	services := make([]payload.Service, len(names))
	for i, s := range subscriptions {
		var err error
		if services[i], err = s.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return services, nil
}

// Followed counts the Services that have watches.
func (x *Index) Followed() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.followed)
}
