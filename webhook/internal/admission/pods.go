package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admission/v1"
	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// Mutate gives a new pod what its annotations ask for.
func (r *Routes) Mutate(ctx context.Context, request *review.Request[inject.Pod]) review.Verdict {
	if !createsPod(request) {
		return review.Verdict{}
	}
	reader := r.Profiles.Reader(request.Namespace)
	defer reader.Close()
	namespace := r.namespace(ctx, request.Namespace, reader)
	if len(r.selections()) > 0 { // or this pass would undo that of a selecting profile's entry
		in := r.cachedRequired(ctx, request.Namespace)
		in.Labelled = "" // the API server has seen no label
		namespace.Required = in.Of(profile.LabelMap(request.Object.Metadata.Labels))
	}
	return r.mutate(ctx, &request.Object, namespace)
}

// MutateRequired is Mutate for a pod of which a profile is required.
func (r *Routes) MutateRequired(ctx context.Context, request *review.Request[inject.Pod]) review.Verdict {
	if request.SubResource == "ephemeralcontainers" {
		result, err := inject.DecideEphemeral(&request.Object, &request.OldObject)
		verdict := verdictFor(err)
		verdict.Patch = result.Patch
		return verdict
	}
	if !createsPod(request) {
		return review.Verdict{}
	}
	reader := r.Profiles.Reader(request.Namespace)
	defer reader.Close()
	names, err := r.requiredOf(ctx, request.Namespace, request.Object.Metadata.Labels, request.Subject)
	if err != nil {
		return verdictFor(err)
	}
	namespace := r.namespace(ctx, request.Namespace, reader)
	namespace.Required = names
	return r.mutate(ctx, &request.Object, namespace)
}

// ValidateRequired has the last word on a pod of which a profile is required.
func (r *Routes) ValidateRequired(ctx context.Context, request *review.Request[json.RawMessage]) review.Verdict {
	var pod Object
	if err := json.Unmarshal(request.Object, &pod); err != nil {
		return review.Refuse(errors.Wrap(err, "reading the pod"))
	}
	names, err := r.requiredOf(ctx, request.Namespace, pod.Metadata.Labels, request.Subject)
	switch {
	case err != nil || len(names) == 0:
		return verdictFor(err)
	case !createsPod(request):
		return verdictFor(r.Policy.VerifyUpdate(request.Object, request.OldObject))
	}
	reader := r.Profiles.Reader(request.Namespace)
	defer reader.Close()
	namespace := r.namespace(ctx, request.Namespace, reader)
	namespace.Required = names
	return verdictFor(r.Policy.Verify(request.Object, namespace))
}

func createsPod[T any](request *review.Request[T]) bool {
	return request.Operation == admissionv1.Create && request.Kind.Kind == "Pod" && request.SubResource == ""
}

func (r *Routes) mutate(ctx context.Context, pod *inject.Pod, namespace inject.Namespace) review.Verdict {
	result, err := r.Policy.Decide(pod, namespace)
	if err != nil {
		return verdictFor(err)
	}
	if err := r.checkPodSecurity(ctx, namespace.Name, result); err != nil {
		// Pod Security can exempt a RuntimeClass, so for such a pod the last word is left to it.
		if !pod.HasRuntimeClass() {
			return review.Refuse(err)
		}
		result.Warnings = append(result.Warnings, finding.Finding{Message: err.Error()})
	}
	return review.Verdict{Patch: result.Patch, Warnings: result.Warnings.Lines()}
}

// checkPodSecurity says in the user's own terms what Pod Security would say of containers that they never wrote.
func (r *Routes) checkPodSecurity(ctx context.Context, namespace string, result inject.Result) error {
	if len(result.Needs) == 0 {
		return nil
	}
	forbids := func(labels map[string]string) bool {
		level := podsecurity.Level(labels[podsecurity.EnforceLevelLabel])
		return level == podsecurity.LevelBaseline || level == podsecurity.LevelRestricted
	}
	// Without the labels only the wording is lost, since Pod Security itself comes next.
	labels, _ := r.Namespaces.Labels(ctx, namespace, forbids)
	if !forbids(labels) {
		return nil
	}
	return errors.Errorf("the namespace %s enforces Pod Security %s, but %s: do without, or ask an admin to label the namespace %s",
		namespace, labels[podsecurity.EnforceLevelLabel], strings.Join(result.Needs, "; "), cmp.Or(result.Grant, podsecurity.EnforceLevelLabel+"=privileged"))
}
