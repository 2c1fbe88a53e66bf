package ruleset

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	// QueueNumber is that of the netfilter queue in which DNS packets wait for the agent.
	QueueNumber = 15753
	// OwnAnswerMark is on the answers that the agent makes itself.
	OwnAnswerMark = 0x51000000
)

// Hosts are the names of one rule.
type Hosts struct {
	// ID depends on nothing but the other fields.
	ID    string
	Names []profile.Host
	// Private lets a wildcard give a private address, since the rule has addresses of its own that bound it.
	Private bool
}

// NewHosts gives the Hosts of some names, in any order.
func NewHosts(names []profile.Host, private bool) *Hosts {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return &Hosts{ID: ID(fmt.Append(nil, names, private)), Names: names, Private: private}
}

// Admits reports whether an answer which gives addr for a name opens that address.
func (h *Hosts) Admits(name string, addr netip.Addr) bool {
	if !Learnable(addr) {
		return false
	}
	_, exact := slices.BinarySearch(h.Names, profile.Host(name))
	if exact && !profile.Host(name).IsWildcard() {
		return true
	}
	return (h.Private || !IsPrivate(addr)) && slices.ContainsFunc(h.Names, func(host profile.Host) bool { return host.IsWildcard() && host.Covers(name) })
}

// HostSet is a set in the kernel, whose members the agent keeps.
type HostSet struct {
	*Hosts
	Family Family
	// Known marks the set that admits only open connections, and has an address for as long as one uses it. The other
	// set of a rule admits new connections too, and has only the addresses that are fresh.
	Known bool
}

// Name has 21 characters. Like a chain, a set is named after what it is for, so an edit fills new sets beside the old.
func (s HostSet) Name() string {
	role := "fresh"
	if s.Known {
		role = "known"
	}
	return fmt.Sprintf("%s%d-%s", role, s.Family, s.ID)
}

// HostSets lists the sets that the rules test, once each.
func (r *Ruleset) HostSets() []HostSet {
	if !r.has(Answers) {
		return nil
	}
	var sets []HostSet
	seen := map[string]bool{}
	for _, section := range r.Sections {
		for _, rule := range section.Rules() {
			for _, test := range rule.Tests {
				if test.Set != nil && !seen[test.Set.Name()] {
					seen[test.Set.Name()] = true
					sets = append(sets, *test.Set)
				}
			}
		}
	}
	return sets
}

// Queues reports whether some DNS packets wait for the agent.
func (r *Ruleset) Queues() bool { return r.has(Answers) || r.has(Queries) }

func (r *Ruleset) has(stage Stage) bool {
	return slices.ContainsFunc(r.Sections, func(s Section) bool { return s.Stage == stage })
}
