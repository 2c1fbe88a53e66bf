package importer

import (
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/sysctlkey"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func (p *pod) sysctl(c shell.Command) error {
	var loads bool
	var words []string
	for _, arg := range c.Args[1:] {
		short := len(arg) > 1 && arg[0] == '-' && arg[1] != '-'
		switch {
		case arg == "--system":
			loads, words = true, append(words, p.sysctlFiles()...)
		case short || strings.HasPrefix(arg, "--"):
			loads = loads || arg == "--load" || short && strings.ContainsAny(arg, "pf")
			c.Tolerated = c.Tolerated || arg == "--ignore" || short && strings.Contains(arg, "e")
		default:
			words = append(words, arg)
		}
	}
	if loads && len(words) == 0 {
		words = []string{"/etc/sysctl.conf"}
	}
	for _, word := range words {
		if !loads {
			p.setSysctl(word, c.Tolerated, c.At)
			continue
		}
		switch file, known := p.script.File(word); {
		case known:
			p.sysctlFile(file, c.Tolerated)
		case word == "/dev/stdin" && c.Stdin != nil && c.Stdin.Line != nil:
			p.sysctlFile(*c.Stdin, c.Tolerated)
		default:
			p.log.Add(remark.LeftOut, c.At, "it loads %s, which is not in the input: give that to -f", word)
		}
	}
	return nil
}

func (p *pod) sysctlFiles() []string {
	var names []string
	for _, name := range p.script.Written() {
		if name == "/etc/sysctl.conf" || path.Dir(name) == "/etc/sysctl.d" {
			names = append(names, name)
		}
	}
	if len(names) > 0 && names[0] == "/etc/sysctl.conf" { // which is read last
		names = append(names[1:], names[0])
	}
	return names
}

func (p *pod) sysctlFile(text shell.Text, optional bool) {
	eachLine(text, func(line string, at remark.Place) {
		if setting, marked := strings.CutPrefix(line, "-"); line[0] != '#' && line[0] != ';' {
			p.setSysctl(setting, optional || marked, at)
		}
	})
}

// Write implements shell.Host.
func (p *pod) Write(c shell.Command) bool {
	name := path.Clean(c.Args[0])
	key, isSysctl := strings.CutPrefix(name, "/proc/sys/")
	switch {
	case isSysctl && c.Doubt != "" && !p.isGuarded(c):
		p.log.Add(remark.LeftOut, c.At, "%s", c.Doubt)
	case isSysctl:
		p.setSysctl(key+"="+c.Stdin.Body, c.Tolerated, c.At)
	case strings.HasPrefix(name, "/etc/iproute2/rt_tables"):
		// Scripts add a name only if it is missing, so it is there either way.
		for line := range strings.Lines(c.Stdin.Body) {
			if words := strings.Fields(line); len(words) == 2 {
				p.tableNames[words[1]] = words[0]
			}
		}
	default:
		return false
	}
	return true
}

func (p *pod) setSysctl(setting string, optional bool, at remark.Place) {
	s := profile.Sysctl{Optional: optional}
	name, value, _ := strings.Cut(setting, "=")
	err := s.Name.UnmarshalText([]byte(name))
	if err == nil {
		err = s.Value.UnmarshalText([]byte(value))
	}
	if what := shell.FirstUnknown(setting); what != "" {
		err = errors.New(notKnown(what))
	} else if err == nil {
		err = mistakeIn(profile.Spec{Sysctls: []profile.Sysctl{s}})
	}
	if err != nil {
		p.log.Add(remark.LeftOut, at, "%v", err)
		return
	}
	if earlier, repeated := p.sysctlAt[s.Name]; repeated {
		p.log.Add(remark.Unneeded, earlier, "line %d sets %s again", at.Line, s.Name)
		p.spec.Sysctls = slices.DeleteFunc(p.spec.Sysctls, func(other profile.Sysctl) bool { return other.Name == s.Name })
	}
	if sysctlkey.NodeWide(s.Name) {
		p.log.Add(remark.Differs, at, "%s is node-wide: the install must have --allow-node-sysctls %[1]s, and it is then only ever raised", s.Name)
	}
	p.sysctlAt[s.Name], p.spec.Sysctls = at, append(p.spec.Sysctls, s)
}

// nameForwarding says forwarding for the two keys that it stands for.
func (p *pod) nameForwarding() {
	families := map[profile.SysctlName]profile.Forwarding{"net.ipv4.ip_forward": profile.ForwardIPv4, "net.ipv6.conf.all.forwarding": profile.ForwardIPv6}
	p.spec.Sysctls = slices.DeleteFunc(p.spec.Sysctls, func(s profile.Sysctl) bool {
		turnsOn := families[s.Name] != "" && s.Value == "1" && !s.Optional
		if turnsOn {
			p.spec.Forwarding = append(p.spec.Forwarding, families[s.Name])
		}
		return turnsOn
	})
}

// mistakeIn gives the first reason for which a Spec is not valid.
func mistakeIn(spec profile.Spec) error {
	if mistakes := new(profile.Errors); errors.As(spec.Validate(), mistakes) {
		first := (*mistakes)[0]
		if strings.HasPrefix(first.Message, "is ") || strings.HasPrefix(first.Message, "needs ") { // it goes on from the field's name
			return errors.Errorf("%s %s", first.Path[strings.LastIndex(first.Path, ".")+1:], first.Message)
		}
		return errors.New(first.Message)
	}
	return nil
}
