package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// builtins are those that change the shell's own state, besides the structural ones.
var builtins = set("set shopt eval . source trap wait getopts mapfile readarray let alias enable export declare typeset local readonly")

func (s *Shell) builtin(args []string, at remark.Place, in scope) Status {
	switch args[0] {
	case "true", ":":
		return Succeeded
	case "false":
		return Failed
	case "[", "test":
		return testCommand(args)
	case "exit", "return":
		return s.leave(args, at, in)
	case "break", "continue":
		return s.leaveLoop(args, at, in)
	case "shift":
		return s.shift(args[1:], in)
	case "unset":
		return s.unset(args[1:], at, in)
	case "read":
		return s.readLine(args[1:], at, in)
	case "set":
		return s.setCommand(args[1:], at, in)
	case "eval":
		return s.follow(At(at, strings.Join(args[1:], " ")), at, in)
	case ".", "source":
		if len(args) > 1 {
			return s.sourceFile(args[1:], at, in)
		}
	case "trap":
		return s.setTrap(args[1:], at)
	case "wait":
		return s.wait(args[1:], at)
	case "shopt":
		if !slices.ContainsFunc(args[1:], func(word string) bool { return !globOptions[word] }) {
			s.log.Add(remark.Unneeded, at, noNetworkChange)
			return Succeeded
		}
	}
	s.notFollowed(at, args[0])
	s.forget(slices.Concat(args[1:], []string{"OPTARG", "OPTIND", "MAPFILE"}), in)
	s.forgetStdin(at, in)
	return Undecided
}

// globOptions only change which files a pattern matches, which is unknown anyway.
var globOptions = set("-s -u nullglob dotglob globstar extglob")

// forget makes unknown each variable that some words name.
func (s *Shell) forget(words []string, in scope) {
	for _, word := range words {
		if name := identifier.FindString(word); name != "" && strings.HasPrefix(word, name) {
			s.assign(name, unknownVariable(name), in)
		}
	}
}

func (s *Shell) shift(args []string, in scope) Status {
	count := 1
	var err error
	if len(args) > 0 {
		count, err = strconv.Atoi(args[0])
	}
	parameters := s.parameters()
	switch {
	case err != nil || count < 0 || slices.ContainsFunc(parameters.List[:min(count, len(parameters.List))], hasAnyCount):
		s.vars["@"] = unknownVariable("@")
		return Undecided
	case count > len(parameters.List):
		return Failed
	}
	parameters.List = parameters.List[count:]
	s.assign("@", parameters, in)
	return Succeeded
}

func (s *Shell) unset(args []string, at remark.Place, in scope) Status {
	onlyFunctions := slices.Contains(args, "-f")
	for _, name := range args {
		_, isFunction := s.functions[name]
		_, isOwnLocal := s.shadowed[name]
		switch {
		case name == "-f" || name == "-v":
		case isFunction && onlyFunctions && in.doubt == "":
			delete(s.functions, name)
		case isFunction || !syntax.ValidName(name) || s.vars[name].ReadOnly || slices.Contains(s.temporary, name):
			s.notFollowed(at, "this use of unset")
			s.forget([]string{name}, in)
		case onlyFunctions:
		case s.shadowed != nil && s.vars[name].Local && !isOwnLocal:
			// It is a caller's local variable, so bash uncovers the value that it hid.
			s.notFollowed(at, "this use of unset")
			s.forget([]string{name}, in)
		default:
			s.assign(name, expand.Variable{}, in)
		}
	}
	return Succeeded
}

func (s *Shell) readLine(args []string, at remark.Place, in scope) Status {
	if FirstUnknown(args...) != "" {
		s.notFollowed(at, "this use of read")
	}
	if in.stdin == nil {
		s.host.Wait(at)
	} else if status, ok := s.readKnownLine(args, at, in); ok {
		return status
	}
	s.forget(append(args, "REPLY"), in)
	s.forgetStdin(at, in)
	return Undecided
}

