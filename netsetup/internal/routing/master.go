//go:build linux

package routing

import (
	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// master makes a link a port of a bridge.
type master struct{}

func (master) recorded(ledger *Ledger, link string) bool {
	_, known := ledger.Masters[link]
	return known
}

func (master) read(_ *Router, s *snapshot, link netlink.Link, l *Link) {
	l.Master = s.linkName(link.Attrs().MasterIndex)
}

func (master) differs(_ *Router, s *snapshot, link netlink.Link, l Link) (string, error) {
	if l.Master == "" || s.waitsForMaster(l) || s.linkName(link.Attrs().MasterIndex) == l.Master {
		return "", nil
	}
	return "it is no port of " + l.Master, nil
}

func (master) ensure(r *Router, s *snapshot, link netlink.Link, l Link) error {
	bridge, exists := s.links[l.Master]
	if !exists {
		return errors.Errorf("there is no link %s: %s", l.Master, absentLinkAdvice)
	}
	former := s.linkName(link.Attrs().MasterIndex)
	err := r.handle.LinkSetMaster(link, bridge)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		return errors.Errorf("it cannot be a port of %s, which is of type %s: give an Ethernet link a master of type bridge", l.Master, bridge.Type())
	}
	if err == nil {
		keepFirst(&r.ledger.Masters, l.Name, former)
	}
	return errors.Wrapf(err, "make it a port of %s", l.Master)
}

func (master) release(r *Router, s *snapshot, link netlink.Link, l Link) error {
	name := link.Attrs().Name
	if l.Master != "" {
		return nil
	}
	index := 0
	if former, exists := s.links[r.ledger.Masters[name]]; exists {
		index = former.Attrs().Index
	}
	if err := r.handle.LinkSetMasterByIndex(link, index); err != nil {
		return errors.Wrap(err, "take it off its bridge")
	}
	delete(r.ledger.Masters, name)
	return nil
}
