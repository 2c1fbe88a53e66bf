// Package profilestatus judges each pod of the cluster by the rule of package health, and publishes the sums: in the
// profiles' status, in the metrics, and for tenants in the NamespaceReports. It also tells held pods why they wait.
//
// All that it reads is in the API server, so any replica of any install comes to the same result. The oldest replica
// of each install does the work.
package profilestatus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/webhook/internal/events"
	"github.com/podplumb/podplumb/webhook/internal/namespaces"
	"github.com/podplumb/podplumb/webhook/internal/pods"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/replicas"
	"github.com/podplumb/podplumb/webhook/internal/reports"
	"github.com/podplumb/podplumb/webhook/internal/selectors"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

const (
	// period is the time between counts, so a rollout costs a profile one write a second and not one a pod.
	period = time.Second
	// countTimeout bounds a count's reads of profiles. What it has read stays for the next.
	countTimeout = 10 * time.Second
	// finalWriteTimeout fits between the admission port's drain and the end of the pod's grace period.
	finalWriteTimeout = 3 * time.Second
)

// Config is what a Writer needs. The caller runs Pods, Profiles, Selectors and Namespaces.
type Config struct {
	Cluster *rest.Config
	Install names.Install
	// Replica is the name of this server's pod.
	Replica    string
	Delivery   delivery.Kind
	Pods       *pods.Index
	Profiles   *profiles.Store
	Selectors  *selectors.Index
	Namespaces *namespaces.Cache
	Metrics    prometheus.Registerer
}

// Writer is one replica's part in publishing the pods' health.
type Writer struct {
	// Agents takes the reports of this replica's agents.
	Agents *reports.Pods

	config       Config
	members      *replicas.Members
	registration *registration
	registrar    *selectors.Registrar
	namespaces   *reports.Namespaces
	outlines     *outlines
	writer       *writer
	daemons      *watchcache.Mirror[daemon]
	events       *events.Writer
	notices      *heldNotices
	// last is nil unless this replica is the one that counts.
	last atomic.Pointer[count]
}

// New returns a Writer that does nothing until it runs.
func New(config Config) (t *Writer, err error) {
	t = &Writer{config: config, outlines: newOutlines(config.Profiles), notices: newHeldNotices()}
	if t.members, err = replicas.New(config.Cluster, config.Install, config.Replica); err != nil {
		return nil, err
	}
	alive := func(replica string) bool { return slices.Contains(t.members.Alive(time.Now()), replica) }
	if t.Agents, err = reports.NewPods(config.Cluster, config.Install, t.members.Self, alive); err != nil {
		return nil, err
	}
	if t.namespaces, err = reports.NewNamespaces(config.Cluster, config.Install); err != nil {
		return nil, err
	}
	if t.registration, err = newRegistration(config.Cluster, config.Install); err != nil {
		return nil, err
	}
	if t.registrar, err = selectors.NewRegistrar(config.Cluster, config.Install, config.Selectors); err != nil {
		return nil, err
	}
	if t.writer, err = newWriter(config.Cluster, t.outlines, t.last.Load); err != nil {
		return nil, err
	}
	if t.daemons, err = followDaemons(config.Cluster, config.Install); err != nil {
		return nil, err
	}
	if t.events, err = events.NewWriter(config.Cluster); err != nil {
		return nil, err
	}
	config.Profiles.Subscribe(t.writer.profileChanged)
	config.Metrics.MustRegister(metrics{t.last.Load})
	return t, nil
}

// Run publishes until ctx ends.
func (t *Writer) Run(ctx context.Context) {
	defer t.events.Start()()
	var running sync.WaitGroup
	for _, run := range []func(context.Context){t.members.Run, t.Agents.Run, t.namespaces.Run, t.daemons.Run, t.registration.run, t.writer.run} {
		running.Go(func() { run(ctx) })
	}
	synced := []cache.InformerSynced{
		t.members.Synced, t.Agents.Synced, t.namespaces.Synced, t.daemons.Synced,
		t.config.Pods.Synced, t.config.Profiles.Synced, t.config.Selectors.Synced, t.config.Namespaces.Synced,
	}
	if cache.WaitForCacheSync(ctx.Done(), synced...) {
		wait.UntilWithContext(ctx, t.publish, period)
	}
	running.Wait()
	t.writeFinal(ctx)
}

// Leads reports whether this replica is the oldest, and so the one to write what is the same for all.
func (t *Writer) Leads() bool { return t.leads(t.members.Alive(time.Now())) }

func (t *Writer) leads(alive []string) bool { return len(alive) > 0 && alive[0] == t.members.Self }

func (t *Writer) publish(ctx context.Context) {
	alive := t.members.Alive(time.Now())
	if !t.leads(alive) {
		t.last.Store(nil)
		t.namespaces.Publish(nil)
		return
	}
	limited, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	if err := t.registrar.Sync(limited); err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) { // as during a first install
		glog.Warningf("Registering the profiles' selectors, which will be tried again: %v", err)
	}
	next, err := t.count(limited, alive)
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, errEdited) {
			glog.Warningf("Counting the pods, which will be tried again: %v", err)
		}
		return
	}
	before := t.last.Swap(next)
	t.namespaces.Publish(next.publication)
	t.writer.counted(before, next)
	for _, pod := range t.notices.due(next.held, time.Now()) {
		t.events.OnPod(pod.Namespace, pod.Name, pod.UID,
			events.Event{Type: corev1.EventTypeWarning, Reason: heldEvent, From: t.config.Install.Of(names.Webhook), Message: pod.reason})
	}
}

// writeFinal has the last replica say that its agents have no server now. What it has no time for expires by itself,
// but for the profiles' status.
func (t *Writer) writeFinal(ctx context.Context) {
	before := t.last.Load()
	others := slices.DeleteFunc(t.members.Alive(time.Now()), func(id string) bool { return id == t.members.Self })
	if before == nil || before.publication == nil || len(others) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalWriteTimeout)
	defer cancel()
	final, err := t.count(ctx, nil)
	if err != nil {
		return
	}
	t.last.Store(final)
	t.namespaces.Publish(final.publication)
	var writing sync.WaitGroup
	writing.Go(func() {
		for namespace := range maps.Keys(final.publication.ClusterProfiles) {
			_ = t.namespaces.Write(ctx, namespace) // there is no time for another try
		}
	})
	for _, key := range changed(before, final) {
		_ = t.writer.write(ctx, key)
	}
	writing.Wait()
}
