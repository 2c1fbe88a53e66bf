package agentserver

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// A delivery keeps its profile in memory until the agent has read it, so only so many are under way. An agent that
// has stopped reading holds one of its own namespace's slots, until sendTimeout.
const maxDeliveries, maxDeliveriesPerNamespace = 32, 8

func (a *session) catchUp() error {
	// An agent shows that it still has its key by a bootstrap.
	if a.server.leases.Contested(a.entry.Pod.UID) {
		if err := a.askToRenew(1); err != nil {
			return err
		}
	}
	if err := a.sendServices(a.reporter.services.takeNews()); err != nil {
		return err
	}
	for i, key := range a.entry.Profiles {
		var err error
		a.offered[i], err = a.deliver(key, a.offered[i])
		if err != nil {
			return err
		}
	}
	return a.checkCA()
}

// deliver sends a profile if there is a later revision than the agent has, and returns the one that it has then.
func (a *session) deliver(key profiles.Key, has payload.Revision) (payload.Revision, error) {
	ctx, cancel := context.WithTimeout(a.ctx, 5*time.Minute)
	defer cancel()
	current, err := a.server.config.Profiles.Revision(ctx, key)
	if err != nil || current == has {
		return has, err
	}
	release, err := a.server.deliveries.Acquire(ctx, a.entry.Pod.Namespace)
	if err != nil {
		return has, err
	}
	defer release()
	p, err := a.server.revisions.notBefore(ctx, key, has)
	if p == nil || p.Revision == has {
		return has, err
	}
	if err := a.sendServices(a.reporter.services.ahead(ctx, p.Services)); err != nil {
		return has, err
	}
	if err := a.send(p.Update()); err != nil {
		return has, err
	}
	a.server.metrics.updates.Inc()
	return p.Revision, nil
}

func (a *session) sendServices(all []payload.Service) error {
	for _, some := range inMessages(all) {
		if err := a.send(agentapi.Line(agentapi.Update{Services: some})); err != nil {
			return err
		}
	}
	return nil
}

// renewalsPerSecond paces the bootstraps after a rollover, below the rate at which the API server is asked.
const renewalsPerSecond = 50

// checkCA asks for a renewal once the agent's CA has a successor, and hangs up once it is no longer trusted.
func (a *session) checkCA() error {
	ca, _ := a.server.config.CA.Get()
	if a.issuer == ca.ID {
		return nil
	}
	leaf := a.conn.ConnectionState().PeerCertificates[0]
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: ca.Pool, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return errors.Wrap(err, "its certificate")
	}
	// The agent's CA may also be the successor, which this replica trusts and does not sign with yet.
	if slices.Index(ca.Known, a.issuer) > slices.Index(ca.Known, ca.ID) {
		return nil
	}
	return a.askToRenew(1 + a.server.sessions.size()/renewalsPerSecond)
}

// askToRenew sends nothing if the agent has already been asked for as early a renewal.
func (a *session) askToRenew(withinSeconds int) error {
	if a.renewWithin != 0 && a.renewWithin <= withinSeconds {
		return nil
	}
	a.renewWithin = withinSeconds
	return a.send(agentapi.Line(agentapi.Update{RenewWithinSeconds: withinSeconds}))
}
