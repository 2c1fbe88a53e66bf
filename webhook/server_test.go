package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestAReplicaIsReadyOnlyWithItsCachesAndACertificate(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, c := range map[string]struct {
		ctx         context.Context
		cluster     *rest.Config
		certificate error
	}{
		"<nil>":                               {t.Context(), nil, nil},
		"the profiles have not been read yet": {t.Context(), &rest.Config{Host: "127.0.0.1:0"}, nil},
		"there is no serving certificate":     {t.Context(), nil, errors.New("it has expired")},
		"the server is stopping":              {stopped, nil, nil},
	} {
		s, err := newServer(Config{
			Settings: Settings{Image: "podplumb:1"}, Cluster: c.cluster,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, c.certificate },
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(s.ready(c.ctx)); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEachRegisteredRouteIsServed(t *testing.T) {
	s, err := newServer(Config{Settings: Settings{Image: "podplumb:1"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, nil }})
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, w := range MutatingWebhooks() {
		paths = append(paths, *w.ClientConfig.Service.Path)
	}
	for _, w := range ValidatingWebhooks() {
		paths = append(paths, *w.ClientConfig.Service.Path)
	}
	routes := s.admissionRoutes()
	for _, path := range paths {
		r := httptest.NewRequest(http.MethodPost, path, strings.NewReader(`{"apiVersion":"admission.k8s.io/v1","request":{"uid":"asked"}}`))
		r.Header.Set("Content-Type", "application/json")
		w := httptest.NewRecorder()
		if routes.ServeHTTP(w, r); !strings.Contains(w.Body.String(), `"uid":"asked"`) {
			t.Errorf("%s: got %d %s", path, w.Code, w.Body)
		}
	}
}
