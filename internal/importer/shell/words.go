package shell

import (
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// variables implements expand.WriteEnviron. One that the script has not set is unknown.
type variables map[string]expand.Variable

func (v variables) Get(name string) expand.Variable {
	if value, ok := v[name]; ok {
		return value
	}
	args, called := v["@"]
	switch n, err := strconv.Atoi(name); {
	case name == "@" || name == "*":
		if called {
			return args
		}
		return list([]string{Unknown("$" + name)})
	case name == "#" && called:
		return text(strconv.Itoa(len(args.List)))
	case err == nil && n > 0 && called:
		if n <= len(args.List) {
			return text(args.List[n-1])
		}
		return expand.Variable{}
	}
	return text(Unknown("$" + name))
}

func (v variables) Set(name string, value expand.Variable) error {
	v[name] = value
	return nil
}

func (variables) Each(func(string, expand.Variable) bool) {}

func list(items []string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.Indexed, List: items}
}

func isKnown(v expand.Variable) bool { return FirstUnknown(v.Str)+FirstUnknown(v.List...) == "" }

func (s *Shell) assign(name string, value expand.Variable, in scope) {
	if old := s.vars.Get(name); in.doubt != "" && (old.Str != value.Str || !slices.Equal(old.List, value.List)) {
		value = text(Unknown("$" + name))
	}
	if given, ok := s.given[name]; ok && !isKnown(value) {
		value = text(given)
	}
	s.vars[name] = value
}

func (s *Shell) assignment(a *syntax.Assign, in scope) {
	if a.Name == nil || a.Naked {
		return
	}
	name := a.Name.Value
	var old expand.Variable
	if a.Append {
		old = s.vars[name]
	}
	switch {
	case a.Index != nil || a.Array != nil && slices.ContainsFunc(a.Array.Elems, func(e *syntax.ArrayElem) bool { return e.Index != nil }):
		s.assign(name, text(Unknown("$"+name)), in)
	case a.Array != nil:
		items := slices.Clone(old.List)
		for _, element := range a.Array.Elems {
			items = append(items, s.fields([]*syntax.Word{element.Value}, in)...)
		}
		s.bytes += len(items)
		s.assign(name, list(items), in)
	default:
		s.bytes += len(old.Str)
		s.assign(name, text(old.Str+s.literal(a.Value, in)), in)
	}
}

// localPrefix marks the value that a variable had outside the running function.
const localPrefix = "outer "

func (s *Shell) declare(clause *syntax.DeclClause, in scope) {
	for _, a := range clause.Args {
		if a.Name == nil {
			continue
		}
		if _, saved := s.vars[localPrefix+a.Name.Value]; clause.Variant.Value == "local" && !saved {
			s.vars[localPrefix+a.Name.Value] = s.vars.Get(a.Name.Value)
			if a.Naked {
				s.vars[a.Name.Value] = expand.Variable{}
			}
		}
		s.assignment(a, in)
	}
}

// forgetNamedIn makes unknown each variable that a command which is not followed may set.
func (s *Shell) forgetNamedIn(node syntax.Node, in scope) {
	syntax.Walk(node, func(node syntax.Node) bool {
		if lit, ok := node.(*syntax.Lit); ok && syntax.ValidName(lit.Value) {
			s.assign(lit.Value, text(Unknown("$"+lit.Value)), in)
		}
		return true
	})
}

func (s *Shell) config(in scope) *expand.Config {
	return &expand.Config{Env: s.vars, CmdSubst: func(w io.Writer, sub *syntax.CmdSubst) error {
		_, err := io.WriteString(w, s.substitute(sub, in))
		return err
	}}
}

// fields expands words as a command's arguments. No file matches a glob.
func (s *Shell) fields(words []*syntax.Word, in scope) []string {
	var all []string
	for _, word := range words {
		fields := []string{Unknown(in.place(word).Text)}
		if s.canExpand(word, in) {
			if expanded, err := expand.Fields(s.config(in), word); err == nil {
				fields = expanded
			}
		}
		for _, field := range fields {
			s.bytes += len(field) + 1
		}
		all = append(all, fields...)
	}
	return all
}

func (s *Shell) literal(word *syntax.Word, in scope) string {
	return s.expandOne(word, in, expand.Literal)
}

