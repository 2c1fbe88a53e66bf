//go:build linux

package routing

import (
	"net/netip"
	"slices"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// LinkAddress is an address on a link.
type LinkAddress struct {
	Link    string       `json:"link"`
	Address netip.Prefix `json:"address"`
}

func (a LinkAddress) String() string { return a.Address.String() + " dev " + a.Link }

func addressesOf(links []Link) []LinkAddress {
	var addresses []LinkAddress
	for _, l := range links {
		for _, prefix := range l.Addresses {
			addresses = append(addresses, LinkAddress{l.Name, prefix})
		}
	}
	return addresses
}

func (r *Router) ensureAddress(s *snapshot, a LinkAddress) error {
	if s.addresses[a] {
		return nil
	}
	request := &netlink.Addr{IPNet: toIPNet(a.Address)}
	if a.Address.Addr().Is6() {
		// Duplicate detection would keep the app from binding the address for a second or two.
		request.Flags = unix.IFA_F_NODAD
		// IPv6 holds an address once, whatever the length of its prefix.
		for _, old := range slices.Clone(r.ledger.Addresses) {
			if old.Link == a.Link && old.Address.Addr() == a.Address.Addr() {
				if err := r.deleteAddress(s, old); err != nil {
					return err
				}
			}
		}
	}
	switch err := r.handle.AddrAdd(s.links[a.Link], request); {
	case a.Address.Addr().Is6() && (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EINVAL) && s.links[a.Link].Attrs().MTU < 1280):
		return errors.New(ipv6OffAdvice + ", and give the link an MTU of at least 1280")
	case errors.Is(err, unix.EEXIST):
		return errors.New("the link already has it, with another prefix length: use that length")
	case err != nil:
		return advise(err)
	}
	s.addresses[a] = true
	delete(r.ledger.Announced, a.Link)
	if !slices.Contains(r.ledger.Addresses, a) {
		r.ledger.Addresses = append(r.ledger.Addresses, a)
	}
	return nil
}

func (r *Router) deleteAddress(s *snapshot, a LinkAddress) error {
	if s.addresses[a] {
		err := r.handle.AddrDel(s.links[a.Link], &netlink.Addr{IPNet: toIPNet(a.Address)})
		if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return errors.Wrapf(advise(err), "delete the address %s", a)
		}
		delete(s.addresses, a)
	}
	r.ledger.Addresses = without(r.ledger.Addresses, []LinkAddress{a})
	return nil
}
