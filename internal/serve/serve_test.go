package serve_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podplumb/podplumb/internal/serve"
)

type running struct {
	url    string
	client *http.Client
	stop   func()
	done   chan error
}

func start(t *testing.T, drain serve.Drain, handler http.HandlerFunc) running {
	certified := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	certified.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		done <- serve.Admission(ctx, listener, handler, func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &certified.TLS.Certificates[0], nil
		}, drain)
	}()
	return running{"https://" + listener.Addr().String(), certified.Client(), stop, done}
}

func (r running) post() (closed bool, err error) {
	response, err := r.client.Post(r.url, "text/plain", strings.NewReader("x"))
	if err != nil {
		return false, err
	}
	return response.Close, response.Body.Close()
}

func TestTLSBelow12IsRefused(t *testing.T) {
	for version, works := range map[uint16]bool{tls.VersionTLS11: false, tls.VersionTLS12: true, tls.VersionTLS13: true} {
		server := start(t, serve.Drain{}, func(http.ResponseWriter, *http.Request) {})
		config := server.client.Transport.(*http.Transport).TLSClientConfig
		config.MinVersion, config.MaxVersion = version, version
		if _, err := server.post(); (err == nil) != works {
			t.Errorf("%s: got %v", tls.VersionName(version), err)
		}
	}
}

func TestADrainingServerAnswersAndRetiresItsConnections(t *testing.T) {
	server := start(t, serve.Drain{AtLeast: time.Hour}, func(http.ResponseWriter, *http.Request) {})
	if closed, err := server.post(); err != nil || closed {
		t.Fatalf("before the drain: closed %v, %v", closed, err)
	}
	server.stop()
	for _, connection := range []string{"old", "new"} {
		if closed, err := server.post(); err != nil || !closed {
			t.Errorf("on the %s connection: closed %v, %v", connection, closed, err)
		}
	}
}

func TestARequestInFlightOutlivesTheListener(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	server := start(t, serve.Drain{}, func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		<-release
		if r.Context().Err() != nil {
			t.Error("the request was cancelled")
		}
	})
	answered := make(chan error)
	go func() {
		_, err := server.post()
		answered <- err
	}()
	<-entered
	server.stop()
	for {
		connection, err := tls.Dial("tcp", strings.TrimPrefix(server.url, "https://"), server.client.Transport.(*http.Transport).TLSClientConfig)
		if err != nil {
			break
		}
		_ = connection.Close()
	}
	close(release)
	if err := errors.Join(<-answered, <-server.done); err != nil {
		t.Error(err)
	}
}

func TestAServerThatIsNotReadyIsStillAlive(t *testing.T) {
	routes := serve.Health(prometheus.NewRegistry(), func() error { return errors.New("no certificate yet") })
	for path, want := range map[string]int{"/healthz": 200, "/metrics": 200, "/readyz": 503, "/mutate": 404} {
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		if response.Code != want {
			t.Errorf("%s: got %d, want %d", path, response.Code, want)
		}
	}
}

func TestIdleConnectionsNeverKeepANewClientOut(t *testing.T) {
	server := start(t, serve.Drain{}, func(http.ResponseWriter, *http.Request) {})
	first, kept := server.client.Transport.(*http.Transport), 0
	for range serve.MaxConnections + 1 {
		transport := first.Clone()
		defer transport.CloseIdleConnections()
		server.client = &http.Client{Transport: transport, Timeout: time.Minute}
		closed, err := server.post()
		if err != nil {
			t.Fatal(err)
		}
		if !closed {
			kept++
		}
	}
	if kept == 0 || kept >= serve.MaxConnections/2 {
		t.Errorf("%d connections were kept", kept)
	}
}
