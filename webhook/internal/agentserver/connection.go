package agentserver

import (
	"crypto/tls"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
)

// sendTimeout ends the stream of a peer that has stopped reading.
const sendTimeout = 20 * time.Second

// A connection carries the stream of an agent or of a node daemon. While it is idle it costs one goroutine, which
// waits for a report.
type connection struct {
	conn *tls.Conn
	// peer is the pod at the other end.
	peer leases.Pod
	// sendNews sends whatever the peer lacks. It never runs twice at a time.
	sendNews func() error

	mu             sync.Mutex
	sending, stale bool
}

func checkProtocol(r *http.Request) error {
	if protocol := r.Header.Get("Upgrade"); protocol != agentapi.StreamProtocol {
		return malformed("the protocol %.64q is not known: this server speaks %s", protocol, agentapi.StreamProtocol)
	}
	return nil
}

const upgraded = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + agentapi.StreamProtocol + "\r\n\r\n"

// upgrade takes the request's connection away from net/http, whose buffers and goroutines would double a stream's
// memory. In the background it then calls read until that fails, and last ended.
func (c *connection) upgrade(w http.ResponseWriter, r *http.Request, read func() error, ended func()) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		refuse(w, r, err)
		return
	}
	c.conn = conn.(*tls.Conn)
	// Each read has a new goroutine, since one that has handled a report would wait on a stack of twice the size.
	var after func(error)
	after = func(err error) {
		if err == nil {
			go func() { after(read()) }()
			return
		}
		ended()
		c.close()
		glog.V(1).Infof("The stream of %s has ended: %v", c.peer, err)
	}
	_ = c.conn.SetDeadline(time.Now().Add(requestTimeout)) // a lost connection fails the next call too
	_, err = io.WriteString(c.conn, upgraded)
	after(err)
}

// wake has sendNews run. It does not block, so a slow peer is sent only the latest revision when it reads again.
func (c *connection) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale = true
	if c.sending {
		return
	}
	c.sending = true
	go func() {
		for c.takeStale() {
			if err := c.sendNews(); err != nil {
				glog.V(1).Infof("Hanging up on %s, which will come back: %v", c.peer, err)
				c.close()
			}
		}
	}()
}

func (c *connection) takeStale() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sending = c.stale
	c.stale = false
	return c.sending
}

func (c *connection) send(line []byte, err error) error {
	if err == nil {
		_ = c.conn.SetWriteDeadline(time.Now().Add(sendTimeout))
		_, err = c.conn.Write(line)
	}
	return errors.WithStack(err)
}

// close does not wait to say goodbye in TLS, which blocks if the peer has stopped reading.
func (c *connection) close() { _ = c.conn.NetConn().Close() }
