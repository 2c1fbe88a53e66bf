// Package tally keeps the counts in each profile's status.
//
// No replica sees all the agents, and none leads. Each keeps its own share in the status and adds up everyone's, under
// the object's resource version. None reacts to another's write, so they cannot fight.
package tally

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/podplumb/podplumb/internal/names"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/roster"
)

// gather is how long changes collect before a write, so that a rollout costs one a second and not one a pod.
const gather = time.Second

// Counts is where the numbers come from.
type Counts struct {
	// Pods counts the install's pods that follow a profile.
	Pods func(profiles.Key) int
	// UpToDate counts the agents on this replica that have a revision in force.
	UpToDate func(profiles.Key, payload.Revision) int
	// Running says whether another replica's share still holds.
	Running func(context.Context, roster.Pod) (bool, error)
}

// Writer writes one replica's shares.
type Writer struct {
	client  dynamic.Interface
	install names.Install
	replica string
	stale   workqueue.TypedRateLimitingInterface[profiles.Key]
}

// New returns a Writer for the replica whose pod has the given name.
func New(config *rest.Config, install names.Install, replica string) (*Writer, error) {
	client, err := dynamic.NewForConfig(config)
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[profiles.Key](100*time.Millisecond, time.Minute)
	return &Writer{client, install, replica, workqueue.NewTypedRateLimitingQueue(backoff)}, errors.Wrap(err, "making a client for profiles")
}

// Touch says that the profiles' counts may have changed.
func (w *Writer) Touch(keys ...profiles.Key) {
	for _, p := range keys {
		w.stale.AddAfter(p, gather)
	}
}

// Run writes until ctx ends.
func (w *Writer) Run(ctx context.Context, counts Counts) {
	context.AfterFunc(ctx, w.stale.ShutDown)
	for {
		p, stopped := w.stale.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		if err := w.write(ctx, p, counts); err == nil || apierrors.IsNotFound(err) {
			w.stale.Forget(p)
		} else {
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				glog.Warningf("Writing the status of the %s, which will be tried again: %v", p, err)
			}
			w.stale.AddRateLimited(p)
		}
		w.stale.Done(p)
	}
}

func (w *Writer) write(ctx context.Context, p profiles.Key, counts Counts) error {
	resource := w.client.Resource(p.Resource()).Namespace(p.Namespace)
	object, err := resource.Get(ctx, p.Name, metav1.GetOptions{})
	if err != nil {
		return errors.WithStack(err)
	}
	var stored status
	fields, _ := object.Object["status"].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &stored); err != nil {
		return errors.WithStack(err)
	}
	next, err := withoutEnded(ctx, stored, counts)
	if err != nil {
		return err
	}
	revision := payload.Revision{UID: string(object.GetUID()), Generation: object.GetGeneration()}
	mine := share{w.install.Namespace + "/" + w.install.Name, w.replica, counts.Pods(p), counts.UpToDate(p, revision)}
	if next = next.with(mine, revision.Generation); next.equal(stored) {
		return nil
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   status            `json:"status"`
	}
	patch.Metadata.ResourceVersion, patch.Status = object.GetResourceVersion(), next
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = resource.Patch(ctx, p.Name, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	}
	return errors.WithStack(err)
}

// withoutEnded drops the shares of replicas that have ended, another install's too.
func withoutEnded(ctx context.Context, s status, counts Counts) (status, error) {
	shares := s.Servers
	s.Servers = nil
	for _, share := range shares {
		namespace, _, _ := strings.Cut(share.Install, "/")
		running, err := counts.Running(ctx, roster.Pod{Namespace: namespace, Name: share.Replica})
		if err != nil {
			return s, err
		}
		if running {
			s.Servers = append(s.Servers, share)
		}
	}
	return s, nil
}
