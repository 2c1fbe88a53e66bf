package importer

import (
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file follows the programs besides ip that set up a link.

func isLinkQuery(args []string) bool {
	switch args[0] {
	case "tc":
		return slices.ContainsFunc(args, func(word string) bool { return word == "show" || word == "list" || word == "ls" })
	case "ethtool":
		return len(args) == 2 || len(args) == 3 && slices.Contains([]string{"-k", "--show-features", "--show-offload", "-i", "-S"}, args[1])
	}
	return false
}

var errOnlySimpleShapes = errors.New("of tc, only a root qdisc of type tbf or netem is followed: write other limits as a link's shape")

// tc follows a rate or a delay for all that leaves by a link.
func (p *pod) tc(c shell.Command) error {
	if len(c.Args) < 3 || c.Args[1] != "qdisc" || !slices.Contains(c.Args, "root") {
		return errOnlySimpleShapes
	}
	var name profile.Interface
	var shape profile.Shape
	words := slices.Clone(c.Args[3:])
	if i := slices.Index(words, "delay"); i >= 0 && i+2 < len(words) && shape.Jitter.UnmarshalText([]byte(words[i+2])) == nil {
		words = slices.Delete(words, i+2, i+3)
	}
	if err := keywords(words, "", map[string]parser{
		"dev": text(&name), "root": nil, "handle": ignore, "tbf": nil, "netem": nil, "rate": text(&shape.Rate), "delay": text(&shape.Delay),
		"burst": ignore, "latency": ignore, "limit": ignore,
	}); err != nil {
		return errors.Wrap(err, "of tc, only the rate and the delay of tbf and netem are followed")
	}
	switch verb := c.Args[2]; {
	case strings.HasPrefix(verb, "del") && !slices.ContainsFunc(p.spec.Links, func(l profile.Link) bool { return l.Name == name && l.Shape != nil }):
		p.log.Add(remark.Unneeded, c.At, "a new pod's link has no shape")
		return errFails
	case verb != "add" && verb != "replace" && verb != "change":
		return errOnlySimpleShapes
	case shape.Rate != 0:
		p.log.Add(remark.Differs, c.At, "a profile picks the burst and the queue's length itself")
	}
	return p.changeLink(name, func(l *profile.Link) { l.Shape = &shape })
}

func (p *pod) ethtool(c shell.Command) error {
	if len(c.Args) < 5 || len(c.Args)%2 == 0 || !slices.Contains([]string{"-K", "--features", "--offload"}, c.Args[1]) {
		return errors.New("of ethtool, only -K is followed")
	}
	var name profile.Interface
	if err := text(&name)(c.Args[2]); err != nil {
		return err
	}
	offloads := map[profile.Offload]bool{}
	for pair := range slices.Chunk(c.Args[3:], 2) {
		var offload profile.Offload
		if err := text(&offload)(pair[0]); err != nil {
			return err
		}
		if pair[1] != "on" && pair[1] != "off" {
			return errors.Errorf("ethtool would refuse it: %q is neither on nor off", pair[1])
		}
		offloads[offload] = pair[1] == "on"
	}
	return p.changeLink(name, func(l *profile.Link) {
		all := map[profile.Offload]bool{}
		maps.Copy(all, l.Offloads)
		maps.Copy(all, offloads)
		l.Offloads = all
	})
}

// arping follows the announcement of an address that the script has added.
func (p *pod) arping(c shell.Command) error {
	if !slices.Contains(c.Args, "-U") && !slices.Contains(c.Args, "-A") {
		return errors.New("of arping, only -U and -A are followed")
	}
	for _, link := range p.spec.Links {
		if slices.ContainsFunc(link.Addresses, func(a profile.LinkAddress) bool { return slices.Contains(c.Args, a.Prefix.Addr().String()) }) {
			return p.changeLink(link.Name, func(l *profile.Link) { l.Announce = true })
		}
	}
	return errors.New("a profile announces only the addresses that it adds")
}
