package testnet

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

// Intercept answers the TCP and UDP probes that tproxy hands to a port, in the name of their destination.
func (h *Host) Intercept(port uint16) {
	h.net.t.Helper()
	h.serve(TCP, true, []uint16{port})
	h.serve(UDP, true, []uint16{port})
}

func transparentOptions(ipv6 bool) [][2]int {
	if ipv6 {
		return [][2]int{{unix.IPPROTO_IPV6, unix.IPV6_TRANSPARENT}, {unix.IPPROTO_IPV6, unix.IPV6_RECVORIGDSTADDR}}
	}
	return [][2]int{{unix.IPPROTO_IP, unix.IP_TRANSPARENT}, {unix.IPPROTO_IP, unix.IP_RECVORIGDSTADDR}}
}

func datagramsDestination(t testing.TB, control []byte) netip.AddrPort {
	messages := must(unix.ParseSocketControlMessage(control))(t)
	return endpoint(must(unix.ParseOrigDstAddr(&messages[0]))(t))
}

func (h *Host) sendAs(from netip.AddrPort, to unix.Sockaddr, data []byte) {
	t := h.net.t
	h.Do(func() {
		fd := must(newSocket(UDP, from.Addr().Is6()))(t)
		defer unix.Close(fd)
		check(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
		check(t, unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1))
		check(t, unix.Bind(fd, sockaddr(from)))
		_ = unix.Sendto(fd, data, 0, to) // the host's filter may refuse it, which the probe will notice
	})
}
