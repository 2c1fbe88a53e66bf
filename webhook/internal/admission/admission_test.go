package admission_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/admission"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/review"
)

// cluster has a cache that is behind the API server, which a real one is only for moments.
type cluster struct {
	cached, live map[string]map[string]string
	profiles     map[profiles.Key]string
}

func (c cluster) Reader(string) profiles.Reader { return c }

func (cluster) Close() {}

func (c cluster) Get(_ context.Context, key profiles.Key) (*profiles.Profile, error) {
	if key.Name == "unreachable" {
		return nil, errors.New("connection refused")
	}
	if spec, ok := c.profiles[key]; ok {
		return profiles.Parse(key, payload.Revision{}, []byte(spec)), nil
	}
	return nil, profiles.NotFoundError{Key: key}
}

func (c cluster) Labels(_ context.Context, name string, doubtful func(map[string]string) bool) (map[string]string, error) {
	if labels, ok := c.cached[name]; ok && !doubtful(labels) {
		return labels, nil
	}
	if labels, ok := c.live[name]; ok {
		return labels, nil
	}
	return nil, errors.New("connection refused")
}

func (cluster) Labelled(context.Context, string, string, int) ([]string, error) {
	return nil, errors.New("connection refused")
}

func (cluster) Limits(string) []corev1.LimitRangeItem { return nil }

func TestEachRouteTellsRefusalsFromWarningsAndRetries(t *testing.T) {
	baseline, required := map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}, map[string]string{annotation.RequireLabel: "lock"}
	c := cluster{
		cached: map[string]map[string]string{"team": nil, "strict": baseline, "just-opened": baseline, "just-locked": nil, "locked": required, "cut-off": nil},
		live:   map[string]map[string]string{"team": nil, "strict": baseline, "just-opened": nil, "just-locked": required, "locked": required},
		profiles: map[profiles.Key]string{
			{Namespace: "team", Name: "own"}: "forwarding: true",
			{Namespace: "team", Name: "vpn"}: "netAdmin: [vpn]",
			{Name: "lock"}:                   "filter: {ingress: {default: drop}}",
		},
	}
	routes := admission.Routes{
		Policy: &inject.Policy{Image: "podplumb:1", FirewallMode: "auto"}, Profiles: c, Namespaces: c, Server: func() *payload.Server { return nil }, ServesAgents: true,
	}
	mux, gate := http.NewServeMux(), review.NewGate(prometheus.NewRegistry())
	review.Handle(mux, gate, "/pod", routes.Mutate)
	review.Handle(mux, gate, "/required", routes.MutateRequired)
	review.Handle(mux, gate, "/final", routes.ValidateRequired)
	review.Handle(mux, gate, "/workload", routes.ValidateWorkload)
	review.Handle(mux, gate, "/profile", routes.ValidateProfile)

	pod := func(annotation string) string {
		return "{metadata: {generateName: a-, annotations: {podplumb.io/" + annotation + "}}, spec: {containers: [{name: app}]}}"
	}
	workload := func(annotation string) string { return "{spec: {template: " + pod(annotation) + "}}" }
	const plain = "{spec: {containers: [{name: app}]}}"
	for _, c := range []struct{ request, object, want string }{
		{"/pod CREATE team", plain, "allowed []"},
		{"/pod CREATE team", pod("profile: own"), "patched []"},
		{"/pod CREATE strict", pod("profile: own"), `403 podplumb.io/profile, line 1: there is no NetProfile "own" in the namespace strict`},
		{"/pod UPDATE team", pod("profile: own"), "allowed []"},
		{"/pod CREATE team", pod("profile: unreachable"), "429 podplumb.io/profile, line 1: connection refused"},
		{"/pod CREATE team", pod("profile: own, podplumb.io/reconcile: 'true'"), "429 podplumb cannot tell the pod's agent where to follow"},
		{"/pod CREATE team", pod("reconcile: 'true'"), "patched []"},
		{"/pod CREATE team", pod("firewall-mode-env: MODE"), "allowed [pod/annotations: spec.firewallModeEnv: no container gets"},
		{"/pod CREATE strict", pod("forwarding: ipv4"), "403 the namespace strict enforces Pod Security baseline, but podplumb.io/forwarding needs"},
		{"/pod CREATE strict", strings.Replace(pod("forwarding: ipv4"), "spec: {", "spec: {runtimeClassName: kata, ", 1), "patched [the namespace strict enforces"},
		{"/pod CREATE just-opened", pod("forwarding: ipv4"), "patched []"},

		{"/required CREATE just-locked", plain, "patched []"},
		{"/required CREATE cut-off", plain, "429 connection refused"},
		{"/final CREATE just-locked", plain, "403 the pod is under a required profile"},
		{"/final CREATE locked", "{spec: {containers: [{name: app, securityContext: {capabilities: {drop: [ALL]}}}]}}", "429 the pod differs at spec.initContainers"},
		{"/final CREATE cut-off", plain, "429 connection refused"},

		{"/workload UPDATE team", workload("forwarding: maybe"), "403 spec.template: podplumb.io/forwarding, line 1"},
		{"/workload CREATE team", "{spec: {jobTemplate: " + workload("net-admin: ap") + "}}", "403 spec.jobTemplate.spec.template: podplumb.io/net-admin"},
		{"/workload CREATE team", workload("profile: later, podplumb.io/net-admin: ap"), "403 spec.template: podplumb.io/net-admin"},
		{"/workload CREATE team", workload("profile: vpn"), `allowed [as things are, its pods will be refused: NetProfile "vpn": the pod has no container`},
		{"/workload CREATE strict", workload("forwarding: ipv4"), "allowed [as things are, its pods will be refused: the namespace strict enforces"},
		{"/workload CREATE locked", workload("net-admin: app"), "403 spec.template: pod/annotations sets netAdmin"},
		{"/workload CREATE team", "{spec: {jobTemplate: " + pod("reconcile: 'true'") + "}}",
			"allowed [podplumb.io/reconcile has no effect where it is: move it to spec.jobTemplate.spec.template.metadata.annotations]"},

		{"/profile CREATE team", "{spec: {forwarding: true}}", "allowed []"},
		{"/profile CREATE team", "{spec: {}, filter: {}}", "403 filter: a profile has no such field"},
		{"/profile UPDATE team", "{spec: {routes: [{to: x}]}}", "403 spec.routes[0].to: "},
		{"/profile DELETE team", "null", "allowed []"},
	} {
		if got := ask(t, mux, c.request, c.object); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s %s:\n got %s\nwant %s", c.request, c.object, got, c.want)
		}
	}
}

// ask sends "ROUTE OPERATION NAMESPACE", and sums up the answer.
func ask(t *testing.T, handler http.Handler, request, object string) string {
	words := strings.Fields(request)
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: admission.k8s.io/v1, request: {kind: {kind: Pod}, operation: %s, namespace: %s, object: %s}}",
		words[1], words[2], object))
	if err != nil {
		t.Fatal(err)
	}
	r, w := httptest.NewRequest(http.MethodPost, words[0], bytes.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	handler.ServeHTTP(w, r)
	var answer admissionv1.AdmissionReview
	switch err := json.Unmarshal(w.Body.Bytes(), &answer); {
	case err != nil:
		return w.Body.String()
	case !answer.Response.Allowed:
		return fmt.Sprint(answer.Response.Result.Code, " ", answer.Response.Result.Message)
	case answer.Response.Patch != nil:
		return fmt.Sprint("patched ", answer.Response.Warnings)
	}
	return fmt.Sprint("allowed ", answer.Response.Warnings)
}
