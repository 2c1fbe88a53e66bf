package conntrack

import (
	"encoding/binary"
	"net/netip"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
)

// EachDestination visits where the connections that have not ended lead, both before NAT and after.
func EachDestination(socket *nfnetlink.Socket, visit func(netip.Addr)) error {
	err := socket.Get(nfnetlink.ConntrackRequest(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(r nfnetlink.Reply) {
		state := r.Attrs.Nested(nl.CTA_PROTOINFO).Nested(nl.CTA_PROTOINFO_TCP).Bytes(nl.CTA_PROTOINFO_TCP_STATE)
		if len(state) == 1 && (state[0] == nl.TCP_CONNTRACK_TIME_WAIT || state[0] == nl.TCP_CONNTRACK_CLOSE) {
			return
		}
		visit(address(r.Attrs.Nested(nl.CTA_TUPLE_ORIG), nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST))
		visit(address(r.Attrs.Nested(nl.CTA_TUPLE_REPLY), nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC))
	})
	return errors.Wrap(err, "listing the open connections")
}

// OriginalDestination reads from an entry's attributes where its connection was opened to. It is zero for no entry.
func OriginalDestination(entry []byte) netip.AddrPort {
	original := nfnetlink.Decode(entry).Nested(nl.CTA_TUPLE_ORIG)
	port := original.Nested(nl.CTA_TUPLE_PROTO).Bytes(nl.CTA_PROTO_DST_PORT)
	if len(port) != 2 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address(original, nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST), binary.BigEndian.Uint16(port))
}

func address(tuple nfnetlink.Attrs, ipv4, ipv6 uint16) netip.Addr {
	addresses := tuple.Nested(nl.CTA_TUPLE_IP)
	value := addresses.Bytes(ipv4)
	if value == nil {
		value = addresses.Bytes(ipv6)
	}
	addr, _ := netip.AddrFromSlice(value)
	return addr
}
