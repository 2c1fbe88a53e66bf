package services

import (
	"context"
	"maps"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

// publishGap lets the changes of a rollout collect, since each costs every follower an apply.
const publishGap = 100 * time.Millisecond

// followed is one Service with watches. The Index's lock guards the fields below stop.
type followed struct {
	key cache.ObjectName
	// read closes once there is a digest.
	read chan struct{}
	stop context.CancelFunc

	subscribers map[*Subscription]bool
	service     payload.Service
	digest      string
}

func (x *Index) start(key cache.ObjectName) *followed {
	ctx, stop := context.WithCancel(context.Background())
	f := &followed{key: key, read: make(chan struct{}), stop: stop, subscribers: map[*Subscription]bool{}}
	objects := &feed[*corev1.ServiceList, *corev1.Service, frontend]{
		client: x.core.Services(key.Namespace), options: metav1.ListOptions{FieldSelector: "metadata.name=" + key.Name},
		summarize: frontendOf, latest: make(chan map[string]frontend, 1),
	}
	slices := &feed[*discoveryv1.EndpointSliceList, *discoveryv1.EndpointSlice, slice]{
		client: x.discovery.EndpointSlices(key.Namespace), options: metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + key.Name},
		summarize: sliceOf, tooLarge: tooManyEndpoints, latest: make(chan map[string]slice, 1),
	}
	go objects.run(ctx, key)
	go slices.run(ctx, key)
	go func() {
		var object map[string]frontend
		var endpoints map[string]slice
		for {
			select {
			case object = <-objects.latest:
			case endpoints = <-slices.latest:
			case <-ctx.Done():
				return
			}
			if object != nil && endpoints != nil && x.publish(f, describe(object, endpoints)) {
				backoff.Sleep(ctx, publishGap)
			}
		}
	}()
	return f
}

// publish reports whether the Service has changed.
func (x *Index) publish(f *followed, service payload.Service) bool {
	digest := service.Digest()
	x.mu.Lock()
	defer x.mu.Unlock()
	if digest == f.digest {
		return false
	}
	if f.digest == "" {
		close(f.read)
	}
	f.service = service
	f.digest = digest
	for s := range f.subscribers {
		s.changed()
	}
	return true
}

// feed follows a few objects. An informer would keep each whole, and take several times the memory before the first.
type feed[List, Object runtime.Object, Summary any] struct {
	client    watchcache.Client[List]
	options   metav1.ListOptions
	summarize func(Object) Summary
	// tooLarge, if set, stops the reading of more objects.
	tooLarge func(map[string]Summary) bool
	// latest holds the newest summaries, by their objects' names, until they are taken.
	latest chan map[string]Summary
}

var retries = backoff.Exponential{First: 250 * time.Millisecond, Max: 30 * time.Second}

var errTooLarge = errors.New("it has too many endpoints")

func (f *feed[List, Object, Summary]) run(ctx context.Context, key cache.ObjectName) {
	for failures := 1; ; failures++ {
		began := time.Now()
		err := f.listAndWatch(ctx)
		if err == nil && time.Since(began) > time.Second {
			failures = 1
		}
		if err != nil && ctx.Err() == nil {
			glog.Warningf("Following the Service %s, which will be tried again: %v", key, err)
		}
		if !backoff.Sleep(ctx, backoff.Jitter(retries.Delay(failures))) {
			return
		}
	}
}

func (f *feed[List, Object, Summary]) listAndWatch(ctx context.Context) error {
	summaries, version, err := f.list(ctx)
	if err != nil {
		return err
	}
	if err := f.offer(summaries); err != nil {
		return err
	}
	options := f.options
	options.ResourceVersion = version
	watcher, err := f.client.Watch(ctx, options)
	if err != nil {
		return errors.WithStack(err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(Object)
		if !ok {
			break // the server has ended the watch with a Status
		}
		if event.Type == watch.Deleted {
			delete(summaries, nameOf(object))
		} else {
			summaries[nameOf(object)] = f.summarize(object)
		}
		if err := f.offer(summaries); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed[List, Object, Summary]) list(ctx context.Context) (summaries map[string]Summary, version string, _ error) {
	const pageSize = 10 // an EndpointSlice can have a megabyte
	summaries = map[string]Summary{}
	options := f.options
	options.Limit = pageSize
	for {
		page, err := f.client.List(ctx, options)
		if err == nil {
			err = meta.EachListItem(page, func(object runtime.Object) error {
				summaries[nameOf(object)] = f.summarize(object.(Object))
				return nil
			})
		}
		if err != nil {
			return nil, "", errors.WithStack(err)
		}
		position := runtime.Object(page).(metav1.ListInterface)
		options.Continue = position.GetContinue()
		if options.Continue == "" || f.tooLarge != nil && f.tooLarge(summaries) {
			return summaries, position.GetResourceVersion(), nil
		}
	}
}

func (f *feed[List, Object, Summary]) offer(summaries map[string]Summary) error {
	select {
	case <-f.latest:
	default:
	}
	f.latest <- maps.Clone(summaries)
	if f.tooLarge != nil && f.tooLarge(summaries) {
		return errTooLarge
	}
	return nil
}

func nameOf(object runtime.Object) string { return object.(metav1.Object).GetName() }
