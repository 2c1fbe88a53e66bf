package importer

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/lang/matchset"
)

var iptablesProgram = regexp.MustCompile(`^ip(6?)tables(-legacy|-nft)?(-restore|-save)?$`)

// Run implements shell.Host.
func (p *pod) Run(c shell.Command) (shell.Status, bool) {
	if m := iptablesProgram.FindStringSubmatch(c.Args[0]); m != nil {
		family := matchset.IPv4
		if m[1] != "" {
			family = matchset.IPv6
		}
		return p.iptablesProgram(family, m[2], m[3], c), true
	}
	if slices.Contains([]string{"mkdir", "mknod", "chmod"}, c.Args[0]) && slices.ContainsFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "/dev/net") }) {
		p.tunAt = append(p.tunAt, c.At)
		return shell.Succeeded, true
	}
	run := map[string]func(shell.Command) error{
		"sysctl": p.sysctl, "ip": p.ip, "route": p.route, "ipset": p.ipset, "tc": p.tc, "ethtool": p.ethtool, "arping": p.arping,
	}[c.Args[0]]
	if run == nil {
		return shell.Undecided, false
	}
	return p.tryImport(c, run), true
}

var (
	// errReadOnly is the error of a command that has nothing to carry over.
	errReadOnly = errors.New("it changes nothing")
	// errFails is that of a command that would fail, and has its remark.
	errFails = errors.New("it fails")
)

// Wait implements shell.Host.
func (p *pod) Wait(at remark.Place) { p.cleanup.Wait(at) }

// tryImport carries a command over, or says why not.
func (p *pod) tryImport(c shell.Command, run func(shell.Command) error) shell.Status {
	var err error
	if isReadOnly(c.Args) || isLinkQuery(c.Args) {
		err = errReadOnly
	} else if why := p.skipReason(&c); why != "" {
		err = errors.New(why)
	} else {
		err = run(c)
	}
	switch {
	case errors.Is(err, errFails):
		return shell.Failed
	case errors.Is(err, errReadOnly):
		p.log.Add(remark.Unneeded, c.At, "%v", err)
		if !listsAll(c.Args) {
			return shell.Undecided
		}
	case err != nil:
		p.leaveOut(c, err)
	}
	return shell.Succeeded
}

// listsAll reports whether a command that only looks cannot fail, since it asks about no one thing that may be missing.
func listsAll(args []string) bool {
	return args[0] == "route" || args[0] == "ip" && len(parseIP(args[1:]).words) == 0 && shell.FirstUnknown(args...) == ""
}

// leaveOut reports a command that is not carried over, and whether a deny may be lost with it.
func (p *pod) leaveOut(c shell.Command, why error) {
	p.log.Add(remark.LeftOut, c.At, "%v", why)
	deletes := c.Args[0] == "ip" && parseIP(c.Args[1:]).verb == "delete"
	if !deletes && shell.MayDeny(c.Args...) || c.Stdin != nil && shell.MayDeny(c.Stdin.Body) {
		p.log.LoseDeny(c.At)
	}
	switch c.Args[0] {
	case "ipset":
		p.tables.SkipSetCommand(c.Args[1:], c.At)
	case "ip":
		p.noteRemoval(parseIP(c.Args[1:]), c.At)
	case "route":
		p.noteRemoval(parseRoute(c.Args[1:]), c.At)
	}
}

// skipReason says why a command cannot be carried over, whatever it does.
func (p *pod) skipReason(c *shell.Command) string {
	if what := shell.FirstUnknown(c.Args...); what != "" {
		return cmp.Or(c.Doubt, notKnown(what))
	}
	if p.isGuarded(c) {
		return ""
	}
	return c.Doubt
}

var (
	plainVariable = regexp.MustCompile(`^\$[A-Za-z_]\w*$`)
	argument      = regexp.MustCompile(`^\$[1-9@]$`)
)

func notKnown(what string) string {
	if plainVariable.MatchString(what) {
		return what + " has no value here: give it one with --set " + what[1:] + "=VALUE"
	}
	if argument.MatchString(what) {
		return what + " has no value here: give the script's arguments after --"
	}
	return what + " is known only when the script runs"
}
