package conntrack

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// connection is an open TCP connection, or a connected UDP socket's flow.
type connection struct {
	proto          profile.Protocol
	client, server netip.AddrPort
}

// The states of a socket that can still carry data. A connected UDP socket counts as established.
var openStates = []uint8{netlink.TCP_ESTABLISHED, netlink.TCP_FIN_WAIT1, netlink.TCP_FIN_WAIT2, netlink.TCP_CLOSE_WAIT}

// openConnections lists those of the calling thread's namespace, but for loopback's.
func openConnections() ([]connection, error) {
	var all []connection
	for _, proto := range protocolsInUse() {
		// An IPv6 socket can listen for IPv4 too.
		ipv4, err := listSockets(socketKind{proto, unix.AF_INET})
		if err != nil {
			return all, errors.Wrapf(err, "listing the %s sockets", proto)
		}
		ipv6, _ := listSockets(socketKind{proto, unix.AF_INET6}) // a kernel without IPv6 has none
		all = append(all, connectionsOf(proto, slices.Concat(ipv4, ipv6), ephemeralPorts())...)
	}
	return all, nil
}

func listSockets(kind socketKind) ([]*netlink.Socket, error) {
	switch kind.proto {
	case profile.TCP:
		return netlink.SocketDiagTCP(kind.family)
	case profile.UDP:
		return netlink.SocketDiagUDP(kind.family)
	}
	return nil, nil
}

// protocolsInUse spares a new pod the listing, which walks the table of the whole node.
func protocolsInUse() []profile.Protocol {
	ipv4, _ := os.ReadFile("/proc/thread-self/net/sockstat")
	ipv6, err := os.ReadFile("/proc/thread-self/net/sockstat6")
	return slices.DeleteFunc([]profile.Protocol{profile.TCP, profile.UDP}, func(proto profile.Protocol) bool {
		name := strings.ToUpper(proto.String())
		return strings.Contains(string(ipv4), name+": inuse 0 ") && (err != nil || slices.Contains(strings.Split(string(ipv6), "\n"), name+"6: inuse 0"))
	})
}

func ephemeralPorts() profile.PortRange {
	ports := profile.PortRange{From: 32768, To: 60999}
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	_, _ = fmt.Sscan(string(text), &ports.From, &ports.To) // else it stays the kernel's default
	return ports
}

// connectionsOf takes the host for the server where it listens on the socket's port. A
// listener may have closed since, which shows in only the far end having an ephemeral port.
func connectionsOf(proto profile.Protocol, sockets []*netlink.Socket, ephemeral profile.PortRange) []connection {
	listening := map[netip.AddrPort]bool{}
	for _, s := range sockets {
		if s.State == netlink.TCP_LISTEN || (proto == profile.UDP && s.ID.DestinationPort == 0) {
			local := endpoint(s.ID.Source, s.ID.SourcePort)
			if local.Addr().IsUnspecified() {
				local = netip.AddrPortFrom(netip.Addr{}, local.Port())
			}
			listening[local] = true
		}
	}
	isEphemeral := func(end netip.AddrPort) bool { return ephemeral.From <= end.Port() && end.Port() <= ephemeral.To }
	var connections []connection
	for _, s := range sockets {
		local := endpoint(s.ID.Source, s.ID.SourcePort)
		remote := endpoint(s.ID.Destination, s.ID.DestinationPort)
		if !slices.Contains(openStates, s.State) || remote.Addr().IsLoopback() {
			continue
		}
		listens := listening[local] || listening[netip.AddrPortFrom(netip.Addr{}, local.Port())]
		if listens || (isEphemeral(remote) && !isEphemeral(local)) {
			connections = append(connections, connection{proto: proto, client: remote, server: local})
		} else {
			connections = append(connections, connection{proto: proto, client: local, server: remote})
		}
	}
	return connections
}