// readKnownLine follows `read [-r] NAME` where the text is known.
func (s *Shell) readKnownLine(args []string, at remark.Place, in scope) (status Status, ok bool) {
	raw := len(args) > 0 && args[0] == "-r"
	if raw {
		args = args[1:]
	}
	input := *in.stdin
	line, rest, whole := strings.Cut(input.Body, "\n")
	ifs := s.vars["IFS"]
	isPlain := len(args) == 1 && syntax.ValidName(args[0]) && !s.vars[args[0]].ReadOnly && ifs.Set && strings.Trim(ifs.Str, defaultIFS) == ""
	if !isPlain || in.doubt != "" || FirstUnknown(line) != "" || !raw && strings.Contains(line, `\`) {
		return Undecided, false
	}
	s.log.Add(remark.Unneeded, at, noNetworkChange)
	s.assign(args[0], text(strings.Trim(line, ifs.Str)), in)
	*in.stdin = At(at, rest)
	if !whole {
		return Failed, true
	}
	return Succeeded, true
}

func (s *Shell) wait(args []string, at remark.Place) Status {
	s.log.Add(remark.Unneeded, at, noNetworkChange)
	if s.hasEndlessJob && len(args) == 0 {
		s.hang(at)
	} else if s.hasJob {
		s.host.Wait(at)
	}
	if len(args) > 0 {
		return Undecided
	}
	return Succeeded
}

// options are those of set that change which commands run, or with which words.
type options struct{ errexit, nounset, pipefail, allexport, noglob bool }

var optionNames = map[rune]string{'e': "errexit", 'u': "nounset", 'a': "allexport", 'f': "noglob"}

// These change nothing that is followed. The letters c and s are those of sh itself.
const harmlessLetters = "xvEThmbcsl"

var harmlessOptions = set("xtrace verbose errtrace functrace hashall monitor notify history histexpand --login --noprofile --norc")

func isOption(word string) bool { return strings.IndexAny(word, "-+") == 0 }

func (s *Shell) setCommand(args []string, at remark.Place, in scope) Status {
	operands, _ := s.setOptions(args, at, in)
	if len(operands) > 0 || slices.Contains(args, "--") {
		s.assign("@", positional(operands), in)
	} else {
		s.log.Add(remark.Unneeded, at, noNetworkChange)
	}
	if len(args) == 0 {
		s.print(At(at, Unknown("what set prints")), in)
	}
	return Succeeded
}

// setOptions follows the options of set or sh. It gives the words after them, and their letters.
func (s *Shell) setOptions(args []string, at remark.Place, in scope) (operands []string, letters string) {
	for len(args) > 0 && isOption(args[0]) {
		word := args[0]
		args = args[1:]
		if word == "--" || word == "-" {
			break
		}
		if strings.HasPrefix(word, "--") {
			s.setOption(word, true, at, in)
			continue
		}
		letters += word[1:]
		for _, letter := range word[1:] {
			name := optionNames[letter]
			switch {
			case letter == 'o' && len(args) > 0:
				name = args[0]
				args = args[1:]
			case strings.ContainsRune(harmlessLetters, letter):
				continue
			case name == "":
				name = "-" + string(letter)
			}
			s.setOption(name, word[0] == '-', at, in)
		}
	}
	return args, letters
}

func (s *Shell) setOption(name string, on bool, at remark.Place, in scope) {
	o := &s.options
	option := map[string]*bool{"errexit": &o.errexit, "nounset": &o.nounset, "pipefail": &o.pipefail, "allexport": &o.allexport, "noglob": &o.noglob}[name]
	switch {
	case harmlessOptions[name]:
	case option == nil:
		s.notFollowed(at, "the shell's option "+Readable(name))
	case in.doubt != "" && *option != on:
		s.notFollowed(at, "setting "+name+" under a condition")
	default:
		*option = on
	}
}
