package admission

import (
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// ValidateRelabelling refuses an edit of labels that takes a pod into a profile or out of it, since the pod's rules
// would not follow.
func (r *Routes) ValidateRelabelling(ctx context.Context, request *review.Request[corev1.Pod]) review.Verdict {
	name := request.Subject
	if err := r.refresh(ctx, name); err != nil {
		return review.Retry(err)
	}
	if r.Selectors.State().Unreadable[name] {
		return review.Refuse(unreadable(name))
	}
	selection := r.selections()[name]
	pod := health.PodOf(&request.OldObject)
	if selection == nil || pod.Ended {
		return review.Verdict{}
	}
	was := selection.Pods.Matches(profile.LabelMap(request.OldObject.Labels))
	switch is := selection.Pods.Matches(profile.LabelMap(request.Object.Labels)); {
	case is == was || r.cachedRequired(ctx, request.Namespace).Labelled == name:
		return review.Verdict{}
	case is:
		return review.Refuse(errors.Errorf("with these labels the ClusterNetProfile %q selects the pod, but a pod gets its profiles only when it is created: "+
			"create it again, or edit the template of its workload", name))
	case pod.HasRequired(name):
		return review.Refuse(errors.Errorf("with these labels the ClusterNetProfile %q no longer selects the pod, which would keep it all the same: "+
			"create it again, or edit the template of its workload", name))
	}
	return review.Verdict{Warnings: []string{fmt.Sprintf("the ClusterNetProfile %q no longer selects this pod, which keeps what it was created with", name)}}
}

// WarnOfReselection tells whoever labels a namespace which profiles that brings or takes away.
func (r *Routes) WarnOfReselection(_ context.Context, request *review.Request[Object]) (verdict review.Verdict) {
	before := r.requiredIn(request.Name, request.OldObject.Metadata.Labels).Of(nil)
	now := r.requiredIn(request.Name, request.Object.Metadata.Labels).Of(nil)
	warn := func(names, others []string, change string) {
		if names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) }); len(names) > 0 {
			verdict.Warnings = append(verdict.Warnings, fmt.Sprintf("%s %s required here, but running pods keep what they have: `podplumb pods --stale -n %s` lists those to create again",
				listOf(names), change, request.Name))
		}
	}
	warn(now, before, "is now")
	warn(before, now, "is no longer")
	return verdict
}
