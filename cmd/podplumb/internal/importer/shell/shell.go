// Package shell works out which commands bash would run for a script, without running any.
//
// It follows variables, functions, loops and conditions as far as the text
// decides them. What depends on the world is unknown: a word that holds it is
// marked, and a command under a condition that holds it is in doubt. Whatever
// else it cannot follow gets a "left out" remark.
package shell

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pkg/errors"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// These bound the statements that a script can run, and the text that it can make.
const (
	maxSteps = 500_000
	maxBytes = 64 << 20
)

// Command is a program that the script would run.
type Command struct {
	// Args starts with the program's name, without its directory.
	Args []string
	At   remark.Place
	// Stdin is nil if it is unknown.
	Stdin *Text
	// Doubt says why the command may not run at all. It is empty if it surely does.
	Doubt string
	// Condition is the one in Doubt, if there is only one. Unless says that the command runs if that fails.
	Condition string
	Unless    bool
	// Tolerated says that the script goes on if the command fails, as after "|| true".
	Tolerated bool
}

// Host gives meaning to what a script does.
type Host interface {
	// Run takes a program that is no part of the shell. It gives false for one that it does not know.
	Run(Command) (Status, bool)
	// Write takes Stdin as it is written to the file Args[0]. It gives false for a file that it does not know.
	Write(Command) bool
	// File finds a file that the script has not written.
	File(name string) (Text, bool)
	// Wait tells of a command that may last as long as the pod, so that what follows it may be clean-up.
	Wait(at remark.Place)
}

// Shell holds the state of a script.
type Shell struct {
	process
	host Host
	log  *remark.Log
	// given holds the values to take for variables that the text does not decide.
	given map[string]string
	// files holds those that the script has written.
	files map[string]*buffer
	// unreached holds each command that was parsed and has not been run.
	unreached map[*syntax.CallExpr]remark.Place

	// jumping is the jump that is under way, and mayJump those that the script may have taken.
	jumping *jump
	mayJump []jump
	labels  label
	// substituted is the status of the latest command substitution.
	substituted Status
	// temporary holds the variables that are assigned ahead of the commands which are running.
	temporary  []string
	appStarted bool

	steps, bytes, depth int
	err                 error
}

// New makes a shell with some environment variables. Any other is unknown, unless
// given has it. A value in given also stands in when the script assigns an unknown one.
func New(host Host, log *remark.Log, env, given map[string]string) *Shell {
	s := &Shell{
		process: newProcess(), host: host, log: log, given: given,
		files: map[string]*buffer{}, unreached: map[*syntax.CallExpr]remark.Place{}, labels: scriptEnd,
	}
	for _, values := range []map[string]string{given, env} {
		for name, value := range values {
			s.assign(name, exported(text(value)), scope{})
		}
	}
	return s
}

// Script follows a script, whose last command may start the app. With nil for its arguments, they are unknown.
func (s *Shell) Script(script Text, args []string) error {
	in := topScope(true)
	if args != nil {
		s.vars["@"] = positional(args)
	}
	s.readShebang(script, in)
	s.source(script, in)
	return s.finish(in)
}

// Exec follows a container's command. Its arguments are texts, since one may be a script.
func (s *Shell) Exec(args []Text, at remark.Place, startsApp bool) error {
	in := topScope(startsApp)
	s.dispatch(args, at, in)
	return s.finish(in)
}

func (s *Shell) finish(in scope) error {
	last := s.jumping
	s.runTraps(in)
	why := "the script never gets here"
	failed := last != nil && last.fatal
	if failed {
		s.log.Add(remark.LeftOut, last.at, "the script fails here, so what follows never runs")
	} else if last != nil && last.to == never {
		why += " while the pod runs"
	}
	for _, call := range slices.SortedFunc(maps.Keys(s.unreached), byOffset) {
		at := s.unreached[call]
		s.log.Add(remark.Unneeded, at, "%s", why)
		if failed && MayDeny(at.Text) {
			s.log.LoseDeny(last.at)
		}
	}
	return s.err
}

func byOffset(a, b *syntax.CallExpr) int { return cmp.Compare(a.Pos().Offset(), b.Pos().Offset()) }

func (s *Shell) fail(at remark.Place, format string, args ...any) {
	if s.err == nil {
		s.err = errors.Errorf("%s:%d: "+format, append([]any{at.File, at.Line}, args...)...)
	}
}

// spend counts some bytes, and reports whether the script is still within the limits.
func (s *Shell) spend(bytes int, at remark.Place) bool {
	s.bytes += bytes
	if s.steps > maxSteps || s.bytes > maxBytes || s.depth > maxDepth {
		s.fail(at, "the script loops or nests too far to be followed (the limits are %d commands run, %d MiB of text and %d levels of calls): "+
			"import what iptables-save prints after it has run", maxSteps, maxBytes>>20, maxDepth)
	}
	return s.err == nil
}

// notFollowed reports something that may change what later lines do.
func (s *Shell) notFollowed(at remark.Place, what string) {
	s.log.Add(remark.LeftOut, at, "%s is not followed, and may change what later lines do", what)
}
