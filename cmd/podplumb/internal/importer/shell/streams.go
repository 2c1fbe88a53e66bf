package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// print sends a command's output on, and reports whether anything reads it.
func (s *Shell) print(output Text, in scope) bool {
	if in.stdout == nil {
		return false
	}
	if in.doubts != in.stdout.doubts && FirstUnknown(output.Body) == "" {
		output.Body = Unknown("what is printed under a condition") + "\n"
	}
	s.bytes += len(output.Body)
	in.stdout.write(output)
	return true
}

// takeStdin gives all of a command's input, which leaves none for the next.
func (s *Shell) takeStdin(at remark.Place, in scope) Text {
	if in.stdin == nil {
		return At(at, Unknown("standard input")+"\n")
	}
	input := *in.stdin
	s.forgetStdin(at, in)
	return input
}

// forgetStdin is for a command that may have read any part of its input.
func (*Shell) forgetStdin(at remark.Place, in scope) {
	if in.stdin != nil {
		*in.stdin = At(at, Unknown("the rest of standard input")+"\n")
	}
}

// redirection is a statement's streams.
type redirection struct {
	scope
	files []outputFile
	// mayFail says that a file may be missing, or a connection refused.
	mayFail bool
}

type outputFile struct {
	name      string
	content   *buffer
	appending bool
}

func (s *Shell) redirect(stmt *syntax.Stmt, at remark.Place, in scope) redirection {
	result := redirection{scope: in}
	for _, r := range stmt.Redirs {
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc, syntax.RdrIn, syntax.DplIn:
			input := s.input(r, at, in)
			result.mayFail = result.mayFail || r.Op == syntax.RdrIn && FirstUnknown(input.Body) != ""
			if r.N == nil || r.N.Value == "0" {
				result.stdin = &input
			}
		default:
			s.redirectOutput(&result, r, at)
		}
	}
	return result
}

func (s *Shell) input(r *syntax.Redirect, at remark.Place, in scope) Text {
	switch r.Op {
	case syntax.WordHdoc:
		return At(at, s.literal(r.Word, in)+"\n")
	case syntax.RdrIn:
		if process, ok := firstPart(r.Word).(*syntax.ProcSubst); ok && process.Op == syntax.CmdIn && len(r.Word.Parts) == 1 {
			return At(at, s.substitute(&syntax.CmdSubst{Left: process.OpPos, Right: process.Rparen, Stmts: process.Stmts}, in))
		}
		return s.read(s.literal(r.Word, in), at)
	case syntax.DplIn:
		return At(at, Unknown("the file descriptor "+s.literal(r.Word, in))+"\n")
	}
	return s.hereDocument(r, in)
}

var (
	discarded  = regexp.MustCompile(`^(/dev/(null|tty|console|termination-log)|/proc/1/fd/[12])$`)
	connection = regexp.MustCompile(`^/dev/(tcp|udp)/`)
)

func (s *Shell) redirectOutput(result *redirection, r *syntax.Redirect, at remark.Place) {
	name := s.literal(r.Word, result.scope)
	isDescriptor := r.Op == syntax.DplOut && (name == "-" || decimal.MatchString(name))
	var target *buffer
	switch {
	case isDescriptor && name == "1" || name == "/dev/stdout":
		target = result.stdout
	case isDescriptor && name == "2" || name == "/dev/stderr":
		target = result.stderr
	case isDescriptor && name == "-" || discarded.MatchString(name):
	case connection.MatchString(name):
		result.mayFail = true
	case isDescriptor || r.Op == syntax.RdrInOut:
		s.notFollowed(at, "this redirection")
		s.forgetFiles([]string{name}, at)
		s.print(At(at, Unknown("what is redirected")), result.scope)
	default:
		target = &buffer{doubts: result.doubts}
		result.files = append(result.files, outputFile{name, target, r.Op == syntax.AppOut || r.Op == syntax.AppAll})
	}
	bothStreams := r.Op == syntax.RdrAll || r.Op == syntax.AppAll || r.Op == syntax.DplOut && !isDescriptor && r.N == nil
	if r.N == nil || r.N.Value == "1" {
		result.stdout = target
	}
	if bothStreams || r.N != nil && r.N.Value == "2" {
		result.stderr = target
	}
}

// closeFiles writes what a statement has printed to its files.
func (s *Shell) closeFiles(r redirection, at remark.Place, in scope) {
	for _, file := range r.files {
		s.write(file.name, file.content.text(at), file.appending, at, in)
	}
}

var leadingTabs = regexp.MustCompile(`(?m)^\t+`)

func (s *Shell) hereDocument(r *syntax.Redirect, in scope) Text {
	if r.Hdoc == nil {
		return At(in.place(r), "")
	}
	body := r.Hdoc.Lit()
	if quoted := r.Word.Lit() == "" || strings.Contains(r.Word.Lit(), `\`); !quoted {
		body = s.expandOne(r.Hdoc, in, expand.Document)
	}
	if r.Op == syntax.DashHdoc {
		body = leadingTabs.ReplaceAllString(body, "")
	}
	s.bytes += len(body)
	// Line by line it is the script's own text, unless a variable holds several.
	start := int(r.Hdoc.Pos().Offset())
	starts := LineStarts(in.written(r.Hdoc))
	lines := LineStarts(body)
	return Text{Body: body, File: in.script.File, Line: func(offset int) int {
		return in.script.Line(start + starts[min(lines.Index(offset), len(starts)-1)])
	}}
}
