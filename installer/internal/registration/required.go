package registration

import (
	"context"
	"slices"
	"strings"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/annotation"
)

// RequiredNamespaces names the namespaces that these configurations hold to a required profile, by its label or by a
// selector. One that is being deleted takes no more pods, and is left out.
func RequiredNamespaces(ctx context.Context, c *kube.Client, configs []Config) ([]string, error) {
	var selectors []labels.Selector
	for _, config := range configs {
		for _, entry := range config.Webhooks {
			selects := strings.HasPrefix(entry.Name, "required.") && strings.HasSuffix(entry.Name, names.SelectedSuffix)
			if entry.NamespaceSelector == nil || !selects && !slices.ContainsFunc(entry.NamespaceSelector.MatchExpressions, isRequirement) {
				continue
			}
			selector, err := metav1.LabelSelectorAsSelector(entry.NamespaceSelector)
			if err != nil {
				return nil, errors.Wrapf(err, "entry %s of %s", entry.Name, config.Name)
			}
			selectors = append(selectors, selector)
		}
	}
	if len(selectors) == 0 {
		return nil, nil
	}
	list, err := c.CoreV1().Namespaces().List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Active"})
	if err != nil {
		return nil, errors.Wrap(err, "looking for namespaces that require a profile")
	}
	var required []string
	for _, namespace := range list.Items {
		if slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(namespace.Labels)) }) {
			required = append(required, namespace.Name)
		}
	}
	return required, nil
}

func isRequirement(r metav1.LabelSelectorRequirement) bool {
	return r.Key == annotation.RequireLabel && r.Operator == metav1.LabelSelectorOpExists
}
