package shell

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/internal/importer/remark"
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
	shells     = set("sh bash ash dash ksh zsh")
	// wrappers run the rest of their arguments.
	wrappers = set("sudo exec env busybox command nohup time")
	// inert commands change nothing that outlasts the container, and are taken to succeed.
	inert = set("set shopt trap cd umask ulimit sleep wait sync date id uname hostname logger apk apt apt-get yum dnf microdnf update-alternatives alternatives")
	// chores do something that a profile does not, and are taken to succeed.
	chores = set("mkdir chmod chown cp mv rm ln touch mount modprobe insmod")
	// queries only look.
	queries = set("grep egrep awk sed cut head tail sort uniq wc ls lsmod ping ping6 nslookup dig getent ss netstat")
)

func (s *Shell) call(call *syntax.CallExpr, at remark.Place, in scope) Status {
	delete(s.pending, call)
	if len(call.Args) == 0 {
		status := Succeeded
		for _, a := range call.Assigns {
			if s.assignment(a, in); a.Name != nil && !isKnown(s.vars.Get(a.Name.Value)) && strings.ContainsAny(at.Text, "(`") {
				status = Undecided // it is that of a command that was not followed
			}
		}
		return status
	}
	var args []Text
	for _, word := range call.Args {
		// A quoted script keeps its lines.
		start := int(word.Pos().Offset())
		for _, field := range s.fields([]*syntax.Word{word}, in) {
			args = append(args, Text{Body: field, File: at.File, Line: func(offset int) int {
				return in.script.Line(min(start+1+offset, int(word.End().Offset())-1))
			}})
		}
	}
	outer := variables{}
	for _, a := range call.Assigns {
		if a.Name != nil {
			outer[a.Name.Value] = s.vars.Get(a.Name.Value)
			s.assignment(a, in)
		}
	}
	status := s.dispatch(args, at, in)
	maps.Copy(s.vars, outer)
	return status
}

func bodies(texts []Text) []string {
	words := make([]string, len(texts))
	for i, t := range texts {
		words[i] = t.Body
	}
	return words
}

func (s *Shell) dispatch(texts []Text, at remark.Place, in scope) Status {
	if len(texts) == 0 {
		return Succeeded
	}
	args := bodies(texts)
	program := args[0]
	if f, ok := s.functions[program]; ok {
		return s.callFunction(f, args[1:], in)
	}
	args[0] = path.Base(program)
	switch name := args[0]; {
	case wrappers[name] && (name != "command" || len(args) < 2 || args[1] != "-v"):
		rest := texts[1:]
		for len(rest) > 0 && (strings.HasPrefix(rest[0].Body, "-") || strings.Contains(rest[0].Body, "=")) {
			rest = rest[1:]
		}
		return s.dispatch(rest, at, in)
	case shells[name]:
		return s.nestedShell(texts[1:], at, in)
	case name == "set" && len(args) > 1 && args[1] == "--":
		s.assign("@", list(args[2:]), in)
		return Succeeded
	case structural[name]:
		return s.steer(args, at, in)
	case name == "eval":
		return s.follow(At(at, strings.Join(args[1:], " ")), at, in)
	case (name == "." || name == "source") && len(args) > 1:
		return s.follow(s.read(args[1], at), at, in)
	}
	if status, ok := s.filter(args, at, in); ok {
		return status
	}
	status, ok := s.host.Run(in.command(args, at))
	if !ok {
		if script, ok := s.File(program); ok {
			return s.subscript(script, args[1:], at, in)
		}
		status = s.foreign(args[0], at)
	}
	s.print(At(at, Unknown("what "+args[0]+" prints")+"\n"), in)
	return status
}

func (s *Shell) foreign(name string, at remark.Place) Status {
	switch what := FirstUnknown(name); {
	case what != "":
		s.log.Add(remark.LeftOut, at, "the program is %s, which is known only when the script runs", what)
	case inert[name]:
		s.log.Add(remark.Unneeded, at, "it does not change the pod's network")
		return Succeeded
	case queries[name]:
		s.log.Add(remark.Unneeded, at, "it changes nothing")
	case chores[name]:
		s.log.Add(remark.LeftOut, at, "a profile has nothing like %s", name)
		return Succeeded
	default:
		s.log.Add(remark.LeftOut, at, "a profile has nothing like %s", name)
	}
	return Undecided
}

