package inspect

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/internal/annotation"
	"github.com/podplumb/podplumb/internal/payload"
)

// A Dependent is a running pod that has asked for podplumb.
type Dependent struct {
	Namespace, Name string
	// Agent is whether it follows its profiles through the server.
	Agent bool
}

// Dependents lists the running pods that an install serves.
func Dependents(ctx context.Context, c *kube.Client, o *options.Options) ([]Dependent, error) {
	var found []Dependent
	err := eachOptedIn(ctx, c, func(pod *corev1.Pod, namespace *corev1.Namespace) error {
		if serves(o, namespace) {
			found = append(found, Dependent{Namespace: pod.Namespace, Name: pod.Name, Agent: initContainer(pod, payload.AgentContainer) != nil})
		}
		return nil
	})
	return found, err
}

func serves(o *options.Options, namespace *corev1.Namespace) bool {
	selector, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: o.NamespaceSelector})
	return err == nil && namespace.Name != o.ID.Namespace && selector.Matches(labels.Set(namespace.Labels))
}

// eachOptedIn visits the pods that have not ended, and that an annotation or their namespace opts in.
func eachOptedIn(ctx context.Context, c *kube.Client, visit func(*corev1.Pod, *corev1.Namespace) error) error {
	list, err := c.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return errors.Wrap(err, "listing namespaces")
	}
	namespaces := map[string]*corev1.Namespace{}
	for _, namespace := range list.Items {
		namespaces[namespace.Name] = &namespace
	}
	page := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", Limit: 500}
	for {
		pods, err := c.CoreV1().Pods(metav1.NamespaceAll).List(ctx, page)
		if err != nil {
			return errors.Wrap(err, "listing pods")
		}
		for _, pod := range pods.Items {
			namespace := namespaces[pod.Namespace]
			if namespace == nil || pod.DeletionTimestamp != nil {
				continue
			}
			if _, required := namespace.Labels[annotation.RequireLabel]; !required && !annotation.OptsIn(pod.Annotations) {
				continue
			}
			if err := visit(&pod, namespace); err != nil {
				return err
			}
		}
		if page.Continue = pods.Continue; page.Continue == "" {
			return nil
		}
	}
}

func initContainer(pod *corev1.Pod, name string) *corev1.Container {
	if at := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == name }); at >= 0 {
		return &pod.Spec.InitContainers[at]
	}
	return nil
}
