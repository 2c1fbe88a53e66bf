package admission

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// Workload is any built-in kind that has a pod template.
type Workload struct {
	Metadata annotation.Metadata `json:"metadata"`
	Spec     struct {
		Template    template  `json:"template"`
		JobTemplate *Workload `json:"jobTemplate"`
	} `json:"spec"`
}

// template is a pod template whose metadata can be searched for misplaced keys.
type template struct {
	// Metadata hides the Pod's.
	Metadata annotation.Metadata `json:"metadata"`
	inject.Pod
}

// template returns the pod template and its path.
func (w *Workload) template() (*template, string) {
	if job := w.Spec.JobTemplate; job != nil {
		return &job.Spec.Template, "spec.jobTemplate.spec.template"
	}
	return &w.Spec.Template, "spec.template"
}

// leftOutside warns of each key that is on the way to the pod template, and not in it.
func (w *Workload) leftOutside() []string {
	pod, path := w.template()
	outer := []annotation.Metadata{w.Metadata}
	if job := w.Spec.JobTemplate; job != nil {
		outer = append(outer, job.Metadata)
	}
	var warnings []string
	for _, metadata := range outer {
		for key, ours := range metadata.MeantAnnotations() {
			_, onPod := pod.Metadata.Annotations[ours]
			switch {
			case onPod:
			case key == ours:
				warnings = append(warnings, fmt.Sprintf("%s has no effect where it is: move it to %s.metadata.annotations", key, path))
			default:
				warnings = append(warnings, fmt.Sprintf("%s has no effect: write %s, and move it to %s.metadata.annotations", key, ours, path))
			}
		}
	}
	slices.Sort(warnings)
	warnings = slices.Compact(warnings)
	return warnings[:min(len(warnings), maxListed)]
}

const podsRefused = "as things are, its pods will be refused: "

// ValidateWorkload says at once what admission will say of the workload's pods. It refuses only for a mistake in the
// workload itself: a profile or a namespace's label may be put right further down in the same file.
func (r *Routes) ValidateWorkload(ctx context.Context, request *review.Request[Workload]) review.Verdict {
	now, path := request.Object.template()
	before, _ := request.OldObject.template()
	written, stored := splitByAge(now.Metadata.MisplacedOnPod(), now.Metadata, before.Metadata)
	if len(written) > 0 {
		return review.Refuse(errors.New(strings.Join(messages(written, path+"."), "\n")))
	}
	warnings := append(request.Object.leftOutside(), messages(stored, podsRefused+path+".")...)
	if !annotation.OptsIn(now.Metadata.Annotations) {
		return review.Verdict{Warnings: warnings}
	}
	pod := &now.Pod
	pod.Metadata.Annotations = now.Metadata.Annotations
	reader := r.Profiles.Reader(request.Namespace)
	defer reader.Close()
	namespace := r.namespace(ctx, request.Namespace, reader)
	// Without the labels this says less, and the pods' own admission says the rest.
	namespace.Required = r.cachedRequired(ctx, namespace.Name).Of(profile.LabelMap(now.Metadata.Labels))

	result, err := r.Policy.Decide(pod, namespace)
	if err == nil {
		err = r.checkPodSecurity(ctx, namespace.Name, result)
	} else if own := r.ownMistake(pod, namespace); own != nil {
		return review.Refuse(errors.Wrap(own, path))
	}
	if err != nil {
		warnings = append(warnings, podsRefused+strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return review.Verdict{Warnings: append(warnings, result.Warnings.Lines()...)}
}

// ownMistake decides as if the profiles that the pod names were empty.
func (r *Routes) ownMistake(pod *inject.Pod, namespace inject.Namespace) error {
	required := map[string]inject.Profile{}
	namespace.Required = slices.DeleteFunc(slices.Clone(namespace.Required), func(name string) bool {
		found, err := namespace.Profile(profile.ClusterNetProfile, name)
		if err == nil {
			required[name] = found
		}
		return err != nil
	})
	namespace.Profile = func(kind profile.Kind, name string) (inject.Profile, error) {
		if found, ok := required[name]; ok && kind == profile.ClusterNetProfile {
			return found, nil
		}
		return inject.Profile{Spec: &profile.Spec{}, Encoded: payload.Encoded{Kind: kind, Name: name}}, nil
	}
	// These too are the cluster's to put right.
	namespace.Limits = nil
	namespace.Cluster.RuntimeHandler = nil
	namespace.Cluster.Level = func(wanted grant.Level) (grant.Level, error) { return wanted, nil }
	_, err := r.Policy.Decide(pod, namespace)
	return err
}
