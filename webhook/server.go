package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/install/agentca"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/serve"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/admission"
	"github.com/podplumb/podplumb/webhook/internal/agentserver"
	"github.com/podplumb/podplumb/webhook/internal/callers"
	"github.com/podplumb/podplumb/webhook/internal/daemonset"
	"github.com/podplumb/podplumb/webhook/internal/namespaces"
	"github.com/podplumb/podplumb/webhook/internal/nodes"
	"github.com/podplumb/podplumb/webhook/internal/pods"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/profilestatus"
	"github.com/podplumb/podplumb/webhook/internal/selectors"
	"github.com/podplumb/podplumb/webhook/internal/services"
)

// Config is what the server needs.
type Config struct {
	Settings Settings
	// Name and Namespace are those of the install that the server belongs to.
	Name, Namespace string
	// Port serves admission over TLS, AgentPort the agents, and MetricsPort /healthz, /readyz and /metrics in plain HTTP.
	Port, AgentPort, MetricsPort int
	// Cluster reaches the API server. Without it the server knows no profiles, and serves annotations alone.
	Cluster *rest.Config
	// GetCertificate supplies the serving certificate. The server is not ready while it fails for a nil hello.
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// AgentCA comes from the installer's Keeper. Without it, or without Cluster, agents get no live updates.
	AgentCA *agentca.Holder
	// Metrics, if set, is what /metrics serves. The server adds its own to it.
	Metrics *prometheus.Registry
}

// drain, with the time for the last requests, fits in a pod's default grace period of 30 s.
var drain = serve.Drain{AtLeast: 5 * time.Second, Quiet: time.Second, AtMost: 18 * time.Second}

// server is the parts of one replica.
type server struct {
	Config
	routes admission.Routes
	caches []cache
	agents *agentserver.Server
	// pods is nil without a cluster. It is not among the caches, since readiness does not wait for it.
	pods *pods.Index
	// selectors is nil there too.
	selectors *selectors.Index
	// statusWriter is nil in a server that was started by hand, which publishes nothing.
	statusWriter *profilestatus.Writer
	// daemonSet is nil whenever statusWriter is.
	daemonSet *daemonset.Keeper
	// callers is nil in a server that was started by hand, which has no install to ask the API server about.
	callers *callers.Checker
}

// cache follows something in the cluster.
type cache struct {
	of     string
	run    func(context.Context)
	synced func() bool
}

// Run serves until ctx ends, and then for a few seconds more, until the cluster has stopped sending requests.
func Run(ctx context.Context, config Config) error {
	s, err := newServer(config)
	if err != nil {
		return err
	}
	admissionPort, err := listen(ctx, s.Port, "--port")
	if err != nil {
		return err
	}
	defer admissionPort.Close()
	if s.callers != nil {
		admissionPort = callers.LimitUnknownCallers(admissionPort, serve.MaxConnections/2, s.callers.Known)
	}
	metricsPort, err := listen(ctx, s.MetricsPort, "--metrics-port")
	if err != nil {
		return err
	}
	defer metricsPort.Close()
	var agentPort net.Listener
	if s.agents != nil {
		if agentPort, err = listen(ctx, s.AgentPort, "--agent-port"); err != nil {
			return err
		}
	}
	glog.Infof("serving admission on %s, and health and metrics on %s", admissionPort.Addr(), metricsPort.Addr())

	group, ctx := errgroup.WithContext(ctx)
	// The caches and the health routes outlive ctx, since the drain still needs them.
	drained, stop := context.WithCancel(context.WithoutCancel(ctx))
	for _, c := range s.caches {
		go c.run(drained)
	}
	if s.pods != nil {
		go s.pods.Run(drained)
	}
	if s.statusWriter != nil {
		group.Go(func() error { s.statusWriter.Run(drained); return nil })
		go s.daemonSet.Run(drained)
	}
	if s.agents != nil {
		// An agent that left before the drain could be sent straight back here.
		group.Go(func() error { return s.agents.Run(drained, agentPort) })
	}
	group.Go(func() error {
		return serve.Plain(drained, metricsPort, serve.Health(s.Metrics, func() error { return s.ready(ctx) }))
	})
	group.Go(func() error {
		defer stop()
		return serve.Admission(ctx, admissionPort, s.admissionRoutes(), s.GetCertificate, drain)
	})
	return group.Wait()
}

