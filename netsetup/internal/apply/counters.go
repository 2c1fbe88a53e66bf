//go:build linux

package apply

import (
	"maps"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/apply/state"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
)

// A rule's counter in the kernel goes with its chain, which an edit of any rule in the list replaces. So the state
// carries what such counters had reached, for as long as their rules stay.

// carry takes the counts of the chains that the firewall has just replaced.
func (n *Namespace) carry(retired chains.Counts) {
	if n.counted == nil {
		return
	}
	carried := map[string]state.Count{}
	maps.Copy(carried, n.state.Counters)
	for origin, id := range n.counted.counterIDs {
		if count := retired[chains.Comment(origin)]; count.Packets > 0 {
			carried[id] = state.Count{Packets: carried[id].Packets + count.Packets, Bytes: carried[id].Bytes + count.Bytes}
		}
	}
	n.state.Counters = carried
}

// carriedInto leaves out the counts of the rules that a version lacks.
func (n *Namespace) carriedInto(w *wanted) map[string]state.Count {
	kept := map[string]state.Count{}
	for _, id := range w.counterIDs {
		if count, ok := n.state.Counters[id]; ok {
			kept[id] = count
		}
	}
	return kept
}

func (n *Namespace) counter(w *wanted, c firewall.Counter) podstatus.Counter {
	carried := n.state.Counters[w.counterIDs[c.Rule]]
	return podstatus.Counter{Rule: c.Rule.Name, Source: c.Rule.Source, Path: c.Rule.Path, Packets: c.Packets + carried.Packets, Bytes: c.Bytes + carried.Bytes}
}
