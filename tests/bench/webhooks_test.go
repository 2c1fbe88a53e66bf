package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"
	peer "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/admission"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// cluster stands for the server's filled caches.
type cluster struct {
	admission.NoCluster
	profiles map[string]*profiles.Profile
}

func (c cluster) Reader(string) profiles.Reader { return c }

func (cluster) Close() {}

func (c cluster) Get(_ context.Context, key profiles.Key) (*profiles.Profile, error) {
	return c.profiles[key.Name], nil
}

func (cluster) Labels(context.Context, string, func(map[string]string) bool) (map[string]string, error) {
	return map[string]string{}, nil
}

// podplumb is the server's own /mutate, with its load shedding and metrics.
func podplumb(specs map[string][]byte) http.Handler {
	c := cluster{profiles: map[string]*profiles.Profile{}}
	for name, spec := range specs {
		c.profiles[name] = profiles.Parse(profiles.Key{Namespace: "team", Name: name}, payload.Revision{UID: name, Generation: 1}, spec)
	}
	routes := admission.Routes{
		Policy:   &inject.Policy{Image: "registry.example.com/podplumb:1", FirewallMode: profile.ModeAuto},
		Profiles: c, Namespaces: c, Server: func() *payload.Server { return nil },
	}
	mux := http.NewServeMux()
	review.Handle(mux, review.NewGate(prometheus.NewRegistry()), "/mutate", routes.Mutate)
	return mux
}

// ready is that handler with no decision: it reads the pod, and encodes a patch that adds what the injected pod was given.
func ready(injected []byte) http.Handler {
	add := injectorOf(injected)
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	mux := http.NewServeMux()
	review.Handle(mux, review.NewGate(prometheus.NewRegistry()), "/mutate", func(context.Context, *review.Request[inject.Pod]) review.Verdict {
		return review.Verdict{Patch: must(json.Marshal([]operation{
			{"add", "/spec/initContainers", []corev1.Container{add.container}}, {"add", "/spec/volumes/-", add.volume},
		}))}
	})
	return mux
}

// injector is a defaulter, as Kubebuilder scaffolds them, that adds a container and a volume which it has ready.
type injector struct {
	container corev1.Container
	volume    corev1.Volume
}

func (i injector) Default(_ context.Context, pod *corev1.Pod) error {
	pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, i.container)
	pod.Spec.Volumes = append(pod.Spec.Volumes, i.volume)
	return nil
}

func injectorOf(injected []byte) injector {
	var pod corev1.Pod
	check(json.Unmarshal(injected, &pod))
	return injector{pod.Spec.InitContainers[0], pod.Spec.Volumes[len(pod.Spec.Volumes)-1]}
}

// controllerRuntime is a webhook that adds what the injected pod was given.
func controllerRuntime(injected []byte) http.Handler {
	log.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	check(corev1.AddToScheme(scheme))
	return peer.WithDefaulter(scheme, injectorOf(injected))
}

// caller sends one review again and again, at the least cost of its own.
func caller(webhook http.Handler, body []byte) (call func(), answer *httptest.ResponseRecorder) {
	reader := bytes.NewReader(body)
	request, answer := httptest.NewRequest(http.MethodPost, "/mutate", reader), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	return func() {
		reader.Reset(body)
		answer.Body.Reset()
		webhook.ServeHTTP(answer, request)
	}, answer
}

// admitted returns the pod as the webhook's patch leaves it.
func admitted(webhook http.Handler, pod []byte) []byte {
	call, answer := caller(webhook, reviewOf(pod))
	call()
	var got admissionv1.AdmissionReview
	if json.Unmarshal(answer.Body.Bytes(), &got) != nil || got.Response.Patch == nil {
		check(errors.Errorf("the pod was not injected: %s", answer.Body))
	}
	return must(must(jsonpatch.DecodePatch(got.Response.Patch)).Apply(pod))
}
