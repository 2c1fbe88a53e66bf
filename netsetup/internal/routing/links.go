//go:build linux

package routing

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	absentLinkAdvice = "correct the name, make the link under links, or if the app makes it later, turn on reconcile"
	ipv6OffAdvice    = "IPv6 is turned off here: set the sysctl net.ipv6.conf.all.disable_ipv6 to 0"
)

// Link is a network interface, which is to be up.
type Link struct {
	Name string
	Device
	MTU       int // 0 leaves it alone
	Addresses []netip.Prefix
	Master    string
	Announce  bool
	Offloads  map[profile.Offload]bool
	Shape     *Shape
	// MayWait skips the link, in place of failing, while it or its Dev is not there.
	MayWait bool
}

func (l Link) String() string {
	words := appendIf([]string{l.Name}, l.Type != "", l.Device.String())
	words = appendIf(words, l.MTU != 0, "mtu", strconv.Itoa(l.MTU))
	words = appendIf(words, l.Master != "", "master", l.Master)
	words = appendIf(words, l.Announce, "announce")
	for _, name := range slices.Sorted(maps.Keys(l.Offloads)) {
		words = append(words, string(name), onOrOff(l.Offloads[name]))
	}
	if l.Shape != nil {
		words = append(words, l.Shape.String())
	}
	return strings.Join(words, " ")
}

func isUp(link netlink.Link) bool { return link.Attrs().Flags&net.FlagUp != 0 }

func (r *Router) compareLinks(s *snapshot, links []Link) []podstatus.Item {
	var items []podstatus.Item
	for _, l := range links {
		item := podstatus.Item{Kind: podstatus.Link, Name: l.String(), State: podstatus.Changed}
		link, exists := s.links[l.Name]
		switch absent := s.absent(l); {
		case absent != "" && l.MayWait:
			item.State = podstatus.Waiting
			item.Detail = "there is no link " + absent
		case !exists:
			item.State = podstatus.Missing
		case !s.fits(link, l):
			item.Detail = "it is " + s.device(link).String()
		case l.MTU != 0 && l.MTU != link.Attrs().MTU:
			item.Detail = fmt.Sprint("its MTU is ", link.Attrs().MTU)
		case !isUp(link):
			item.Detail = "it is down"
		default:
			item.State, item.Detail = r.compareSettings(s, link, l)
		}
		items = append(items, item)
		for _, prefix := range l.Addresses {
			address := LinkAddress{l.Name, prefix}
			entry := podstatus.Item{Kind: podstatus.Address, Name: address.String(), State: podstatus.InForce}
			if item.State == podstatus.Waiting {
				entry.State = podstatus.Waiting
				entry.Detail = item.Detail
			} else if !s.addresses[address] {
				entry.State = podstatus.Missing
			}
			items = append(items, entry)
		}
	}
	for _, name := range s.staleLinks(links) {
		items = append(items, podstatus.Item{Kind: podstatus.Link, Name: name, State: podstatus.Stale})
	}
	for _, address := range without(r.ledger.Addresses, addressesOf(links)) {
		if s.addresses[address] {
			items = append(items, podstatus.Item{Kind: podstatus.Address, Name: address.String(), State: podstatus.Stale})
		}
	}
	return items
}

func find(links []Link, name string) (Link, bool) {
	if i := slices.IndexFunc(links, func(l Link) bool { return l.Name == name }); i >= 0 {
		return links[i], true
	}
	return Link{}, false
}

func (s *snapshot) staleLinks(links []Link) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.links)), func(name string) bool {
		_, wanted := find(links, name)
		return wanted || !madeByUs(s.links[name])
	})
}

// currentLinks describes the links that we made or changed, carriers before what they carry.
func (r *Router) currentLinks(s *snapshot) []Link {
	var links []Link
	byIndex := func(a, b netlink.Link) int { return a.Attrs().Index - b.Attrs().Index }
	for _, link := range slices.SortedFunc(maps.Values(s.links), byIndex) {
		l := Link{Name: link.Attrs().Name, MayWait: true}
		if madeByUs(link) {
			l.Device = s.device(link)
		}
		if _, changed := r.ledger.MTUs[l.Name]; changed {
			l.MTU = link.Attrs().MTU
		}
		for _, address := range r.ledger.Addresses {
			if address.Link == l.Name && s.addresses[address] {
				l.Addresses = append(l.Addresses, address.Address)
			}
		}
		for _, setting := range linkSettings {
			if setting.recorded(r.ledger, l.Name) {
				setting.read(r, s, link, &l)
			}
		}
		if l.Type != "" || l.MTU != 0 || len(l.Addresses) > 0 || l.hasSettings() {
			links = append(links, l)
		}
	}
	return links
}

