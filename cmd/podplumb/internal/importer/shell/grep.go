package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// This file decides regular expressions on known text, where Go reads them as grep and bash do.

// portable has no escape of a letter or a digit, no back-reference or word boundary, and no backslash in brackets.
var portable = regexp.MustCompile(`^([^\\\[]|\\[.*\[\]^$/\\]|\[([^\\\]\[]|\[:\w+:\])+\])*$`)

func compileExpression(expression string) *regexp.Regexp {
	if !isPlainText(expression) || !portable.MatchString(expression) {
		return nil
	}
	compiled, _ := regexp.CompilePOSIX(expression) // nil is undecided
	return compiled
}

// matchesExpression decides =~, unless a part of the expression is quoted and so stands for itself.
func (s *Shell) matchesExpression(word string, expression *syntax.Word) Status {
	text, known := s.plainValue(expression)
	compiled := compileExpression(text)
	if !known || compiled == nil || hasQuotes(expression) || !isPlainText(word) || strings.Contains(word, "\n") {
		return Undecided
	}
	s.vars["BASH_REMATCH"] = unknownVariable("BASH_REMATCH")
	return statusOf(compiled.MatchString(word))
}

// grep follows `grep [-EFqv] PATTERN` on known input. It gives false for any other use.
func (s *Shell) grep(args []string, at remark.Place, in scope) (Status, bool) {
	letters := ""
	if args[0] == "egrep" {
		letters = "E"
	}
	for args = args[1:]; len(args) > 0 && isOption(args[0]); args = args[1:] {
		letters += args[0][1:]
	}
	if len(args) != 1 || strings.Trim(letters, "EFqv") != "" || in.stdin == nil || !isPlainText(in.stdin.Body, args[0]) || strings.Contains(args[0], "\n") {
		return Undecided, false
	}
	var compiled *regexp.Regexp
	switch {
	case strings.Contains(letters, "F"):
		compiled, _ = regexp.Compile(regexp.QuoteMeta(args[0]))
	case strings.Contains(letters, "E") || !strings.ContainsAny(args[0], "+?|(){}") && !strings.ContainsAny(strings.TrimSuffix(strings.TrimPrefix(args[0], "^"), "$"), "^$"):
		compiled = compileExpression(args[0])
	}
	if compiled == nil {
		return Undecided, false
	}
	var found strings.Builder
	for line := range strings.Lines(s.takeStdin(at, in).Body) {
		if line = strings.TrimSuffix(line, "\n"); compiled.MatchString(line) != strings.Contains(letters, "v") {
			found.WriteString(line + "\n")
		}
	}
	if !strings.Contains(letters, "q") {
		s.print(At(at, found.String()), in)
	}
	return statusOf(found.Len() > 0), true
}
