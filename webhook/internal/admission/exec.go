package admission

import (
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/webhook/internal/review"
)

// ExecOptions is the part of a PodExecOptions that a refusal names.
type ExecOptions struct {
	Container string `json:"container"`
}

// RefuseExec answers an exec into one of our containers under a required profile. The registration sends only those
// to refuse, since the API server alone can tell what the user may do.
func (r *Routes) RefuseExec(_ context.Context, request *review.Request[ExecOptions]) review.Verdict {
	if request.Subject != "" && r.Pods != nil { // a profile selects the namespace, and perhaps not this pod
		pod, exists := r.Pods.Get(request.Namespace, request.Name)
		if exists && (pod == nil || !pod.HasRequired(request.Subject)) {
			return review.Verdict{}
		}
	}
	return review.Refuse(errors.Errorf("the pod is under a required profile, which a command in %s could remove: "+
		"run `netsetup status` there, or ask someone who may edit the namespace %s", request.Object.Container, request.Namespace))
}
