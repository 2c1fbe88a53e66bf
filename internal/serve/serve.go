// Package serve runs the HTTP servers of the webhook and the node daemon, and stops them without losing a request.
package serve

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"golang.org/x/net/netutil"
)

// Drain says how long a server goes on serving after it was told to stop. A pod gets its SIGTERM before the API
// servers and kube-proxy have heard that it is going, so requests keep coming for a while.
type Drain struct {
	// AtLeast is the time that the cluster gets to take the pod out of its Service.
	AtLeast time.Duration
	// Quiet is how long no request must have come, after that, for the server to stop.
	Quiet time.Duration
	// AtMost ends the wait for quiet.
	AtMost time.Duration
}

// requestTimeout matches the time for which the API server waits for an answer.
const requestTimeout = 10 * time.Second

// MaxConnections bounds the memory of TLS buffers, some 50 KiB each. It is more than the writes that three API servers
// have in flight by default; further connections wait in the kernel's queue.
const MaxConnections = 640

// maxKeptAlive is how many connections may be open for one to outlast its request. Idle ones so never take every place.
const maxKeptAlive = 256

// Admission serves handler over TLS until ctx ends, and then drains.
func Admission(ctx context.Context, listener net.Listener, handler http.Handler,
	getCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error), drain Drain,
) error {
	var requests, open atomic.Int64
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if ctx.Err() != nil || open.Load() > maxKeptAlive {
			// Closing an idle connection races with the client's next request, and a POST is not sent twice.
			// This way the client retires the connection itself, and its next one may go to another replica.
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	}))
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed:
			open.Add(-1)
		default: // no handler takes a connection away
		}
	}
	// HTTP/1.1 alone, as the API server prefers: one HTTP/2 connection would pin all of its load to one replica.
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: getCertificate, NextProtos: []string{"http/1.1"}}
	return run(ctx, server, tls.NewListener(netutil.LimitListener(listener, MaxConnections), config), func() { drain.wait(&requests) })
}

// Plain serves handler without TLS until ctx ends.
func Plain(ctx context.Context, listener net.Listener, handler http.Handler) error {
	return run(ctx, newServer(handler), listener, func() {})
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: requestTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		// Longer than client-go's 90 s, so that it is the client that closes an idle connection.
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       glog.NewStandardLogger("WARNING"),
	}
}

func run(ctx context.Context, server *http.Server, listener net.Listener, beforeStop func()) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Wrapf(err, "serving on %s", listener.Addr())
	case <-ctx.Done():
	}
	beforeStop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return errors.Wrapf(server.Shutdown(ctx), "stopping the server on %s", listener.Addr())
}

func (d Drain) wait(requests *atomic.Int64) {
	deadline := time.Now().Add(d.AtMost)
	time.Sleep(d.AtLeast - d.Quiet)
	for seen := int64(-1); seen != requests.Load() && time.Now().Before(deadline); {
		seen = requests.Load()
		time.Sleep(d.Quiet)
	}
}
