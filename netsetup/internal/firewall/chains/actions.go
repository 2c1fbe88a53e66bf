package chains

import (
	"math"
	"slices"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// This file turns a rule's action into lines. Some actions take a chain of their own.

// returns reports whether the action ends its list and lets the packet go on.
func returns(action ruleset.Action) bool {
	return action.Verb == ruleset.Pass || action.Verb == ruleset.SetZone || action.Verb == ruleset.Untrack
}

// steps builds the chain of an action that no one line can take, and gives "" for any other.
func (b *Builder) steps(rule ruleset.Rule, protocol profile.Protocol) string {
	action := rule.Action
	alone := Line{Rule: ruleset.Rule{Family: rule.Family, Action: action}}
	switch {
	case action.Record != nil:
		return b.record(action)
	case action.Verb == ruleset.Reject && protocol == 0:
		// A backend answers TCP with a reset only in a line that is about TCP alone.
		return b.chain("deny", []Line{do(ruleset.Reject, isProtocol(profile.TCP)), do(ruleset.Reject)})
	case action.Verb == ruleset.SetZone || action.Verb == ruleset.Untrack:
		return b.chain("track", []Line{alone})
	case action.Verb == ruleset.Proxy:
		// Where no socket listens, iptables drops the packet, and nftables goes on to the next line.
		alone.Tests = []ruleset.Test{isProtocol(protocol)}
		return b.chain("proxy", []Line{alone, do(ruleset.Drop)})
	case action.Restore|action.Save != 0:
		return b.chain("mark", slices.Concat(
			copyMark(action.Restore, RestoreMark, ruleset.ConnMark, ruleset.SetMark),
			setMark(ruleset.SetMark, action.Mark),
			copyMark(action.Save, SaveMark, ruleset.Mark, ruleset.SetConnMark)))
	}
	return ""
}

// copyMark takes a part of a mark bit by bit, since nftables can join two registers only from Linux 6.13 on.
func copyMark(mask uint32, whole ruleset.Verb, from ruleset.Field, set ruleset.Verb) (lines []Line) {
	if mask == math.MaxUint32 {
		return []Line{do(whole)}
	}
	for ; mask != 0; mask &= mask - 1 {
		bit := mask & -mask
		for _, mark := range []profile.Mark{{Mask: bit}, {Value: bit, Mask: bit}} {
			lines = append(lines, setMark(set, mark, ruleset.Test{Field: from, Marks: []profile.Mark{mark}})...)
		}
	}
	return lines
}

func setMark(verb ruleset.Verb, mark profile.Mark, tests ...ruleset.Test) []Line {
	if mark.Mask == 0 {
		return nil
	}
	return []Line{{Rule: ruleset.Rule{Tests: tests, Action: ruleset.Action{Verb: verb, Mark: mark}}}}
}

// decide makes a line that takes the rule's action.
func (b *Builder) decide(rule ruleset.Rule, tests []ruleset.Test) Line {
	rule.Tests = tests
	line := Line{Rule: rule}
	if chain := b.steps(rule, line.Protocol()); chain != "" {
		line.Chain = chain
		line.Action = ruleset.Action{Verb: Jump}
		if returns(rule.Action) || rule.Action.Record != nil {
			line.Action.Verb = Goto // so that the end of that chain ends the list
		}
	}
	return line
}

// lastLines takes a rule's action once all is asked. They repeat the tests that
// a backend wants to see in the same rule as the action.
func (b *Builder) lastLines(rule ruleset.Rule) (lines []Line) {
	switch {
	case returns(rule.Action):
		if chain := b.steps(rule, 0); chain != "" {
			lines = append(lines, leadTo(Jump, chain))
		}
		return append(lines, leadTo(Goto, b.flip()))
	case rule.Action.Verb == ruleset.ClampMSS:
		return []Line{b.decide(rule, []ruleset.Test{{Field: ruleset.SYN, Protocols: []profile.Protocol{profile.TCP}}})}
	case rule.Action.Port == 0:
		return []Line{b.decide(rule, nil)}
	}
	i := slices.IndexFunc(rule.Tests, func(t ruleset.Test) bool { return !t.Not && len(t.Protocols) > 0 })
	for _, protocol := range rule.Tests[i].Protocols {
		lines = append(lines, b.decide(rule, []ruleset.Test{isProtocol(protocol)}))
	}
	return lines
}

func isProtocol(protocol profile.Protocol) ruleset.Test {
	return ruleset.Test{Field: ruleset.Proto, Protocols: []profile.Protocol{protocol}}
}
