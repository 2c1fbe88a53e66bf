//go:build linux

package handover

import (
	"cmp"
	"context"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/backoff"
)

const (
	socketName = "handover.sock"
	// Each message is a sandbox's ID, with its socket attached.
	maxIDBytes  = 256
	sendTimeout = 5 * time.Second
)

// Term is the time for which a daemon serves its node.
type Term struct {
	Sockets *Sockets
	// Asked closes when a successor waits.
	Asked <-chan struct{}

	lock      *os.File
	listener  *net.UnixListener
	successor chan *net.UnixConn
}

// address goes by way of an open directory, since a socket's path holds only 108 bytes.
func address(dir *os.File) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixpacket", Name: filepath.Join("/proc/self/fd", strconv.Itoa(int(dir.Fd())), socketName)}
}

// Begin returns once no other daemon with this state directory serves the node.
func Begin(ctx context.Context, dir string) (*Term, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, errors.Wrap(err, "opening the daemon's state")
	}
	inherited, err := takeOver(ctx, lock)
	if err == nil {
		err = os.Remove(address(lock).Name)
	}
	t := &Term{Sockets: newSockets(inherited), lock: lock, successor: make(chan *net.UnixConn, 1)}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		t.listener, err = net.ListenUnix("unixpacket", address(lock))
	}
	if err != nil {
		_ = lock.Close()
		return nil, errors.Wrapf(err, "taking over %s", dir)
	}
	asked := make(chan struct{})
	t.Asked = asked
	go func() {
		conn, err := t.listener.AcceptUnix()
		t.successor <- conn
		if err == nil {
			close(asked)
		}
	}()
	return t, nil
}

func takeOver(ctx context.Context, lock *os.File) (map[string]*os.File, error) {
	inherited := map[string]*os.File{}
	for tries := 0; ; tries++ {
		err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return inherited, err
		}
		if tries == 0 {
			glog.Infof("Asking the last daemon on this node to hand it over")
		}
		if conn, err := net.DialUnix("unixpacket", nil, address(lock)); err == nil {
			receive(ctx, conn, inherited)
		}
		if !backoff.Sleep(ctx, min(time.Duration(tries)*time.Millisecond, 100*time.Millisecond)) {
			return inherited, context.Cause(ctx)
		}
	}
}

// receive takes sockets until the other daemon hangs up. The pod of one that is lost opens another.
func receive(ctx context.Context, conn *net.UnixConn, into map[string]*os.File) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	id := make([]byte, maxIDBytes)
	control := make([]byte, unix.CmsgSpace(4))
	for {
		size, controlSize, _, _, err := conn.ReadMsgUnix(id, control)
		if err != nil || size == 0 {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize])
		for _, message := range messages {
			descriptors, _ := unix.ParseUnixRights(&message)
			for _, fd := range descriptors {
				into[string(id[:size])] = os.NewFile(uintptr(fd), "netfilter queue")
			}
		}
	}
}

// End gives the sockets to a successor, if one waits, and lets it begin. Nothing may read them any more.
func (t *Term) End() error {
	err := t.listener.Close()
	s := t.Sockets
	s.mu.Lock()
	defer s.mu.Unlock()
	conn := <-t.successor
	for id, socket := range s.bySandbox {
		if conn != nil {
			err = cmp.Or(err, send(conn, id, socket))
		}
		s.replace(id, nil)
	}
	err = cmp.Or(err, t.lock.Close())
	if conn != nil {
		_ = conn.Close() // each write has been checked
	}
	return errors.Wrap(err, "handing the node over")
}

func send(conn *net.UnixConn, id string, socket *os.File) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	_ = conn.SetWriteDeadline(time.Now().Add(sendTimeout)) // a lost connection fails the write too
	err = raw.Control(func(fd uintptr) { _, _, sendErr = conn.WriteMsgUnix([]byte(id), unix.UnixRights(int(fd)), nil) })
	return cmp.Or(err, sendErr)
}
