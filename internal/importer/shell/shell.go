// Package shell works out which commands a script would run, without running any.
//
// It follows variables, functions, loops and conditions as far as the text
// decides them. What depends on the world is unknown: a word that holds it is
// marked, and a command under a condition that holds it is in doubt.
package shell

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/pkg/errors"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/internal/importer/remark"
)

// These bound the work and the memory that a script can ask for.
const (
	maxSteps = 500_000
	maxBytes = 64 << 20
	maxDepth = 64
)

// Text is a script, a file, or what flows through a pipe.
type Text struct {
	Body string
	File string
	// Line gives the line of File on which an offset of Body was written.
	Line func(offset int) int
}

// Status is how a command ends.
type Status int

// The statuses.
const (
	Succeeded Status = iota
	Failed
	Undecided
)

func statusOf(ok bool) Status {
	if ok {
		return Succeeded
	}
	return Failed
}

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
}

// Shell holds the state of a script.
type Shell struct {
	host Host
	log  *remark.Log
	vars variables
	// given holds the values to take for variables that the text does not decide.
	given map[string]string
	// files holds those that the script has written.
	files     map[string]Text
	functions map[string]function
	// pending holds each command that was parsed and has not been reached.
	pending map[*syntax.CallExpr]remark.Place

	steps, bytes, depth int
	// leaving is the jump that is under way, out of this many loops if it is one of theirs.
	leaving jump
	loops   int
	err     error
}

// New makes a shell with some environment variables. Any other is unknown, unless
// given has it. A value in given also stands in when the script assigns an unknown one.
func New(host Host, log *remark.Log, env, given map[string]string) *Shell {
	s := &Shell{
		files: map[string]Text{}, given: given, host: host, log: log,
		vars: variables{"IFS": text(" \t\n")}, functions: map[string]function{}, pending: map[*syntax.CallExpr]remark.Place{},
	}
	for _, values := range []map[string]string{given, env} {
		for name, value := range values {
			s.assign(name, text(value), scope{})
		}
	}
	return s
}

// Script follows a script.
func (s *Shell) Script(script Text) error {
	s.source(script, scope{})
	return s.finish()
}

// Exec follows a container's command. Its arguments are texts, since one may be a script.
func (s *Shell) Exec(args []Text, at remark.Place) error {
	s.dispatch(args, at, scope{})
	return s.finish()
}

func (s *Shell) finish() error {
	for _, at := range s.pending {
		s.log.Add(remark.Unneeded, at, "the script never gets here")
	}
	return s.err
}

// scope is what a command inherits from those around it.
type scope struct {
	script Text
	stdin  *Text
	// stdout is nil if nothing reads it.
	stdout    *Text
	doubt     string
	condition string
	unless    bool
	tolerated bool
}

func (in scope) command(args []string, at remark.Place) Command {
	return Command{Args: args, At: at, Stdin: in.stdin, Doubt: in.doubt, Condition: in.condition, Unless: in.unless, Tolerated: in.tolerated}
}

func (in scope) place(node syntax.Node) remark.Place {
	start, end := min(int(node.Pos().Offset()), len(in.script.Body)), min(int(node.End().Offset()), len(in.script.Body))
	written, _, _ := strings.Cut(strings.ReplaceAll(in.script.Body[start:max(start, end)], "\\\n", " "), "\n")
	return remark.Place{File: in.script.File, Line: in.script.Line(start), Text: strings.TrimRight(written, "; ")}
}

// doubting puts the commands of a scope under a condition that is not decided.
func (in scope) doubting(condition syntax.Node) scope {
	if in.condition = ""; in.doubt == "" {
		at := in.place(condition)
		in.doubt = fmt.Sprintf("whether it runs depends on `%s` on line %d", at.Text, at.Line)
		in.condition, in.unless = strings.CutPrefix(at.Text, "! ")
	}
	return in
}

// otherwise is the scope of what runs when the condition fails.
func (in scope) otherwise() scope {
	in.unless = !in.unless
	return in
}

func (s *Shell) source(script Text, in scope) Status {
	file, err := syntax.NewParser().Parse(strings.NewReader(script.Body), "")
	if err != nil {
		offset, why := 0, err.Error()
		if mistake := new(syntax.ParseError); errors.As(err, mistake) {
			offset, why = int(mistake.Pos.Offset()), mistake.Text
		}
		s.fail(errors.Errorf("%s:%d: this is not valid shell: %s", script.File, script.Line(min(offset, len(script.Body))), why))
		return Failed
	}
	in.script = script
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && !structural[call.Args[0].Lit()] {
			s.pending[call] = in.place(call)
		}
		return true
	})
	return s.all(file.Stmts, in)
}

func (s *Shell) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// spend counts a step and some bytes, and reports whether the script may go on.
func (s *Shell) spend(bytes int, at remark.Place) bool {
	if s.steps, s.bytes = s.steps+1, s.bytes+bytes; s.steps > maxSteps || s.bytes > maxBytes || s.depth > maxDepth {
		s.fail(errors.Errorf("%s:%d: the script loops or nests too far to be followed: import what iptables-save prints after it has run", at.File, at.Line))
	}
	return s.err == nil
}

// An unknown value is a description between these two private characters, so that it travels through expansions.
const unknownStart, unknownEnd = "\uE000", "\uE001"

// Unknown stands for a value that only running the script could tell.
func Unknown(what string) string {
	return unknownStart + fmt.Sprintf("%x", what[:min(len(what), 200)]) + unknownEnd // in hex, which no separator splits
}

// FirstUnknown describes the first unknown value in some words, or gives "".
func FirstUnknown(words ...string) string {
	for _, word := range words {
		if strings.ContainsAny(word, unknownStart+unknownEnd) {
			_, rest, _ := strings.Cut(word, unknownStart)
			what := "a variable"
			_, _ = fmt.Sscanf(rest, "%x", &what) // an expansion may have cut it short
			return what
		}
	}
	return ""
}

var unknownValue = regexp.MustCompile(unknownStart + "[0-9a-f]*" + unknownEnd)

// Readable puts its description in the place of each unknown value in a text.
func Readable(s string) string {
	return unknownValue.ReplaceAllStringFunc(s, func(value string) string { return FirstUnknown(value) })
}

func text(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}