func (s *Shell) expandOne(word *syntax.Word, in scope, how func(*expand.Config, *syntax.Word) (string, error)) string {
	if word == nil {
		return ""
	}
	if s.canExpand(word, in) {
		if expanded, err := how(s.config(in), word); err == nil {
			s.bytes += len(expanded)
			return expanded
		}
	}
	return Unknown(in.place(word).Text)
}

// canExpand reports whether expanding a word gives its true value, with each unknown part still marked.
func (s *Shell) canExpand(word *syntax.Word, in scope) bool {
	ok, size := true, 0
	syntax.Walk(word, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			return false
		case *syntax.ProcSubst, *syntax.ExtGlob:
			ok = false
		case *syntax.ParamExp:
			if ok = ok && node.Param != nil && s.canExpandParameter(node, in); ok {
				value := s.vars.Get(node.Param.Value)
				size += len(value.Str) + len(value.List)
			}
		case *syntax.ArithmExp:
			ok = ok && s.isKnownThroughout(node)
		}
		return ok
	})
	return ok && s.spend(size, in.place(word))
}

func (s *Shell) canExpandParameter(p *syntax.ParamExp, in scope) bool {
	name := p.Param.Value
	hasDefault := p.Exp != nil && slices.Contains([]syntax.ParExpOperator{
		syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull,
	}, p.Exp.Op)
	if _, set := s.vars[name]; !set && hasDefault && !isKnown(s.vars.Get(name)) {
		s.log.Add(remark.Differs, in.place(p), "$%s is taken to be unset, so it has its default", name)
		s.vars[name] = expand.Variable{}
	}
	plain := p.Slice == nil && p.Repl == nil && !p.Length && (p.Exp == nil || hasDefault) && p.Index == nil
	return !p.Excl && (plain || isKnown(s.vars.Get(name)) && s.isKnownThroughout(p))
}

// isKnownThroughout reports whether each variable that is used within a node is known.
func (s *Shell) isKnownThroughout(root syntax.Node) bool {
	ok := true
	_, arithmetic := root.(*syntax.ArithmExp)
	syntax.Walk(root, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			ok = false
		case *syntax.ParamExp:
			index, _ := node.Index.(*syntax.Word)
			ok = ok && node.Param != nil && isKnown(s.vars.Get(node.Param.Value)) &&
				(node.Index == nil || index != nil && (!syntax.ValidName(index.Lit()) || isKnown(s.vars.Get(index.Lit()))))
		case *syntax.Lit:
			ok = ok && (!arithmetic || !syntax.ValidName(node.Value) || isKnown(s.vars.Get(node.Value)))
		}
		return ok
	})
	return ok
}

// idioms are the usual ways to ask for what a profile has a variable for.
var idioms = []struct {
	command  *regexp.Regexp
	variable string
}{
	{regexp.MustCompile(`^hostname -[iI]( \| awk '\{ ?print \$1 ?\}')?$`), string(profile.PodIP)},
	{regexp.MustCompile(`^\S*ip (-[4o] )*r\w*\b.*\bdefault\b.*(print \$3\b|-f ?3\b)[^|]*(\| head[^|]*)?$`), string(profile.Gateway)},
	{regexp.MustCompile(`^\S*ip (-[4o] )*r\w*\b.*\bdefault\b.*(print \$5\b|-f ?5\b)[^|]*(\| head[^|]*)?$`), string(profile.Uplink)},
	{regexp.MustCompile(`^((grep|awk) .*nameserver.* /etc/resolv\.conf|cat /etc/resolv\.conf \|.*nameserver)`), string(profile.Nameservers)},
}

// substitute gives what a command prints.
func (s *Shell) substitute(sub *syntax.CmdSubst, in scope) string {
	at := in.place(sub)
	written := strings.Join(strings.Fields(strings.TrimSuffix(strings.TrimPrefix(strings.Trim(at.Text, "`"), "$("), ")")), " ")
	for _, idiom := range idioms {
		if idiom.command.MatchString(written) {
			s.log.Add(remark.Differs, at, "this is taken to mean %s", idiom.variable)
			syntax.Walk(sub, func(node syntax.Node) bool {
				call, _ := node.(*syntax.CallExpr)
				delete(s.pending, call)
				return true
			})
			return idiom.variable
		}
	}
	in.stdout = new(Text)
	if s.apart(func() Status { return s.all(sub.Stmts, in) }); FirstUnknown(in.stdout.Body) != "" {
		return Unknown(at.Text)
	}
	return in.stdout.Body
}
