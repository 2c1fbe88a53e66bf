// Package events writes Events on pods in the background. What does not fit its queue is dropped.
package events

import (
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
)

const perSecond = 50

// Writer writes Events between Start and the call of what that returns.
type Writer struct {
	client      core.CoreV1Interface
	broadcaster record.EventBroadcaster
}

// NewWriter makes a client of its own, so that a flood of Events takes nothing of another's rate limit.
func NewWriter(config *rest.Config) (*Writer, error) {
	limited := rest.CopyConfig(config)
	limited.QPS = perSecond
	limited.Burst = 2 * perSecond
	client, err := core.NewForConfig(limited)
	return &Writer{client: client}, errors.Wrap(err, "making a client for Events")
}

// Start must come before OnPod.
func (w *Writer) Start() (stop func()) {
	w.broadcaster = record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default a pod's events share one budget, and many repairs would hide a refused profile.
		SpamKeyFunc: func(event *corev1.Event) string { return string(event.InvolvedObject.UID) + event.Reason },
	}))
	w.broadcaster.StartRecordingToSink(&core.EventSinkImpl{Interface: w.client.Events("")})
	return w.broadcaster.Shutdown
}

// Event is what `kubectl describe pod` shows in a line.
type Event struct{ Type, Reason, From, Message string }

// OnPod queues an Event about a pod.
func (w *Writer) OnPod(namespace, name string, uid types.UID, event Event) {
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: uid}
	w.broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: event.From}).Event(about, event.Type, event.Reason, event.Message)
}
