package hosts

import (
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/netsetup/internal/dns"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/conntrack"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/kmod"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// paceBurst is how far ahead of its quarter of a core a paced reader may get.
const paceBurst = 8 * time.Second

// reader gives each queued packet its verdict.
type reader struct {
	queue     *nfnetlink.Queue
	inspector dns.Inspector
	// raw has a socket for each family, by which the app gets our own answers.
	raw   map[ruleset.Family]int
	paced bool
	log   logging.Logger

	// enforces is false where the filters only audit, and so even what cannot be read must leave.
	enforces atomic.Bool
	watchdog watchdog
	failure  atomic.Pointer[error]
	started  sync.Once
	running  sync.WaitGroup
	stopped  chan struct{}
}

// newReader opens its sockets in the calling thread's namespace.
func newReader(config Config, inspector dns.Inspector) (*reader, error) {
	r := &reader{inspector: inspector, raw: map[ruleset.Family]int{}, paced: config.Paced, log: config.Log, stopped: make(chan struct{})}
	err := r.openRawSockets()
	if err == nil {
		r.queue, err = openQueue(config.Queue)
	}
	if err != nil {
		r.closeRawSockets()
		return nil, err
	}
	return r, nil
}

// openRawSockets is how a refusal gets to the app: in a user namespace, the kernel lets no reader rewrite a queued packet.
func (r *reader) openRawSockets() error {
	for family, domain := range map[ruleset.Family]int{ruleset.IPv4: unix.AF_INET, ruleset.IPv6: unix.AF_INET6} {
		fd, err := unix.Socket(domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		}
		if err == nil {
			r.raw[family] = fd
			err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, ruleset.OwnAnswerMark)
		}
		if err != nil {
			return errors.Wrap(err, "hosts and listed look-ups need the capability NET_RAW, which a pod's agent gets when the pod is created again")
		}
	}
	return nil
}

func (r *reader) closeRawSockets() {
	for _, fd := range r.raw {
		_ = unix.Close(fd) // it has nothing left to write
	}
}

func openQueue(store SocketStore) (*nfnetlink.Queue, error) {
	if store != nil && store.Load() != nil {
		return nfnetlink.NewQueue(store.Load(), ruleset.QueueNumber)
	}
	socket, err := nfnetlink.BindQueue(ruleset.QueueNumber)
	if errors.Is(err, unix.EPERM) {
		return nil, errors.Errorf("the netfilter queue %d is another program's, or this one lacks NET_ADMIN", ruleset.QueueNumber)
	}
	if err != nil {
		return nil, kmod.Explain(errors.Wrap(err, "opening the queue for DNS"), []string{"nfnetlink_queue"})
	}
	if store != nil {
		store.Store(socket)
	} else {
		defer socket.Close()
	}
	return nfnetlink.NewQueue(socket, ruleset.QueueNumber)
}

func (r *reader) start() {
	r.started.Do(func() {
		r.running.Go(r.run)
		r.running.Go(func() { r.watchdog.run(r.stopped, watchdogTick, stuck) })
	})
}

// stuck ends the process. DNS stops behind a reader that hangs, whereas with none, answers pass and a new one is started.
func stuck() { panic("a DNS packet has had no verdict for a quarter of a minute") }

func (r *reader) run() {
	var paidUntil time.Time
	for {
		packet, err := r.queue.Next()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err != nil {
			r.failure.Store(&err)
			r.pause(time.Second)
			continue
		}
		r.failure.Store(nil)
		began := time.Now()
		r.watchdog.step()
		r.decide(packet, began)
		r.watchdog.step()
		if r.paced {
			paidUntil = later(paidUntil, began).Add(4 * time.Since(began))
			r.pause(time.Until(paidUntil) - paceBurst)
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (r *reader) pause(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-r.stopped:
		}
	}
}

func (r *reader) decide(packet nfnetlink.Queued, now time.Time) {
	var verdict dns.Verdict
	if packet.Outbound {
		verdict = r.inspector.Outbound(packet.Packet, now)
		verdict.Accept = verdict.Accept || !r.enforces.Load()
	} else {
		verdict.Accept = r.inspector.Inbound(packet.Packet, now)
	}
	if err := r.queue.Decide(packet, verdict.Accept); err != nil {
		r.failure.Store(&err)
	}
	if verdict.Accept {
		return
	}
	if reply, to := verdict.Reply(conntrack.OriginalDestination(packet.Conntrack)); reply != nil {
		if err := unix.Sendto(r.raw[ruleset.FamilyOf(to)], reply, 0, socketAddress(to)); err != nil {
			r.log.Debugf("cannot answer a refused query: %v", err)
		}
	}
}

func socketAddress(addr netip.Addr) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4()}
	}
	return &unix.SockaddrInet6{Addr: addr.As16()}
}

func (r *reader) err() error {
	if failure := r.failure.Load(); failure != nil {
		return errors.Wrap(*failure, "DNS packets cannot be read")
	}
	return nil
}

// close finishes the packet that is in hand.
func (r *reader) close() {
	r.queue.Interrupt()
	close(r.stopped)
	r.running.Wait()
	_ = r.queue.Close() // it has nothing left to write
	r.closeRawSockets()
}

// HasReader reports whether some process holds the queue of the calling thread's namespace. It is true if it cannot tell.
func HasReader() bool {
	queues, err := os.ReadFile("/proc/thread-self/net/netfilter/nfnetlink_queue")
	for line := range strings.Lines(string(queues)) {
		if strings.HasPrefix(strings.TrimSpace(line), strconv.Itoa(ruleset.QueueNumber)+" ") {
			return true
		}
	}
	return err != nil
}
