package lifecycle

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/internal/manifest"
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

func TestAnUndoOutlastsTheRunAndAStrainedAPIServer(t *testing.T) {
	for name, test := range map[string]struct {
		server  strainedServer
		failure string
	}{
		"slow": {server: strainedServer{delay: 5 * time.Second, trouble: always(http.StatusOK)}},
		"failing now and then": {server: strainedServer{trouble: func(request int) int {
			return []int{200, 200, 500, 200, 200, 429, 200, 200, 409, 200, 200, 504}[request%12]
		}}},
		"down":     {strainedServer{trouble: always(http.StatusServiceUnavailable)}, "could not be put back (gave up after 3m0s while waiting for an error to pass"},
		"refusing": {strainedServer{trouble: always(http.StatusForbidden)}, "could not be put back (reading serviceaccount/"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, previous := &test.server, parsed(t, "--image=earlier:1")
				server.objects = map[string]string{}
				in := installation{Run: server.run(t, previous), previous: previous, options: parsed(t, "--image=later:1")}
				ended, cancel := context.WithCancel(t.Context())
				cancel()
				cause := errors.New("the signer is silent")

				err := in.reconfigure(ended, cause, nil)
				if want := test.failure; !errors.Is(err, cause) || !strings.Contains(err.Error(), want) || want == "" && err.Error() != cause.Error() {
					t.Errorf("got %q", err)
				}
				if record := server.objects[previous.ID.Record()]; strings.Contains(record, "--image=earlier:1") != (test.failure == "") {
					t.Errorf("the record is %q", record)
				}
			})
		})
	}
}

func TestOnlyAMissingOrDamagedRecordMakesAFirstInstall(t *testing.T) {
	o := parsed(t, "--image=earlier:1")
	good, err := manifest.Of(o.Record()).MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		status       int
		record       string
		found, fails bool
	}{
		"good":       {status: http.StatusOK, record: string(good), found: true},
		"missing":    {status: http.StatusOK},
		"damaged":    {status: http.StatusOK, record: `{"apiVersion": "v1", "kind": "ConfigMap"}`},
		"unanswered": {status: http.StatusGatewayTimeout, record: string(good), fails: true},
	} {
		server := &strainedServer{trouble: always(test.status), objects: map[string]string{o.ID.Record(): test.record}}
		if previous, err := server.run(t, o).wayBack(t.Context()); (previous != nil) != test.found || (err != nil) != test.fails {
			t.Errorf("with a record that is %s, got %v, %v", name, previous, err)
		}
	}
}
