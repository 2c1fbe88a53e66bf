// Package review speaks the AdmissionReview protocol over HTTP, and knows nothing of what is decided.
//
// Whatever goes wrong once a request's UID is known is answered as a refusal and not as an HTTP error, because the
// failure policy Ignore would turn an HTTP error into a pod that starts without what it asked for.
package review

import (
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Request is the part of an admission request that decisions need. The object is decoded as T in the same pass over
// the body, so a T that leaves fields out costs nothing for them.
type Request[T any] struct {
	UID         types.UID               `json:"uid"`
	Kind        metav1.GroupVersionKind `json:"kind"`
	SubResource string                  `json:"subResource"`
	Name        string                  `json:"name"`
	Namespace   string                  `json:"namespace"`
	Operation   admissionv1.Operation   `json:"operation"`
	UserInfo    struct {
		Username string `json:"username"`
	} `json:"userInfo"`
	DryRun    bool `json:"dryRun"`
	Object    T    `json:"object"`
	OldObject T    `json:"oldObject"`
	// Subject is what follows the route in the path, in a request to HandleEach.
	Subject string `json:"-"`
}

// maxLogged bounds the characters of each text in a line of the log.
const maxLogged = 1000

// describeRefusal is one line for the log. Mutation comes before validation, so even a name can hold any text: each
// is quoted, and none can forge a line.
func (r *Request[T]) describeRefusal(status *metav1.Status) string {
	quote := func(text string) string { return fmt.Sprintf("%.*q", maxLogged, text) }
	return fmt.Sprintf("refused a request: operation=%s kind=%s namespace=%s name=%s user=%s dryRun=%t code=%d reason=%s",
		quote(string(r.Operation)), quote(r.Kind.Kind), quote(r.Namespace), quote(r.Name), quote(r.UserInfo.Username),
		r.DryRun, status.Code, quote(status.Message))
}

// Verdict answers a request. The zero value admits the object as it is.
type Verdict struct {
	// Patch is a JSON patch, or nil.
	Patch    []byte
	Warnings []string
	refusal  *metav1.Status
}

// Refuse denies a request for a reason that its author has to fix.
func Refuse(reason error) Verdict {
	return refusal(http.StatusForbidden, metav1.StatusReasonForbidden, reason)
}

// Retry denies a request for a reason that will pass. The API server hands the status to its client, and
// client-go, hence kubectl and the controllers, then sends the request again by itself.
func Retry(reason error) Verdict {
	verdict := refusal(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, reason)
	verdict.refusal.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return verdict
}

func refusal(code int32, kind metav1.StatusReason, reason error) Verdict {
	return Verdict{refusal: &metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: kind, Message: reason.Error()}}
}

// outcome is the verdict's label in the metrics.
func (v Verdict) outcome() string {
	switch {
	case v.refusal == nil && v.Patch == nil:
		return "allowed"
	case v.refusal == nil:
		return "patched"
	case v.refusal.Code == http.StatusForbidden:
		return "refused"
	case v.refusal.Code == http.StatusTooManyRequests:
		return "retry"
	default:
		return "error"
	}
}

func (v Verdict) review(uid types.UID) *admissionv1.AdmissionReview {
	response := &admissionv1.AdmissionResponse{UID: uid, Allowed: v.refusal == nil, Result: v.refusal, Warnings: v.Warnings}
	if v.Patch != nil {
		response.Patch = v.Patch
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return &admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	}
}
