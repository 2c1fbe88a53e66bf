//go:build linux

package routing

import (
	"maps"
	"slices"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// linkSetting is a part of a Link that is set once every link exists and has its addresses.
type linkSetting interface {
	// recorded reports whether the ledger has a change of it on a link.
	recorded(ledger *Ledger, link string) bool
	// differs says how the link is not as l asks, or gives "".
	differs(r *Router, s *snapshot, link netlink.Link, l Link) (string, error)
	// ensure is called only if it differs.
	ensure(r *Router, s *snapshot, link netlink.Link, l Link) error
	// release puts back what was changed and l no longer asks for.
	release(r *Router, s *snapshot, link netlink.Link, l Link) error
	// read fills in l as the link is now.
	read(r *Router, s *snapshot, link netlink.Link, l *Link)
}

// The announcement comes last, when the link is ready for what it draws.
var linkSettings = []linkSetting{master{}, offloads{}, shaping{}, announcement{}}

func (l Link) hasSettings() bool {
	return l.Master != "" || l.Announce || len(l.Offloads) > 0 || l.Shape != nil
}

func (s *snapshot) waitsForMaster(l Link) bool {
	return l.MayWait && l.Master != "" && s.links[l.Master] == nil
}

func (r *Router) compareSettings(s *snapshot, link netlink.Link, l Link) (state podstatus.State, detail string) {
	if s.waitsForMaster(l) {
		return podstatus.Waiting, "there is no link " + l.Master
	}
	for _, setting := range linkSettings {
		difference, err := setting.differs(r, s, link, l)
		if err != nil {
			difference = err.Error()
		}
		if difference != "" {
			return podstatus.Changed, difference
		}
	}
	return podstatus.InForce, ""
}

func (r *Router) ensureSettings(s *snapshot, links []Link) error {
	for _, setting := range linkSettings {
		for _, l := range links {
			link, exists := s.links[l.Name]
			if !exists {
				continue
			}
			difference, err := setting.differs(r, s, link, l)
			if difference != "" {
				err = setting.ensure(r, s, link, l)
			}
			if err := r.tolerate(errors.Wrapf(advise(err), "link %s", l.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Router) releaseSettings(s *snapshot, links []Link) error {
	ledger := r.ledger
	changed := slices.Concat(keys(ledger.Masters), keys(ledger.Offloads), keys(ledger.Shaped), keys(ledger.Announced))
	for _, name := range changed {
		link, exists := s.links[name]
		if !exists {
			ledger.forget(name)
			continue
		}
		l, _ := find(links, name)
		for _, setting := range linkSettings {
			if !setting.recorded(ledger, name) {
				continue
			}
			if err := setting.release(r, s, link, l); err != nil {
				return errors.Wrapf(advise(err), "link %s", name)
			}
		}
	}
	return nil
}

func keys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }
