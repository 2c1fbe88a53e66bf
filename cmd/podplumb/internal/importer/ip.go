package importer

import (
	"encoding"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/iptables"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ipCommand is a command line of ip, with its abbreviations written out.
type ipCommand struct {
	object, verb string
	words        []string
	ipv6         bool
	// unsupportedOption is an option of ip's own that changes what the command does.
	unsupportedOption string
}

func parseIP(args []string) (c ipCommand) {
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[1:] {
		c.ipv6 = c.ipv6 || args[0] == "-6"
		if !slices.Contains(strings.Fields("-4 -6 -o -d -s -br -brief -j -c -details -oneline -V"), args[0]) {
			c.unsupportedOption = args[0]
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
	c.verb = complete(1, verbs)
	c.words = args[min(2, len(args)):]
	return c
}

// isReadOnly reports whether a command of ip, route or sysctl changes nothing.
func isReadOnly(args []string) bool {
	switch args[0] {
	case "ip":
		c := parseIP(args[1:])
		return c.unsupportedOption == "" && slices.Contains([]string{"", "list", "show", "get", "ls", "lst"}, c.verb) &&
			c.object != "monitor" && shell.FirstUnknown(c.object) == ""
	case "route":
		return !slices.ContainsFunc(args, func(word string) bool {
			return word == "add" || word == "flush" || strings.HasPrefix(word, "del") || shell.FirstUnknown(word) != ""
		})
	case "sysctl":
		return !slices.ContainsFunc(args[1:], func(word string) bool {
			return strings.Contains(word, "=") || word == "--system" || word == "--load" || shell.FirstUnknown(word) != "" ||
				strings.HasPrefix(word, "-") && strings.ContainsAny(word, "pfw")
		})
	}
	return false
}

func (c ipCommand) family() matchset.Family {
	if c.ipv6 || slices.ContainsFunc(c.words, func(word string) bool { return strings.Count(word, ":") > 1 }) {
		return matchset.IPv6
	}
	return matchset.IPv4
}

var errOnlyAdds = errors.New("a profile only adds; its routes go ahead of those that are there")

func (p *pod) ip(command shell.Command) error { return p.followIP(parseIP(command.Args[1:]), command) }

// route follows the older program of that name.
func (p *pod) route(command shell.Command) error {
	return p.followIP(parseRoute(command.Args[1:]), command)
}

func (p *pod) followIP(c ipCommand, command shell.Command) error {
	adds := c.verb == "add" || c.verb == "replace" || c.verb == "append" || c.verb == "change"
	switch {
	case c.unsupportedOption != "":
		return errors.Errorf("ip's option %s is not followed", c.unsupportedOption)
	case c.object == "route" && adds:
		return p.addRoute(c, command)
	case c.object == "route" && c.verb == "delete":
		return p.deleteRoute(c, command.At)
	case c.object == "rule" && adds:
		return p.addRouteRule(c.words, c.family())
	case c.object == "rule" && c.verb == "delete":
		return p.deleteRouteRule(c, command.At)
	case c.object == "address" && adds:
		return p.addAddress(c.words)
	case c.object == "link" && c.verb == "set":
		return p.setLink(c.words, command.At)
	case (c.object == "link" || c.object == "tunnel" || c.object == "tuntap") && c.verb == "add":
		return p.addLink(c.words, command.At)
	case (c.verb == "delete" || c.verb == "flush") && slices.Contains([]string{"route", "rule", "address", "link"}, c.object):
		return errOnlyAdds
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
			parse = parsers[first]
			first = ""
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

func address(into *profile.Address, family matchset.Family) parser {
	return func(word string) (err error) {
		*into, err = iptables.Address(word, family)
		return err
	}
}

func number[N uint8 | uint16 | uint32](into *N) parser {
	return func(word string) error {
		n, err := strconv.ParseUint(word, 0, 32)
		*into = N(n)
		if err != nil || uint64(*into) != n {
			return errors.Errorf("%q is not a number that fits here", word)
		}
		return nil
	}
}
