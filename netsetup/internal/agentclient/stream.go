//go:build linux

package agentclient

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
)

// errRenew ends a stream that is well, for a new certificate.
var errRenew = errors.New("the certificate is due for renewal")

// brokenStream is the end of a stream that the server had accepted.
type brokenStream struct{ error }

// heartbeat is the longest time between reports. The server hangs up once an agent has missed a few.
const heartbeat = 20 * time.Second

// stream follows the server until the connection breaks or the certificate is due.
func (cl *client) stream(ctx context.Context) error {
	c, err := cl.upgrade(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	cl.Log.Infof("following the server at %s", c.conn.RemoteAddr())
	cl.agent.SetServerError("")
	cl.updater.Forget()
	if cl.Settled != nil {
		cl.Settled()
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	updates := make(chan agentapi.Update)
	go func() { cancel(receive(ctx, c, updates)) }()

	renew := time.NewTimer(time.Until(cl.renewAt))
	report := time.NewTimer(heartbeat)
	// The first report goes out at once, since it tells the server where to go on from.
	cl.reporter.NewStream()
	changed, err := cl.reporter.Report(ctx, c.send)
	for err == nil {
		select {
		case update := <-updates:
			if len(update.Services) > 0 {
				cl.agent.SetServices(ctx, update.Services)
			}
			if update.Profile != nil {
				cl.updater.Offer(ctx, *update.Profile)
			}
			if within := time.Duration(update.RenewWithinSeconds) * time.Second; within > 0 {
				cl.renewAt = time.Now().Add(min(time.Until(cl.renewAt), firstPause+rand.N(within)))
				renew.Reset(time.Until(cl.renewAt))
			}
		case <-cl.updater.Retry:
			cl.updater.Settle(ctx)
		case <-changed:
			changed = nil
			report.Reset(cl.reporter.Pause())
		case <-report.C:
			changed, err = cl.reporter.Report(ctx, c.send)
			report.Reset(heartbeat)
		case <-renew.C:
			return errRenew
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return brokenStream{errors.Wrap(err, "the stream broke")}
}

func (cl *client) upgrade(ctx context.Context) (*call, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+cl.Server.Host+agentapi.FollowPath, nil)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", agentapi.StreamProtocol)
	c, err := cl.call(ctx, request, cl.certificate)
	// A certificate that has expired, or whose CA has gone, gets a TLS alert or a 403. The token is the way back.
	if alert := new(net.OpError); errors.As(err, &alert) && alert.Op == "remote error" || err == nil && c.status == http.StatusForbidden {
		cl.certificate = nil
	}
	if err == nil && c.status != http.StatusSwitchingProtocols {
		c.close()
		return nil, c.refusal()
	}
	return c, err
}

func receive(ctx context.Context, c *call, updates chan<- agentapi.Update) error {
	for {
		update, err := agentapi.Read[agentapi.Update](c.reader, agentapi.MaxUpdateBytes)
		if err != nil {
			return err
		}
		select {
		case updates <- update:
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *call) send(report agentapi.Report) error {
	line, err := agentapi.Line(report)
	if err != nil {
		return err
	}
	_, err = c.conn.Write(line)
	return errors.WithStack(err)
}
