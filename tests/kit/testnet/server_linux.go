package testnet

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// server is a socket that answers questions.
type server struct {
	fd    int
	proto Proto
	ipv6  bool
	// seen has what is known of the questions before they come.
	seen      Result
	listening bool // for TCP connections
	closed    bool
	host      *Host
}

// Serve answers probes to these ports, on all of the host's addresses. For a
// protocol without ports, give 0.
func (h *Host) Serve(proto Proto, ports ...uint16) {
	h.net.t.Helper()
	h.serve(proto, false, ports)
}

func (h *Host) serve(proto Proto, transparent bool, ports []uint16) {
	n := h.net
	n.t.Helper()
	everywhere := []netip.Addr{netip.IPv4Unspecified()}
	if HasIPv6() {
		everywhere = append(everywhere, netip.IPv6Unspecified())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, addr := range everywhere {
		for _, port := range ports {
			s := &server{proto: proto, ipv6: addr.Is6(), listening: proto == TCP, host: h, seen: Result{Host: h.Name, Intercepted: transparent, To: netip.AddrPortFrom(addr, port)}}
			h.Do(func() { s.fd = must(newSocket(proto, s.ipv6))(n.t) })
			n.servers = append(n.servers, s)
			check(n.t, s.bind())
		}
	}
}

func (s *server) bind() error {
	options := [][2]int{{unix.IPPROTO_IP, unix.IP_PKTINFO}}
	if s.ipv6 {
		options = [][2]int{{unix.IPPROTO_IPV6, unix.IPV6_RECVPKTINFO}}
	}
	if s.ipv6 && (s.proto == TCP || s.proto == UDP) {
		options = append(options, [2]int{unix.IPPROTO_IPV6, unix.IPV6_V6ONLY})
	}
	if s.proto == UDP { // so that a transparent server can answer from the same port
		options = append(options, [2]int{unix.SOL_SOCKET, unix.SO_REUSEADDR})
	}
	if s.seen.Intercepted {
		options = append(options[1:], transparentOptions(s.ipv6)...)
	}
	for _, option := range options {
		if err := unix.SetsockoptInt(s.fd, option[0], option[1], 1); err != nil {
			return errors.WithStack(err)
		}
	}
	err := unix.Bind(s.fd, sockaddr(s.seen.To))
	if err == nil && s.listening {
		err = unix.Listen(s.fd, 128)
	}
	return errors.Wrapf(err, "%s: serving %s", s.seen.Host, s.seen.To)
}

// attend lets every server do its work, notes where the question arrived, and
// reports whether it did.
func (n *Net) attend(question []byte, result *Result) (arrived bool) {
	waiting := make([]unix.PollFd, len(n.servers))
	for i, s := range n.servers {
		waiting[i] = unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
	}
	for _, err := unix.Poll(waiting, 0); err != nil; _, err = unix.Poll(waiting, 0) {
		if !errors.Is(err, unix.EINTR) {
			check(n.t, err)
		}
	}
	for i := 0; i < len(n.servers); i++ { // accept appends
		s := n.servers[i]
		switch {
		case i < len(waiting) && waiting[i].Revents == 0:
		case s.listening:
			n.servers = append(n.servers, s.accept()...)
		default:
			if seen, ok := s.answer(question); ok {
				seen.Outcome = result.Outcome
				*result = seen
				arrived = true
			}
		}
	}
	n.servers = slices.DeleteFunc(n.servers, func(s *server) bool { return s.closed && unix.Close(s.fd) == nil })
	return arrived
}

func (s *server) accept() (connections []*server) {
	for {
		fd, peer, err := unix.Accept4(s.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		if err != nil {
			return connections
		}
		local, _ := unix.Getsockname(fd)
		connections = append(connections, &server{fd: fd, proto: TCP, seen: Result{
			Host: s.seen.Host, Intercepted: s.seen.Intercepted, From: endpoint(peer), To: endpoint(local), Original: originalDestination(fd, s.ipv6), MSS: offeredMSS(fd),
		}})
	}
}

// answer replies to all waiting questions, and reports on the one that is asked now.
func (s *server) answer(current []byte) (seen Result, found bool) {
	buffer := make([]byte, 2048)
	control := make([]byte, 128)
	for {
		size, controlSize, _, peer, err := unix.Recvmsg(s.fd, buffer, control, 0)
		if err != nil || size == 0 {
			s.closed = s.proto == TCP && !errors.Is(err, unix.EAGAIN)
			return seen, found
		}
		question, ok := lastQuestion(buffer[:size])
		this := s.seen
		replyFrom := []byte(nil)
		intercepted := s.proto == UDP && s.seen.Intercepted
		if intercepted {
			this.From = endpoint(peer)
			this.To = datagramsDestination(s.host.net.t, control[:controlSize])
		} else if s.proto != TCP {
			this.From = endpoint(peer)
			var to netip.Addr
			to, replyFrom = packetInfo(control[:controlSize])
			this.To = netip.AddrPortFrom(to, this.To.Port())
		}
		if !ok || (s.proto == ICMP && !isICMP(buffer[:size], this.From.Addr(), echoRequest4, echoRequest6)) {
			continue
		}
		if bytes.Equal(question, current) {
			seen = this
			found = true
		}
		if intercepted {
			s.host.sendAs(this.To, peer, answerTo(question))
		} else if s.proto != ICMP { // which the kernel answers
			// The host's filter may refuse the answer, which the probe will notice.
			_ = unix.Sendmsg(s.fd, answerTo(question), replyFrom, peer, unix.MSG_NOSIGNAL)
		}
	}
}

// packetInfo gives a datagram's destination, and the control message that makes a reply come from it.
func packetInfo(control []byte) (netip.Addr, []byte) {
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	switch {
	case err != nil:
		return netip.Addr{}, nil
	case header.Level == unix.IPPROTO_IPV6:
		return netip.AddrFrom16([16]byte(data)), unix.PktInfo6(&unix.Inet6Pktinfo{Addr: [16]byte(data)})
	}
	return netip.AddrFrom4([4]byte(data[8:])), unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: [4]byte(data[8:])})
}

// originalDestination borrows two getters whose structs have the right sizes.
func originalDestination(fd int, ipv6 bool) netip.AddrPort {
	if ipv6 {
		info, err := unix.GetsockoptIPv6MTUInfo(fd, unix.IPPROTO_IPV6, unix.SO_ORIGINAL_DST)
		if err != nil {
			return netip.AddrPort{}
		}
		return netip.AddrPortFrom(netip.AddrFrom16(info.Addr.Addr), binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, info.Addr.Port)))
	}
	raw, err := unix.GetsockoptIPv6Mreq(fd, unix.IPPROTO_IP, unix.SO_ORIGINAL_DST)
	if err != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw.Multiaddr[4:])), binary.BigEndian.Uint16(raw.Multiaddr[2:]))
}

// offeredMSS adds back the room that the kernel keeps in each segment for timestamps.
func offeredMSS(fd int) int {
	const timestamps, timestampSize = 1, 12
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	switch {
	case err != nil:
		return 0
	case info.Options&timestamps != 0:
		return int(info.Snd_mss) + timestampSize
	}
	return int(info.Snd_mss)
}
