package annotation

import (
	"encoding"
	"strings"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func (r *reader) routes(value string) {
	for line, text := range lines(value) {
		if route, ok := r.route(line, text); ok {
			r.note("routes", len(r.spec.Routes), line)
			r.spec.Routes = append(r.spec.Routes, route)
		}
	}
}

// route reads [TYPE] DESTINATION [via IP] [dev NAME] [optional].
func (r *reader) route(line int, text string) (route profile.Route, ok bool) {
	fields := strings.Fields(text)
	if len(fields) > 1 && keyword(fields[1]) != "via" && new(profile.RouteType).UnmarshalText([]byte(fields[0])) == nil {
		route.Type = profile.RouteType(keyword(fields[0]))
		fields = fields[1:]
	}
	to := fields[0]
	rest := fields[1:]
	// The options come in pairs, so this is not the name of a link.
	if len(rest)%2 == 1 && keyword(rest[len(rest)-1]) == "optional" {
		route.Optional = true
		rest = rest[:len(rest)-1]
	}
	options := map[string]encoding.TextUnmarshaler{"via": &route.Via, "dev": &route.Dev}
	for ; len(rest) > 0; rest = rest[2:] {
		option := options[keyword(rest[0])]
		if option == nil || len(rest) < 2 {
			r.fail(line, "%q is not a route: write CIDR via IP [dev NAME] [optional], one a line; a profile's routes take a table and a metric", text)
			return route, false
		}
		delete(options, keyword(rest[0]))
		if !r.parse(line, rest[1], option) {
			return route, false
		}
	}
	if via := route.Via.Prefix.Addr(); keyword(to) == "default" && via.Is4() {
		to = "0.0.0.0/0"
	} else if keyword(to) == "default" && via.Is6() {
		to = "::/0"
	}
	ok = r.parse(line, to, &route.To)
	return route, ok
}
