package shell

import (
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/syntax"
)

func not(s Status) Status {
	if s == Undecided {
		return s
	}
	return statusOf(s == Failed)
}

func either(a, b Status) Status {
	if a == Succeeded || b == Succeeded {
		return Succeeded
	}
	return max(a, b)
}

func both(a, b Status) Status { return not(either(not(a), not(b))) }

// test decides the arguments of test or [, if they ask only about known words.
func test(args []string) Status {
	if i := slices.Index(args, "-o"); i > 0 {
		return either(test(args[:i]), test(args[i+1:]))
	}
	if i := slices.Index(args, "-a"); i > 0 {
		return both(test(args[:i]), test(args[i+1:]))
	}
	switch {
	case FirstUnknown(args...) != "":
		return Undecided
	case len(args) < 2:
		return statusOf(len(args) == 1 && args[0] != "")
	case args[0] == "!":
		return not(test(args[1:]))
	case len(args) == 2 && (args[0] == "-n" || args[0] == "-z"):
		return statusOf((args[1] == "") == (args[0] == "-z"))
	case len(args) == 3:
		return compare(args[0], args[1], args[2])
	}
	return Undecided
}

func compare(left, operator, right string) Status {
	a, errA := strconv.Atoi(left)
	b, errB := strconv.Atoi(right)
	outcomes := map[string]bool{"=": left == right, "==": left == right, "!=": left != right}
	if errA == nil && errB == nil {
		outcomes["-eq"], outcomes["-ne"], outcomes["-lt"], outcomes["-le"], outcomes["-gt"], outcomes["-ge"] = a == b, a != b, a < b, a <= b, a > b, a >= b
	}
	if holds, ok := outcomes[operator]; ok {
		return statusOf(holds)
	}
	return Undecided
}

// testClause decides what is between [[ and ]].
func (s *Shell) testClause(expression syntax.TestExpr, in scope) Status {
	switch e := expression.(type) {
	case *syntax.Word:
		return test([]string{s.literal(e, in)})
	case *syntax.ParenTest:
		return s.testClause(e.X, in)
	case *syntax.UnaryTest:
		if word, ok := e.X.(*syntax.Word); ok && e.Op != syntax.TsNot {
			return test([]string{e.Op.String(), s.literal(word, in)})
		}
		return not(s.testClause(e.X, in))
	case *syntax.BinaryTest:
		left, _ := e.X.(*syntax.Word)
		right, _ := e.Y.(*syntax.Word)
		switch {
		case e.Op == syntax.AndTest:
			return both(s.testClause(e.X, in), s.testClause(e.Y, in))
		case e.Op == syntax.OrTest:
			return either(s.testClause(e.X, in), s.testClause(e.Y, in))
		case left == nil || right == nil:
		case e.Op == syntax.TsMatch || e.Op == syntax.TsMatchShort:
			return s.matches(s.literal(left, in), right, in)
		case e.Op == syntax.TsNoMatch:
			return not(s.matches(s.literal(left, in), right, in))
		default:
			return test([]string{s.literal(left, in), e.Op.String(), s.literal(right, in)})
		}
	}
	return Undecided
}
