package admission

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/podplumb/podplumb/internal/lint"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// Profile is a NetProfile or a ClusterNetProfile, by its top-level fields.
type Profile map[string]json.RawMessage

// ValidateProfile refuses a profile that no pod could use, and warns of what in it is likely wrong.
func (*Routes) ValidateProfile(_ context.Context, request *review.Request[Profile]) review.Verdict {
	if request.Operation == admissionv1.Delete {
		return review.Verdict{}
	}
	// A rule that was indented too little would otherwise be stored, and never applied.
	for _, field := range slices.Sorted(maps.Keys(request.Object)) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, field) {
			return review.Refuse(errors.Errorf("%s: a profile has no such field: its settings go under spec", field))
		}
	}
	key := profiles.KeyOf(profile.Kind(request.Kind.Kind), request.Namespace, request.Name)
	parsed := profiles.Parse(key, payload.Revision{}, request.Object["spec"])
	spec, err := parsed.Spec()
	if err != nil {
		return review.Refuse(err)
	}
	if size := len(parsed.Encoded.Packed); size > inject.MaxAdded {
		return review.Refuse(errors.Errorf("spec: it would add %d KiB to a pod, and the limit is %d KiB: use fewer addresses or rules, such as by joining CIDRs",
			(size+1023)>>10, inject.MaxAdded>>10))
	}
	var verdict review.Verdict
	for _, warning := range lint.Spec(spec) {
		verdict.Warnings = append(verdict.Warnings, warning.String())
	}
	return verdict
}
