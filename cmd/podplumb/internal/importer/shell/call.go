package shell

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

func set(words string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		members[word] = true
	}
	return members
}

var (
	// structural commands only steer the script, so there is nothing to say of them.
	structural = set("true false : [ test exit return break continue shift unset read")
	shells     = set("sh bash ash dash")
	// wrappers run the rest of their arguments. Each has the options that do not change how.
	wrappers = map[string]map[string]bool{
		"sudo": set("-- -E -n -H"), "env": set("--"), "busybox": nil, "nohup": set("--"), "time": set("-p"),
		"exec": set("--"), "command": set("-- -p"), "builtin": nil,
	}
)

func (s *Shell) call(call *syntax.CallExpr, at remark.Place, in scope) Status {
	delete(s.unreached, call)
	s.substituted = Succeeded
	var args []Text
	for _, word := range call.Args {
		// A quoted script keeps its lines.
		start := int(word.Pos().Offset())
		end := int(word.End().Offset())
		scriptLine := in.script.Line
		line := func(offset int) int { return scriptLine(min(start+1+offset, end-1)) }
		for _, field := range s.wordFields(word, in) {
			args = append(args, Text{Body: field, File: at.File, Line: line})
		}
	}
	if len(args) == 0 {
		for _, a := range call.Assigns {
			s.assignment(a, in)
		}
		return s.substituted
	}
	// Assignments ahead of a command are its environment, and last no longer than it.
	outer := map[string]*expand.Variable{}
	defer func(before []string) { s.temporary = before }(s.temporary)
	for _, a := range call.Assigns {
		s.temporary = append(s.temporary, a.Name.Value)
		if _, saved := outer[a.Name.Value]; !saved {
			outer[a.Name.Value] = s.saved(a.Name.Value)
		}
		s.assignValue(a, exported(s.valueOf(a, in)), in)
	}
	defer s.restore(outer)
	if f, ok := s.functions[args[0].Body]; ok {
		if f.doubt != "" && isToolOrBuiltin(args[0].Body) {
			s.notFollowed(at, "a command that may be a function or a program")
		}
		return s.callFunction(f, bodies(args[1:]), in)
	}
	return s.dispatch(args, at, in)
}

func isToolOrBuiltin(name string) bool {
	return networkTool.MatchString(name) || structural[name] || builtins[name]
}

func bodies(texts []Text) []string {
	words := make([]string, len(texts))
	for i, t := range texts {
		words[i] = t.Body
	}
	return words
}

// dispatch follows a command that is no function.
func (s *Shell) dispatch(texts []Text, at remark.Place, in scope) Status {
	if len(texts) == 0 || !s.spend(len(texts), at) {
		return Succeeded
	}
	args := bodies(texts)
	program := args[0]
	args[0] = path.Base(program)
	// A program outside the system's directories is the user's own, whatever its name.
	isStandard := !strings.Contains(program, "/") || strings.HasSuffix(path.Dir(program), "bin")
	if isStandard {
		if status, ok := s.standardCommand(args, texts, at, in); ok {
			return status
		}
	} else if script, ok := s.File(program); ok {
		return s.runScript(script, args[1:], at, in)
	}
	status, known := s.host.Run(in.command(args, at))
	if !known {
		if script, ok := s.File(program); ok {
			return s.runScript(script, args[1:], at, in)
		}
		if !isStandard {
			args[0] = program
		}
		status = s.otherProgram(args, at, in)
	}
	if !isStandard || !leavesStdin(args) {
		s.forgetStdin(at, in)
	}
	s.print(At(at, Unknown("what "+Readable(args[0])+" prints")+"\n"), in)
	return status
}

// leavesStdin is true of the commands that a loop over lines can run and keep its input.
func leavesStdin(args []string) bool {
	return args[0] == "iptables" || args[0] == "ip6tables" || args[0] == "ipset" && slices.Contains(args, "add")
}

func (s *Shell) standardCommand(args []string, texts []Text, at remark.Place, in scope) (Status, bool) {
	name := args[0]
	_, wraps := wrappers[name]
	switch {
	case wraps && (name != "command" || len(args) < 2 || args[1] != "-v"):
		return s.wrapper(name, texts[1:], at, in)
	case shells[name]:
		return s.runShell(texts[1:], at, in), true
	case structural[name] || builtins[name]:
		return s.builtin(args, at, in), true
	}
	if s.resolve(args, at, in) {
		return Succeeded, true
	}
	return s.filter(args, at, in)
}

// wrapper follows a command that runs another. It gives false if an option may change how.
func (s *Shell) wrapper(name string, rest []Text, at remark.Place, in scope) (Status, bool) {
	keepsEnvironment := name != "sudo"
	for len(rest) > 0 && strings.HasPrefix(rest[0].Body, "-") {
		if name == "sudo" && len(rest) > 1 && rest[0].Body == "-u" && rest[1].Body == "root" {
			rest = rest[2:]
			continue
		}
		if !wrappers[name][rest[0].Body] {
			return Undecided, false
		}
		keepsEnvironment = keepsEnvironment || rest[0].Body == "-E"
		rest = rest[1:]
	}
	if len(rest) == 0 && name != "exec" {
		return Undecided, false
	}
	s.depth++
	defer func() { s.depth-- }()
	switch name {
	case "command", "builtin":
		return s.dispatch(rest, at, in), true
	case "exec":
		return s.exec(rest, at, in), true
	}
	return s.subshell(in, func(in scope) Status {
		if !keepsEnvironment {
			s.process = newProcess()
		}
		for len(rest) > 0 && (name == "env" || name == "sudo") {
			variable, value, ok := strings.Cut(rest[0].Body, "=")
			if !ok || !syntax.ValidName(variable) {
				break
			}
			s.vars[variable] = exported(text(value))
			rest = rest[1:]
		}
		return s.dispatch(rest, at, in)
	}), true
}

// exec runs a command in the place of the shell. Without one, it redirects the shell's own streams.
func (s *Shell) exec(command []Text, at remark.Place, in scope) Status {
	if len(command) == 0 {
		if !in.fatal || in.stdout != nil || in.stdin != nil {
			s.notFollowed(at, "a redirection of the shell itself")
		}
		return Succeeded
	}
	in.last = in.startsApp
	in.decisive = in.fatal
	s.traps = slices.DeleteFunc(s.traps, func(trap) bool { return in.doubt == "" })
	status := s.dispatch(command, at, in)
	if !s.stopped() {
		s.exit(status, at, in)
	}
	return status
}
