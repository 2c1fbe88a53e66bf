//go:build cluster

package testcluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/vishvananda/netns"

	"github.com/podplumb/podplumb/tests/internal/probe"
)

// Network is a network namespace: the node's, an outside host's or a pod's.
type Network struct{ handle netns.NsHandle }

func openNetwork(path string) (*Network, error) {
	handle, err := netns.GetFromPath(path)
	if err != nil {
		return nil, errors.Wrapf(err, "opening %s", path)
	}
	return &Network{handle}, nil
}

func newNetwork() (*Network, error) {
	var n Network
	return &n, onSpareThread(func() (err error) {
		n.handle, err = netns.New()
		return err
	})
}

// onSpareThread lets f change its thread's namespace.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = f()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func (n *Network) close() { _ = syscall.Close(int(n.handle)) }

// Do calls f inside the namespace. Sockets that f opens stay there; goroutines that it starts are outside.
func (n *Network) Do(f func() error) error {
	return onSpareThread(func() error {
		if err := netns.Set(n.handle); err != nil {
			return errors.Wrap(err, "entering a network namespace")
		}
		return f()
	})
}

// DialContext connects from inside the namespace, and fits http.Transport. The address must be numeric.
func (n *Network) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	var conn net.Conn
	err := n.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Run runs one of this machine's programs, such as ip or nft, inside the namespace.
func (n *Network) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, n.command(args...))
}

func (n *Network) command(args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + n.File()}, args...)...)
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	return cmd
}

// File names the namespace to other programs, such as nsenter.
func (n *Network) File() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(n.handle)) }

// Dial tries all the targets at once.
func (n *Network) Dial(t testing.TB, patience time.Duration, targets ...probe.Target) []probe.Outcome {
	t.Helper()
	outcomes := make([]probe.Outcome, len(targets))
	var running sync.WaitGroup
	for i, target := range targets {
		running.Go(func() {
			if err := n.Do(func() error { outcomes[i] = probe.Dial(target, patience); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	return outcomes
}

// Expect is Dial, and requires the same verdict for every target.
func (n *Network) Expect(t testing.TB, want probe.Verdict, targets ...probe.Target) []probe.Outcome {
	t.Helper()
	return expect(t, want, n.Dial(t, want.Patience(), targets...))
}

// Await waits until every target answers.
func (n *Network) Await(t testing.TB, what string, targets ...probe.Target) {
	t.Helper()
	Eventually(t, what, func() error {
		for _, outcome := range n.Dial(t, probe.Brief, targets...) {
			if outcome.Verdict != probe.Answered {
				return errors.New(outcome.String())
			}
		}
		return nil
	})
}

func expect(t testing.TB, want probe.Verdict, outcomes []probe.Outcome) []probe.Outcome {
	t.Helper()
	if len(outcomes) == 0 {
		t.Error("no target to try")
	}
	for _, outcome := range outcomes {
		if outcome.Verdict != want {
			t.Errorf("want %s, but %s", want, outcome)
		}
	}
	return outcomes
}

// forward makes an address in the namespace reachable on this machine's loopback, until ctx ends.
func (n *Network) forward(ctx context.Context, address string) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(ctx, near, address)
		}
	}()
	return listener.Addr().String(), nil
}

func (n *Network) relay(ctx context.Context, near net.Conn, address string) {
	defer near.Close()
	far, err := n.DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer far.Close()
	// Only the writing half is closed, so that the last that far has said still reaches near.
	go func() {
		_, _ = io.Copy(far, near)
		if tcp, ok := far.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		}
	}()
	_, _ = io.Copy(near, far)
}