func newServer(config Config) (*server, error) {
	if config.GetCertificate == nil {
		return nil, errors.New("the webhook's Config needs GetCertificate")
	}
	policy, err := config.Settings.policy()
	if err != nil {
		return nil, err
	}
	policy.Driver = names.Install{Name: cmp.Or(config.Name, names.DefaultName)}.Driver()
	if len(policy.Namespaces) > 0 {
		policy.Namespaces = append(policy.Namespaces, config.Namespace) // for the installer's probe
	}
	if config.Metrics == nil {
		config.Metrics = prometheus.NewRegistry()
	}
	s := &server{Config: config}
	s.routes = admission.Routes{
		Policy: policy, Profiles: admission.NoCluster{}, Namespaces: admission.NoCluster{}, Server: func() *payload.Server { return nil },
	}
	if config.Cluster == nil {
		glog.Warning("there is no cluster: pods that name a profile will be refused")
	} else if err := s.connect(); err != nil {
		return nil, err
	}
	own := []prometheus.Collector{collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})}
	for _, collector := range own {
		if err := s.Metrics.Register(collector); err != nil {
			return nil, errors.Wrap(err, "registering metrics")
		}
	}
	return s, nil
}

func (s *server) connect() error {
	// At client-go's default of 5 requests a second, a rollout of pods that miss the cache would time out.
	s.Cluster = rest.CopyConfig(s.Cluster)
	s.Cluster.QPS = 100
	s.Cluster.Burst = 200
	profileStore, err := profiles.New(s.Cluster)
	if err != nil {
		return err
	}
	namespaceCache, err := namespaces.New(s.Cluster)
	if err != nil {
		return err
	}
	s.routes.Profiles = profileStore
	s.routes.Namespaces = namespaceCache
	nodeCache, err := nodes.New(s.Cluster)
	if err != nil {
		return err
	}
	s.routes.Nodes = nodeCache
	s.selectors = selectors.NewIndex(profileStore, s.Namespace)
	s.routes.Selectors = s.selectors
	s.caches = []cache{
		{"profiles", profileStore.Run, profileStore.Synced},
		{"profiles' selectors", s.selectors.Run, s.selectors.Synced},
		{"namespaces and LimitRanges", namespaceCache.Run, namespaceCache.Synced},
		{"nodes", nodeCache.Run, nodeCache.Synced},
	}
	if s.pods, err = pods.New(s.Cluster); err != nil {
		return err
	}
	s.routes.Pods = s.pods
	if s.routes.Services, err = services.New(s.Cluster); err != nil {
		return err
	}
	if os.Getenv(names.PodNameEnv) != "" {
		if s.callers, err = s.newChecker(); err != nil {
			return err
		}
		s.learnOfOwnNetwork()
	}
	if s.AgentCA == nil {
		return nil
	}
	return s.connectAgents(profileStore, namespaceCache)
}

func (s *server) ready(ctx context.Context) error {
	if ctx.Err() != nil {
		return errors.New("the server is stopping")
	}
	for _, c := range s.caches {
		if !c.synced() {
			return errors.Errorf("the %s have not been read yet: if this lasts, the log says which right or CRD is missing", c.of)
		}
	}
	_, err := s.GetCertificate(nil)
	return errors.Wrap(err, "there is no serving certificate")
}

func listen(ctx context.Context, port int, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(port))
	return listener, errors.Wrapf(err, "%s %d", flag, port)
}
