package nft

import (
	"bytes"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// key gives nft's number for the type of the set's elements, and their size.
func (s *set) key() (kind, size uint32) {
	const ipv4Addr, ipv6Addr, inetProto, inetService, typeBits = 7, 8, 12, 13, 6
	const protoAndPort = inetProto<<typeBits | inetService
	switch {
	case s.flows == nil:
	case s.flows.Total:
		return inetProto, 1
	case s.flows.Family == ruleset.IPv4:
		return ipv4Addr<<(2*typeBits) | protoAndPort, 4 + afterAddress
	default:
		return ipv6Addr<<(2*typeBits) | protoAndPort, 16 + afterAddress
	}
	switch s.family() {
	case ruleset.IPv4:
		return ipv4Addr, 4
	case ruleset.IPv6:
		return ipv6Addr, 16
	default:
		return inetService, 2
	}
}

func (s *set) flags() uint32 {
	switch {
	case s.learned != 0:
		return 0
	case s.flows != nil:
		return unix.NFT_SET_EVAL
	}
	return unix.NFT_SET_INTERVAL
}

func (s *set) add() nfnetlink.Message {
	kind, size := s.key()
	const keyByteOrder, bigEndian = 0, 2 // a note that `nft list` needs
	more := nfnetlink.Bytes(unix.NFTA_SET_USERDATA, append([]byte{keyByteOrder, 4}, native(bigEndian)...))
	if s.flows != nil {
		const protocols = 256
		members := s.flows.Size
		if s.flows.Total {
			members = protocols
		}
		more = nfnetlink.Nested(unix.NFTA_SET_DESC, nfnetlink.Number(unix.NFTA_SET_DESC_SIZE, members))
	}
	return message(unix.NFT_MSG_NEWSET, create,
		nfnetlink.Text(unix.NFTA_SET_NAME, s.name),
		nfnetlink.Number(unix.NFTA_SET_ID, 0),
		nfnetlink.Number(unix.NFTA_SET_FLAGS, s.flags()),
		nfnetlink.Number(unix.NFTA_SET_KEY_TYPE, kind),
		nfnetlink.Number(unix.NFTA_SET_KEY_LEN, size),
		more)
}

func (s *set) flush() nfnetlink.Message {
	return message(unix.NFT_MSG_DELSETELEM, 0, nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_SET, s.name))
}

func deleteSet(name string) nfnetlink.Message {
	return message(unix.NFT_MSG_DELSET, 0, nfnetlink.Text(unix.NFTA_SET_NAME, name))
}

// bound is where an interval starts, or the first value past its end.
type bound struct {
	key []byte
	end bool
}

// bounds gives the set's elements in ascending order. An interval that reaches
// the highest value has no end.
func (s *set) bounds() []bound {
	bounds := make([]bound, 0, 2*(len(s.addresses)+len(s.ports)))
	for _, r := range s.addresses {
		bounds = append(bounds, bound{key: r.From().AsSlice()})
		if past := r.To().Next(); past.IsValid() {
			bounds = append(bounds, bound{past.AsSlice(), true})
		}
	}
	for _, span := range s.ports {
		bounds = append(bounds, bound{key: network(span.From, 2)})
		if span.To < 0xffff {
			bounds = append(bounds, bound{network(span.To+1, 2), true})
		}
	}
	return bounds
}

func hasBound(bounds []bound, b bound) bool {
	i, found := slices.BinarySearchFunc(bounds, b.key, func(b bound, key []byte) int { return bytes.Compare(b.key, key) })
	return found && bounds[i].end == b.end
}

func (s *set) addElements() []nfnetlink.Message {
	return elements(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, s.name, s.bounds())
}

func elements(kind, flags uint16, set string, bounds []bound) []nfnetlink.Message {
	// The list's length must fit 16 bits, and an interval's ends belong together.
	const perMessage = 1000
	var (
		messages []nfnetlink.Message
		list     []nfnetlink.Attr
	)
	for chunk := range slices.Chunk(bounds, perMessage) {
		list = list[:0]
		for _, b := range chunk {
			list = append(list, b.element())
		}
		messages = append(messages, message(kind, flags,
			nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_SET, set),
			nfnetlink.Nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, list...)))
	}
	return messages
}

func (b bound) element() nfnetlink.Attr {
	key := nfnetlink.Nested(unix.NFTA_SET_ELEM_KEY, nfnetlink.Bytes(unix.NFTA_DATA_VALUE, b.key))
	if b.end {
		return nfnetlink.Nested(unix.NFTA_LIST_ELEM, key, nfnetlink.Number(unix.NFTA_SET_ELEM_FLAGS, unix.NFT_SET_ELEM_INTERVAL_END))
	}
	return nfnetlink.Nested(unix.NFTA_LIST_ELEM, key)
}

func eachElement(conn *nfnetlink.Conn, set string, visit func(bound)) error {
	return eachElementWhole(conn, set, func(element bound, _ nfnetlink.Attrs) { visit(element) })
}

func eachElementWhole(conn *nfnetlink.Conn, set string, visit func(bound, nfnetlink.Attrs)) error {
	request := message(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, nfnetlink.Text(unix.NFTA_SET_ELEM_LIST_SET, set))
	return conn.Get(request, func(m nfnetlink.Reply) {
		for _, e := range m.Attrs.Nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS) {
			fields := nfnetlink.Decode(e.Data)
			visit(bound{
				key: fields.Nested(unix.NFTA_SET_ELEM_KEY).Bytes(unix.NFTA_DATA_VALUE),
				end: fields.Number(unix.NFTA_SET_ELEM_FLAGS)&unix.NFT_SET_ELEM_INTERVAL_END != 0,
			}, fields)
		}
	})
}

// Members reads and writes the members of the sets for hosts.
type Members struct{ Conn *nfnetlink.Conn }

// List gives those of a set.
func (m Members) List(set string) (members []netip.Addr, _ error) {
	err := eachElement(m.Conn, set, func(element bound) {
		if addr, ok := netip.AddrFromSlice(element.key); ok {
			members = append(members, addr)
		}
	})
	return members, err
}

// Add puts addresses in sets, whether or not they are there.
func (m Members) Add(bySet map[string][]netip.Addr) error {
	return m.change(unix.NFT_MSG_NEWSETELEM, unix.NLM_F_CREATE, bySet)
}

// Delete takes members out of sets.
func (m Members) Delete(bySet map[string][]netip.Addr) error {
	return m.change(unix.NFT_MSG_DELSETELEM, 0, bySet)
}

func (m Members) change(kind, flags uint16, bySet map[string][]netip.Addr) error {
	var messages []nfnetlink.Message
	for set, addresses := range bySet {
		keys := make([]bound, len(addresses))
		for i, addr := range addresses {
			keys[i].key = addr.AsSlice()
		}
		messages = append(messages, elements(kind, flags, set, keys)...)
	}
	return m.Conn.Commit(messages)
}
