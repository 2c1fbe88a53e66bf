// Package agentserver is the server's side of the agent port. It gives each pod's agent an identity, sends it the new
// revisions of its profiles, and turns its reports into Events, metrics and PodReports. It does the same for each
// node's daemon, on behalf of that node's pods.
//
// Any replica can serve any request: what they must agree on is in the API server, in packages leases and reports.
package agentserver

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/agentca"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
	"github.com/podplumb/podplumb/webhook/internal/events"
	"github.com/podplumb/podplumb/webhook/internal/limiter"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/reports"
	"github.com/podplumb/podplumb/webhook/internal/services"
)

// Profiles is what the server needs of a profiles.Store.
type Profiles interface {
	Revision(context.Context, profiles.Key) (payload.Revision, error)
	Summary(context.Context, profiles.Key) (profiles.Summary, error)
	Current(context.Context, profiles.Key) (*profiles.Profile, error)
	Subscribe(func(profiles.Key, payload.Revision))
}

// Pods is what the server needs of a pods.Index.
type Pods interface {
	leases.Pods
	Get(namespace, name string) (pod *health.Pod, exists bool)
}

// Config is what a Server needs.
type Config struct {
	Cluster  *rest.Config
	Install  names.Install
	CA       *agentca.Holder
	Profiles Profiles
	Pods     Pods
	Services *services.Index
	// API is the address of the Service default/kubernetes, if it is known.
	API netip.AddrPort
	// Reports is nil in a server that is not in a pod, which publishes nothing.
	Reports *reports.Pods
	// Port is where the replicas listen, behind the Service's port.
	Port uint16
	// Challenge has the server call a pod back before it registers a key for it.
	Challenge bool
	Metrics   prometheus.Registerer
}

// Server is one replica's agent port.
type Server struct {
	config  Config
	core    core.CoreV1Interface
	tokens  authentication.TokenReviewInterface
	service cache.SharedInformer
	lastTLS atomic.Pointer[servingConfig]

	leases    *leases.Store
	revisions *revisions
	sessions  *sessions
	nodes     *nodeSessions
	events    *events.Writer
	metrics   *metrics

	// podReads and deliveries bound the pods and the profiles that are in memory on behalf of agents.
	podReads, deliveries *limiter.Limiter
	// daemonWork does both for the daemons, by node, so that no tenant's agents can hold up a whole node.
	daemonWork    *limiter.Limiter
	daemonSilence time.Duration
}

// A daemon's stream may read a pod and send a profile at the same time.
const maxDaemonWork, maxDaemonWorkPerNode = 16, 2

// New returns a Server that does nothing until it runs.
func New(config Config) (*Server, error) {
	s := &Server{config: config, sessions: newSessions(), nodes: newNodeSessions(), daemonSilence: daemonSilence}
	s.podReads = limiter.NewLimiter(maxPodReads, maxPodReadsPerNamespace)
	s.deliveries = limiter.NewLimiter(maxDeliveries, maxDeliveriesPerNamespace)
	s.daemonWork = limiter.NewLimiter(maxDaemonWork, maxDaemonWorkPerNode)
	reviews, err := authentication.NewForConfig(config.Cluster)
	if err != nil {
		return nil, errors.Wrap(err, "making a client for tokens")
	}
	if s.core, err = core.NewForConfig(config.Cluster); err != nil {
		return nil, errors.Wrap(err, "making a client for pods")
	}
	s.tokens = reviews.TokenReviews()
	s.service = watchService(s.core, config.Install)
	if s.leases, err = leases.New(config.Cluster, config.Install, config.Pods, s.entryChanged); err != nil {
		return nil, err
	}
	if s.revisions, err = newRevisions(config.Cluster, config.Profiles); err != nil {
		return nil, err
	}
	if s.events, err = events.NewWriter(config.Cluster); err != nil {
		return nil, err
	}
	s.metrics = newMetrics(config.Metrics, s.sessions, s.nodes)
	config.Profiles.Subscribe(s.profileChanged)
	config.CA.CountBehind(func(id string) int { return s.sessions.count(func(a *session) bool { return a.issuer != id }) })
	return s, nil
}

// requestTimeout covers a bootstrap's calls to the API server and its challenge.
const requestTimeout = 20 * time.Second

// Run serves on listener until ctx ends, and then hangs up, so that the agents move to another replica.
func (s *Server) Run(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	defer s.events.Start()()
	go s.leases.Run(ctx)
	go s.followCA(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), s.leases.Synced, s.service.HasSynced) {
		return nil
	}

	routes := http.NewServeMux()
	routes.HandleFunc("POST "+agentapi.BootstrapPath, s.serveBootstrap)
	routes.HandleFunc("GET "+agentapi.FollowPath, func(w http.ResponseWriter, r *http.Request) { s.serveFollow(ctx, w, r) })
	routes.HandleFunc("GET "+agentapi.NodePath, func(w http.ResponseWriter, r *http.Request) { s.serveNode(ctx, w, r) })
	limited := newLimitedListener(ctx, listener)
	server := &http.Server{
		Handler:        routes,
		ConnState:      limited.observe,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   requestTimeout,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       glog.NewStandardLogger("INFO"),
	}
	server.SetKeepAlivesEnabled(false)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	err := server.Serve(tls.NewListener(limited, &tls.Config{GetConfigForClient: s.tlsConfig}))
	s.sessions.closeAll()
	s.nodes.closeAll()
	if ctx.Err() != nil {
		return nil
	}
	return errors.Wrapf(err, "serving agents on %s", listener.Addr())
}

// servingConfig is shared by the connections of one CA, since each holds on to its configuration.
type servingConfig struct {
	ca     *agentca.CA
	config *tls.Config
}

var errNoCA = errors.New("the agents' CA has not been read yet")

func (s *Server) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	ca, _ := s.config.CA.Get()
	if ca == nil {
		return nil, errNoCA
	}
	if last := s.lastTLS.Load(); last != nil && last.ca == ca {
		return last.config, nil
	}
	config := &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{*ca.Serving},
		// A bootstrap and a node daemon come without a certificate.
		ClientAuth:             tls.VerifyClientCertIfGiven,
		ClientCAs:              ca.Pool,
		SessionTicketsDisabled: true,
	}
	s.lastTLS.Store(&servingConfig{ca, config})
	return config, nil
}

// followCA has each session check its certificate at every step of a rollover.
func (s *Server) followCA(ctx context.Context) {
	for {
		_, changed := s.config.CA.Get()
		for _, a := range s.sessions.all() {
			a.wake()
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Server) profileChanged(key profiles.Key, _ payload.Revision) {
	for _, a := range s.sessions.following(key) {
		a.wake()
	}
	for _, n := range s.nodes.all() {
		if n.followers.has(key) {
			n.wake()
		}
	}
}

// entryChanged also ends the session of a key that is no longer registered, and wakes that of a contested one.
func (s *Server) entryChanged(before, after *leases.Entry) {
	if after != nil && !after.Contested.IsZero() {
		if a := s.sessions.of(after.Pod.UID); a != nil {
			a.wake()
		}
	}
	if before != nil && (after == nil || after.Key != before.Key) {
		if a := s.sessions.of(before.Pod.UID); a != nil && a.entry.Key == before.Key {
			a.close()
		}
	}
}
