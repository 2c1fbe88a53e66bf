//go:build linux

package routing

import (
	"sync"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Watcher signals that a link, qdisc, address, route, route rule or forwarding
// setting may have changed. It decodes no event: whoever wakes compares the
// whole state anyway, so an overflowed socket means the same as an event.
type Watcher struct {
	// C holds a value while there are events that nobody has looked into.
	C <-chan struct{}

	signal chan struct{}
	conn   *netlink.Conn
	socket syscall.RawConn
	mu     sync.Mutex // makes reading an event and signalling it one step
}

// Watch starts listening to the calling thread's network namespace.
func Watch() (*Watcher, error) {
	var groups uint32
	for _, group := range []int{
		unix.RTNLGRP_LINK, unix.RTNLGRP_TC,
		unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV4_NETCONF,
		unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV6_NETCONF,
	} {
		groups |= 1 << (group - 1)
	}
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: groups})
	if err != nil {
		return nil, errors.Wrap(err, "open a netlink socket")
	}
	signal := make(chan struct{}, 1)
	w := &Watcher{C: signal, signal: signal, conn: conn}
	w.socket, err = conn.SyscallConn()
	if err != nil {
		w.Close()
		return nil, errors.Wrap(err, "listen for routing changes")
	}
	go func() {
		// This returns only when the socket is closed.
		_ = w.socket.Read(func(fd uintptr) bool {
			w.drain(fd)
			return false
		})
	}()
	return w, nil
}

// Forget discards the events so far. A caller that has just written calls it,
// and then compares, which covers whatever others did in the meantime.
func (w *Watcher) Forget() {
	_ = w.socket.Control(w.drain) // it fails only after Close
	select {
	case <-w.signal:
	default:
	}
}

func (w *Watcher) drain(fd uintptr) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var discard [1]byte // the kernel drops the rest of a datagram
	for {
		if _, err := unix.Read(int(fd), discard[:]); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		select {
		case w.signal <- struct{}{}:
		default:
		}
	}
}

// Close stops listening.
func (w *Watcher) Close() { _ = w.conn.Close() }
