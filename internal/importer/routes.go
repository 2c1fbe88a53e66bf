package importer

import (
	"cmp"
	"encoding"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/iptables"
	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/packets"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ipCommand is a command line of ip, with its abbreviations written out.
type ipCommand struct {
	object, verb string
	words        []string
	ipv6         bool
	// strange is an option of ip's own that changes what the command does.
	strange string
}

func parseIP(args []string) (c ipCommand) {
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		if c.ipv6 = c.ipv6 || args[0] == "-6"; !slices.Contains(strings.Fields("-4 -6 -o -d -s -br -brief -j -c -details -oneline -V"), args[0]) {
			c.strange = args[0]
		}
	}
	// ip takes the first of its words that starts like the one given.
	complete := func(i int, words string) string {
		for word := range strings.FieldsSeq(words) {
			if i < len(args) && strings.HasPrefix(word, args[i]) {
				return word
			}
		}
		return strings.Join(args[min(i, len(args)):min(i+1, len(args))], "")
	}
	c.object = complete(0, "address route rule neighbour link tunnel tuntap")
	verbs := "add change replace append delete list show get flush"
	if c.object == "link" {
		verbs = "set " + verbs
	}
	c.verb, c.words = complete(1, verbs), args[min(2, len(args)):]
	return c
}

// onlyLooks reports whether a command of ip, route or sysctl changes nothing.
func onlyLooks(args []string) bool {
	switch args[0] {
	case "ip":
		c := parseIP(args[1:])
		return c.strange == "" && slices.Contains([]string{"", "list", "show", "get", "ls", "lst"}, c.verb)
	case "route":
		return !slices.ContainsFunc(args, func(word string) bool { return word == "add" || strings.HasPrefix(word, "del") })
	case "sysctl":
		return !slices.ContainsFunc(args[1:], func(word string) bool {
			return strings.Contains(word, "=") || word == "--system" || word == "--load" || shell.FirstUnknown(word) != "" ||
				strings.HasPrefix(word, "-") && strings.ContainsAny(word, "pfw")
		})
	}
	return false
}

func (p *pod) ip(command shell.Command) error {
	c := parseIP(command.Args[1:])
	adds := c.verb == "add" || c.verb == "replace" || c.verb == "append" || c.verb == "change"
	family := packets.IPv4
	if c.ipv6 || slices.ContainsFunc(c.words, func(word string) bool { return strings.Count(word, ":") > 1 }) {
		family = packets.IPv6
	}
	switch {
	case c.strange != "":
		return errors.Errorf("ip's option %s is not followed", c.strange)
	case c.object == "route" && adds:
		return p.addRoute(c.words, family, command.At)
	case c.object == "rule" && adds:
		return p.addRouteRule(c.words, family)
	case c.object == "address" && adds:
		return p.addAddress(c.words)
	case c.object == "link" && c.verb == "set":
		return p.setLink(c.words, command.At)
	case (c.object == "link" || c.object == "tunnel" || c.object == "tuntap") && c.verb == "add":
		return p.addLink(c.words)
	case (c.verb == "delete" || c.verb == "flush") && slices.Contains([]string{"route", "rule", "address", "link"}, c.object):
		return errors.New("a profile only adds; its routes go ahead of those that are there")
	}
	return errors.Errorf("a profile has nothing like ip %s", c.object)
}

// parser reads the value of one of a command's keywords.
type parser func(string) error

// keywords reads words such as "via 10.0.0.1 dev eth0". A word that is no keyword is the value of the keyword first.
// A keyword with a nil parser stands alone, and changes nothing that a profile holds.
func keywords(words []string, first string, parsers map[string]parser) error {
	for len(words) > 0 {
		parse, known := parsers[words[0]]
		switch {
		case known && parse == nil:
			words = words[1:]
			continue
		case known && len(words) > 1:
			words = words[1:]
		case known || first == "":
			return errors.Errorf("a profile has nothing like %q here", words[0])
		default:
			parse, first = parsers[first], ""
		}
		if err := parse(words[0]); err != nil {
			return err
		}
		words = words[1:]
	}
	return nil
}

func ignore(string) error { return nil }

func text(into encoding.TextUnmarshaler) parser {
	return func(word string) error { return into.UnmarshalText([]byte(word)) }
}

func address(into *profile.Address, family packets.Family) parser {
	return func(word string) (err error) {
		*into, err = iptables.Address(word, family)
		return err
	}
}

