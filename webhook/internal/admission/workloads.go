package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/annotation"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// Workload is any built-in kind that has a pod template.
type Workload struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Template    inject.Pod `json:"template"`
		JobTemplate *Workload  `json:"jobTemplate"`
	} `json:"spec"`
}

// template returns the pod template and its path, and a warning for each annotation that was left on the way to it.
func (w *Workload) template() (pod *inject.Pod, path string, misplaced []string) {
	pod, path = &w.Spec.Template, "spec.template"
	outer := slices.Collect(maps.Keys(w.Metadata.Annotations))
	if job := w.Spec.JobTemplate; job != nil {
		pod, path = &job.Spec.Template, "spec.jobTemplate.spec.template"
		outer = slices.AppendSeq(outer, maps.Keys(job.Metadata.Annotations))
	}
	slices.Sort(outer)
	for _, key := range slices.Compact(outer) {
		if _, onPod := pod.Metadata.Annotations[key]; strings.HasPrefix(key, annotation.Prefix) && !onPod {
			misplaced = append(misplaced, fmt.Sprintf("%s has no effect where it is: move it to %s.metadata.annotations", key, path))
		}
	}
	return pod, path, misplaced
}

// ValidateWorkload says at once what admission will say of the workload's pods. It refuses only for a mistake in the
// workload itself: a profile or a namespace's label may be put right further down in the same file.
func (r *Routes) ValidateWorkload(ctx context.Context, request *review.Request[Workload]) review.Verdict {
	pod, path, warnings := request.Object.template()
	if !annotation.OptsIn(pod.Metadata.Annotations) {
		return review.Verdict{Warnings: warnings}
	}
	namespace := r.namespace(ctx, request.Namespace)
	// Without the labels this says less, and the pods' own admission says the rest.
	labels, _ := r.Namespaces.Labels(ctx, namespace.Name, func(map[string]string) bool { return false })
	namespace.Required = labels[annotation.RequireLabel]

	result, err := r.Policy.Decide(pod, namespace)
	if err == nil {
		err = r.checkPodSecurity(ctx, namespace.Name, result.Needs)
	} else if own := r.ownMistake(pod, namespace); own != nil {
		return review.Refuse(errors.Wrap(own, path))
	}
	if err != nil {
		warnings = append(warnings, "as things are, its pods will be refused: "+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return review.Verdict{Warnings: append(warnings, result.Warnings...)}
}

// ownMistake decides as if the profiles that the pod names were empty.
func (r *Routes) ownMistake(pod *inject.Pod, namespace inject.Namespace) error {
	required, err := inject.Profile{}, error(nil)
	if namespace.Required != "" {
		if required, err = namespace.Profile(profile.ClusterNetProfile, namespace.Required); err != nil {
			namespace.Required = ""
		}
	}
	namespace.Profile = func(kind profile.Kind, name string) (inject.Profile, error) {
		if kind == profile.ClusterNetProfile && name == namespace.Required {
			return required, nil
		}
		return inject.Profile{Spec: &profile.Spec{}, Encoded: payload.Encoded{Kind: kind, Name: name}}, nil
	}
	_, err = r.Policy.Decide(pod, namespace)
	return err
}
