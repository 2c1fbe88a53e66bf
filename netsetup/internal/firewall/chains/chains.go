// Package chains arranges a Ruleset's rules in chains of lines, each of them
// simple enough to be one rule of a backend.
//
// A chain is named after its content. So an update builds its new chains beside
// the old ones, at leisure, and then rewrites only the few lines that enter
// them; and a list that has not changed keeps its chain and its counters.
package chains

import (
	"crypto/sha256"
	"encoding/base32"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Dialect is what a backend can say in one rule.
type Dialect interface {
	// Split gives tests that each fit in a rule, such that t holds when any of
	// them does. It gets a test that is not negated and has at most one protocol.
	Split(t ruleset.Test) []ruleset.Test
	// Fits reports whether one rule can hold all of these tests, some negated.
	Fits([]ruleset.Test) bool
	// Counting gives the tests of each line that counts packets in a set. It gives none if it cannot.
	Counting(ruleset.FlowSet) [][]ruleset.Test
	// Write gives a line's text.
	Write(Line) string
}

// The verbs that a Line has beside those of a rule, whose Pass returns from the chain.
const (
	Jump    ruleset.Verb = "jump"
	Goto    ruleset.Verb = "goto"  // like Jump, but what the chain returns from is the caller
	Flip    ruleset.Verb = "flip"  // inverts the bits of Mark.Value in the packet's mark
	CountIn ruleset.Verb = "count" // adds the packet to the line's Set
	// RestoreMark and SaveMark copy all of a connection's mark to its packet, and the other way.
	RestoreMark ruleset.Verb = "restore"
	SaveMark    ruleset.Verb = "save"
)

// Line is one rule of a backend.
type Line struct {
	ruleset.Rule
	// Chain is where Jump and Goto lead.
	Chain string
	Set   ruleset.FlowSet
}

// Protocol gives the one protocol that the line's packets have, or 0.
func (l Line) Protocol() profile.Protocol { return protocolOf(l.Tests) }

func protocolOf(tests []ruleset.Test) profile.Protocol {
	for _, test := range tests {
		if !test.Not && len(test.Protocols) > 0 {
			return test.Protocols[0]
		}
	}
	return 0
}

// Chain is a list of lines, and their text.
type Chain struct {
	Name  string
	Lines []Line
	Text  []string
}

// Builder collects the chains of one table.
type Builder struct {
	Dialect Dialect
	// Family is the one that the table serves.
	Family ruleset.Family
	// Prefix starts each chain's name, and Salt makes the same content get another.
	Prefix, Salt string
	// Chains holds what was built so far, each after those that it leads to.
	Chains []*Chain

	byName map[string]*Chain
	// branches has the chain of each branch of the section that is being built.
	branches map[string]string
}

// Section builds a stage's chains, and gives the one that its hook must enter.
// It gives nil if the stage does nothing to the family's packets.
func (b *Builder) Section(name string, section ruleset.Section) *Chain {
	acts := func(r ruleset.Rule) bool {
		return b.meets(r) && r.Action.Verb != ruleset.Divert && (r.Action.Verb != ruleset.Pass || r.Origin.Name != "")
	}
	if !section.Stage.IsFilter() && !slices.ContainsFunc(section.Rules(), acts) {
		return nil
	}
	b.branches = map[string]string{}
	for _, branch := range section.Branches {
		b.branches[branch.Name] = b.chain("case", b.headAndLists(branch.Head, branch.Lists))
	}
	return b.fixed(name, b.headAndLists(section.Head, section.Lists))
}

func (b *Builder) headAndLists(head []ruleset.Rule, lists [][]ruleset.Rule) []Line {
	var jumps []Line
	for _, list := range lists {
		if lines := b.list(list, nil); len(lines) > 0 {
			jumps = append(jumps, leadTo(Jump, b.chain("list", lines)))
		}
	}
	return b.list(head, jumps)
}

// Conntrack builds a chain that no packet enters. The kernel tracks a
// namespace's connections as soon as any rule there asks for their state.
func (b *Builder) Conntrack(name string) *Chain {
	return b.fixed(name, []Line{do(ruleset.Pass, ruleset.Test{Field: ruleset.State, States: []profile.State{profile.StateNew}})})
}

func (b *Builder) meets(r ruleset.Rule) bool {
	return b.Family.Covers(r.Family) || r.Family == ruleset.Both
}

func (b *Builder) fixed(name string, lines []Line) *Chain {
	chain := &Chain{Name: name, Lines: lines, Text: b.write(lines)}
	b.Chains = append(b.Chains, chain)
	return chain
}

func (b *Builder) write(lines []Line) []string {
	text := make([]string, len(lines))
	for i, line := range lines {
		text[i] = b.Dialect.Write(line)
	}
	return text
}

// chain gives the name of the chain with these lines, and adds it if it is new.
func (b *Builder) chain(role string, lines []Line) string {
	text := b.write(lines)
	for content := b.Salt + strings.Join(text, "\n"); ; content += "\n" {
		name := b.Prefix + role + "-" + Digest(content)
		known, taken := b.byName[name]
		if !taken {
			if b.byName == nil {
				b.byName = map[string]*Chain{}
			}
			b.byName[name] = &Chain{Name: name, Lines: lines, Text: text}
			b.Chains = append(b.Chains, b.byName[name])
		}
		if !taken || slices.Equal(known.Text, text) {
			return name
		}
	}
}

var lowerBase32 = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567")

// Digest names content in 13 letters and digits: what an iptables chain's name has room for.
func Digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return lowerBase32.EncodeToString(sum[:10])[:13]
}

// Comment gives the comment of a rule's deciding lines, by which their counters
// are found again. It is empty for the lines that only lead there.
func Comment(origin ruleset.Origin) string {
	const most = 120 // nft allows 128 bytes
	text := origin.String()
	safe := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(`"'\$`, r) {
			return -1
		}
		return r
	}, text)
	if len(safe) > most {
		safe = Digest(text) + safe[len(safe)-most+13:]
	}
	return safe
}

func do(verb ruleset.Verb, tests ...ruleset.Test) Line {
	return Line{Rule: ruleset.Rule{Tests: tests, Action: ruleset.Action{Verb: verb}}}
}

func leadTo(verb ruleset.Verb, chain string, tests ...ruleset.Test) Line {
	line := do(verb, tests...)
	line.Chain = chain
	return line
}
