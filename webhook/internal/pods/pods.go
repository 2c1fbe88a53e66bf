// Package pods keeps a summary of each pod that has opted in, and only the name and a digest of the labels of any other.
package pods

import (
	"context"
	"iter"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

// Index follows the cluster's pods.
type Index struct {
	mirror      *watchcache.Mirror[summary]
	subscribers []func(namespace, name string)
}

// summary has no pod for a plain one. Its labels are still needed, since a profile may come to be required of it.
type summary struct {
	pod    *health.Pod
	labels health.Labels
}

// ended stands for each pod that has stopped and is still being deleted.
var ended = &health.Pod{Ended: true}

// New returns an Index that is empty until it runs.
func New(config *rest.Config) (*Index, error) {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := core.NewForConfig(config)
	if err != nil {
		return nil, errors.Wrap(err, "making a client for pods")
	}
	x := new(Index)
	x.mirror, err = watchcache.New(client.Pods(metav1.NamespaceAll), watchcache.Config[*corev1.Pod, summary]{
		Example: new(corev1.Pod), Fields: "status.phase!=Succeeded,status.phase!=Failed", Summarize: summarize, Changed: x.notify,
	})
	return x, err
}

// Subscribe has changed called for each pod that has come, changed or gone. It must be called before Run.
func (x *Index) Subscribe(changed func(namespace, name string)) {
	x.subscribers = append(x.subscribers, changed)
}

func (x *Index) notify(pod cache.ObjectName) {
	for _, changed := range x.subscribers {
		changed(pod.Namespace, pod.Name)
	}
}

// Has reports whether the Index has a pod that opted in and has not ended.
func (x *Index) Has(namespace, name string, uid types.UID) bool {
	pod, _ := x.Get(namespace, name)
	return pod != nil && pod.UID == uid
}

// Get returns a pod that has not ended. One that has nothing of podplumb's exists, and is nil.
func (x *Index) Get(namespace, name string) (pod *health.Pod, exists bool) {
	found, exists := x.mirror.Get(cache.NewObjectName(namespace, name))
	if found.pod == ended {
		return nil, false
	}
	return found.pod, exists
}

func summarize(whole *corev1.Pod) summary {
	switch pod := health.PodOf(whole); {
	case pod.Ended:
		return summary{pod: ended}
	case pod.Plain():
		return summary{labels: pod.Labels}
	default:
		return summary{pod, pod.Labels}
	}
}

// Run keeps the Index current until ctx ends.
func (x *Index) Run(ctx context.Context) { x.mirror.Run(ctx) }

// Synced reports whether the Index has been filled.
func (x *Index) Synced() bool { return x.mirror.Synced() }

// OptedIn yields the pods that have not ended, and that have opted in or of which a profile is required.
func (x *Index) OptedIn(in func(namespace string) required.Namespace) iter.Seq[*health.Pod] {
	return func(yield func(*health.Pod) bool) {
		for name, found := range x.mirror.All {
			pod := found.pod
			if pod == ended || (pod == nil || !pod.OptsIn()) && len(found.labels.Required(in(name.Namespace))) == 0 {
				continue
			}
			if pod == nil {
				pod = health.PlainPod(name.Namespace, name.Name, found.labels)
			}
			if !yield(pod) {
				return
			}
		}
	}
}

// WithoutAgent counts the pods that use a profile and have no agent or daemon to bring them its edits.
func (x *Index) WithoutAgent(key profiles.Key, in func(namespace string) required.Namespace) (count int) {
	ref := agentapi.Ref{Kind: key.Kind(), Name: key.Name}
	for pod := range x.OptedIn(in) {
		if pod.TakesEdits() || key.Namespace != "" && pod.Namespace != key.Namespace {
			continue
		}
		if slices.ContainsFunc(pod.Uses(pod.Labels.Required(in(pod.Namespace))), func(use health.Use) bool { return use.Ref == ref }) {
			count++
		}
	}
	return count
}
