package iptables

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// flowIPSet describes a set of denied flows. A total is a set of networks, which holds the two halves of its family.
func flowIPSet(set ruleset.FlowSet) ipset {
	counters := bigEndian(nl.IPSET_ATTR_CADT_FLAGS, nl.IPSET_FLAG_WITH_COUNTERS)
	if set.Total {
		return ipset{set.Name(), "hash:net", 3, set.Family, []nfnetlink.Attr{counters}, 0}
	}
	return ipset{set.Name(), "hash:ip,port", 2, set.Family, []nfnetlink.Attr{counters, bigEndian(nl.IPSET_ATTR_MAXELEM, set.Size)}, set.Size / 2}
}

// Flows reads and trims the sets of denied flows.
type Flows struct{ Socket *nfnetlink.Socket }

func (f Flows) addHalves(total ruleset.FlowSet) error {
	var halves []nfnetlink.Attr
	for _, first := range []byte{0, 128} {
		addr := make([]byte, total.Family.Loopback().BitLen()/8)
		addr[0] = first
		half, _ := netip.AddrFromSlice(addr)
		halves = append(halves, entry(half, nfnetlink.Bytes(nl.IPSET_ATTR_CIDR, []byte{1})))
	}
	return f.Socket.SendAll(listRequests(nl.IPSET_CMD_ADD, total.Name(), halves))
}

// Read gives the packets of each member. An ICMP member has its type and code for a port.
func (f Flows) Read(set ruleset.FlowSet) (map[ruleset.FlowKey]uint64, error) {
	counts := map[ruleset.FlowKey]uint64{}
	err := eachEntry(f.Socket, set.Name(), func(addr netip.Addr, fields nfnetlink.Attrs) {
		key := ruleset.FlowKey{Addr: addr}
		if proto, port := fields.Bytes(nl.IPSET_ATTR_PROTO), fields.Bytes(nl.IPSET_ATTR_PORT); len(proto) == 1 && len(port) == 2 {
			key.Proto = profile.Protocol(proto[0])
			key.Port = binary.BigEndian.Uint16(port)
		}
		counts[key] = fields.Number(nl.IPSET_ATTR_PACKETS)
	})
	if err == nil && set.Total && len(counts) < 2 { // someone has flushed it
		err = f.addHalves(set)
	}
	return counts, err
}

// Delete takes members out.
func (f Flows) Delete(set ruleset.FlowSet, keys []ruleset.FlowKey) error {
	entries := make([]nfnetlink.Attr, len(keys))
	for i, key := range keys {
		entries[i] = entry(key.Addr, nfnetlink.Bytes(nl.IPSET_ATTR_PROTO, []byte{byte(key.Proto)}),
			nfnetlink.Bytes(nl.IPSET_ATTR_PORT|unix.NLA_F_NET_BYTEORDER, binary.BigEndian.AppendUint16(nil, key.Port)))
	}
	return f.Socket.SendAll(listRequests(nl.IPSET_CMD_DEL, set.Name(), entries))
}
