package shell

import (
	"regexp"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// testCommand decides test or [, if they ask only about known words.
func testCommand(args []string) Status {
	name := args[0]
	args = args[1:]
	if name == "[" {
		if len(args) == 0 || args[len(args)-1] != "]" {
			return Undecided
		}
		args = args[:len(args)-1]
	}
	if slices.ContainsFunc(args, hasAnyCount) {
		return Undecided
	}
	return test(args)
}

var comparisons = set("= == != -eq -ne -lt -le -gt -ge")

// test reads up to four arguments by their count, as POSIX says, and more by the operators' precedence.
func test(args []string) Status {
	switch n := len(args); {
	case n == 0:
		return Failed
	case n == 1:
		return isNotEmpty(args[0])
	case n == 3 && comparisons[args[1]]:
		return compare(args[0], args[1], args[2])
	case n == 3 && args[1] == "-a":
		return both(isNotEmpty(args[0]), isNotEmpty(args[2]))
	case n == 3 && args[1] == "-o":
		return either(isNotEmpty(args[0]), isNotEmpty(args[2]))
	case n <= 4 && args[0] == "!":
		return not(test(args[1:]))
	case n == 2:
		return unaryTest(args[0], args[1])
	}
	return testExpression(args)
}

// testExpression decides terms that are joined by -a and -o. Any term that
// bash might refuse makes it undecided, since the whole test then fails.
func testExpression(args []string) Status {
	anyGroup := Failed
	group := Succeeded
	for {
		negated := false
		for len(args) > 0 && args[0] == "!" {
			negated = !negated
			args = args[1:]
		}
		term, length := firstTerm(args)
		if term == Undecided {
			return Undecided
		}
		if negated {
			term = not(term)
		}
		group = both(group, term)
		args = args[length:]
		switch {
		case len(args) == 0:
			return either(anyGroup, group)
		case args[0] == "-o":
			anyGroup = either(anyGroup, group)
			group = Succeeded
		case args[0] != "-a":
			return Undecided
		}
		args = args[1:]
	}
}

func firstTerm(args []string) (status Status, length int) {
	switch {
	case len(args) == 0 || args[0] == "(":
		return Undecided, 0
	case len(args) >= 3 && comparisons[args[1]]:
		return compare(args[0], args[1], args[2]), 3
	case len(args) >= 2 && isOption(args[0]):
		return unaryTest(args[0], args[1]), 2
	}
	return isNotEmpty(args[0]), 1
}

func isNotEmpty(word string) Status {
	if FirstUnknown(word) != "" {
		return Undecided
	}
	return statusOf(word != "")
}

func unaryTest(operator, word string) Status {
	switch operator {
	case "-n":
		return isNotEmpty(word)
	case "-z":
		return not(isNotEmpty(word))
	}
	return Undecided
}

func compare(left, operator, right string) Status {
	switch {
	case !isPlainText(left, right):
		return Undecided
	case operator == "=" || operator == "==" || operator == "!=":
		return statusOf((left == right) == (operator != "!="))
	case !decimal.MatchString(left) || !decimal.MatchString(right): // [ and [[ differ on any other
		return Undecided
	}
	a, _ := strconv.ParseInt(left, 10, 64)
	b, _ := strconv.ParseInt(right, 10, 64)
	holds, ok := map[string]bool{"-eq": a == b, "-ne": a != b, "-lt": a < b, "-le": a <= b, "-gt": a > b, "-ge": a >= b}[operator]
	if !ok {
		return Undecided
	}
	return statusOf(holds)
}

// testClause decides what is between [[ and ]]. The parser nests !, && and || to the right with no
// precedence, so this walks the terms in order: ! takes one term, and && binds tighter than ||.
func (s *Shell) testClause(expression syntax.TestExpr, in scope) Status {
	anyGroup := Failed
	group := Succeeded
	negated := false
	for expression != nil {
		if unary, ok := expression.(*syntax.UnaryTest); ok && unary.Op == syntax.TsNot {
			negated = !negated
			expression = unary.X
			continue
		}
		term := expression
		expression = nil
		joint, isJoint := term.(*syntax.BinaryTest)
		isJoint = isJoint && (joint.Op == syntax.AndTest || joint.Op == syntax.OrTest)
		if isJoint {
			term = joint.X
			expression = joint.Y
		}
		if anyGroup == Undecided || group == Undecided { // bash expands a term only if it needs it
			in = in.doubting(term)
		}
		if anyGroup != Succeeded && group != Failed {
			status := s.testTerm(term, in)
			if negated {
				status = not(status)
			}
			group = both(group, status)
		}
		negated = false
		if isJoint && joint.Op == syntax.OrTest {
			anyGroup = either(anyGroup, group)
			group = Succeeded
		}
	}
	return either(anyGroup, group)
}

func (s *Shell) testTerm(term syntax.TestExpr, in scope) Status {
	switch e := term.(type) {
	case *syntax.Word:
		return isNotEmpty(s.literal(e, in))
	case *syntax.ParenTest:
		return s.testClause(e.X, in)
	case *syntax.UnaryTest:
		if word, ok := e.X.(*syntax.Word); ok {
			return unaryTest(e.Op.String(), s.literal(word, in))
		}
	case *syntax.BinaryTest:
		left, _ := e.X.(*syntax.Word)
		right, _ := e.Y.(*syntax.Word)
		switch {
		case left == nil || right == nil:
		case e.Op == syntax.TsMatch || e.Op == syntax.TsMatchShort:
			return s.matches(s.literal(left, in), right, in)
		case e.Op == syntax.TsReMatch:
			if status := s.matchesExpression(s.literal(left, in), right); status != Undecided {
				return status
			}
			s.passOver(right, in)
			return Undecided
		case e.Op == syntax.TsNoMatch:
			return not(s.matches(s.literal(left, in), right, in))
		default:
			return compare(s.literal(left, in), e.Op.String(), s.literal(right, in))
		}
	}
	s.passOver(term, in)
	return Undecided
}

func (s *Shell) matches(word string, glob *syntax.Word, in scope) Status {
	expanded := s.expandOne(glob, in, expand.Pattern)
	expression, err := pattern.Regexp(expanded, pattern.EntireString)
	if err != nil || !isPlainText(word, expanded) || extendedGlob.MatchString(expanded) {
		return Undecided
	}
	matched, err := regexp.MatchString(expression, word)
	if err != nil {
		return Undecided
	}
	return statusOf(matched)
}

var extendedGlob = regexp.MustCompile(`[?*+@!]\(`)