func number[N uint16 | uint32](into *N) parser {
	return func(word string) error {
		n, err := strconv.ParseUint(word, 0, 32)
		if *into = N(n); err != nil || uint64(*into) != n {
			return errors.Errorf("%q is not a number that fits here", word)
		}
		return nil
	}
}

func (p *pod) table(into *profile.Table) parser {
	return func(word string) error {
		if word == "default" {
			word = "253"
		}
		return into.UnmarshalText([]byte(cmp.Or(p.tableNames[word], word)))
	}
}

func (p *pod) addRoute(words []string, family packets.Family, at remark.Place) error {
	if len(words) > 0 && slices.Contains([]string{"blackhole", "unreachable", "prohibit", "throw", "local"}, words[0]) {
		return errors.Errorf("a profile has no %s route; to stop traffic, give it a filter", words[0])
	}
	r := profile.Route{Onlink: slices.Contains(words, "onlink")}
	if err := keywords(words, "to", map[string]parser{
		"to": address(&r.To, family), "via": address(&r.Via, family), "src": address(&r.Src, family), "dev": text(&r.Dev), "oif": text(&r.Dev),
		"table": p.table(&r.Table), "metric": number(&r.Metric), "priority": number(&r.Metric),
		"proto": ignore, "scope": ignore, "onlink": nil, "unicast": nil,
	}); err != nil {
		return err
	}
	if err := mistakeIn(profile.Spec{Routes: []profile.Route{r}}); err != nil {
		return err
	}
	if i := slices.IndexFunc(p.spec.Routes, func(other profile.Route) bool {
		return other.To == r.To && cmp.Or(other.Table, profile.MainTable) == cmp.Or(r.Table, profile.MainTable) && other.Metric == r.Metric
	}); i >= 0 {
		if p.spec.Routes[i] != r {
			p.log.Add(remark.Differs, at, "it takes the place of the earlier route to %s", r.To)
		}
		p.spec.Routes = slices.Delete(p.spec.Routes, i, i+1)
	}
	p.spec.Routes = append(p.spec.Routes, r)
	return nil
}

// route follows the older program of that name.
func (p *pod) route(c shell.Command) error {
	i := slices.Index(c.Args, "add")
	if i < 0 {
		return errors.New("a profile only adds; its routes go ahead of those that are there")
	}
	var words []string
	family := packets.IPv4
	if slices.Contains(c.Args, "-6") || slices.Contains(c.Args, "inet6") {
		family = packets.IPv6
	}
	for rest := c.Args[i+1:]; len(rest) > 0; rest = rest[1:] {
		switch word := rest[0]; {
		case word == "-net" || word == "-host":
		case word == "gw" || word == "gateway":
			words = append(words, "via")
		case word == "netmask" && len(rest) > 1 && len(words) > 0:
			words[0], rest = words[0]+"/"+rest[1], rest[1:]
		case len(rest) == 1 && len(words)%2 == 1 && word != "reject": // dev may be left out at the end
			words = append(words, "dev", word)
		default:
			words = append(words, word)
		}
	}
	return p.addRoute(words, family, c.At)
}

func (p *pod) addRouteRule(words []string, family packets.Family) error {
	// Left to the kernel, a rule goes ahead of all that are there.
	r := profile.RouteRule{Table: profile.MainTable, Priority: p.rulePriority[family] - 1}
	var from, to profile.Address
	if err := keywords(words, "", map[string]parser{
		"from": address(&from, family), "to": address(&to, family), "iif": text(&r.In), "dev": text(&r.In), "oif": text(&r.Out),
		"fwmark": text(&r.Mark), "lookup": p.table(&r.Table), "table": p.table(&r.Table),
		"priority": number(&r.Priority), "prio": number(&r.Priority), "preference": number(&r.Priority), "pref": number(&r.Priority),
	}); err != nil {
		return err
	}
	if !to.IsZero() {
		r.To = []profile.Address{to}
	}
	// ip adds a rule in one family, which only an address can say.
	if from = cmp.Or(from, family.Everywhere()); from != family.Everywhere() || !to.Prefix.IsValid() {
		r.From = []profile.Address{from}
	}
	if r.Priority == 0 {
		return errors.New("a profile's route rules come after the kernel's own at priority 0")
	}
	if err := mistakeIn(profile.Spec{RouteRules: []profile.RouteRule{r}}); err != nil {
		return err
	}
	p.spec.RouteRules, p.rulePriority[family] = append(p.spec.RouteRules, r), min(p.rulePriority[family], r.Priority)
	return nil
}
