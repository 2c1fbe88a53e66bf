package agentserver

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
)

// A session is one agent's stream.
type session struct {
	connection
	server *Server
	ctx    context.Context // the server's
	entry  *leases.Entry
	// issuer is the ID of the CA that signed the agent's certificate.
	issuer  string
	expires time.Time
	// These belong to the one goroutine that is reading.
	lines    *bufio.Reader
	pace     *rate.Limiter
	reporter *podReporter
	// begun says that the first report has been taken in.
	begun atomic.Bool

	// These belong to the one goroutine that is sending. offered goes with entry.Profiles.
	offered []payload.Revision
	// renewWithin is the seconds within which the agent was asked to renew, or 0.
	renewWithin int
}

func (s *Server) serveFollow(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	entry, err := s.registered(r)
	if err != nil {
		refuse(w, r, err)
		return
	}
	chain := r.TLS.VerifiedChains[0]
	issuer := sha256.Sum256(chain[len(chain)-1].Raw)
	a := &session{server: s, ctx: ctx, entry: entry, issuer: hex.EncodeToString(issuer[:]), expires: chain[0].NotAfter, pace: rate.NewLimiter(5, 10)}
	a.peer = entry.Pod
	a.sendNews = a.catchUp
	a.upgrade(w, r, a.read, a.end)
}

// registered gives the entry of the key that a request's client certificate is for.
func (s *Server) registered(r *http.Request) (*leases.Entry, error) {
	if len(r.TLS.VerifiedChains) == 0 {
		return nil, forbidden("the request has no client certificate")
	}
	if err := checkProtocol(r); err != nil {
		return nil, err
	}
	certificate := r.TLS.VerifiedChains[0][0]
	key, ok := certificate.PublicKey.(*ecdsa.PublicKey)
	if !ok {
		return nil, forbidden("the certificate of %s is not an agent's", certificate.Subject)
	}
	entry, err := s.leases.Find(r.Context(), types.UID(certificate.Subject.CommonName), keyID(key))
	if err == nil && (entry == nil || entry.Key != keyID(key)) {
		return nil, forbidden("the key of %s is not registered", certificate.Subject)
	}
	return entry, err
}

// read takes the next report. It fails when the stream breaks, the agent goes silent, or its certificate expires.
func (a *session) read() error {
	if a.reporter == nil {
		a.reporter = a.server.newPodReporter(a.entry.Pod, a.entry.Profiles, payload.AgentContainer, a.wakeIfBegun)
		a.lines = bufio.NewReaderSize(a.conn, 64) // the connection has a buffer of its own
	}
	line, err := agentapi.ReadLine(a.lines, agentapi.MaxReportBytes)
	if err == nil {
		err = a.take(line)
	}
	if err != nil {
		return err
	}
	return errors.WithStack(a.pace.Wait(a.ctx))
}

func (a *session) end() {
	if a.begun.Load() {
		a.server.sessions.remove(a)
	}
	if a.reporter != nil {
		a.reporter.close()
	}
}

func (a *session) wakeIfBegun() {
	if a.begun.Load() {
		a.wake()
	}
}

// take sets the time by which the next report must come. The first one begins the session.
func (a *session) take(line []byte) error {
	var report agentapi.Report
	if err := decode(line, &report, &report.Profiles); err != nil {
		return err
	}
	deadline := time.Now().Add(missedReports * time.Duration(report.NextWithinSeconds) * time.Second)
	if report.NextWithinSeconds == 0 || deadline.After(a.expires) { // agents of the first release promise nothing
		deadline = a.expires
	}
	_ = a.conn.SetReadDeadline(deadline) // a lost connection fails the next read too
	agent := a.reporter.take(report)
	if !a.begun.Load() {
		for _, applied := range agent.Profiles {
			a.offered = append(a.offered, applied.Revision)
		}
		a.server.sessions.add(a)
		a.begun.Store(true)
		a.wake()
	}
	return nil
}
