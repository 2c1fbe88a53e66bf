package lifecycle

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
)

// strainedServer keeps the last object applied under each name. It takes its time, and trouble picks the status of each request.
type strainedServer struct {
	delay    time.Duration
	trouble  func(request int) int
	requests int
	objects  map[string]string
}

func (s *strainedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(s.delay):
	}
	s.requests++
	name, answer := path.Base(r.URL.Path), httptest.NewRecorder()
	answer.Header().Set("Content-Type", "application/json")
	switch status := s.trouble(s.requests); {
	case status != http.StatusOK:
		answer.WriteHeader(status)
	case r.Method == http.MethodGet && s.objects[name] == "":
		answer.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodGet:
		answer.Body.WriteString(s.objects[name])
	default:
		object, err := io.ReadAll(io.TeeReader(r.Body, answer))
		if err != nil {
			return nil, err
		}
		s.objects[name] = string(object)
	}
	return answer.Result(), nil
}

func always(status int) func(int) int { return func(int) int { return status } }

func (s *strainedServer) run(t *testing.T, o *options.Options) Run {
	t.Helper()
	client, err := kube.New(&rest.Config{Host: "http://cluster.test", Transport: s, QPS: -1}, o.ID)
	if err != nil {
		t.Fatal(err)
	}
	return Run{Client: client, Progress: func(string) {}}
}

func parsed(t *testing.T, args ...string) *options.Options {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o := options.New(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return o
}
