package inspect

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/annotation"
)

// A Dependent is a running pod that has asked for podplumb.
type Dependent struct {
	Namespace, Name string
	// Agent is whether it follows its profiles through the server.
	Agent bool
}

// Dependents lists the running pods that an install serves.
func Dependents(ctx context.Context, c *kube.Client, o *options.Options) ([]Dependent, error) {
	namespaces, err := readNamespaces(ctx, c, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	var found []Dependent
	err = eachPod(ctx, c, metav1.NamespaceAll, unfinished, func(object *corev1.Pod) error {
		namespace := namespaces[object.Namespace]
		if namespace == nil || object.DeletionTimestamp != nil || !serves(o, namespace) {
			return nil
		}
		pod := health.PodOf(object)
		if _, required := namespace.Labels[annotation.RequireLabel]; required || pod.OptsIn() {
			found = append(found, Dependent{Namespace: pod.Namespace, Name: pod.Name, Agent: pod.HasAgent()})
		}
		return nil
	})
	return found, err
}

func serves(o *options.Options, namespace *corev1.Namespace) bool {
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: o.NamespaceSelector})
	return err == nil && namespace.Name != o.ID.Namespace && selector.Matches(labels.Set(namespace.Labels))
}

const unfinished = "status.phase!=Succeeded,status.phase!=Failed"

// eachPod visits the pods of a namespace, or with "" of all, a page at a time.
func eachPod(ctx context.Context, c *kube.Client, namespace, fields string, visit func(*corev1.Pod) error) error {
	page := metav1.ListOptions{FieldSelector: fields, Limit: 500}
	for {
		pods, err := c.CoreV1().Pods(namespace).List(ctx, page)
		if err != nil {
			return needsView(err, namespace)
		}
		for i := range pods.Items {
			if err := visit(&pods.Items[i]); err != nil {
				return err
			}
		}
		page.Continue = pods.Continue
		if page.Continue == "" {
			return nil
		}
	}
}
