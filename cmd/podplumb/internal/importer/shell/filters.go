package shell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// filter stands in for the programs that only make or pass on text. It gives false for any other.
func (s *Shell) filter(args []string, at remark.Place, in scope) (Status, bool) {
	output := At(at, "")
	switch args[0] {
	case "echo":
		output.Body = echo(args[1:])
	case "printf":
		if len(args) > 1 && strings.HasPrefix(args[1], "-v") {
			return s.printToVariable(args[1:], at, in), true
		}
		output.Body = printf(args[1:])
	case "seq":
		output.Body = seq(args[1:])
	case "tr":
		output.Body = tr(args[1:], s.takeStdin(at, in).Body)
	case "which", "command", "type", "hash":
		output.Body = lookUp(args)
	case "cat":
		output = s.cat(args[1:], at, in)
	case "grep", "egrep":
		return s.grep(args, at, in)
	case "tee":
		s.tee(args[1:], at, in)
		return Succeeded, true
	default:
		return Undecided, false
	}
	if !s.print(output, in) {
		s.log.Add(remark.Unneeded, at, "it only prints")
	}
	if args[0] != "echo" && FirstUnknown(output.Body) != "" {
		return Undecided, true
	}
	return Succeeded, true
}

var ownTool = regexp.MustCompile(`^(ip6?tables(-legacy|-nft)?(-restore|-save)?|ip|ipset|sysctl)$`)

// lookUp takes the tools that are followed to be installed.
func lookUp(args []string) string {
	names := slices.DeleteFunc(slices.Clone(args[1:]), isOption)
	if len(names) == 1 && ownTool.MatchString(names[0]) {
		return names[0] + "\n"
	}
	return Unknown("what "+args[0]+" prints") + "\n"
}

func (s *Shell) cat(names []string, at remark.Place, in scope) Text {
	if len(names) == 0 {
		names = []string{"-"}
	}
	var output buffer
	for _, name := range names {
		if name == "-" && in.stdin == nil {
			s.host.Wait(at)
		}
		part := s.read(name, at)
		if name == "-" {
			part = s.takeStdin(at, in)
		}
		if s.spend(len(part.Body), at) {
			output.write(part)
		}
	}
	return output.text(at)
}

func (s *Shell) tee(args []string, at remark.Place, in scope) {
	input := s.takeStdin(at, in)
	appending := slices.Contains(args, "-a") || slices.Contains(args, "--append")
	for _, name := range args {
		if !isOption(name) && name != "/dev/stderr" {
			s.write(name, input, appending, at, in)
		}
	}
	s.print(input, in)
}

func echo(args []string) string {
	end := "\n"
	escapes := false
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "neE") == "" {
		if i := strings.LastIndexAny(args[0], "eE"); i > 0 {
			escapes = args[0][i] == 'e'
		}
		if strings.Contains(args[0], "n") {
			end = ""
		}
		args = args[1:]
	}
	line := strings.Join(args, " ")
	switch {
	case escapes:
		return printf([]string{"%b", line}) + end
	case strings.Contains(line, `\`): // dash's echo takes it for an escape, and bash's does not
		return Unknown("what echo makes of a backslash") + end
	}
	return line + end
}

var (
	// The library agrees with bash on these escapes and conversions.
	plainEscapes = regexp.MustCompile(`^([^\\]|\\[ntr\\])*$`)
	conversion   = regexp.MustCompile(`%(%|b|(-?[1-9]\d?)?s|(-?[1-9]\d?|0\d)?[dx])?`)
)

func printf(args []string) string {
	unknown := Unknown("what printf prints")
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	} else if len(args) > 0 && isOption(args[0]) {
		return unknown
	}
	if len(args) == 0 || !fitsFormat(args[0], args[1:]) {
		return unknown
	}
	var output strings.Builder
	format := args[0]
	rest := args[1:]
	for {
		part, used, err := expand.Format(&expand.Config{}, format, rest)
		if err != nil || output.Len() > maxBytes {
			return unknown
		}
		output.WriteString(part)
		if used == 0 || used == len(rest) {
			return output.String()
		}
		rest = rest[used:]
	}
}

// fitsFormat reports whether the library prints some arguments as bash would.
func fitsFormat(format string, args []string) bool {
	verbs := slices.DeleteFunc(conversion.FindAllString(format, -1), func(verb string) bool { return verb == "%%" })
	if !plainEscapes.MatchString(format) || slices.Contains(verbs, "%") || slices.ContainsFunc(args, hasAnyCount) {
		return false
	}
	for i := 0; i < len(args) && len(verbs) > 0; i++ {
		switch verb := verbs[i%len(verbs)]; {
		case verb == "%b" && !plainEscapes.MatchString(args[i]),
			strings.ContainsAny(verb, "dx") && !integer.MatchString(args[i]):
			return false
		}
	}
	return true
}

// printToVariable follows printf -v.
func (s *Shell) printToVariable(args []string, at remark.Place, in scope) Status {
	if len(args) < 3 || args[0] != "-v" || !syntax.ValidName(args[1]) {
		s.notFollowed(at, "this use of printf")
		s.forget(args, in)
		return Undecided
	}
	value := printf(args[2:])
	s.bytes += len(value)
	s.assign(args[1], text(value), in)
	return Succeeded
}

func seq(args []string) string {
	const longest = 1 << 16
	if len(args) == 1 {
		args = []string{"1", args[0]}
	}
	if len(args) == 2 {
		first, err1 := strconv.ParseInt(args[0], 10, 32)
		last, err2 := strconv.ParseInt(args[1], 10, 32)
		if err1 == nil && err2 == nil && last-first < longest {
			var output []byte
			for n := first; n <= last; n++ {
				output = append(strconv.AppendInt(output, n, 10), '\n')
			}
			return string(output)
		}
	}
	return Unknown("what seq prints")
}

// tr knows the one use that splits a list: a separator for another.
func tr(args []string, input string) string {
	if len(args) == 2 && isPlainText(input) {
		from := strings.ReplaceAll(args[0], `\n`, "\n")
		to := strings.ReplaceAll(args[1], `\n`, "\n")
		if len(from) == 1 && len(to) == 1 {
			return strings.ReplaceAll(input, from, to)
		}
	}
	return Unknown("what tr prints")
}
