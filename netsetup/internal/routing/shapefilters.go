//go:build linux

package routing

import (
	"encoding/binary"
	"math/bits"
	"net"
	"net/netip"
	"slices"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// exception is a u32 filter that sends a destination's packets past a Shape. htb sends on at once what is classified as its own handle.
type exception struct {
	to     netip.Prefix // zero in a filter that we would not write
	filter netlink.Filter
}

// The offsets of the destination in the IP headers.
const destination4, destination6 = 16, 24

func exceptionFilter(index int, to netip.Prefix) *netlink.U32 {
	// A priority serves one protocol.
	attrs := netlink.FilterAttrs{LinkIndex: index, Parent: shapeRoot, Priority: 4, Protocol: unix.ETH_P_IP}
	offset := destination4
	if to.Addr().Is6() {
		attrs.Priority = 6
		attrs.Protocol = unix.ETH_P_IPV6
		offset = destination6
	}
	selector := &netlink.TcU32Sel{Flags: netlink.TC_U32_TERMINAL}
	addr := to.Addr().AsSlice()
	mask := net.CIDRMask(to.Bits(), to.Addr().BitLen())
	for i := 0; i < len(addr); i += 4 {
		selector.Keys = append(selector.Keys, netlink.TcU32Key{Off: int32(offset + i), Val: binary.BigEndian.Uint32(addr[i:]), Mask: binary.BigEndian.Uint32(mask[i:])})
	}
	selector.Keys = slices.Clip(selector.Keys) // the library sends as many as there is room for
	return &netlink.U32{FilterAttrs: attrs, ClassId: shapeRoot, Sel: selector}
}

func (r *Router) readExceptions(link netlink.Link) (exceptions []exception, _ error) {
	filters, err := r.handle.FilterList(link, shapeRoot)
	for _, filter := range filters {
		exceptions = append(exceptions, exception{exceptedBy(filter), filter})
	}
	return exceptions, errors.Wrap(err, "list its filters")
}

func exceptedBy(filter netlink.Filter) netip.Prefix {
	u32, ok := filter.(*netlink.U32)
	if !ok || u32.Sel == nil || u32.ClassId != shapeRoot {
		return netip.Prefix{}
	}
	var bytes []byte
	length := 0
	for _, key := range u32.Sel.Keys {
		bytes = binary.BigEndian.AppendUint32(bytes, key.Val)
		length += bits.OnesCount32(key.Mask)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	to := netip.PrefixFrom(addr, length)
	if !to.IsValid() || !slices.Equal(u32.Sel.Keys, exceptionFilter(0, to).Sel.Keys) {
		return netip.Prefix{}
	}
	return to
}

func (r *Router) ensureExceptions(index int, actual []exception, wanted []netip.Prefix) error {
	var kept []netip.Prefix
	for _, e := range actual {
		if _, isWanted := slices.BinarySearchFunc(wanted, e.to, netip.Prefix.Compare); isWanted && !slices.Contains(kept, e.to) {
			kept = append(kept, e.to)
		} else if err := r.handle.FilterDel(e.filter); err != nil {
			return errors.Wrap(err, "delete one of its filters")
		}
	}
	for _, to := range without(wanted, kept) {
		if err := lacksModule(r.handle.FilterAdd(exceptionFilter(index, to)), "make exceptions from a shape", "cls_u32"); err != nil {
			return err
		}
	}
	return nil
}
