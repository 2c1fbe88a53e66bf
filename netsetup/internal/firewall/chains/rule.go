package chains

import (
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// mostLines is how many lines a rule may take to spell out every combination of
// its values. A rule that needs more asks about each long field in a chain.
const mostLines = 16

// list lays out rules, with tail for the packets that none of them ends.
func (b *Builder) list(rules []ruleset.Rule, tail []Line) []Line {
	var (
		parts   []part
		flagged bool
	)
	for _, rule := range rules {
		if b.meets(rule) {
			p := b.rule(rule)
			parts = append(parts, p)
			flagged = flagged || p.passIfFlipped != nil
		}
	}
	build := func(f flag) []Line {
		var lines []Line
		for _, p := range parts {
			lines = append(lines, p.lines...)
			if p.passIfFlipped != nil {
				line := leadTo(Goto, b.flip(), f.flipped())
				line.Origin = *p.passIfFlipped
				lines = append(lines, line)
			}
		}
		return append(lines, tail...)
	}
	if flagged {
		return b.eitherWay(build)
	}
	return build(flagClear)
}

// part is a rule's share of its list. A chain cannot return from its caller, so
// a rule that decides in a chain to pass a packet flips the flag to say so.
type part struct {
	lines         []Line
	passIfFlipped *ruleset.Origin
}

// choice is a test, and the simple tests of which one holds when its values match.
type choice struct {
	ruleset.Test
	among []ruleset.Test
}

func (b *Builder) rule(rule ruleset.Rule) part {
	if rule.Uncounted {
		rule.Action.Record = nil
		if rule.Origin.Counted() {
			rule.Origin = ruleset.Origin{Source: rule.Origin.Source, Path: "ahead of " + rule.Origin.Path}
		}
	}
	var wanted, unwanted []choice
	for _, test := range rule.Tests {
		if c := (choice{test, b.split(test)}); test.Not {
			unwanted = append(unwanted, c)
		} else {
			wanted = append(wanted, c)
		}
	}
	if rule.Action.Verb == ruleset.Divert {
		return b.divert(rule, wanted, unwanted)
	}
	if combos := combinations(wanted, mostLines); combos != nil {
		if negations, rest := b.negate(combos[0], unwanted); len(rest) == 0 {
			var p part
			for _, tests := range combos {
				p.lines = append(p.lines, b.decide(rule, slices.Concat(tests, negations)))
			}
			return p
		}
	}

	var (
		guard []ruleset.Test
		asked []choice
	)
	for _, c := range wanted {
		if len(c.among) == 1 {
			guard = append(guard, c.among[0])
		} else {
			asked = append(asked, c)
		}
	}
	negations, rest := b.negate(guard, unwanted)
	line := leadTo(Jump, b.ask(rule, append(asked, rest...)), append(guard, negations...)...)
	line.Family = rule.Family
	if returns(rule.Action) {
		return part{[]Line{line}, &rule.Origin}
	}
	return part{lines: []Line{line}}
}

// divert spells out every combination, since a goto leaves only the chain that it stands in.
func (b *Builder) divert(rule ruleset.Rule, wanted, unwanted []choice) part {
	var p part
	for _, tests := range combinations(wanted, math.MaxInt) {
		for _, c := range unwanted {
			tests = append(tests, c.Test)
		}
		line := leadTo(Goto, b.branches[rule.Action.Branch], tests...)
		line.Family = rule.Family
		line.Origin = rule.Origin
		p.lines = append(p.lines, line)
	}
	return p
}

func (b *Builder) split(test ruleset.Test) []ruleset.Test {
	test.Not = false
	if len(test.Protocols) == 0 {
		return b.Dialect.Split(test)
	}
	var tests []ruleset.Test
	for _, protocol := range test.Protocols {
		one := test
		one.Protocols = []profile.Protocol{protocol}
		tests = append(tests, b.Dialect.Split(one)...)
	}
	return tests
}

// combinations picks one test of each choice in every way, or gives nil if there are more than limit.
func combinations(choices []choice, limit int) [][]ruleset.Test {
	combos := [][]ruleset.Test{nil}
	for _, c := range choices {
		var longer [][]ruleset.Test
		for _, tests := range combos {
			for _, test := range c.among {
				if has := protocolOf(tests); has != 0 && len(test.Protocols) > 0 && has != test.Protocols[0] {
					continue
				}
				longer = append(longer, append(slices.Clip(tests), test))
				if len(longer) > limit {
					return nil
				}
			}
		}
		combos = longer
	}
	return combos
}

// negate gives the negated tests that fit in a line beside those that it has, and the choices left over.
func (b *Builder) negate(line []ruleset.Test, unwanted []choice) (negations []ruleset.Test, rest []choice) {
	const mostNegations = 4 // of one field; the kernel limits a rule's size
	for _, c := range unwanted {
		more := slices.Clone(negations)
		for _, test := range c.among[:min(len(c.among), mostNegations)] {
			test.Not = true
			more = append(more, test)
		}
		if len(c.among) <= mostNegations && len(more) <= 2*mostNegations && b.Dialect.Fits(slices.Concat(line, more)) {
			negations = more
		} else {
			rest = append(rest, c)
		}
	}
	return negations, rest
}
