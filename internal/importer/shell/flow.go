package shell

import (
	"maps"
	"regexp"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/internal/importer/remark"
)

// jump is a command that skips others.
type jump string

const (
	exit      jump = "exit"
	ret       jump = "return"
	breaks    jump = "break"
	continues jump = "continue"
)

type function struct {
	body   *syntax.Stmt
	script Text
}

func (s *Shell) all(stmts []*syntax.Stmt, in scope) (status Status) {
	for _, stmt := range stmts {
		if s.leaving != "" || s.err != nil {
			break
		}
		status = s.stmt(stmt, in)
	}
	return status
}

func (s *Shell) stmt(stmt *syntax.Stmt, in scope) Status {
	s.depth++
	defer func() { s.depth-- }()
	if !s.spend(0, in.place(stmt)) {
		return Failed
	}
	in, written := s.redirect(stmt, in)
	status := s.command(stmt, in)
	written()
	if stmt.Negated {
		status = not(status)
	}
	if s.vars["?"] = text(strconv.Itoa(int(status))); status == Undecided {
		delete(s.vars, "?")
	}
	return status
}

func (s *Shell) command(stmt *syntax.Stmt, in scope) Status {
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return s.call(cmd, in.place(stmt), in)
	case *syntax.DeclClause:
		s.declare(cmd, in)
	case *syntax.Block:
		return s.all(cmd.Stmts, in)
	case *syntax.Subshell:
		return s.apart(func() Status { return s.all(cmd.Stmts, in) })
	case *syntax.BinaryCmd:
		return s.chain(cmd, in)
	case *syntax.IfClause:
		return s.branch(cmd, in)
	case *syntax.CaseClause:
		s.choose(cmd, in)
	case *syntax.ForClause:
		s.forLoop(cmd, in)
	case *syntax.WhileClause:
		s.whileLoop(cmd, in)
	case *syntax.FuncDecl:
		if cmd.Name != nil {
			s.functions[cmd.Name.Value] = function{cmd.Body, in.script}
		}
	case *syntax.TestClause:
		return s.testClause(cmd.X, in)
	default:
		s.log.Add(remark.LeftOut, in.place(stmt), "this kind of shell command is not followed")
		s.forgetNamedIn(stmt, in)
		return Undecided
	}
	return Succeeded
}

// apart runs what happens in a process of its own.
func (s *Shell) apart(run func() Status) Status {
	vars := maps.Clone(s.vars)
	s.bytes += len(vars)
	status := run()
	s.vars, s.leaving = vars, ""
	return status
}

func (s *Shell) chain(cmd *syntax.BinaryCmd, in scope) Status {
	// A long chain nests to the left, which is no real depth.
	s.depth--
	defer func() { s.depth++ }()
	if cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll {
		first := in
		first.stdout = new(Text)
		s.apart(func() Status { return s.stmt(cmd.X, first) })
		in.stdin = first.stdout
		return s.apart(func() Status { return s.stmt(cmd.Y, in) })
	}
	first, stops := in, Failed
	if cmd.Op == syntax.OrStmt {
		first.tolerated, stops = !exits(cmd.Y), Succeeded
	}
	switch status := s.stmt(cmd.X, first); {
	case status == stops || s.leaving != "":
		return status
	case status != Undecided:
		return s.stmt(cmd.Y, in)
	}
	if in = in.doubting(cmd.X); cmd.Op == syntax.OrStmt {
		in = in.otherwise()
	}
	if s.stmt(cmd.Y, in) == stops || cmd.Op == syntax.OrStmt && exits(cmd.Y) {
		return stops
	}
	return Undecided
}

// exits reports whether a statement has an exit in it.
func exits(stmt *syntax.Stmt) (found bool) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		found = found || ok && len(call.Args) > 0 && call.Args[0].Lit() == string(exit)
		return !found
	})
	return found
}

func (s *Shell) branch(clause *syntax.IfClause, in scope) Status {
	for ; clause != nil; clause = clause.Else {
		switch s.all(clause.Cond, in) {
		case Succeeded: // as an else does
			return s.all(clause.Then, in)
		case Undecided:
			in = in.doubting(clause.Cond[len(clause.Cond)-1])
			s.all(clause.Then, in)
			in = in.otherwise()
		}
	}
	return Succeeded
}

func (s *Shell) choose(clause *syntax.CaseClause, in scope) {
	word, falling := s.literal(clause.Word, in), false
	for _, item := range clause.Items {
		status := statusOf(falling)
		for _, p := range item.Patterns {
			if status != Succeeded {
				status = either(status, s.matches(word, p, in))
			}
		}
		if status == Undecided {
			in = in.doubting(clause.Word)
		}
		if status != Failed {
			s.all(item.Stmts, in)
		}
		if falling = status == Succeeded && item.Op == syntax.Fallthrough; status == Succeeded && item.Op == syntax.Break {
			return
		}
	}
}

func (s *Shell) matches(word string, glob *syntax.Word, in scope) Status {
	expanded := s.expandOne(glob, in, expand.Pattern)
	expression, err := pattern.Regexp(expanded, pattern.EntireString)
	if err != nil || FirstUnknown(word, expanded) != "" {
		return Undecided
	}
	matched, err := regexp.MatchString(expression, word)
	if err != nil {
		return Undecided
	}
	return statusOf(matched)
}

func (s *Shell) forLoop(loop *syntax.ForClause, in scope) {
	over, ok := loop.Loop.(*syntax.WordIter)
	if !ok || loop.Select {
		s.forgetNamedIn(loop.Loop, in)
		s.round(loop.Do, in.doubting(loop.Loop))
		return
	}
	items := s.vars.Get("@").List
	if over.InPos.IsValid() {
		items = s.fields(over.Items, in)
	}
	for _, item := range items {
		inner := in
		if s.assign(over.Name.Value, text(item), in); FirstUnknown(item) != "" { // it may be any number of words
			inner = in.doubting(over)
		}
		if !s.round(loop.Do, inner) {
			return
		}
	}
}

func (s *Shell) whileLoop(loop *syntax.WhileClause, in scope) {
	if len(loop.Cond) == 0 {
		return
	}
	condition := loop.Cond[len(loop.Cond)-1]
	for {
		status := s.all(loop.Cond, in)
		switch {
		case status == Undecided:
			s.round(loop.Do, in.doubting(condition))
			return
		case status == statusOf(loop.Until) || !s.round(loop.Do, in):
			return
		case isConstant(condition):
			s.log.Add(remark.Differs, in.place(loop), "the loop is followed once; to keep the rules in force, add \"reconcile: true\"")
			return
		}
	}
}

func isConstant(condition *syntax.Stmt) bool {
	call, ok := condition.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && slices.Contains([]string{"true", "false", ":", "sleep"}, call.Args[0].Lit())
}

// round runs a loop's body, and reports whether the loop goes on.
func (s *Shell) round(body []*syntax.Stmt, in scope) bool {
	s.all(body, in)
	if leaving := s.leaving; leaving == breaks || leaving == continues {
		if s.loops--; s.loops <= 0 {
			s.leaving = ""
			return leaving == continues
		}
	}
	return s.leaving == "" && s.err == nil
}
