// Package socketlb finds out whether Services are translated at connect(2), as Cilium and Calico's eBPF mode do, and so
// before netfilter sees a packet. Those hide it from getpeername(2), but not from the kernel's table of sockets.
package socketlb

import (
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Peers gives where the connected sockets of the calling thread's namespace really lead. Each is a TCP or a UDP socket,
// all of one protocol and one family.
func Peers(conns ...net.Conn) []netip.AddrPort {
	table := "/proc/thread-self/net/" + conns[0].LocalAddr().Network()
	ports := map[uint16]bool{}
	var local netip.AddrPort
	for _, conn := range conns {
		local, _ = netip.ParseAddrPort(conn.LocalAddr().String()) // it is one, for these sockets
		ports[local.Port()] = true
	}
	if local.Addr().Is6() {
		table += "6"
	}
	text, _ := os.ReadFile(table) // where there is none, nothing is known to be translated
	var peers []netip.AddrPort
	for line := range strings.Lines(string(text)) {
		const established = "01"
		if fields := strings.Fields(line); len(fields) > 3 && fields[3] == established && ports[parse(fields[1]).Port()] {
			peers = append(peers, parse(fields[2]))
		}
	}
	return peers
}

// parse reads ADDRESS:PORT in hexadecimal, where the address is words of 32 bits in the machine's order.
func parse(text string) netip.AddrPort {
	words, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(words)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(addr, uint16(number))
}

// Backends lists where datagrams to an address go in its place. It gives nil if they go there. It sends nothing.
func Backends(frontend netip.AddrPort) (backends []netip.AddrPort) {
	// Each socket gets a backend at random, so it takes rounds of them until one finds no other.
	const perRound, rounds = 64, 8
	for round, sockets := 0, 1; round < rounds; round, sockets = round+1, perRound {
		before := len(backends)
		for _, peer := range connect(frontend, sockets) {
			if peer != frontend && !slices.Contains(backends, peer) {
				backends = append(backends, peer)
			}
		}
		if len(backends) == before {
			break
		}
	}
	slices.SortFunc(backends, netip.AddrPort.Compare)
	return backends
}

func connect(to netip.AddrPort, sockets int) []netip.AddrPort {
	var conns []net.Conn
	for range sockets {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
		if err != nil {
			return nil // there is no route, or no backend
		}
		defer conn.Close()
		conns = append(conns, conn)
	}
	return Peers(conns...)
}
