package shell

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes scripts that end, and that run nothing but builtins and standIns.
type generator struct {
	*rand.Rand
	// asksWorld lets the script use what its text does not decide.
	asksWorld bool
	records   int
	// functions counts those that are defined, and loops the loops around the command at hand.
	functions, loops int
	inFunction       bool
}

func randomScript(seed uint64, asksWorld bool) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 10)), asksWorld: asksWorld}
	script := "A=a B= C='b c' N=1 L=(a 'b c') i=0\nset -- p 'q r' s\n" + g.pick("", "", "", "set -e\n", "set -o pipefail\n", "export A C\n")
	for range g.IntN(3) {
		g.inFunction = true
		script += fmt.Sprintf("f%d() {\n%s\n}\n", g.functions, g.commands(1))
		g.inFunction = false
		g.functions++
	}
	for range 2 {
		script += g.commands(2) + "\n" + g.record() + "\n"
	}
	return script + `record end "$A" "$B" "$C" "$N" "${L[@]}" "$@"`
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) oneOf(choices ...func() string) string { return choices[g.IntN(len(choices))]() }

func (g *generator) variable() string { return g.pick("A", "B", "C") }

func (g *generator) word() string {
	v := g.variable()
	if g.asksWorld && g.IntN(12) == 0 {
		return g.pick("$OUTSIDE", `"$OUTSIDE"`, `"$(lsmod 1 && echo a)"`, `${OUTSIDE:+x}`)
	}
	return g.pick("a", "b", "1", `""`, "'a b'", `a\ b`, "a,b", "$"+v, `"$`+v+`"`, `"x$`+v+`"`, "$1", `"$2"`, "$#", `"$@"`, `"$*"`, `"x$@"`, "$*",
		"${"+v+":-d}", "${"+v+"-d}", `"${`+v+`:+y z}"`, "${"+v+`:-"d e"}`, "${"+v+":=z}", "${#"+v+"}", "${"+v+"#?}", "${"+v+"%% *}", "${"+v+"/a/b}",
		"${"+v+"// /}", "${"+v+":1:2}", "${"+v+"^^}", `"${L[@]}"`, "${L[1]}", "${#L[@]}", "$N", "$((N+1))", "$((N++))", "$i", "{a,b}c",
		"$(echo $"+v+")", `"$(printf '%s-' $`+v+`)"`)
}

func (g *generator) record() string {
	g.records++
	return fmt.Sprintf("record %d %s %s", g.records, g.pick("", "", "$?"), g.word())
}

func (g *generator) term(quote string) string {
	value := func() string { return g.pick(quote+"$"+g.variable()+quote, "a", "b", `""`, quote+"$1"+quote) }
	return g.pick("", "", "! ") + g.pick("-z "+value(), "-n "+value(), value()+" = "+value(), value()+" != "+value(), "$N -lt 2", "$# -ge 2", value())
}

func (g *generator) doubleBrackets(depth int) string {
	text := g.pick(g.term(""), g.term(`"`), "$"+g.variable()+" == "+g.pick("a*", `"a*"`, "[ab]", "*' '*"))
	if depth > 0 && g.IntN(4) == 0 {
		text = g.pick("", "! ") + "( " + g.doubleBrackets(depth-1) + " )"
	}
	if depth > 0 && g.IntN(3) > 0 {
		text += g.pick(" && ", " || ") + g.doubleBrackets(depth-1)
	}
	return text
}

func (g *generator) condition() string {
	if g.asksWorld && g.IntN(3) == 0 {
		return g.pick("", "! ") + fmt.Sprint("lsmod ", g.IntN(3))
	}
	return g.pick("", "", "! ") + g.oneOf(
		func() string { return "[[ " + g.doubleBrackets(3) + " ]]" },
		func() string { return "[ " + g.term(g.pick(`"`, `"`, "")) + " ]" },
		func() string {
			return "test " + g.term(`"`) + g.pick(" -a ", " -o ") + g.term(`"`) + g.pick("", " -a "+g.term(`"`), " -o "+g.term(`"`))
		},
		func() string { return g.pick("true", "false", "((N > 1))", "[ $? = 0 ]") },
		g.call,
	)
}

