package review_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/podplumb/podplumb/webhook/internal/review"
)

type order struct {
	Do string `json:"do"`
}

type fixture struct {
	*httptest.Server
	metrics          *prometheus.Registry
	entered, release chan struct{}
}

func start(t *testing.T) *fixture {
	f := &fixture{metrics: prometheus.NewRegistry(), entered: make(chan struct{}), release: make(chan struct{})}
	mux := http.NewServeMux()
	review.Handle(mux, review.NewGate(f.metrics), "/mutate", func(_ context.Context, r *review.Request[order]) review.Verdict {
		switch r.Object.Do {
		case "patch":
			return review.Verdict{Patch: []byte("[]"), Warnings: []string{"in " + r.Namespace}}
		case "refuse":
			return review.Refuse(errors.New("no"))
		case "panic":
			panic("a secret")
		case "wait":
			f.entered <- struct{}{}
			<-f.release
		}
		return review.Verdict{}
	})
	f.Server = httptest.NewServer(mux)
	t.Cleanup(f.Close)
	return f
}

func body(do string, padding int) string {
	return `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"the-uid","namespace":"team",` +
		`"object":{"do":"` + do + `","padding":"` + strings.Repeat("x", padding) + `"}}}`
}

func (f *fixture) ask(t *testing.T, body io.Reader) *admissionv1.AdmissionResponse {
	t.Helper()
	answer := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	response, err := f.Client().Post(f.URL+"/mutate", "application/json", body)
	if err == nil {
		defer response.Body.Close()
		err = json.NewDecoder(response.Body).Decode(&answer)
	}
	if err != nil || answer.Kind != "AdmissionReview" || answer.APIVersion != "admission.k8s.io/v1" || answer.Response.UID != "the-uid" {
		t.Errorf("got %+v, %v; want a review that answers the request", answer, err)
	}
	return answer.Response
}

func wantRefusal(t *testing.T, got *admissionv1.AdmissionResponse, code int32, message string) {
	t.Helper()
	if got.Allowed || got.Result == nil || got.Result.Code != code || !strings.Contains(got.Result.Message, message) {
		t.Fatalf("got %+v, want a refusal with %d and %q", got, code, message)
	}
}

func TestVerdictsReachTheCallerAndTheMetrics(t *testing.T) {
	f := start(t)
	if got := f.ask(t, strings.NewReader(body("", 0))); !got.Allowed || got.PatchType != nil {
		t.Errorf("got %+v, want it allowed as it is", got)
	}
	got := f.ask(t, strings.NewReader(body("patch", 0)))
	if !got.Allowed || string(got.Patch) != "[]" || *got.PatchType != admissionv1.PatchTypeJSONPatch || got.Warnings[0] != "in team" {
		t.Errorf("got %+v, want a patch and a warning", got)
	}
	wantRefusal(t, f.ask(t, strings.NewReader(body("refuse", 0))), 403, "no")
	f.Close()
	const want = `# HELP podplumb_admission_requests_total Admission requests, by route and outcome: allowed, patched, refused, retry, shed or error.
# TYPE podplumb_admission_requests_total counter
podplumb_admission_requests_total{outcome="allowed",route="/mutate"} 1
podplumb_admission_requests_total{outcome="patched",route="/mutate"} 1
podplumb_admission_requests_total{outcome="refused",route="/mutate"} 1
podplumb_admission_requests_total{outcome="retry",route="/mutate"} 0
podplumb_admission_requests_total{outcome="shed",route="/mutate"} 0
podplumb_admission_requests_total{outcome="error",route="/mutate"} 0
`
	if err := testutil.GatherAndCompare(f.metrics, strings.NewReader(want), "podplumb_admission_requests_total"); err != nil {
		t.Error(err)
	}
}

func TestAPanicRefusesOnlyItsOwnRequest(t *testing.T) {
	f := start(t)
	wantRefusal(t, f.ask(t, strings.NewReader(body("panic", 0))), 500, "is a bug")
	if !f.ask(t, strings.NewReader(body("", 0))).Allowed {
		t.Error("the next request was refused")
	}
}

func TestABodyIsReadUpToSevenMiB(t *testing.T) {
	f := start(t)
	room := 7<<20 - len(body("", 0))
	if !f.ask(t, strings.NewReader(body("", room))).Allowed {
		t.Error("a body at the limit was refused")
	}
	wantRefusal(t, f.ask(t, strings.NewReader(body("", room+1))), 413, "7 MiB")
	ofUnknownLength := io.MultiReader(strings.NewReader(body("", room+1)))
	wantRefusal(t, f.ask(t, ofUnknownLength), 413, "7 MiB")
}

func TestBodiesOfTinyValuesAreDecidedOneAtATimeUpToALimit(t *testing.T) {
	f := start(t)
	dense := func(do, value string, count int) io.Reader {
		return strings.NewReader(strings.Replace(body(do, 0), `"padding":""`, `"padding":[`+strings.Repeat(value+",", count)+"0]", 1))
	}
	wantRefusal(t, f.ask(t, dense("", "{}", 60_000)), 413, "60000 JSON objects")
	wantRefusal(t, f.ask(t, dense("", "1", 600_000)), 413, "600000 values")

	var held sync.WaitGroup
	held.Go(func() { f.ask(t, dense("wait", "{}", 5000)) })
	<-f.entered
	second, plain := f.ask(t, dense("", "{}", 5000)), f.ask(t, dense("", "{}", 50))
	close(f.release)
	held.Wait()
	wantRefusal(t, second, 429, "too many requests")
	if !plain.Allowed || !f.ask(t, dense("", "{}", 5000)).Allowed {
		t.Error("a request that had room was refused")
	}
}

func TestLoadBeyondTheBudgetIsToldToRetry(t *testing.T) {
	f := start(t)
	var held sync.WaitGroup
	for range 2 {
		held.Go(func() {
			if !f.ask(t, strings.NewReader(body("wait", 6<<20))).Allowed {
				t.Error("a request within the budget was refused")
			}
		})
		<-f.entered
	}
	shed := f.ask(t, strings.NewReader(body("", 6<<20)))
	small := f.ask(t, strings.NewReader(body("", 0)))
	close(f.release)
	held.Wait()

	wantRefusal(t, shed, 429, "too many requests")
	if shed.Result.Details.RetryAfterSeconds != 1 {
		t.Errorf("got %+v, want a time to retry after", shed.Result.Details)
	}
	if !small.Allowed || !f.ask(t, strings.NewReader(body("", 6<<20))).Allowed {
		t.Error("a request that had room was refused")
	}
}

func TestWhatIsNoReviewGetsAnHTTPError(t *testing.T) {
	f := start(t)
	for _, c := range []struct {
		method, contentType, body string
		want                      int
	}{
		{"GET", "application/json", "", 405},
		{"POST", "text/plain", body("", 0), 415},
		{"POST", "application/json", "", 400},
		{"POST", "application/json", "{", 400},
		{"POST", "application/json", "null", 400},
		{"POST", "application/json; charset=utf-8", `{"apiVersion":"admission.k8s.io/v1"}`, 400},
		{"POST", "application/json", `{"apiVersion":"admission.k8s.io/v2","request":{}}`, 400},
	} {
		request := httptest.NewRequest(c.method, "/mutate", strings.NewReader(c.body))
		request.Header.Set("Content-Type", c.contentType)
		response := httptest.NewRecorder()
		f.Config.Handler.ServeHTTP(response, request)
		if response.Code != c.want {
			t.Errorf("%+v: got %d %s", c, response.Code, response.Body)
		}
	}
}