func (r *Router) ensureLinks(s *snapshot, links []Link) error {
	for _, l := range links {
		if absent := s.absent(l); absent != "" {
			if l.MayWait {
				continue
			}
			return errors.Errorf("link %s: there is no link %s: %s", l.Name, absent, absentLinkAdvice)
		}
		if err := r.tolerate(errors.Wrapf(r.ensureLink(s, l), "link %s", l.Name)); err != nil {
			return err
		}
	}
	if len(links) == 0 {
		return nil
	}
	// Links and addresses bring routes of their own, and take others away.
	if err := r.refresh(s); err != nil {
		return err
	}
	return r.ensureSettings(s, links)
}

func (r *Router) ensureLink(s *snapshot, l Link) error {
	link, exists := s.links[l.Name]
	if exists && !s.fits(link, l) {
		if !madeByUs(link) {
			return errors.Errorf("another owner has a link of this name, which is %s and not %s: pick another name, or leave the type out to use it as it is", s.device(link), l.Device)
		}
		if err := r.deleteLink(s, l.Name); err != nil {
			return err
		}
		exists = false
	}
	switch {
	case !exists:
		if err := r.create(s, l); err != nil {
			return errors.Wrap(err, "create it")
		}
		link = s.links[l.Name]
	case l.Type == profile.LinkTun:
		if err := ensureTunDevice(); err != nil {
			return errors.Wrapf(err, "make %s", TunDevice)
		}
	}
	if err := r.ensureMTU(link, l.MTU); err != nil {
		return err
	}
	if !isUp(link) {
		if err := r.handle.LinkSetUp(link); err != nil {
			return errors.Wrap(advise(err), "bring it up")
		}
		if !madeByUs(link) {
			r.raised = append(r.raised, link)
		}
	}
	for _, prefix := range l.Addresses {
		if err := r.ensureAddress(s, LinkAddress{l.Name, prefix}); err != nil {
			return errors.Wrapf(err, "add the address %s", prefix)
		}
	}
	return nil
}

func (r *Router) ensureMTU(link netlink.Link, mtu int) error {
	name := link.Attrs().Name
	before := link.Attrs().MTU
	if mtu == 0 || mtu == before {
		return nil
	}
	if err := r.handle.LinkSetMTU(link, mtu); errors.Is(err, unix.EINVAL) {
		return errors.Errorf("the MTU %d is out of this link's range: a tunnel's must leave room for its headers on the link that carries it", mtu)
	} else if err != nil {
		return errors.Wrapf(advise(err), "set the MTU to %d", mtu)
	}
	keepFirst(&r.ledger.MTUs, name, before)
	return nil
}

// pruneLinks reports whether it removed an address or a link.
func (r *Router) pruneLinks(s *snapshot, links []Link) (bool, error) {
	if err := r.releaseSettings(s, links); err != nil {
		return false, err
	}
	staleLinks := s.staleLinks(links)
	for _, name := range staleLinks {
		if err := r.deleteLink(s, name); err != nil {
			return false, errors.Wrapf(err, "link %s", name)
		}
	}
	staleAddresses := without(r.ledger.Addresses, addressesOf(links))
	for _, address := range staleAddresses {
		if err := r.deleteAddress(s, address); err != nil {
			return false, err
		}
	}
	for name, mtu := range r.ledger.MTUs {
		if l, _ := find(links, name); l.MTU != 0 {
			continue
		}
		if link, ok := s.links[name]; ok {
			if err := r.handle.LinkSetMTU(link, mtu); err != nil {
				return false, errors.Wrapf(advise(err), "link %s: put back the MTU %d", name, mtu)
			}
		}
		delete(r.ledger.MTUs, name)
	}
	return len(staleLinks)+len(staleAddresses) > 0, nil
}

func (r *Router) deleteLink(s *snapshot, name string) error {
	// A tunnel goes with the link that carries it, and so may be gone already.
	if err := r.handle.LinkDel(s.links[name]); err != nil && !errors.Is(err, unix.ENODEV) {
		return errors.Wrap(advise(err), "delete it")
	}
	delete(s.links, name)
	r.ledger.forget(name)
	maps.DeleteFunc(s.addresses, func(a LinkAddress, _ bool) bool { return a.Link == name })
	return nil
}
