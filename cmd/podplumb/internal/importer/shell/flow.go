package shell

import (
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

func (s *Shell) all(stmts []*syntax.Stmt, in scope) Status {
	status := Succeeded
	for i, stmt := range stmts {
		if s.stopped() {
			break
		}
		inner := in
		if i < len(stmts)-1 {
			inner = in.notLast()
		}
		status = s.stmt(stmt, inner)
	}
	return status
}

func (s *Shell) stmt(stmt *syntax.Stmt, in scope) Status {
	if _, joins := stmt.Cmd.(*syntax.BinaryCmd); !joins {
		s.depth++
		defer func() { s.depth-- }()
	}
	s.steps++
	at := in.place(stmt)
	if !s.spend(0, at) {
		return Failed
	}
	in = s.afterJumps(in)
	if stmt.Background {
		s.status = s.background(stmt, at, in)
	} else {
		s.status = s.foreground(stmt, at, in)
	}
	return s.status
}

func (s *Shell) foreground(stmt *syntax.Stmt, at remark.Place, in scope) Status {
	if stmt.Negated {
		in = in.asCondition()
	}
	r := s.redirect(stmt, at, in)
	status := s.command(stmt, at, r.scope)
	s.closeFiles(r, at, in)
	if status == noStatus || r.mayFail {
		status = Undecided
	}
	if stmt.Negated {
		return not(status)
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.Block, *syntax.IfClause, *syntax.CaseClause, *syntax.ForClause, *syntax.WhileClause:
		return status // set -e has judged the commands inside
	case *syntax.BinaryCmd:
		if !isPipe(cmd) {
			return status
		}
	}
	return s.exitOnError(status, at, in)
}

func (s *Shell) command(stmt *syntax.Stmt, at remark.Place, in scope) Status {
	switch cmd := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return s.call(cmd, at, in)
	case *syntax.DeclClause:
		return s.declare(cmd, at, in)
	case *syntax.Block:
		return s.all(cmd.Stmts, in)
	case *syntax.Subshell:
		return s.subshell(in, func(in scope) Status { return s.all(cmd.Stmts, in) })
	case *syntax.BinaryCmd:
		if isPipe(cmd) {
			return s.pipeline(cmd, in)
		}
		return s.andOrList(cmd, in)
	case *syntax.IfClause:
		return s.ifClause(cmd, in)
	case *syntax.CaseClause:
		return s.caseClause(cmd, in)
	case *syntax.ForClause:
		return s.forLoop(cmd, in)
	case *syntax.WhileClause:
		return s.whileLoop(cmd, at, in)
	case *syntax.FuncDecl:
		s.defineFunction(cmd, at, in)
	case *syntax.TestClause:
		return s.testClause(cmd.X, in)
	case *syntax.ArithmCmd:
		return s.arithmeticCommand(cmd, in)
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			return s.stmt(cmd.Stmt, in)
		}
	default:
		s.log.Add(remark.LeftOut, at, "this kind of shell command is not followed")
		s.forgetNamedIn(cmd, in)
		s.passOver(cmd, in)
		return Undecided
	}
	return Succeeded
}

func isPipe(cmd *syntax.BinaryCmd) bool { return cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll }

// operands flattens a pipeline or a list of && and ||, which the parser nests to the left.
// operators[i] stands between stmts[i] and stmts[i+1].
func operands(cmd *syntax.BinaryCmd) (stmts []*syntax.Stmt, operators []*syntax.BinaryCmd) {
	left, ok := cmd.X.Cmd.(*syntax.BinaryCmd)
	if ok && isPipe(left) == isPipe(cmd) && !cmd.X.Negated && len(cmd.X.Redirs) == 0 {
		stmts, operators = operands(left)
	} else {
		stmts = []*syntax.Stmt{cmd.X}
	}
	return append(stmts, cmd.Y), append(operators, cmd)
}

