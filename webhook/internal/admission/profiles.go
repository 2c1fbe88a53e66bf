package admission

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// Profile is a NetProfile or a ClusterNetProfile, by its top-level fields.
type Profile map[string]json.RawMessage

// asWritten gives the spec as `kubectl apply` last read it from a file, or nil.
func (p Profile) asWritten() json.RawMessage {
	var (
		metadata struct{ Annotations map[string]string }
		applied  Profile
	)
	if json.Unmarshal(p["metadata"], &metadata) != nil || json.Unmarshal([]byte(metadata.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return nil
	}
	return applied["spec"]
}

// ValidateProfile refuses a profile that no pod could use, and warns of what in it is likely wrong.
func (r *Routes) ValidateProfile(ctx context.Context, request *review.Request[Profile]) review.Verdict {
	if request.Operation == admissionv1.Delete {
		return review.Verdict{}
	}
	// A rule that was indented too little would otherwise be stored, and never applied.
	for _, field := range slices.Sorted(maps.Keys(request.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, field) {
			return review.Refuse(errors.Errorf("%s: a profile has no such field: its settings go under spec", field))
		}
	}
	// The stored spec and kubectl's copy are parsed too.
	largest := max(len(request.Object["spec"]), len(request.OldObject["spec"]), len(request.Object["metadata"]))
	release, err := profiles.AwaitParser(ctx, request.Namespace, largest)
	if err != nil {
		return review.Retry(err)
	}
	defer release()
	key := profiles.KeyOf(profile.Kind(request.Kind.Kind), request.Namespace, request.Name)
	parsed := profiles.Parse(key, payload.Revision{}, request.Object["spec"])
	spec, err := parsed.Spec()
	if err != nil {
		return review.Refuse(err)
	}
	if mistakes := lint.SysctlMistakes(spec); len(mistakes) > 0 {
		return review.Refuse(mistakes)
	}
	// Client-side apply strips each key with no value, which turns a rule with an empty "to:" into one that matches
	// everything. Only its record of the file still has the key.
	if written := request.Object.asWritten(); bytes.Contains(written, []byte("null")) && !bytes.Equal(written, request.OldObject.asWritten()) {
		if _, err := profile.ParseSpec(written); err != nil {
			return review.Refuse(err)
		}
	}
	if size := len(parsed.Encoded.Packed); size > inject.MaxAdded {
		return review.Refuse(errors.Errorf("spec: it would add %d KiB to a pod, and the limit is %d KiB: use fewer addresses or rules, such as by joining CIDRs",
			(size+1023)>>10, inject.MaxAdded>>10))
	}
	warnings, err := judgeLosses(request.OldObject["spec"], request.Object["spec"])
	if err != nil {
		return review.Refuse(err)
	}
	source := profile.Source{Kind: key.Kind(), Name: key.Name, Spec: spec}
	// An update of the metadata alone, as by a finalizer's owner, passes whatever the cluster has become.
	if !bytes.Equal(request.OldObject["spec"], request.Object["spec"]) {
		if err := r.checkNames(ctx, source, request.Namespace, request.OldObject["spec"]); err != nil {
			return verdictFor(err)
		}
		selection, err := required.Parse(request.Object["spec"])
		if err := cmp.Or(err, r.checkSelections(key.Name, selection)); err != nil {
			return review.Refuse(err)
		}
		more, err := r.checkRequiredServices(ctx, source, selection)
		if err != nil {
			return verdictFor(err)
		}
		warnings = append(warnings, more...)
	}
	if request.Operation == admissionv1.Update {
		warnings = append(warnings, r.agentlessWarnings(ctx, key)...)
	}
	for _, warning := range append(lint.Spec(spec), lint.Denies(spec, r.Nameservers)...) {
		warnings = append(warnings, warning.Error())
	}
	return review.Verdict{Warnings: warnings}
}
