package importer

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/packets"
)

var iptablesProgram = regexp.MustCompile(`^ip(6?)tables(?:-legacy|-nft)?(-restore|-save)?$`)

// Run implements shell.Host.
func (p *pod) Run(c shell.Command) (shell.Status, bool) {
	if m := iptablesProgram.FindStringSubmatch(c.Args[0]); m != nil {
		family := packets.IPv4
		if m[1] != "" {
			family = packets.IPv6
		}
		return p.iptablesProgram(family, m[2], c), true
	}
	if slices.Contains([]string{"mkdir", "mknod", "chmod"}, c.Args[0]) && slices.ContainsFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "/dev/net") }) {
		p.tunAt = append(p.tunAt, c.At)
		return shell.Succeeded, true
	}
	run := map[string]func(shell.Command) error{"sysctl": p.sysctl, "ip": p.ip, "route": p.route, "ipset": p.ipset}[c.Args[0]]
	if run == nil {
		return shell.Undecided, false
	}
	return p.attempt(c, run), true
}

var (
	// errOnlyLooks is the error of a command that has nothing to carry over.
	errOnlyLooks = errors.New("it changes nothing")
	errNotFound  = errors.New("it finds nothing")
)

// attempt carries a command over, or says why not.
func (p *pod) attempt(c shell.Command, run func(shell.Command) error) shell.Status {
	var err error
	if onlyLooks(c.Args) {
		err = errOnlyLooks
	} else if why := p.obstacle(c); why != "" {
		err = errors.New(why)
	} else {
		err = run(c)
	}
	switch {
	case errors.Is(err, errNotFound):
		return shell.Failed
	case errors.Is(err, errOnlyLooks):
		p.log.Add(remark.Unneeded, c.At, "%v", err)
		if len(c.Args) > 3 { // it asks about one thing, which may be missing
			return shell.Undecided
		}
	case err != nil:
		p.log.Add(remark.LeftOut, c.At, "%v", err)
	}
	return shell.Succeeded
}

// obstacle says why a command cannot be carried over, whatever it does.
func (p *pod) obstacle(c shell.Command) string {
	if what := shell.FirstUnknown(c.Args...); what != "" {
		return cmp.Or(c.Doubt, notKnown(what))
	}
	if p.isGuarded(c) {
		return ""
	}
	return c.Doubt
}

var plainVariable = regexp.MustCompile(`^\$[A-Za-z_]\w*$`)

func notKnown(what string) string {
	if plainVariable.MatchString(what) {
		return what + " has no value here: give it one with --set " + what[1:] + "=VALUE"
	}
	return what + " is known only when the script runs"
}

// isGuarded reports whether a command's one condition only asks if its work is done already, and says so.
func (p *pod) isGuarded(c shell.Command) bool {
	asks := strings.Fields(c.Condition)
	var guarded bool
	switch program := c.Args[0]; {
	case len(asks) < 2:
	case program == "sysctl" || strings.HasPrefix(program, "/proc/sys/"):
		key, _, _ := strings.Cut(c.Args[len(c.Args)-1], "=")
		guarded = strings.Contains(strings.ReplaceAll(c.Condition, "/", "."), strings.ReplaceAll(key, "/", "."))
	case program == "ip":
		does, asked := parseIP(c.Args[1:]), parseIP(asks[1:])
		guarded = c.Unless && path.Base(asks[0]) == "ip" && does.verb == "add" &&
			(does.object == asked.object || does.object == "tuntap" && asked.object == "link")
	default:
		guarded = c.Unless && iptablesProgram.MatchString(program) && iptablesProgram.MatchString(path.Base(asks[0]))
	}
	if guarded {
		p.log.Add(remark.Differs, c.At, "`%s` is taken to ask only whether this is done already", c.Condition)
	}
	return guarded
}
