package inspect

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// readSelections gives nil to a tenant.
func readSelections(ctx context.Context, c *kube.Client) (required.Selections, error) {
	selections := required.Selections{}
	options := metav1.ListOptions{Limit: 25} // a profile can be large
	for {
		page, err := c.Dynamic.Resource(profileResource("")).List(ctx, options)
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return nil, nil
		}
		if err != nil {
			return nil, errors.Wrap(err, "listing the ClusterNetProfiles")
		}
		for _, item := range page.Items {
			spec, _ := json.Marshal(item.Object["spec"])                // it came from JSON
			if selection, _ := required.Parse(spec); selection != nil { // the profile's status tells of a mistake
				selections[item.GetName()] = selection
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return selections, nil
		}
	}
}

// required says what is required in a namespace. A tenant has the selectors from the NamespaceReports.
func (s *survey) required(namespace string) (in required.Namespace) {
	object := s.namespaces[namespace]
	if object == nil {
		return in
	}
	if namespace == cmp.Or(s.own, names.DefaultNamespace) {
		return required.Selections(nil).In(object.Labels)
	}
	in = s.selections.In(object.Labels)
	for _, report := range s.servers[namespace] {
		for name, published := range report.ClusterProfiles {
			if s.selections == nil && published.Selects != nil {
				in.Add(name, *published.Selects)
			}
		}
	}
	return in
}

// closure is why some pods cannot be created in a namespace.
type closure struct{ pods, reason string }

// closed gives the zero closure if every pod can be.
func (s *survey) closed(ctx context.Context, namespace *corev1.Namespace) (closure, error) {
	by := cmp.Or(s.delivery, health.DeliveryOf(s.servers[namespace.Name]))
	in := s.required(namespace.Name)
	if reason := health.Closed(namespace.Labels, health.Profile{}, by); reason != "" {
		return closure{"no pod", reason}, nil
	}
	for _, name := range in.Of(nil) {
		now, err := s.profile(ctx, namespace.Name, agentapi.Ref{Kind: profile.ClusterNetProfile, Name: name})
		if err != nil {
			return closure{}, err
		}
		if now == nil {
			continue
		}
		found := closure{"no pod that " + name + " selects", health.Unfit(namespace.Labels, name, *now, by)}
		if name == in.Labelled {
			found = closure{"no pod", health.Closed(namespace.Labels, *now, by)}
		}
		if found.reason != "" {
			return found, nil
		}
	}
	return closure{}, nil
}
