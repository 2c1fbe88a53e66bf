//go:build linux

package routing

import (
	"maps"
	"slices"

	"github.com/pkg/errors"
	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// offloads turns a link's features on and off.
type offloads struct{}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// features changes some of a link's features, and gives all as they then are.
func features(link string, changes map[string]bool) (map[string]ethtool.FeatureState, error) {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return nil, errors.Wrap(err, "read its offloads")
	}
	defer tool.Close()
	if len(changes) > 0 {
		if err := tool.Change(link, changes); err != nil {
			return nil, errors.Wrap(err, "change its offloads")
		}
	}
	all, err := tool.FeaturesWithState(link)
	return all, errors.Wrap(err, "read its offloads")
}

// wrongOffloads lists those that are not as wanted. One that stands for several features is on if any of them is.
func wrongOffloads(wanted map[profile.Offload]bool, actual map[string]ethtool.FeatureState) (wrong []profile.Offload, _ error) {
	for _, offload := range slices.Sorted(maps.Keys(wanted)) {
		covered := slices.DeleteFunc(keys(actual), func(feature string) bool { return !offload.Covers(feature) })
		if len(covered) == 0 {
			return nil, errors.Errorf("this kernel has no offload %s: use a short name such as tx, or the kernel's own, such as tx-checksum-ip-generic", offload)
		}
		if slices.ContainsFunc(covered, func(feature string) bool { return actual[feature].Active }) != wanted[offload] {
			wrong = append(wrong, offload)
		}
	}
	return wrong, nil
}

func (offloads) recorded(ledger *Ledger, link string) bool { return ledger.Offloads[link] != nil }

func (offloads) read(r *Router, _ *snapshot, _ netlink.Link, l *Link) {
	actual, _ := features(l.Name, nil) // the change that follows reports the same error
	l.Offloads = map[profile.Offload]bool{}
	for feature := range r.ledger.Offloads[l.Name] {
		l.Offloads[profile.Offload(feature)] = actual[feature].Active
	}
}

func (offloads) differs(_ *Router, _ *snapshot, _ netlink.Link, l Link) (string, error) {
	if len(l.Offloads) == 0 {
		return "", nil
	}
	actual, err := features(l.Name, nil)
	if err != nil {
		return "", err
	}
	wrong, err := wrongOffloads(l.Offloads, actual)
	if len(wrong) == 0 {
		return "", err
	}
	return "its offload " + string(wrong[0]) + " is " + onOrOff(!l.Offloads[wrong[0]]), nil
}

func (offloads) ensure(r *Router, _ *snapshot, _ netlink.Link, l Link) error {
	actual, err := features(l.Name, nil)
	if err != nil {
		return err
	}
	changes := map[string]bool{}
	former := r.ledger.Offloads[l.Name]
	for feature, state := range actual {
		for offload, on := range l.Offloads {
			if offload.Covers(feature) && state.Available && state.Requested != on {
				changes[feature] = on
				keepFirst(&former, feature, state.Requested)
				keepFirst(&r.ledger.Offloads, l.Name, former)
			}
		}
	}
	if actual, err = features(l.Name, changes); err != nil {
		return err
	}
	wrong, err := wrongOffloads(l.Offloads, actual)
	if len(wrong) > 0 {
		return errors.Errorf("its offload %s stays %s, since it is fixed on this link or depends on another: remove it", wrong[0], onOrOff(!l.Offloads[wrong[0]]))
	}
	return err
}

func (offloads) release(r *Router, _ *snapshot, link netlink.Link, l Link) error {
	name := link.Attrs().Name
	released := maps.Clone(r.ledger.Offloads[name])
	for offload := range l.Offloads {
		maps.DeleteFunc(released, func(feature string, _ bool) bool { return offload.Covers(feature) })
	}
	if len(released) == 0 {
		return nil
	}
	if _, err := features(name, released); err != nil {
		return err
	}
	for feature := range released {
		delete(r.ledger.Offloads[name], feature)
	}
	if len(r.ledger.Offloads[name]) == 0 {
		delete(r.ledger.Offloads, name)
	}
	return nil
}
