package admission

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/selectors"
)

// Selectors is what admission needs of a selectors.Index.
type Selectors interface {
	In(namespace string, labels map[string]string) required.Namespace
	State() *selectors.State
	Refresh(ctx context.Context, name string) error
}

func (r *Routes) selections() required.Selections {
	if r.Selectors == nil {
		return nil
	}
	return r.Selectors.State().Selections
}

func (r *Routes) requiredIn(namespace string, labels map[string]string) required.Namespace {
	if r.Selectors == nil {
		return required.Selections(nil).In(labels)
	}
	return r.Selectors.In(namespace, labels)
}

func trusted(map[string]string) bool { return false }

// cachedRequired is for a pod that the API server sent for another reason. If the cache misses a profile, the pod comes
// again by that profile's own entry.
func (r *Routes) cachedRequired(ctx context.Context, namespace string) required.Namespace {
	labels, _ := r.Namespaces.Labels(ctx, namespace, trusted)
	return r.requiredIn(namespace, labels)
}

// requiredOf names the profiles of a pod that the API server sent because one is required of it: the one that is
// selecting, or if that is empty, that of the namespace's label. Where the caches disagree, they are what is behind.
func (r *Routes) requiredOf(ctx context.Context, namespace string, pod profile.LabelMap, selecting string) ([]string, error) {
	doubtful := func(labels map[string]string) bool {
		if selecting == "" {
			return labels[annotation.RequireLabel] == ""
		}
		return !slices.Contains(r.requiredIn(namespace, labels).Of(pod), selecting)
	}
	labels, err := r.Namespaces.Labels(ctx, namespace, doubtful)
	if err == nil && selecting != "" && doubtful(labels) {
		err = r.refresh(ctx, selecting)
	}
	if err != nil {
		return nil, unavailable{err}
	}
	if name, labelled := labels[annotation.RequireLabel]; labelled && name == "" {
		return nil, errors.Errorf("the label %s of the namespace %s is empty: ask an admin to set it to a ClusterNetProfile's name", annotation.RequireLabel, namespace)
	}
	if selecting != "" && r.Selectors.State().Unreadable[selecting] {
		return nil, unreadable(selecting)
	}
	return r.requiredIn(namespace, labels).Of(pod), nil
}

func (r *Routes) refresh(ctx context.Context, name string) error {
	if r.Selectors == nil {
		return errNoCluster
	}
	return r.Selectors.Refresh(ctx, name)
}

func unreadable(name string) error {
	return errors.Errorf("the ClusterNetProfile %q has selected this pod, and its appliesTo is no longer valid: ask an admin to correct it", name)
}

// checkSelections refuses one selecting profile too many.
func (r *Routes) checkSelections(name string, selection *required.Selection) error {
	if all := r.selections(); selection != nil && all[name] == nil && len(all) >= required.MaxSelections {
		return errors.Errorf("spec.appliesTo: %d profiles have it already, which is the limit: join some, or require this one with the label %s",
			len(all), annotation.RequireLabel)
	}
	return nil
}
