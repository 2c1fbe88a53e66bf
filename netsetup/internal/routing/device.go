//go:build linux

package routing

import (
	"fmt"
	"math"
	"net/netip"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// alias marks the links that we made, as `ip link` shows.
const alias = "podplumb"

// Device is what is fixed when a link is made.
type Device struct {
	Type          profile.LinkType // empty for a link that somebody else makes
	Owner         *uint32
	Remote, Local netip.Addr
	Dev           string
	VNI           uint32
	Port          uint16
}

func (d Device) String() string {
	words := []string{string(d.Type)}
	if d.Owner != nil {
		words = append(words, fmt.Sprint("owner ", *d.Owner))
	}
	words = appendIf(words, d.Type == profile.LinkVXLAN, fmt.Sprintf("vni %d port %d", d.VNI, d.Port))
	words = appendIf(words, d.Remote.IsValid(), "remote", d.Remote.String())
	words = appendIf(words, d.Local.IsValid(), "local", d.Local.String())
	return strings.Join(appendIf(words, d.Dev != "", "dev", d.Dev), " ")
}

func madeByUs(link netlink.Link) bool { return link.Attrs().Alias == alias }

// fits reports whether an existing link can serve as l, with no need to make it anew.
func (s *snapshot) fits(link netlink.Link, l Link) bool {
	actual := s.device(link)
	if l.Owner == nil && !madeByUs(link) || l.Owner != nil && *l.Owner == 0 && actual.Owner == nil {
		actual.Owner = l.Owner
	}
	return l.Type == "" || actual.String() == l.Device.String()
}

func (s *snapshot) device(link netlink.Link) Device {
	switch link := link.(type) {
	case *netlink.Tuntap:
		if link.Mode == netlink.TUNTAP_MODE_TUN {
			return Device{Type: profile.LinkTun, Owner: tunOwner(link)}
		}
	case *netlink.Vxlan:
		return Device{
			Type: profile.LinkVXLAN, VNI: uint32(link.VxlanId), Port: uint16(link.Port),
			Remote: endpoint(toAddr(link.Group)), Local: endpoint(toAddr(link.SrcAddr)), Dev: s.linkName(link.VtepDevIndex),
		}
	case *netlink.Iptun:
		return Device{
			Type:   profile.LinkIPIP,
			Remote: endpoint(toAddr(link.Remote)), Local: endpoint(toAddr(link.Local)), Dev: s.linkName(link.ParentIndex),
		}
	}
	return Device{Type: profile.LinkType(link.Type())}
}

// tunOwner is nil for root too, since the library reads a missing owner as 0.
func tunOwner(link *netlink.Tuntap) *uint32 {
	if link.Owner == 0 || link.Owner == math.MaxUint32 {
		return nil
	}
	return &link.Owner
}

func endpoint(addr netip.Addr) netip.Addr {
	if addr.IsUnspecified() {
		return netip.Addr{}
	}
	return addr
}

func (s *snapshot) linkName(index int) string {
	for name, link := range s.links {
		if link.Attrs().Index == index {
			return name
		}
	}
	return ""
}

// absent names the link that l needs and that is not there, if any.
func (s *snapshot) absent(l Link) string {
	needed := l.Dev
	if l.Type == "" {
		needed = l.Name
	}
	if _, ok := s.links[needed]; ok {
		return ""
	}
	return needed
}

// create makes a link and enters it in the snapshot.
func (r *Router) create(s *snapshot, l Link) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = l.Name
	carrier := 0
	if dev, ok := s.links[l.Dev]; ok {
		carrier = dev.Attrs().Index
	}
	var err error
	switch l.Type {
	case profile.LinkTun:
		err = createTun(l)
	case profile.LinkVXLAN:
		err = r.handle.LinkAdd(&netlink.Vxlan{
			LinkAttrs: attrs, VxlanId: int(l.VNI), Port: int(l.Port), Learning: true,
			Group: l.Remote.AsSlice(), SrcAddr: l.Local.AsSlice(), VtepDevIndex: carrier,
		})
	case profile.LinkBridge:
		err = r.handle.LinkAdd(&netlink.Bridge{LinkAttrs: attrs})
	case profile.LinkDummy:
		err = r.handle.LinkAdd(&netlink.Dummy{LinkAttrs: attrs})
	case profile.LinkIPIP:
		err = r.handle.LinkAdd(&netlink.Iptun{
			LinkAttrs: attrs, PMtuDisc: 1, Remote: l.Remote.AsSlice(), Local: l.Local.AsSlice(), Link: uint32(carrier),
		})
	}
	switch {
	case errors.Is(err, unix.EOPNOTSUPP):
		return errors.Errorf("this kernel has no %s links: load the module %[1]s on the node", l.Type)
	case errors.Is(err, unix.EEXIST):
		return errors.Errorf("another %s link has the same ends or identifier: change one of the two", l.Type)
	case err != nil:
		return advise(err)
	}
	link, err := r.handle.LinkByName(l.Name)
	if err != nil {
		return err
	}
	link.Attrs().Alias = alias
	s.links[l.Name] = link
	return r.handle.LinkSetAlias(link, alias)
}