func (g *generator) call() string {
	if g.functions == 0 {
		return g.record()
	}
	return fmt.Sprintf("%sf%d %s %s", g.pick("", "", "B=t "), g.IntN(g.functions), g.word(), g.word())
}

func (g *generator) jump() string {
	jumps := []string{"exit 0", "exit 3", "shift", "false"}
	if g.inFunction {
		jumps = append(jumps, "return", "return 0", "return 2", "return")
	}
	if g.loops > 0 {
		jumps = append(jumps, "break", "continue", "break 2", "continue 2", "break", "continue")
	}
	return g.pick(jumps...)
}

func (g *generator) assignment() string {
	v := g.variable()
	declare := "declare "
	if g.inFunction {
		declare = g.pick("local ", "declare ")
	}
	return g.pick(v+"="+g.word(), v+"="+g.word(), v+"+=x", declare+v+"="+g.pick("l", `"$A"`), declare+v, "export "+v, "unset "+v, "N=$((N*2))",
		"L+=("+g.word()+")", "L=("+g.word()+" z)", "set -- "+g.word()+" t", "eval '"+v+"=$N'", "printf -v "+v+" %s. "+g.word())
}

func (g *generator) commands(depth int) string {
	lines := make([]string, 1+g.IntN(3))
	for i := range lines {
		lines[i] = g.command(depth)
	}
	return strings.Join(lines, "\n")
}

func (g *generator) loopBody(depth int) string {
	g.loops++
	defer func() { g.loops-- }()
	return g.commands(depth)
}

// inSubshell writes commands that no break can leave.
func (g *generator) inSubshell(depth int) string {
	outer := g.loops
	g.loops = 0
	defer func() { g.loops = outer }()
	return g.commands(depth)
}

func (g *generator) command(depth int) string {
	andOr := func() string { return g.pick(" && ", " || ") }
	simple := []func() string{
		g.record, g.record, g.assignment, g.assignment, g.call,
		func() string { return g.condition() + andOr() + g.oneOf(g.record, g.assignment, g.jump) },
		func() string { return g.condition() + andOr() + g.condition() + andOr() + g.record() },
	}
	if depth == 0 || g.IntN(2) == 0 {
		return g.oneOf(simple...)
	}
	depth--
	return g.oneOf(
		func() string { return "if " + g.condition() + "; then\n" + g.commands(depth) + "\nfi" },
		func() string {
			return fmt.Sprintf("if %s; then\n%s\nelif %s; then\n%s\nelse\n%s\nfi", g.condition(), g.commands(depth), g.condition(), g.jump(), g.commands(depth))
		},
		func() string {
			return fmt.Sprintf("case %s in\na|1) %s\n%s\n*b*) %s\n;;\n%s) %s\nesac",
				g.word(), g.commands(depth), g.pick(";;", ";;", ";&", ";;&"), g.record(), g.pick("*", `""`, "$A"), g.commands(depth))
		},
		func() string {
			return "for i in " + g.word() + " " + g.word() + "; do\n" + g.loopBody(depth) + "\ndone"
		},
		func() string {
			g.records++
			n := fmt.Sprint("n", g.records)
			header := g.pick("while [ $"+n+" -lt 2 ]; do "+n+"=$(("+n+"+1))", "until ((++"+n+" > 2)); do :", "while true; do [ $((++"+n+")) -gt 2 ] && break")
			return n + "=0\n" + header + "\n" + g.loopBody(depth) + "\ndone"
		},
		func() string {
			return "(\n" + g.pick("", "set -e\n") + g.inSubshell(depth) + "\n)" + g.pick("", andOr()+g.record())
		},
		func() string { return "{\n" + g.commands(depth) + "\n}" + andOr() + g.record() },
		func() string { return g.variable() + "=$(\n" + g.inSubshell(depth) + "\necho o\n)" },
		func() string {
			return g.pick("true", "false") + " | {\n" + g.inSubshell(depth) + "\n}" + andOr() + g.record()
		},
		func() string {
			g.records++
			return fmt.Sprintf(`%ssh -%sc '%s; record %d "$A" $1 $ENV1' sh %s`, g.pick("", "A=x "), g.pick("", "e"), g.pick(":", "false", `[ "$1" = a ] || exit 1`), g.records, g.word())
		},
	)
}
