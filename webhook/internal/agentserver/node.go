package agentserver

import (
	"bufio"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
	"github.com/podplumb/podplumb/webhook/internal/reports"
)

// A nodeSession is the stream of one node's daemon, which speaks for all of that node's pods.
type nodeSession struct {
	connection
	server *Server
	ctx    context.Context // the server's
	// node is that of the daemon's pod, as the API server has it.
	node string
	// ended closes once the session has let go of its pods' reports.
	ended chan struct{}

	// These belong to the goroutine that reads. published is nil in a server that publishes nothing.
	pods      map[leases.Pod]*nodePod
	published *reports.Connection

	followers followers
	// behind has as its keys each *nodePod that may lack news of a Service.
	behind sync.Map
	// retry says that a profile could not be read. The daemon's next heartbeat brings another try.
	retry atomic.Bool
}

const (
	// daemonSilence ends the stream of a daemon that has missed its heartbeats.
	daemonSilence = missedReports * 20 * time.Second
	// A message costs one token, and one more for each bytesPerToken. The burst has room for all of a node's pods.
	tokensPerSecond, tokenBurst = 200, 1000
	bytesPerToken               = 8 << 10
)

func (s *Server) serveNode(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	daemon, node, err := s.identifyDaemon(r)
	if err != nil {
		refuse(w, r, err)
		return
	}
	n := &nodeSession{server: s, ctx: ctx, node: node, ended: make(chan struct{}), pods: map[leases.Pod]*nodePod{}}
	n.peer = daemon
	n.sendNews = n.catchUp
	n.upgrade(w, r, n.run, func() {})
}

// identifyDaemon gives the daemon's pod that a request's token is bound to, and that pod's node.
func (s *Server) identifyDaemon(r *http.Request) (daemon leases.Pod, node string, _ error) {
	if err := checkProtocol(r); err != nil {
		return daemon, "", err
	}
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	daemon, account, err := s.bearer(ctx, r.Header.Get("Authorization"))
	if err != nil {
		return daemon, "", err
	}
	name := s.config.Install.Of(names.Node) // of the DaemonSet, and of its ServiceAccount
	if daemon.Namespace != s.config.Install.Namespace || account != name {
		return daemon, "", forbidden("the pod %s has the ServiceAccount %s, which is not that of this install's node daemon", daemon, account)
	}
	// Until then each of the node's pods would have to be read from the API server.
	if !s.config.Pods.Synced() {
		return daemon, "", errors.New("the cluster's pods have not been read yet")
	}
	pod, err := s.livePod(ctx, daemon)
	if err != nil {
		return daemon, "", errors.Wrapf(err, "the pod %s", daemon)
	}
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "DaemonSet" || owner.Name != name {
		return daemon, "", forbidden("the pod %s does not belong to the DaemonSet %s", daemon, name)
	}
	if pod.Spec.NodeName == "" {
		return daemon, "", forbidden("the pod %s is on no node yet", daemon)
	}
	return daemon, pod.Spec.NodeName, nil
}

// run reads reports until the stream breaks, the daemon goes silent, or its pod has gone.
func (n *nodeSession) run() error {
	defer close(n.ended)
	// The earlier session could otherwise take a pod's report back from this one, and then close it.
	earlier := n.server.nodes.add(n)
	if earlier != nil {
		<-earlier.ended
	}
	defer n.server.nodes.remove(n)
	defer n.dropPods(func(*nodePod) bool { return true })
	if all := n.server.config.Reports; all != nil {
		n.published = all.Connect(n.peer.Namespace, n.peer.Name, n.peer.UID)
		defer n.published.Close()
	}

	lines := bufio.NewReader(n.conn)
	pace := rate.NewLimiter(tokensPerSecond, tokenBurst)
	for {
		_ = n.conn.SetReadDeadline(time.Now().Add(n.server.daemonSilence)) // a lost connection fails the next read too
		line, size, err := readClipped(lines, agentapi.MaxReportBytes)
		if err != nil {
			return err
		}
		if err := pace.WaitN(n.ctx, min(1+size/bytesPerToken, tokenBurst)); err != nil {
			return errors.WithStack(err)
		}
		if err := n.receive(line); err != nil {
			return err
		}
	}
}

// checkDaemon fails once the daemon's pod has gone or ended.
func (n *nodeSession) checkDaemon(ctx context.Context) error {
	if _, exists := n.server.config.Pods.Get(n.peer.Namespace, n.peer.Name); exists {
		return nil
	}
	_, err := n.server.livePod(ctx, n.peer) // the index may not have heard of it yet
	return errors.Wrap(err, "the daemon's pod")
}

// nodeSessions holds this replica's streams of daemons, at most one for each node.
type nodeSessions struct {
	mu     sync.Mutex
	byNode map[string]*nodeSession
	closed bool
}

func newNodeSessions() *nodeSessions { return &nodeSessions{byNode: map[string]*nodeSession{}} }

// add ends the node's earlier stream, and returns it.
func (s *nodeSessions) add(n *nodeSession) (earlier *nodeSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		n.close()
	}
	earlier = s.byNode[n.node]
	if earlier != nil {
		earlier.close()
	}
	s.byNode[n.node] = n
	return earlier
}

func (s *nodeSessions) remove(n *nodeSession) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byNode[n.node] == n {
		delete(s.byNode, n.node)
	}
}

// closeAll also ends the streams that are still to be added.
func (s *nodeSessions) closeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, n := range s.byNode {
		n.close()
	}
}

func (s *nodeSessions) all() []*nodeSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.byNode))
}
