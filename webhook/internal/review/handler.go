package review

import (
	"context"
	"io"
	"mime"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang/glog"
	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// decisionTimeout ends a decision's own calls to the API server while the API server still waits for the answer.
const decisionTimeout = 8 * time.Second

var (
	errTooLarge = errors.Errorf("the admission request is larger than podplumb's limit of %d MiB", maxBody>>20)
	errTooDense = errors.Errorf("the admission request is past podplumb's limit of %d JSON objects and %d values", maxObjects, maxValues)
	errBusy     = errors.New("podplumb is answering too many requests at once: try again")
	errPanic    = errors.New("podplumb failed on this request, which is a bug: the webhook's log has the details")
)

// The json/v2 decoder takes one pass where encoding/json takes two, which is most of a request's time. The API server
// writes no name twice, so it need not look for that.
var trustNames = jsontext.AllowDuplicateNames(true)

// Decide answers one request.
type Decide[T any] func(context.Context, *Request[T]) Verdict

// Handle serves a route's admission requests with decide.
func Handle[T any](mux *http.ServeMux, gate *Gate, route string, decide Decide[T]) {
	handle(mux, gate, route, route, decide)
}

// HandleEach is Handle for the paths that have one more segment after the route.
func HandleEach[T any](mux *http.ServeMux, gate *Gate, route string, decide Decide[T]) {
	handle(mux, gate, route, route+"/{subject}", decide)
}

func handle[T any](mux *http.ServeMux, gate *Gate, route, pattern string, decide Decide[T]) {
	gate.announce(route)
	seconds := gate.seconds.WithLabelValues(route)
	mux.HandleFunc("POST "+pattern, func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		outcome := answer(w, r, gate, decide)
		gate.requests.WithLabelValues(route, outcome).Inc()
		seconds.Observe(time.Since(start).Seconds())
	})
}

func answer[T any](w http.ResponseWriter, r *http.Request, gate *Gate, decide Decide[T]) (outcome string) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		http.Error(w, "the content type must be application/json", http.StatusUnsupportedMediaType)
		return "error"
	}
	if gate.Admit != nil {
		if err := gate.Admit(r); err != nil {
			// An API server that is not yet recognized tries again, by another path. Admit keeps its own log, by
			// address, which an unknown caller cannot flood.
			w.Header().Set("Connection", "close")
			Answer(w, r, Retry(err))
			gate.untrusted.Inc()
			return "retry"
		}
	}
	if r.ContentLength > maxBody {
		return turnAway(w, r.Body, tooLarge(errTooLarge))
	}
	leave, ok := gate.enter(r.Context(), r.ContentLength)
	if !ok {
		turnAway(w, r.Body, Retry(errBusy))
		return "shed"
	}
	defer leave()

	body := gate.buffer(r.ContentLength)
	defer gate.recycle(body)
	if _, err := body.ReadFrom(io.LimitReader(r.Body, maxBody+1)); err != nil {
		http.Error(w, "reading the request: "+err.Error(), http.StatusBadRequest)
		return "error"
	}
	if body.Len() > maxBody {
		return turnAway(w, io.MultiReader(body, r.Body), tooLarge(errTooLarge))
	}
	done, err := gate.weigh(r.Context(), body.Bytes())
	if errors.Is(err, errBusy) {
		turnAway(w, body, Retry(err))
		return "shed"
	} else if err != nil {
		return turnAway(w, body, tooLarge(err))
	}
	defer done()
	request, err := decode[T](body.Bytes())
	if err != nil {
		return turnAway(w, body, refusal(http.StatusBadRequest, metav1.StatusReasonBadRequest, err))
	}
	request.Subject = r.PathValue("subject")
	verdict := decideSafely(r.Context(), request, decide)
	if verdict.refusal != nil {
		glog.Info(request.describeRefusal(verdict.refusal))
	}
	reply(w, request.UID, verdict)
	return verdict.outcome()
}

func tooLarge(reason error) Verdict {
	return refusal(http.StatusRequestEntityTooLarge, metav1.StatusReasonRequestEntityTooLarge, reason)
}

func decode[T any](body []byte) (*Request[T], error) {
	var review struct {
		APIVersion string      `json:"apiVersion"`
		Request    *Request[T] `json:"request"`
	}
	if err := json.Unmarshal(body, &review, trustNames); err != nil {
		return nil, errors.Wrap(err, "the body is not an AdmissionReview")
	}
	if version := admissionv1.SchemeGroupVersion.String(); review.APIVersion != version || review.Request == nil {
		return nil, errors.Errorf("the body is not an AdmissionReview of %s with a request", version)
	}
	return review.Request, nil
}

func decideSafely[T any](ctx context.Context, request *Request[T], decide Decide[T]) (verdict Verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			glog.Errorf("panic on %q %q: %v\n%s", request.Kind.Kind, request.Namespace+"/"+request.Name, cause, debug.Stack())
			verdict = refusal(http.StatusInternalServerError, metav1.StatusReasonInternalError, errPanic)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, decisionTimeout)
	defer cancel()
	return decide(ctx, request)
}

// turnAway refuses a request without holding its body in memory.
func turnAway(w http.ResponseWriter, body io.Reader, verdict Verdict) (outcome string) {
	glog.Infof("refused a request unread: code=%d reason=%.*q", verdict.refusal.Code, maxLogged, verdict.refusal.Message)
	answerUnread(w, body, verdict)
	return verdict.outcome()
}

// Answer gives a verdict that does not depend on what the request holds. It takes no room in a Gate.
func Answer(w http.ResponseWriter, r *http.Request, verdict Verdict) {
	answerUnread(w, r.Body, verdict)
}

func answerUnread(w http.ResponseWriter, body io.Reader, verdict Verdict) {
	uid := peekUID(body)
	// A client that is still sending would see a reset in place of the answer.
	_, _ = io.CopyN(io.Discard, body, 2*maxBody)
	switch {
	case uid != "":
		reply(w, uid, verdict)
	case verdict.refusal != nil:
		http.Error(w, verdict.refusal.Message, int(verdict.refusal.Code))
	default:
		http.Error(w, "the body is not an AdmissionReview", http.StatusBadRequest)
	}
}

// peekUID finds the request's UID in the first bytes of a review, where the API server writes it.
func peekUID(body io.Reader) types.UID {
	tokens := jsontext.NewDecoder(io.LimitReader(body, 512))
	for {
		token, err := tokens.ReadToken()
		if err != nil {
			return ""
		}
		// The pointer is the same at a member's name and at its value, which is at an even count.
		if _, count := tokens.StackIndex(tokens.StackDepth()); count%2 == 0 && tokens.StackPointer() == "/request/uid" {
			return types.UID(token.String())
		}
	}
}

func reply(w http.ResponseWriter, uid types.UID, verdict Verdict) {
	w.Header().Set("Content-Type", "application/json")
	if err := json.MarshalWrite(w, verdict.review(uid), jsontext.AllowInvalidUTF8(true)); err != nil {
		glog.Warningf("answering request %q: %v", uid, err)
	}
}
