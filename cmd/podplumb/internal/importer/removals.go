package importer

import (
	"regexp"
	"slices"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// removal is a command of ip that was left out, and that stops traffic by taking a route or a link away.
type removal struct {
	at remark.Place
	// A later route to the same place, or bringing the link up, makes up for it. Both are zero if nothing does.
	route profile.Address
	link  profile.Interface
}

var podLink = regexp.MustCompile(`^((eth|net)\d+|\$uplink)$`)

// noteRemoval records a command that was left out, if it is a removal.
func (p *pod) noteRemoval(c ipCommand, at remark.Place) {
	removes := c.verb == "delete" || c.verb == "flush"
	switch {
	case c.object == "route" && removes:
		p.routesUncertain = true
		r, _ := p.readRoute(c) // what can be read will do
		otherTable := slices.Contains(c.words, "table") && !slices.Contains(c.words, "main") && !slices.Contains(c.words, "all")
		if !otherTable && !slices.Contains(c.words, "cache") && (!r.Type.Stops() || c.verb == "flush") {
			p.removals = append(p.removals, removal{at: at, route: r.To})
		}
	case c.object == "link" && c.verb == "set" && slices.Contains(c.words, "down"):
		names := slices.DeleteFunc(slices.Clone(c.words), func(word string) bool { return word == "dev" })
		p.removals = append(p.removals, removal{at: at, link: profile.Interface(names[0])})
	case (c.object == "link" || c.object == "address") && removes && slices.ContainsFunc(c.words, podLink.MatchString):
		p.removals = append(p.removals, removal{at: at})
	}
}

// accountForRemovals counts each removal that nothing makes up for as a lost deny.
func (p *pod) accountForRemovals() {
	routed := map[profile.Address]bool{}
	for _, r := range p.spec.Routes {
		routed[r.To] = routed[r.To] || keyOf(r).table == profile.MainTable && !r.Optional && r.Metric == 0
	}
	for _, c := range p.removals {
		if !routed[c.route] {
			p.log.LoseDeny(c.at)
		}
	}
}
