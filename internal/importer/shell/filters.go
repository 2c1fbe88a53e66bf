package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"github.com/podplumb/podplumb/internal/importer/remark"
)

// filter stands in for the programs that only make or pass on text. It gives false for any other.
func (s *Shell) filter(args []string, at remark.Place, in scope) (Status, bool) {
	input := At(at, Unknown("standard input")+"\n")
	if in.stdin != nil && in.stdin.Line != nil {
		input = *in.stdin
	}
	output, status := At(at, ""), Succeeded
	switch args[0] {
	case "echo":
		output.Body = echo(args[1:])
	case "printf":
		output.Body = printf(args[1:])
	case "seq":
		output.Body = seq(args[1:])
	case "tr":
		output.Body = tr(args[1:], input.Body)
	case "which", "command", "type", "hash":
		// The script's own tools are taken to be there.
		output.Body = args[len(args)-1] + "\n"
		if !strings.HasPrefix(output.Body, "ip") && output.Body != "sysctl\n" {
			status = Undecided
		}
	case "cat":
		if len(args) == 1 {
			output = input
		}
		for _, name := range args[1:] {
			output.join(s.read(name, at))
		}
	case "tee":
		for _, name := range args[1:] {
			if !strings.HasPrefix(name, "-") {
				s.write(name, input, args[1] == "-a", at, in)
			}
		}
		s.print(input, in)
		return Succeeded, true
	default:
		return Undecided, false
	}
	if !s.print(output, in) {
		s.log.Add(remark.Unneeded, at, "it only prints")
	}
	return status, true
}

func echo(args []string) string {
	end, escapes := "\n", false
	for ; len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "ne") == ""; args = args[1:] {
		if escapes = escapes || strings.Contains(args[0], "e"); strings.Contains(args[0], "n") {
			end = ""
		}
	}
	if line := strings.Join(args, " "); escapes {
		return printf([]string{"%b", line}) + end
	}
	return strings.Join(args, " ") + end
}

func printf(args []string) string {
	if len(args) == 0 {
		return ""
	}
	var output strings.Builder
	for format, rest := args[0], args[1:]; ; {
		part, used, err := expand.Format(nil, format, rest)
		if what := FirstUnknown(rest[:used]...); what != "" && FirstUnknown(part) == "" || err != nil || output.Len() > maxBytes {
			return Unknown("what printf prints")
		}
		if output.WriteString(part); used == 0 || used == len(rest) {
			return output.String()
		}
		rest = rest[used:]
	}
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
	if len(args) == 2 {
		if from, to := args[0], strings.ReplaceAll(args[1], `\n`, "\n"); len(from) == 1 && len(to) == 1 {
			return strings.ReplaceAll(input, from, to)
		}
	}
	return Unknown("what tr prints")
}
