package shell

import (
	"regexp"
	"slices"
	"strconv"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

func text(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

func list(items []string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.Indexed, List: items}
}

func exported(v expand.Variable) expand.Variable {
	v.Exported = true
	return v
}

func unknownVariable(name string) expand.Variable { return text(Unknown("$" + name)) }

// positional makes the positional parameters. If their count is unknown, Str holds the argument that makes it so.
func positional(args []string) expand.Variable {
	v := list(args)
	if i := slices.IndexFunc(args, hasAnyCount); i >= 0 {
		v.Str = args[i]
	}
	return v
}

func isKnown(v expand.Variable) bool { return FirstUnknown(v.Str)+FirstUnknown(v.List...) == "" }

func sameValue(a, b expand.Variable) bool {
	return a.Set == b.Set && a.Kind == b.Kind && a.Str == b.Str && slices.Equal(a.List, b.List)
}

// parameters gives the positional parameters.
func (s *Shell) parameters() expand.Variable {
	if args := s.vars["@"]; args.Kind == expand.Indexed {
		return args
	}
	return positional([]string{Unknown("$@") + anyCount})
}

func (s *Shell) arguments() []string { return s.parameters().List }

// get gives a variable's value. One that the script has not set is unknown.
func (s *Shell) get(name string) expand.Variable {
	if name == "@" || name == "*" {
		return s.parameters()
	}
	if name == "#" && s.parameters().Str == "" {
		return text(strconv.Itoa(len(s.arguments())))
	}
	if name == "?" && s.status >= Succeeded && s.status != someFailure {
		return text(strconv.Itoa(int(s.status)))
	}
	if _, hasArguments := s.vars["@"]; hasArguments && isPosition(name) {
		return s.parameter(name)
	}
	if value, ok := s.vars[name]; ok {
		return value
	}
	return unknownVariable(name)
}

func isPosition(name string) bool { return name != "" && name[0] >= '1' && name[0] <= '9' }

func (s *Shell) parameter(name string) expand.Variable {
	args := s.parameters()
	n, _ := strconv.Atoi(name) // the parser has checked it
	switch {
	case args.Str != "" && slices.ContainsFunc(args.List[:min(n, len(args.List))], hasAnyCount):
		return text(args.Str)
	case n > len(args.List):
		return expand.Variable{}
	}
	return text(args.List[n-1])
}

// assign sets a variable. In doubt, it has one of two values afterwards, and so is unknown.
func (s *Shell) assign(name string, value expand.Variable, in scope) {
	old := s.get(name)
	value.Exported = value.Exported || value.Set && (old.Exported || s.options.allexport)
	value.ReadOnly = value.ReadOnly || old.ReadOnly
	result := value
	if in.doubt != "" && (!sameValue(old, value) || old.Exported != value.Exported) {
		result = unknownVariable(name)
	}
	if given, ok := s.given[name]; ok && !isKnown(result) {
		result = text(given)
	}
	result.Exported = value.Exported || in.doubt != "" && old.Exported
	result.ReadOnly = value.ReadOnly
	result.Local = old.Local
	s.vars[name] = result
}

// assumeUnset takes a variable that the script gives a default, and that nothing has set, not to be in the environment.
func (s *Shell) assumeUnset(name string, at remark.Place) {
	_, isSet := s.vars[name]
	_, hasArguments := s.vars["@"]
	if !isSet && (syntax.ValidName(name) || isPosition(name) && !hasArguments) {
		s.log.Add(remark.Differs, at, "$%s is taken to be unset, so it has its default", name)
		s.vars[name] = expand.Variable{}
	}
}

var testsEmpty = regexp.MustCompile(`^(?:\[\[?|test) +(?:! +)?-[zn] +"?\$\{?(\w+)\}?"?(?: +\]\]?)?;?$`)

// assumeDefault takes a test for an empty variable, with a branch that assigns it, as ${NAME:=WORD} is taken.
func (s *Shell) assumeDefault(condition *syntax.Stmt, branch []*syntax.Stmt, in scope) {
	at := in.place(condition)
	m := testsEmpty.FindStringSubmatch(at.Text)
	if m == nil {
		return
	}
	for _, stmt := range branch {
		var assigns []*syntax.Assign
		switch cmd := stmt.Cmd.(type) {
		case *syntax.CallExpr:
			assigns = cmd.Assigns
		case *syntax.DeclClause:
			assigns = cmd.Args
		}
		if slices.ContainsFunc(assigns, func(a *syntax.Assign) bool { return a.Name != nil && a.Name.Value == m[1] && !a.Naked }) {
			s.assumeUnset(m[1], at)
		}
	}
}

func (s *Shell) assignment(a *syntax.Assign, in scope) {
	s.assignValue(a, s.valueOf(a, in), in)
}

func (s *Shell) assignValue(a *syntax.Assign, value expand.Variable, in scope) {
	if s.vars[a.Name.Value].ReadOnly {
		s.notFollowed(in.place(a), "the error of changing a read-only variable")
		return
	}
	s.assign(a.Name.Value, value, in)
}

// valueOf gives what an assignment leaves in its variable.
func (s *Shell) valueOf(a *syntax.Assign, in scope) expand.Variable {
	name := a.Name.Value
	if a.Index != nil || a.Array != nil && slices.ContainsFunc(a.Array.Elems, func(e *syntax.ArrayElem) bool { return e.Index != nil }) {
		s.passOver(a, in)
		return unknownVariable(name)
	}
	if a.Append && a.Array == nil {
		s.assumeUnset(name, in.place(a))
	}
	old := s.vars[name]
	if a.Array != nil {
		var items []string
		if a.Append && old.Kind == expand.String {
			items = []string{old.Str}
		} else if a.Append {
			items = old.List
		}
		for _, element := range a.Array.Elems {
			items = append(items, s.fields([]*syntax.Word{element.Value}, in)...)
		}
		return list(items)
	}
	value := s.literal(a.Value, in)
	if a.Append {
		value = old.String() + value
		s.bytes += len(value)
	}
	if len(old.List) > 1 { // only the first element changes
		s.bytes += len(old.List)
		return list(append([]string{value}, old.List[1:]...))
	}
	return text(value)
}

var identifier = regexp.MustCompile(`\b[A-Za-z_]\w*`)

// forgetNamedIn makes unknown each variable that a command which is not followed may set.
func (s *Shell) forgetNamedIn(node syntax.Node, in scope) {
	syntax.Walk(node, func(node syntax.Node) bool {
		if lit, ok := node.(*syntax.Lit); ok {
			for _, name := range identifier.FindAllString(lit.Value, -1) {
				s.assign(name, unknownVariable(name), in)
			}
		}
		return true
	})
}
