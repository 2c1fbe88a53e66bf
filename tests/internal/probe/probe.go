// Package probe sends real packets and says what became of them. Its server answers
// each TCP connection and UDP datagram with the address that it came from.
package probe

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// How long a packet may go unanswered before it counts as dropped. On a busy machine either end can be kept
// waiting for seconds, so only a caller that expects silence, or will try again, may be brief.
const (
	Brief   = 3 * time.Second
	Patient = time.Minute
)

// Target is a port to send to. Its text form is "tcp/192.0.2.1:80".
type Target struct {
	Proto string
	Addr  netip.AddrPort
}

// TCP names a TCP port.
func TCP(addr netip.Addr, port uint16) Target { return Target{"tcp", netip.AddrPortFrom(addr, port)} }

// UDP names a UDP port.
func UDP(addr netip.Addr, port uint16) Target { return Target{"udp", netip.AddrPortFrom(addr, port)} }

// Targets names a port over TCP and UDP, at each address.
func Targets(port uint16, addrs ...netip.Addr) []Target {
	var targets []Target
	for _, addr := range addrs {
		targets = append(targets, TCP(addr, port), UDP(addr, port))
	}
	return targets
}

func (t Target) String() string { return t.Proto + "/" + t.Addr.String() }

// ParseTarget reads what String writes.
func ParseTarget(text string) (Target, error) {
	proto, rest, _ := strings.Cut(text, "/")
	addr, err := netip.ParseAddrPort(rest)
	if err != nil || proto != "tcp" && proto != "udp" {
		return Target{}, errors.Errorf("%q is not a target: write tcp/ADDRESS:PORT or udp/ADDRESS:PORT", text)
	}
	return Target{proto, addr}, nil
}

// Verdict is what became of a packet.
type Verdict string

// The verdicts. The kernel reports a datagram that its own firewall drops, so that counts as Refused.
const (
	Answered Verdict = "answered"
	Refused  Verdict = "refused"
	Silent   Verdict = "silent"
)

// Patience is how long to wait for this verdict.
func (v Verdict) Patience() time.Duration {
	if v == Silent {
		return Brief
	}
	return Patient
}

// Outcome is the result of one Dial.
type Outcome struct {
	Target  Target
	Verdict Verdict
	SeenAs  netip.Addr // the sender, as the server saw it
	Error   string
}

func (o Outcome) String() string {
	if o.Verdict == Answered {
		return fmt.Sprintf("%s answered, and saw %s", o.Target, o.SeenAs)
	}
	return fmt.Sprintf("%s %s (%s)", o.Target, o.Verdict, o.Error)
}

// Dial asks a probe server who is calling. The socket is made on the calling thread, and so in its network namespace.
func Dial(target Target, patience time.Duration) Outcome {
	seenAs, err := ask(target, patience)
	switch {
	case err == nil:
		return Outcome{Target: target, Verdict: Answered, SeenAs: seenAs}
	case os.IsTimeout(err):
		return Outcome{Target: target, Verdict: Silent, Error: "no answer in " + patience.String()}
	}
	cause := err
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return Outcome{Target: target, Verdict: Refused, Error: cause.Error()}
}

func ask(target Target, patience time.Duration) (netip.Addr, error) {
	conn, err := (&net.Dialer{Timeout: patience}).Dial(target.Proto, target.Addr.String())
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return netip.Addr{}, err
	}
	if _, err := conn.Write([]byte("?\n")); err != nil {
		return netip.Addr{}, err
	}
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(strings.TrimSpace(line))
}

// Serve answers on a TCP and a UDP port until ctx ends. It returns once both are open.
// A TCP connection gets an answer for each line that it sends, so it can be held and tried again.
func Serve(ctx context.Context, address string) error {
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	packets, err := config.ListenPacket(ctx, "udp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = packets.Close() })
	go answerConnections(ctx, listener)
	go answerDatagrams(packets)
	return nil
}

func answerConnections(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				_, _ = io.WriteString(conn, answer(conn.RemoteAddr()))
			}
		}()
	}
}

func answerDatagrams(packets net.PacketConn) {
	for buffer := make([]byte, 64); ; {
		_, peer, err := packets.ReadFrom(buffer)
		if err != nil {
			return
		}
		_, _ = packets.WriteTo([]byte(answer(peer)), peer)
	}
}

func answer(peer net.Addr) string {
	host, _, _ := net.SplitHostPort(peer.String())
	return host + "\n"
}
