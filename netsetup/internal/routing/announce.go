//go:build linux

package routing

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// announcement tells a link's neighbours of its global addresses, once, and again when one has been put back.
type announcement struct{}

func (announcement) recorded(ledger *Ledger, link string) bool { return ledger.Announced[link] != nil }

func (announcement) read(_ *Router, _ *snapshot, _ netlink.Link, l *Link) { l.Announce = true }

// unannounced is empty for a link that has no neighbours.
func (r *Router) unannounced(s *snapshot, link netlink.Link) (addresses []netip.Addr) {
	attrs := link.Attrs()
	if len(attrs.HardwareAddr) != 6 || attrs.RawFlags&unix.IFF_NOARP != 0 || attrs.RawFlags&unix.IFF_LOWER_UP == 0 {
		return nil
	}
	for _, a := range s.global {
		if a.Link == attrs.Name && !slices.Contains(r.ledger.Announced[attrs.Name], a.Address.Addr()) {
			addresses = append(addresses, a.Address.Addr())
		}
	}
	return addresses
}

func (announcement) differs(r *Router, s *snapshot, link netlink.Link, l Link) (string, error) {
	if addresses := r.unannounced(s, link); l.Announce && len(addresses) > 0 {
		return addresses[0].String() + " has not been announced", nil
	}
	return "", nil
}

func (announcement) ensure(r *Router, s *snapshot, link netlink.Link, l Link) error {
	for _, addr := range r.unannounced(s, link) {
		announce := gratuitousARP
		if addr.Is6() {
			announce = advertiseNeighbour
		}
		err := announce(link.Attrs(), addr)
		if errors.Is(err, unix.EPERM) {
			return errors.New("announce needs the NET_RAW capability: in a pod that began without it, create the pod again")
		}
		if err != nil {
			return errors.Wrapf(err, "announce %s", addr)
		}
		keepFirst(&r.ledger.Announced, l.Name, nil)
		r.ledger.Announced[l.Name] = append(r.ledger.Announced[l.Name], addr)
	}
	return nil
}

func (announcement) release(r *Router, _ *snapshot, link netlink.Link, l Link) error {
	if !l.Announce {
		delete(r.ledger.Announced, link.Attrs().Name)
	}
	return nil
}

// gratuitousARP sends the announcement of RFC 5227: a request for the sender's own address.
func gratuitousARP(link *netlink.LinkAttrs, addr netip.Addr) error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	header := []byte{0, 1, 8, 0, 6, 4, 0, 1} // Ethernet, IPv4, their addresses' sizes, a request
	packet := slices.Concat(header, link.HardwareAddr, addr.AsSlice(), make([]byte, 6), addr.AsSlice())
	arp := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))
	return unix.Sendto(fd, packet, 0, &unix.SockaddrLinklayer{Protocol: arp, Ifindex: link.Index, Halen: 6, Addr: [8]byte{255, 255, 255, 255, 255, 255}})
}

// advertiseNeighbour sends the unsolicited advertisement of RFC 4861, section 7.2.6.
func advertiseNeighbour(link *netlink.LinkAttrs, addr netip.Addr) error {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_ICMPV6)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255); err != nil {
		return err
	}
	const advertisement, override, targetLinkAddress = 136, 0x20, 2
	packet := slices.Concat([]byte{advertisement, 0, 0, 0, override, 0, 0, 0}, addr.AsSlice(), []byte{targetLinkAddress, 1}, link.HardwareAddr)
	return unix.Sendto(fd, packet, 0, &unix.SockaddrInet6{Addr: [16]byte(net.IPv6linklocalallnodes), ZoneId: uint32(link.Index)})
}
