package shell

import (
	"maps"
	"path"
	"slices"
	"sort"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/internal/importer/remark"
)

// At gives a text that was made by the command at a place.
func At(at remark.Place, body string) Text {
	return Text{Body: body, File: at.File, Line: func(int) int { return at.Line }}
}

// join appends more to t. Each part keeps its lines.
func (t *Text) join(more Text) {
	if t.Body == "" {
		*t = more
		return
	}
	before, line := len(t.Body), t.Line
	t.Body, t.Line = t.Body+more.Body, func(offset int) int {
		if offset < before {
			return line(offset)
		}
		return more.Line(offset - before)
	}
}

// print sends a command's output on, and reports whether anything reads it.
func (s *Shell) print(output Text, in scope) bool {
	if in.stdout == nil {
		return false
	}
	if in.doubt != "" && FirstUnknown(output.Body) == "" {
		output.Body = Unknown("what is printed under a condition") + "\n"
	}
	s.bytes += len(in.stdout.Body) + len(output.Body)
	in.stdout.join(output)
	return true
}

// redirect gives a statement its streams, and what to call once it has run.
func (s *Shell) redirect(stmt *syntax.Stmt, in scope) (inner scope, written func()) {
	inner, written = in, func() {}
	at := in.place(stmt)
	for _, r := range stmt.Redirs {
		if r.N != nil && r.N.Value != "0" && r.N.Value != "1" {
			continue
		}
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			inner.stdin = new(s.hereDocument(r, in))
		case syntax.WordHdoc:
			inner.stdin = new(At(at, s.literal(r.Word, in)+"\n"))
		case syntax.RdrIn:
			inner.stdin = new(s.read(s.literal(r.Word, in), at))
		case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll, syntax.RdrClob:
			name, output := s.literal(r.Word, in), new(At(at, ""))
			if inner.stdout, written = nil, func() {}; !strings.HasPrefix(name, "/dev/") {
				inner.stdout = output
				written = func() { s.write(name, *output, r.Op == syntax.AppOut || r.Op == syntax.AppAll, at, in) }
			}
		default:
			inner.stdout = nil
		}
	}
	return inner, written
}

func (s *Shell) hereDocument(r *syntax.Redirect, in scope) Text {
	if r.Hdoc == nil {
		return At(in.place(r), "")
	}
	body, start := r.Hdoc.Lit(), int(r.Hdoc.Pos().Offset())
	if quoted := r.Word.Lit() == "" || strings.Contains(r.Word.Lit(), `\`); !quoted {
		body = s.expandOne(r.Hdoc, in, expand.Document)
	}
	// Line by line it is the script's own text, unless a variable holds several.
	starts := LineStarts(in.script.Body[min(start, len(in.script.Body)):min(int(r.Hdoc.End().Offset()), len(in.script.Body))])
	lines := LineStarts(body)
	return Text{Body: body, File: in.script.File, Line: func(offset int) int {
		return in.script.Line(start + starts[min(lines.Index(offset), len(starts)-1)])
	}}
}

// File finds a file that the script can read.
func (s *Shell) File(name string) (Text, bool) {
	if file, ok := s.files[path.Clean(name)]; ok {
		return file, true
	}
	return s.host.File(path.Clean(name))
}

// Written lists the files that the script has written, in order.
func (s *Shell) Written() []string { return slices.Sorted(maps.Keys(s.files)) }

func (s *Shell) read(name string, at remark.Place) Text {
	if file, ok := s.File(name); ok {
		return file
	}
	if what := FirstUnknown(name); what != "" {
		name = what
	}
	return At(at, Unknown("the file "+name)+"\n")
}

func (s *Shell) write(name string, content Text, appending bool, at remark.Place, in scope) {
	if in.stdin = &content; s.host.Write(in.command([]string{name}, at)) {
		return
	}
	name = path.Clean(name)
	var file Text
	if appending {
		file = s.files[name]
	}
	s.print(content, scope{stdout: &file, doubt: in.doubt})
	s.files[name] = file
	s.log.Add(remark.LeftOut, at, "a profile writes no files; if the script reads this one later, that is followed")
}

// Lines holds the offset at which each line of a text starts.
type Lines []int

// LineStarts indexes a text.
func LineStarts(body string) Lines {
	starts := Lines{0}
	for line := range strings.Lines(body) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	return starts[:max(1, len(starts)-1)]
}

// Index counts the lines ahead of the one with an offset.
func (l Lines) Index(offset int) int { return max(0, sort.SearchInts(l, offset+1)-1) }
