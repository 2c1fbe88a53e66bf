//go:build linux

package routing

import (
	"os"
	"sync"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Watcher signals that a link, address, route, route rule or forwarding
// setting may have changed. It decodes no event: whoever wakes compares the
// whole state anyway, so an overflowed socket means the same as an event.
type Watcher struct {
	// C holds a value while there are events that nobody has looked into.
	C <-chan struct{}

	signal chan struct{}
	file   *os.File
	socket syscall.RawConn
	mu     sync.Mutex // makes reading an event and signalling it one step
}

// Watch starts listening to the calling thread's network namespace.
func Watch() (*Watcher, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, errors.Wrap(err, "open a netlink socket")
	}
	signal := make(chan struct{}, 1)
	w := &Watcher{C: signal, signal: signal, file: os.NewFile(uintptr(fd), "rtnetlink")}
	address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
	for _, group := range []int{
		unix.RTNLGRP_LINK,
		unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV4_NETCONF,
		unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV6_NETCONF,
	} {
		address.Groups |= 1 << (group - 1)
	}
	if err = unix.Bind(fd, address); err == nil {
		w.socket, err = w.file.SyscallConn()
	}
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
func (w *Watcher) Close() { _ = w.file.Close() }
