package importer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (p *pod) table(into *profile.Table) parser {
	return func(word string) error {
		if word == "default" {
			word = "253"
		}
		return into.UnmarshalText([]byte(cmp.Or(p.tableNames[word], word)))
	}
}

// readRoute reads the words of a command of ip route.
func (p *pod) readRoute(c ipCommand) (profile.Route, error) {
	r := profile.Route{Onlink: slices.Contains(c.words, "onlink")}
	words := c.words
	if len(words) > 0 && words[0] == "to" {
		words = words[1:]
	}
	if len(words) > 0 && slices.Contains([]string{"throw", "broadcast", "anycast", "multicast", "nat"}, words[0]) {
		return r, errors.Errorf("a profile has no %s route", words[0])
	}
	family := c.family()
	parsers := map[string]parser{
		"to": address(&r.To, family), "via": address(&r.Via, family), "src": address(&r.Src, family), "dev": text(&r.Dev), "oif": text(&r.Dev),
		"table": p.table(&r.Table), "tab": p.table(&r.Table), "mtu": number(&r.MTU), "metric": number(&r.Metric), "priority": number(&r.Metric),
		"proto": ignore, "scope": ignore, "onlink": nil, "unicast": nil,
	}
	for _, routeType := range []profile.RouteType{profile.RouteUnreachable, profile.RouteBlackhole, profile.RouteProhibit, profile.RouteLocal} {
		if i := slices.Index(words, string(routeType)); i == 0 || i > 0 && !strings.HasPrefix(words[i-1], "tab") {
			r.Type = routeType
			parsers[string(routeType)] = nil
		}
	}
	err := keywords(words, "to", parsers)
	if r.Type != "" && r.Dev == "lo" { // as ip lists an IPv6 one
		r.Dev = ""
	}
	return r, err
}

// routeKey is what a table has only one route for.
type routeKey struct {
	to     profile.Address
	table  profile.Table
	metric uint32
}

func keyOf(r profile.Route) routeKey {
	return routeKey{r.To, cmp.Or(r.Table, profile.MainTable), r.Metric}
}

func (p *pod) addRoute(c ipCommand, command shell.Command) error {
	r, err := p.readRoute(c)
	if err != nil {
		return err
	}
	if c.verb == "append" {
		return errors.New("an appended route goes behind one to the same place, and a profile's go ahead: write add or replace, with a metric")
	}
	// With "|| true" the script does without the route if its link or gateway is missing.
	r.Optional = command.Tolerated && r.Type == ""
	if err := validate(profile.Spec{Routes: []profile.Route{r}}); err != nil {
		return err
	}
	key := keyOf(r)
	if earlier, exists := p.routeOrigins[key]; exists {
		if c.verb == "add" && !p.routesUncertain {
			p.log.Add(remark.Unneeded, command.At, "it fails: line %d has added a route to %s", earlier.at.Line, r.To)
			return errFails
		}
		if err := p.removeRoute(key, command.At); err != nil {
			return err
		}
	}
	if c.verb == "add" && r.Metric == 0 && key.table == profile.MainTable && r.To.Prefix.Bits() == 0 && !p.routesUncertain {
		p.log.Add(remark.Differs, command.At, "ip refuses it while the pod has its own default route; the profile's goes ahead of that")
	}
	p.routeOrigins[key] = origin{command.At, p.cleanup.Waits}
	p.spec.Routes = append(p.spec.Routes, r)
	return nil
}

func (p *pod) removeRoute(key routeKey, by remark.Place) error {
	earlier := p.routeOrigins[key]
	if err := p.cleanup.Check(earlier.waits); err != nil {
		return err
	}
	p.log.Add(remark.Unneeded, earlier.at, "line %d undoes it", by.Line)
	p.spec.Routes = slices.DeleteFunc(p.spec.Routes, func(r profile.Route) bool { return keyOf(r) == key })
	delete(p.routeOrigins, key)
	return nil
}

// deleteRoute follows the deletion of a route that the script has added.
func (p *pod) deleteRoute(c ipCommand, at remark.Place) error {
	r, err := p.readRoute(c)
	i := slices.IndexFunc(p.spec.Routes, func(own profile.Route) bool {
		return keyOf(own) == keyOf(r) && cmp.Or(r.Via, own.Via) == own.Via && cmp.Or(r.Dev, own.Dev) == own.Dev && cmp.Or(r.Type, own.Type) == own.Type
	})
	if err == nil && i < 0 && r.Table != 0 && r.Table != profile.MainTable && r.Table != profile.LocalTable && !p.routesUncertain {
		if _, added := p.routeOrigins[keyOf(r)]; !added {
			p.log.Add(remark.Unneeded, at, "a new pod has no such route")
			return errFails
		}
	}
	// A default route in the main table has taken the place of the pod's own, which would be back.
	if err != nil || i < 0 || r.To.Prefix.Bits() == 0 && r.Metric == 0 && keyOf(r).table == profile.MainTable {
		return errOnlyAdds
	}
	return p.removeRoute(keyOf(r), at)
}

// rankIPv6Routes gives an IPv6 route without a metric the kernel's own, if another of the script's routes
// leads to the same place. A profile would give it the best one, and so put it ahead of that.
func (p *pod) rankIPv6Routes() {
	const kernelMetric = 1024
	ranked := map[routeKey]bool{}
	for _, r := range p.spec.Routes {
		if key := keyOf(r); r.To.Prefix.Addr().Is6() && r.Metric > 0 && r.Metric < kernelMetric {
			key.metric = 0
			ranked[key] = true
		}
	}
	for i, r := range p.spec.Routes {
		if ranked[keyOf(r)] {
			p.spec.Routes[i].Metric = kernelMetric
		}
	}
}

// noteHeldRoutes tells, at the first route that it holds for, that a route does not fall through.
func (p *pod) noteHeldRoutes() {
	if i := slices.IndexFunc(p.spec.Routes, func(r profile.Route) bool { return !r.Optional && r.Type == "" }); i >= 0 {
		p.log.Add(remark.Differs, p.routeOrigins[keyOf(p.spec.Routes[i])].at,
			"while a route's link is down, its traffic now fails and takes no other route, unless you add \"optional: true\"")
	}
}

// parseRoute puts a command line of route into ip's words.
func parseRoute(args []string) ipCommand {
	c := ipCommand{object: "route", ipv6: slices.Contains(args, "-6") || slices.Contains(args, "inet6")}
	i := slices.IndexFunc(args, func(word string) bool { return word == "add" || strings.HasPrefix(word, "del") })
	switch {
	case i < 0:
		c.verb = "flush"
		return c
	case args[i] == "add":
		c.verb = "replace" // route puts it ahead of one that is there
	default:
		c.verb = "delete"
	}
	var routeType []string
	for rest := args[i+1:]; len(rest) > 0; rest = rest[1:] {
		switch word := rest[0]; {
		case word == "-net" || word == "-host":
		case word == "reject":
			routeType = []string{string(profile.RouteUnreachable)}
		case word == "gw" || word == "gateway":
			c.words = append(c.words, "via")
		case word == "netmask" && len(rest) > 1 && len(c.words) > 0:
			c.words[0] += "/" + rest[1]
			rest = rest[1:]
		case len(rest) == 1 && len(c.words)%2 == 1: // dev may be left out at the end
			c.words = append(c.words, "dev", word)
		default:
			c.words = append(c.words, word)
		}
	}
	c.words = append(routeType, c.words...)
	return c
}