// follow runs a text as a part of the script, if it is known.
func (s *Shell) follow(script Text, at remark.Place, in scope) Status {
	if what := FirstUnknown(strings.TrimSpace(script.Body)); what != "" && strings.HasPrefix(strings.TrimSpace(script.Body), unknownStart) {
		s.log.Add(remark.LeftOut, at, "it runs %s, which is not in the input: give that to -f", what)
		return Undecided
	}
	s.bytes += len(script.Body)
	return s.source(script, in)
}

func (s *Shell) subscript(script Text, args []string, at remark.Place, in scope) Status {
	return s.apart(func() Status {
		s.vars["@"] = list(args)
		return s.follow(script, at, in)
	})
}

func (s *Shell) nestedShell(args []Text, at remark.Place, in scope) Status {
	inline := false
	for ; len(args) > 0 && strings.IndexAny(args[0].Body, "-+") == 0; args = args[1:] {
		option := args[0].Body
		inline = inline || !strings.HasPrefix(option, "--") && strings.Contains(option, "c")
		if strings.HasSuffix(option, "o") && len(args) > 1 { // -o pipefail
			args = args[1:]
		}
	}
	script, rest := At(at, Unknown("standard input")), []string(nil)
	switch {
	case len(args) > 0 && inline:
		if script, rest = args[0], bodies(args[min(2, len(args)):]); len(args) > 2 && !strings.Contains(script.Body, "$") {
			s.log.Add(remark.Unneeded, at, "sh -c runs only its first argument, and that does not use the others")
		}
	case len(args) > 0:
		script, rest = s.read(args[0].Body, at), bodies(args[1:])
	case in.stdin != nil:
		script = *in.stdin
	}
	return s.subscript(script, rest, at, in)
}

func (s *Shell) callFunction(f function, args []string, in scope) Status {
	outer := variables{}
	isCallers := func(name string) bool { return name == "@" || strings.HasPrefix(name, localPrefix) }
	for name, value := range s.vars {
		if isCallers(name) {
			outer[name] = value
			delete(s.vars, name)
		}
	}
	s.bytes += len(s.vars)
	s.vars["@"], in.script = list(args), f.script
	status := s.stmt(f.body, in)
	if s.leaving == ret {
		s.leaving = ""
	}
	for name, value := range s.vars {
		if local, ok := strings.CutPrefix(name, localPrefix); ok {
			s.vars[local] = value
		}
	}
	maps.DeleteFunc(s.vars, func(name string, _ expand.Variable) bool { return isCallers(name) })
	maps.Copy(s.vars, outer)
	return status
}

// steer runs one of the structural commands.
func (s *Shell) steer(args []string, at remark.Place, in scope) Status {
	number := func(otherwise int) int {
		if n, err := strconv.Atoi(args[len(args)-1]); err == nil {
			return n
		}
		return otherwise
	}
	switch name := args[0]; name {
	case "false":
		return Failed
	case "[", "test":
		return test(slices.DeleteFunc(args[1:], func(word string) bool { return word == "]" }))
	case "shift":
		given := s.vars.Get("@").List
		s.assign("@", list(given[max(0, min(number(1), len(given))):]), in)
	case "unset":
		for _, variable := range args[1:] {
			s.assign(variable, expand.Variable{}, in)
		}
	case "read":
		for _, variable := range args[1:] {
			s.assign(variable, text(Unknown("$"+variable)), in)
		}
		return Undecided
	case string(exit), string(ret), string(breaks), string(continues):
		if in.doubt == "" {
			s.leaving, s.loops = jump(name), number(1)
		} else if name != string(exit) || number(0) == 0 { // a script that fails starts no pod
			s.log.Add(remark.Differs, at, "%s; what follows is imported as if it does not", in.doubt)
		}
		return statusOf(number(0) == 0 || name == string(breaks) || name == string(continues))
	}
	return Succeeded
}
