// Package reports writes the PodReports and NamespaceReports, and keeps those of all replicas in memory.
package reports

import (
	"context"
	"encoding/json"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

// follow mirrors a kind of report. Of the metadata it keeps what a write needs.
func follow[Report any](client dynamic.ResourceInterface, changed func(cache.ObjectName)) (*watchcache.Mirror[*Report], error) {
	return watchcache.New(client, watchcache.Config[*unstructured.Unstructured, *Report]{
		Example: new(unstructured.Unstructured),
		Changed: changed,
		Summarize: func(object *unstructured.Unstructured) *Report {
			fields := map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion()}}
			for name, value := range object.Object {
				if name != "metadata" && name != "details" && name != "denied" && name != "apiVersion" && name != "kind" {
					fields[name] = value
				}
			}
			report := new(Report)
			// The schema has checked the types. A report that still does not fit lacks fields, and passes for nothing.
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, report)
			return report
		},
	})
}

func create(ctx context.Context, client dynamic.ResourceInterface, report metav1.Object) error {
	text, err := json.Marshal(report)
	if err != nil {
		return errors.WithStack(err)
	}
	object := new(unstructured.Unstructured)
	if err := object.UnmarshalJSON(text); err != nil {
		return errors.WithStack(err)
	}
	_, err = client.Create(ctx, object, metav1.CreateOptions{})
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return errors.WithStack(err)
}

// replace sets whole fields, given by their paths, unless the object has changed since resourceVersion.
func replace(ctx context.Context, client dynamic.ResourceInterface, name, resourceVersion string, fields map[string]any) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch := []operation{{"add", "/metadata/resourceVersion", resourceVersion}}
	for path, value := range fields {
		patch = append(patch, operation{"add", path, value})
	}
	text, err := json.Marshal(patch)
	if err == nil {
		_, err = client.Patch(ctx, name, types.JSONPatchType, text, metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil // the mirror is about to tell of the deletion
	}
	return errors.WithStack(err)
}
