package testnet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Proto is an IP protocol number. Those not named here are sent through raw sockets.
type Proto uint8

// The protocols. ICMP is an echo request, in ICMPv6 to an IPv6 address.
const (
	ICMP Proto = unix.IPPROTO_ICMP
	TCP  Proto = unix.IPPROTO_TCP
	UDP  Proto = unix.IPPROTO_UDP
)

// Probe is a question to send.
type Probe struct {
	Proto Proto
	// To is ADDRESS:PORT, or an address alone for a protocol without ports.
	To string
	// From, if given, is the address, or ADDRESS:PORT, to send from.
	From string
	// Transparent lets From be another host's address, as a proxy's socket may.
	Transparent bool
	// UID and GID own the socket, and Mark is its mark.
	UID, GID, Mark uint32
	// Wait is how long to await an answer on a path that the kernel does not walk
	// at once: through WireGuard, or a program that relays packets or answers them.
	Wait time.Duration
}

// Outcome is what the sender of a probe sees.
type Outcome string

// The outcomes.
const (
	Answered   Outcome = "answered"
	Refused    Outcome = "refused" // a reset for TCP, else an ICMP error; also from a port that nobody serves
	Dropped    Outcome = "dropped"
	Unroutable Outcome = "unroutable"
)

// Result is a probe's outcome, and what the server saw if the question reached
// one. Over TCP that takes a whole handshake, so a leak shows better over UDP.
type Result struct {
	Outcome Outcome
	// Host names the server's host. It is empty if the question reached none.
	Host string
	// From and To are as the server saw them, after any NAT.
	From, To netip.AddrPort
	// Original is the destination before the server's own host redirected it. TCP only.
	Original netip.AddrPort
	// Intercepted says that the server is one of Intercept.
	Intercepted bool
	// MSS is what the SYN carried. TCP only.
	MSS int
}

func (r Result) String() string {
	if r.Host == "" {
		return string(r.Outcome)
	}
	return fmt.Sprintf("%s, having reached %s as %s > %s", r.Outcome, r.Host, r.From, r.To)
}

// Probe asks one question on a socket of its own.
func (h *Host) Probe(p Probe) Result {
	h.net.t.Helper()
	flow := h.open(p)
	defer flow.close()
	return flow.Ask()
}

// Flow is a socket that stays open, to see what a change does to a running connection.
type Flow struct {
	host    *Host
	probe   Probe
	to      netip.AddrPort
	fd      int
	id      uint16 // of its echo requests
	dialled bool
}

// Flow opens a socket that lasts until the test ends. Its first Ask connects it.
func (h *Host) Flow(p Probe) *Flow {
	h.net.t.Helper()
	flow := h.open(p)
	h.net.t.Cleanup(flow.close)
	return flow
}

func (h *Host) open(p Probe) *Flow {
	t := h.net.t
	t.Helper()
	f := &Flow{host: h, probe: p, to: must(parseEndpoint(p.To))(t), id: uint16(h.net.next())}
	h.Do(func() {
		// Netfilter takes a socket's owner from these IDs, which belong to the thread.
		uid := must(unix.SetfsuidRetUid(int(p.UID)))(t)
		gid := must(unix.SetfsgidRetGid(int(p.GID)))(t)
		fd, err := newSocket(p.Proto, f.to.Addr().Is6())
		check(t, unix.Setfsuid(uid))
		check(t, unix.Setfsgid(gid))
		f.fd = must(fd, err)(t)
	})
	check(t, unix.SetsockoptInt(f.fd, unix.SOL_SOCKET, unix.SO_MARK, int(p.Mark)))
	if p.Transparent {
		check(t, unix.SetsockoptInt(f.fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1))
	}
	if p.From != "" {
		check(t, unix.Bind(f.fd, sockaddr(must(parseEndpoint(p.From))(t))))
	}
	return f
}

func (f *Flow) close() { check(f.host.net.t, unix.Close(f.fd)) }

// Ask sends the flow's next question.
func (f *Flow) Ask() Result {
	n := f.host.net
	n.t.Helper()
	question := binary.BigEndian.AppendUint32([]byte(asking), n.next())
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.stayOnOneCPU()()

	var (
		result   Result
		sent     bool
		deadline = time.Now().Add(f.probe.Wait)
	)
	if !f.dialled {
		f.dialled = true
		result.Outcome = f.outcome(unix.Connect(f.fd, sockaddr(f.to)))
	}
	for quiet := 0; result.Outcome == ""; quiet++ {
		if !sent {
			err := unix.Sendto(f.fd, f.frame(question), unix.MSG_NOSIGNAL, nil)
			sent = !errors.Is(err, unix.EAGAIN)
			if sent { // else the handshake is not over
				result.Outcome = f.outcome(err)
				quiet = 0
			}
		}
		n.drain()
		if n.attend(question, &result) {
			n.drain()
			quiet = 0
		}
		if result.Outcome == "" {
			result.Outcome = f.listen(answerTo(question))
		}
		if result.Outcome == "" && quiet >= quietRounds {
			if time.Now().After(deadline) {
				result.Outcome = Dropped
			} else {
				_, _ = unix.Poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLIN}}, 1) // only to pace the loop
			}
		}
	}
	return result
}

// listen reads all that has come. An answer counts for more than an error: a
// kernel may refuse a protocol that a raw socket also serves.
func (f *Flow) listen(answer []byte) (outcome Outcome) {
	buffer := make([]byte, 2048)
	for {
		size, err := unix.Read(f.fd, buffer)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return outcome
		case err != nil:
			outcome = f.outcome(err)
		case size == 0:
			return Refused
		case bytes.Contains(buffer[:size], answer) || f.isEchoReply(buffer[:size], answer):
			return Answered
		}
	}
}

func (f *Flow) outcome(err error) Outcome {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case 0, unix.EINPROGRESS, unix.EINTR, unix.EPERM: // netfilter says EPERM for drop and reject alike
		return ""
	case unix.ECONNREFUSED, unix.ECONNRESET, unix.EPIPE, unix.ENOPROTOOPT, unix.EPROTO, unix.EACCES:
		return Refused
	case unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EADDRNOTAVAIL:
		return Unroutable
	default:
		f.host.net.t.Fatalf("testnet: %s to %s: %v", f.host.Name, f.probe.To, err)
		return ""
	}
}

// A marker comes back only after all that was queued before it, so each one
// moves every packet in flight at least one link on. A question is dropped when
// hopsPerRound × quietRounds of them bring nothing: enough to cross four links
// and back, with a neighbour to resolve on each.
const hopsPerRound, quietRounds = 8, 3

func (n *Net) drain() {
	buffer := []byte{0}
	for range hopsPerRound {
		must(unix.Write(n.marker, buffer))(n.t)
		must(unix.Read(n.marker, buffer))(n.t)
	}
}

func (n *Net) stayOnOneCPU() (release func()) {
	runtime.LockOSThread()
	var allowed, one unix.CPUSet
	check(n.t, unix.SchedGetaffinity(0, &allowed))
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	check(n.t, unix.SchedSetaffinity(0, &one))
	return func() {
		check(n.t, unix.SchedSetaffinity(0, &allowed))
		runtime.UnlockOSThread()
	}
}
