package chains

import (
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A chain has no way to return an answer, and chaining questions with goto would
// soon pass the kernel's limit of 16 levels. So a chain answers yes by flipping
// one bit of the packet's mark, and its caller flips it back at once. The caller
// exists twice, once for each value that the bit had: no bit is reserved, and no
// other rule ever sees a mark that we changed.
const flagBit = 1 << 30

// flag is the value that the bit has when it is not flipped.
type flag uint32

const (
	flagClear flag = 0
	flagSet   flag = flagBit
)

func (f flag) is() ruleset.Test {
	return ruleset.Test{Field: ruleset.Mark, Marks: []profile.Mark{{Value: uint32(f), Mask: flagBit}}}
}

func (f flag) flipped() ruleset.Test { return (f ^ flagBit).is() }

func (b *Builder) eitherWay(build func(flag) []Line) []Line {
	return append([]Line{leadTo(Goto, b.chain("twin", build(flagSet)), flagSet.is())}, build(flagClear)...)
}

func (b *Builder) flip() string {
	line := do(Flip)
	line.Action.Mark.Value = flagBit
	return b.chain("flip", []Line{line})
}

// ask builds the chain that takes a rule's action if all the choices hold.
func (b *Builder) ask(rule ruleset.Rule, choices []choice) string {
	if rule.Action.Verb == ruleset.Pass && rule.Action.Record == nil && len(choices) == 1 && !choices[0].Not {
		return b.question(rule.Family, choices[0]) // its yes is the rule's
	}
	var (
		exemptions []Line
		questions  []choice
		chains     []string
	)
	for _, c := range choices {
		if c.Not && len(c.among) <= mostLines {
			exemptions = append(exemptions, eachOf(rule.Family, c.among, do(ruleset.Pass))...)
		} else {
			questions = append(questions, c)
			chains = append(chains, b.question(rule.Family, c))
		}
	}
	build := func(f flag) []Line {
		lines := slices.Clone(exemptions)
		for i, c := range questions {
			lines = append(lines, leadTo(Jump, chains[i]))
			if c.Not {
				lines = append(lines, leadTo(Goto, b.flip(), f.flipped()))
			} else {
				lines = append(lines, do(ruleset.Pass, f.is()), leadTo(Jump, b.flip()))
			}
		}
		return append(lines, b.lastLines(rule)...)
	}
	if len(questions) == 0 {
		return b.chain("rule", build(flagClear))
	}
	return b.chain("rule", b.eitherWay(build))
}

// question builds a chain that flips the flag if one of a choice's values matches.
func (b *Builder) question(family ruleset.Family, c choice) string {
	yes := leadTo(Goto, b.flip())
	if len(c.Addresses) > 0 && len(c.among) > mostLines {
		return b.tree(family, c.among, yes)
	}
	return b.chain("test", eachOf(family, c.among, yes))
}

func eachOf(family ruleset.Family, tests []ruleset.Test, line Line) []Line {
	lines := make([]Line, len(tests))
	for i := range tests {
		lines[i] = line
		lines[i].Family, lines[i].Tests = family, tests[i:i+1]
	}
	return lines
}