func (s *Shell) andOrList(cmd *syntax.BinaryCmd, in scope) Status {
	stmts, operators := operands(cmd)
	scopes := operandScopes(operators, in)
	s.assumeDefault(stmts[0], stmts[1:], in)
	status := s.stmt(stmts[0], scopes[0])
	for i, operator := range operators {
		if s.stopped() {
			break
		}
		next := func(in scope) Status { return s.stmt(stmts[i+1], in) }
		isAnd := operator.Op == syntax.AndStmt
		switch {
		case status == Undecided && isAnd:
			s.status = Succeeded
			status = merge(someFailure, s.possibly(scopes[i+1].doubting(operator.X), next))
		case status == Undecided:
			s.status = someFailure
			status = merge(Succeeded, s.possibly(scopes[i+1].doubting(operator.X).otherwise(), next))
		case isAnd == (status == Succeeded):
			s.status = status
			status = next(scopes[i+1])
		}
	}
	return status
}

// operandScopes works out, for each command in a list of && and ||, what its failure leads to.
func operandScopes(operators []*syntax.BinaryCmd, in scope) []scope {
	scopes := make([]scope, len(operators)+1)
	scopes[len(operators)] = in
	in.tested = true
	in.last = false
	for i := len(operators) - 1; i >= 0; i-- {
		if operators[i].Op == syntax.OrStmt {
			in.tolerated = !calls(operators[i].Y, "exit")
			in.decisive = in.fatal && isFailingExit(operators[i].Y)
		}
		scopes[i] = in
	}
	return scopes
}

func isFailingExit(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && len(call.Args) > 0 && call.Args[0].Lit() == "exit" && (len(call.Args) == 1 || call.Args[1].Lit() == "1")
}

// calls reports whether a node has a call of one of some commands in it.
func calls(root syntax.Node, names ...string) (found bool) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			for _, name := range names {
				found = found || call.Args[0].Lit() == name
			}
		}
		return !found
	})
	return found
}

func (s *Shell) ifClause(clause *syntax.IfClause, in scope) Status {
	// Once a condition is undecided, all that follows it is a branch that may not be taken.
	status := noStatus
	follow := func(in scope, run func(scope) Status) Status { return run(in) }
	for ; clause != nil; clause = clause.Else {
		if len(clause.Cond) == 1 {
			s.assumeDefault(clause.Cond[0], clause.Then, in)
		}
		condition := follow(in, func(in scope) Status { return s.all(clause.Cond, in.asCondition()) })
		then := func(in scope) Status { return s.all(clause.Then, in) }
		switch {
		case s.stopped() || condition == noStatus:
			return status
		case condition == Succeeded: // as the empty one of an else does
			return merge(status, follow(in, then))
		case condition == Undecided:
			follow = s.possibly
			in = in.doubting(clause.Cond[len(clause.Cond)-1])
			status = merge(status, s.possibly(in, then))
			in = in.otherwise()
			s.status = Undecided
		}
	}
	return merge(status, Succeeded)
}

func (s *Shell) caseClause(clause *syntax.CaseClause, in scope) Status {
	word := s.literal(clause.Word, in)
	status := Succeeded
	undecided := false
	fallsThrough := Failed
	for _, item := range clause.Items {
		matched := fallsThrough
		for _, pattern := range item.Patterns {
			if matched != Succeeded {
				matched = either(matched, s.matches(word, pattern, in))
			}
		}
		if matched == Undecided {
			undecided = true
			in = in.doubting(clause.Word)
		}
		body := func(in scope) Status {
			if item.Op != syntax.Break {
				in = in.notLast()
			}
			return s.all(item.Stmts, in)
		}
		switch {
		case matched == Failed:
		case undecided:
			s.possibly(in, body)
			status = Undecided
		default:
			status = body(in)
		}
		if s.stopped() || matched == Succeeded && item.Op == syntax.Break {
			break
		}
		fallsThrough = both(matched, statusOf(item.Op == syntax.Fallthrough))
	}
	return status
}
