package lint

import (
	"fmt"
	"slices"
	"sync"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var openTCP = sync.OnceValue(func() []matchset.Box {
	return boxesOfEach(profile.Conditions{Proto: []profile.Protocol{profile.TCP}, State: []profile.State{profile.StateEstablished}})
})

// owners warns of an egress filter that passes TCP by its owner and denies the
// rest: what a socket still has to send when it is closed has no owner.
func (l *linter) owners(filter *profile.Filter) {
	if filter == nil {
		return
	}
	first := -1
	for i, r := range filter.Rules {
		switch {
		case !meets(r.Match, openTCP()):
		case r.Action == profile.Accept && hasOwner(&r.Conditions):
			if first < 0 {
				first = i
			}
		case r.Action == profile.Accept && !r.ByName() && slices.Contains(r.State, profile.StateEstablished):
			return
		case denies(r.Action) && hasOwner(r.Not):
			l.warnOwnerless(i)
			return
		}
	}
	if first >= 0 && denies(filter.Default) {
		l.warnOwnerless(first)
	}
}

func hasOwner(c *profile.Conditions) bool { return c != nil && len(c.UID)+len(c.GID) > 0 }

func (l *linter) warnOwnerless(rule int) {
	l.warn(fmt.Sprintf("spec.filter.egress.rules[%d]", rule), "passes TCP by its owner, but a socket that the app has closed has none, and so loses "+
		"what it still had to send: add the rule {action: accept, proto: [tcp], state: [established]} ahead of this one")
}
