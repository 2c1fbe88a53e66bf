package roster

import (
	"context"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// An owner reference cannot cross namespaces, so the garbage collector cannot tie a Lease to its pod. Every replica
// does it instead, and it does not matter which comes first.

// unfinished makes a pod that has run to its end count as gone, though a Job may keep it for good.
const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// GetObjectMeta lets an informer keep a Pod, some 200 bytes, for each pod of the cluster.
func (p *Pod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name, UID: p.UID}
}

func (r *Roster) watchPods(config *rest.Config, replicaGone func()) error {
	client, err := metadata.NewForConfig(config)
	if err != nil {
		return errors.Wrap(err, "making a client for pods")
	}
	r.pods = client.Resource(corev1.SchemeGroupVersion.WithResource("pods"))
	r.running = cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: r.listPods,
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.FieldSelector = unfinished
			return r.pods.Watch(ctx, o)
		},
	}, &metav1.PartialObjectMetadata{}, 0, nil)
	if err := r.running.SetTransform(toPod); err != nil {
		return errors.WithStack(err)
	}
	ended := func(object any) {
		pod := as[*Pod](object)
		if r.cached(pod.UID) != nil {
			r.suspects.Add(*pod)
		}
		if pod.Namespace == r.install.Namespace {
			replicaGone()
		}
	}
	_, err = r.running.AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: ended,
		// After a gap in the watch, a pod that was replaced by one of the same name looks like an update.
		UpdateFunc: func(before, after any) {
			if as[*Pod](before).UID != as[*Pod](after).UID {
				ended(before)
			}
		},
	})
	return errors.WithStack(err)
}

// listPods reads page by page, and drops each one's bulk. An API server that cannot stream the list would answer the
// informer's own request from its cache, with every pod's annotations and managed fields at once.
func (r *Roster) listPods(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	all := new(metav1.PartialObjectMetadataList)
	for {
		page, err := r.pods.List(ctx, metav1.ListOptions{FieldSelector: unfinished, Limit: 500, Continue: all.Continue})
		if err != nil {
			return nil, errors.Wrap(err, "listing pods")
		}
		for _, pod := range page.Items {
			all.Items = append(all.Items, metav1.PartialObjectMetadata{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			})
		}
		if all.ListMeta = page.ListMeta; all.Continue == "" {
			return all, nil
		}
	}
}

func toPod(object any) (any, error) {
	if pod, ok := object.(*metav1.PartialObjectMetadata); ok {
		return &Pod{pod.Namespace, pod.Name, pod.UID}, nil
	}
	return object, nil
}

// Running reports whether a pod exists and has not finished. An empty UID stands for any. The cache may not have
// heard of a new pod yet, so only the API server can say no.
func (r *Roster) Running(ctx context.Context, pod Pod) (bool, error) {
	matches := func(other *Pod) bool { return other != nil && (pod.UID == "" || pod.UID == other.UID) }
	if cached, _, _ := r.running.GetStore().GetByKey(pod.String()); matches(as[*Pod](cached)) {
		return true, nil
	}
	found, err := r.pods.Namespace(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: unfinished + ",metadata.name=" + pod.Name})
	if err != nil {
		return false, errors.Wrapf(err, "looking for the pod %s", pod)
	}
	return len(found.Items) > 0 && matches(&Pod{UID: found.Items[0].UID}), nil
}

func (r *Roster) sweep(ctx context.Context) {
	for {
		pod, stopped := r.suspects.Get()
		if stopped {
			return
		}
		if err := r.removeIfGone(ctx, pod); err != nil && ctx.Err() == nil {
			glog.Warningf("Removing the Lease of %s, which will be tried again: %v", pod, err)
			r.suspects.AddRateLimited(pod)
		} else {
			r.suspects.Forget(pod)
		}
		r.suspects.Done(pod)
	}
}

func (r *Roster) removeIfGone(ctx context.Context, pod Pod) error {
	if r.cached(pod.UID) == nil {
		return nil
	}
	if running, err := r.Running(ctx, pod); running || err != nil {
		return err
	}
	if err := r.leases.Delete(ctx, r.leaseName(pod.UID), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return errors.WithStack(err)
	}
	return nil
}
