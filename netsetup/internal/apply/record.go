//go:build linux

package apply

import (
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/apply/state"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
)

// The most bytes that one change adds to the state.
const sysctlRoom, linkRoom = 1024, 128

// reserve makes sure that the changes which w asks for can be recorded in next.
func (n *Namespace) reserve(next state.State, w *wanted) error {
	if !n.store.Locked() {
		return nil
	}
	room := sysctlRoom
	for _, s := range w.sysctls {
		room += sysctlRoom + 2*len(s.Value)
	}
	for _, link := range w.routing.Links {
		room += linkRoom * (4 + 2*len(link.Addresses) + 4*len(link.Offloads))
	}
	return n.store.Reserve(next, room)
}

// applied gives the state as it is once sources are in force.
func (n *Namespace) applied(sources []payload.Encoded, known facts.Facts) state.State {
	next := n.state
	next.Sources = sources
	next.Next = nil
	next.Facts = &known
	next.WaitForLinks = n.WaitForLinks
	next.Backend = ""
	if n.firewall != nil {
		next.Backend, _ = n.firewall.Backend()
	}
	return next
}

// commit makes next the state, unless it cannot be saved.
func (n *Namespace) commit(next state.State) error {
	if n.store.Locked() {
		if err := n.store.Save(next); err != nil {
			return err
		}
	}
	n.state = next
	return nil
}

// abandon ends a failed apply. It records whatever could not be taken back, for Cleanup.
func (n *Namespace) abandon() {
	switch {
	case !n.store.Locked():
	case len(n.state.Sysctls) == 0 && n.state.Routing.Empty():
		n.store.Release()
	default:
		if err := n.save(); err != nil {
			n.Log.Warningf("after the failure: %v", err)
		}
	}
}
