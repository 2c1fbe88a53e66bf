package dns

import (
	"encoding/binary"
	"net/netip"
)

const (
	protoTCP, protoUDP                           = 6, 17
	ipv4Header, ipv6Header, udpHeader, tcpHeader = 20, 40, 8, 20

	fin, syn, rst, psh, ack, urg = 1, 2, 4, 8, 16, 32
)

// packet is a UDP datagram or a TCP segment.
type packet struct {
	proto    byte
	from, to netip.AddrPort
	payload  []byte
	// These are TCP's.
	seq, ack uint32
	flags    byte
}

var order = binary.BigEndian

// parsePacket reports false for a packet that is cut short, is of another protocol, or has an IPv6 extension header.
// Conntrack has joined any fragments by now.
func parsePacket(data []byte) (p packet, ok bool) {
	var from, to netip.Addr
	var headerSize, size int
	switch {
	case len(data) >= ipv4Header && data[0]>>4 == 4:
		headerSize = int(data[0]&15) * 4
		size = int(order.Uint16(data[2:]))
		p.proto = data[9]
		from = netip.AddrFrom4([4]byte(data[12:]))
		to = netip.AddrFrom4([4]byte(data[16:]))
	case len(data) >= ipv6Header && data[0]>>4 == 6:
		headerSize = ipv6Header
		size = ipv6Header + int(order.Uint16(data[4:]))
		p.proto = data[6]
		from = netip.AddrFrom16([16]byte(data[8:]))
		to = netip.AddrFrom16([16]byte(data[24:]))
	}
	if headerSize < ipv4Header || size > len(data) || size < headerSize+udpHeader {
		return p, false
	}
	transport := data[headerSize:size]
	p.from = netip.AddrPortFrom(from, order.Uint16(transport))
	p.to = netip.AddrPortFrom(to, order.Uint16(transport[2:]))
	if p.proto == protoUDP {
		p.payload = transport[udpHeader:]
		return p, true
	}
	if p.proto != protoTCP || len(transport) < tcpHeader {
		return p, false
	}
	offset := int(transport[12]>>4) * 4
	if offset < tcpHeader || offset > len(transport) {
		return p, false
	}
	p.seq = order.Uint32(transport[4:])
	p.ack = order.Uint32(transport[8:])
	p.flags = transport[13]
	p.payload = transport[offset:]
	return p, true
}

// reply gives the packet that the other end would send back.
func (p packet) reply(flags byte, payload []byte) packet {
	acknowledged := p.seq + uint32(len(p.payload))
	if p.flags&(syn|fin) != 0 {
		acknowledged++
	}
	return packet{proto: p.proto, from: p.to, to: p.from, payload: payload, seq: p.ack, ack: acknowledged, flags: flags}
}

// bytes gives the packet for a raw socket, which fills in IPv4's checksum.
func (p packet) bytes() []byte {
	const hopLimit, window = 64, 65535
	transport := order.AppendUint16(order.AppendUint16(nil, p.from.Port()), p.to.Port())
	checksumAt := 6
	if p.proto == protoUDP {
		transport = append(order.AppendUint16(transport, uint16(udpHeader+len(p.payload))), 0, 0)
	} else {
		checksumAt = 16
		transport = append(order.AppendUint32(order.AppendUint32(transport, p.seq), p.ack), tcpHeader/4<<4, p.flags)
		transport = append(order.AppendUint16(transport, window), 0, 0, 0, 0)
	}
	transport = append(transport, p.payload...)
	size := uint16(len(transport))
	addresses := append(p.from.Addr().AsSlice(), p.to.Addr().AsSlice()...)
	order.PutUint16(transport[checksumAt:], checksum(addresses, order.AppendUint16([]byte{0, p.proto}, size), transport))

	header := append(order.AppendUint16([]byte{6 << 4, 0, 0, 0}, size), p.proto, hopLimit)
	if p.to.Addr().Is4() {
		header = append(order.AppendUint16([]byte{4<<4 | ipv4Header/4, 0}, ipv4Header+size), 0, 0, 0, 0, hopLimit, p.proto, 0, 0)
	}
	return append(append(header, addresses...), transport...)
}

// checksum is that of RFC 1071. Only the last part may have an odd length. It is never zero, which to UDP means none.
func checksum(parts ...[]byte) uint16 {
	var sum uint32
	for _, part := range parts {
		for i, b := range part {
			sum += uint32(b) << (8 * (1 - i%2))
		}
	}
	if folded := uint16(sum % 0xffff); folded != 0 {
		return ^folded
	}
	return 0xffff
}
