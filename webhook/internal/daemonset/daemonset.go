// Package daemonset is the server's part in running the node daemons. It tells them where the server is, and removes
// their DaemonSet once it is retiring and no pod needs it.
//
// One replica does both, since two that differ during a rollout would undo each other's writes.
package daemonset

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	apps "k8s.io/client-go/kubernetes/typed/apps/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

// Pods is what a Keeper needs of a pods.Index.
type Pods interface {
	Synced() bool
	OptedIn(in func(namespace string) required.Namespace) iter.Seq[*health.Pod]
}

// Config is what a Keeper needs.
type Config struct {
	Cluster *rest.Config
	Install names.Install
	// Leads reports whether this replica is the one to write.
	Leads func() bool
	// Address gives nil while the server does not know its own.
	Address func() *payload.Server
	Pods    Pods
}

// Keeper keeps the ConfigMap and the DaemonSet NAME-node. Neither need exist.
type Keeper struct {
	config Config
	name   cache.ObjectName
	core   core.CoreV1Interface
	apps   apps.AppsV1Interface

	configMap *watchcache.Mirror[*corev1.ConfigMap]
	daemonSet *watchcache.Mirror[*appsv1.DaemonSet]
	// idleSince is when the retiring DaemonSet was first seen to be of no use, or zero.
	idleSince time.Time
	// waitsFor is the last reason to keep it that was logged.
	waitsFor string
}

// New returns a Keeper that does nothing until it runs.
func New(config Config) (k *Keeper, err error) {
	k = &Keeper{config: config, name: cache.NewObjectName(config.Install.Namespace, config.Install.Of(names.Node))}
	if k.core, err = core.NewForConfig(config.Cluster); err != nil {
		return nil, errors.Wrap(err, "making a client for ConfigMaps")
	}
	if k.apps, err = apps.NewForConfig(config.Cluster); err != nil {
		return nil, errors.Wrap(err, "making a client for DaemonSets")
	}
	byName := fields.OneTermEqualSelector("metadata.name", k.name.Name).String()
	if k.configMap, err = watchcache.New(k.core.ConfigMaps(k.name.Namespace), watchcache.Config[*corev1.ConfigMap, *corev1.ConfigMap]{
		Example: new(corev1.ConfigMap), Fields: byName, Summarize: (*corev1.ConfigMap).DeepCopy,
	}); err != nil {
		return nil, err
	}
	k.daemonSet, err = watchcache.New(k.apps.DaemonSets(k.name.Namespace), watchcache.Config[*appsv1.DaemonSet, *appsv1.DaemonSet]{
		Example: new(appsv1.DaemonSet), Fields: byName, Summarize: (*appsv1.DaemonSet).DeepCopy,
	})
	return k, err
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { k.configMap.Run(ctx) })
	running.Go(func() { k.daemonSet.Run(ctx) })
	running.Go(func() { repeat(ctx, addressPeriod, "Telling the node daemons where the server is", k.publishAddress) })
	repeat(ctx, retirePeriod, "Retiring the node daemons", func(ctx context.Context) error { return k.retire(ctx, time.Now()) })
	running.Wait()
}

const maxPause = 30 * time.Second

// repeat runs a step each period, and less often while it fails.
func repeat(ctx context.Context, period time.Duration, what string, step func(context.Context) error) {
	pauses := backoff.Exponential{First: period, Max: maxPause}
	for failures := 0; backoff.Sleep(ctx, pauses.Delay(failures)); {
		// A conflict says only that the cache was behind.
		err := step(ctx)
		if err == nil || apierrors.IsConflict(err) || ctx.Err() != nil {
			failures = 0
			continue
		}
		failures++
		glog.Warningf("%s, which will be tried again: %v", what, err)
	}
}
