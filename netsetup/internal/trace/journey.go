package trace

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Journey is what happened to a packet.
type Journey struct {
	// Assumed lists the variables that were made up, as NAME=VALUE.
	Assumed []string `json:"assumed,omitempty"`
	// Before and After are the packet as it began, and after marks and NAT.
	Before Ends `json:"before"`
	After  Ends `json:"after"`
	// Steps holds each of the profiles' rules that it met, and those of podplumb's own that matched.
	Steps []Step `json:"steps"`
	// Verdict is accept, drop or reject. The last step gave it, unless it is accept.
	Verdict profile.Verdict `json:"verdict"`
}

// Ends is what rules can change of a packet, and its way.
type Ends struct {
	Proto     profile.Protocol `json:"proto"`
	From      string           `json:"from"`
	To        string           `json:"to"`
	In        string           `json:"in,omitempty"`
	Out       string           `json:"out,omitempty"`
	Mark      uint32           `json:"mark,omitempty"`
	ConnMark  uint32           `json:"connMark,omitempty"`
	Zone      uint16           `json:"zone,omitempty"`
	Untracked bool             `json:"untracked,omitempty"`
	// Proxy is the transparent socket that takes it.
	Proxy netip.AddrPort `json:"proxy,omitzero"`
}

// Step is a packet's meeting with a rule.
type Step struct {
	// Stage is the profile's list, such as filter.egress.
	Stage string `json:"stage"`
	// Source names the profile, Path the rule's place in it, and Name is the rule's own.
	Source string `json:"source,omitempty"`
	Path   string `json:"path"`
	Name   string `json:"name,omitempty"`
	// Rule says what it does to which packets, with its variables resolved.
	Rule    string `json:"rule"`
	Matched bool   `json:"matched"`
}

func report(first ruleset.Packet, walked ruleset.Journey, assumed []string) *Journey {
	j := &Journey{Assumed: assumed, Before: ends(first), After: ends(walked.Packet), Steps: []Step{}, Verdict: profile.Verdict(walked.Verdict)}
	if walked.Verdict == ruleset.Pass {
		j.Verdict = profile.Accept
	}
	for _, step := range shown(walked.Steps) {
		from := step.Rule.Origin
		text := step.Rule.String()
		if rest, passes := strings.CutPrefix(text, string(ruleset.Pass)); passes && strings.HasPrefix(string(step.Stage), "filter.") {
			text = string(profile.Accept) + rest
		} else if passes {
			text = string(profile.NATSkip) + rest
		}
		for _, standIn := range nowhere {
			text = strings.ReplaceAll(text, standIn.String(), "(unset)")
		}
		j.Steps = append(j.Steps, Step{string(step.Stage), from.Source, from.Path, from.Name, text, step.Matched})
	}
	return j
}

// shown leaves out how the rules are laid out for the kernel. An egress filter
// that tests out runs twice, and only its second run has the packet's real link.
func shown(steps []ruleset.Step) []ruleset.Step {
	ranAgain := map[string]bool{}
	for _, step := range steps {
		if step.Stage == ruleset.EgressLink && step.Rule.Origin.Source != "" {
			ranAgain[step.Rule.Origin.Source] = true
		}
	}
	// The rules of dnat.inbound run twice too. The first run counts if a proxy took the packet, or there was no second.
	hidden := ruleset.TProxy
	proxied := slices.ContainsFunc(steps, func(s ruleset.Step) bool { return s.Matched && s.Rule.Action.Verb == ruleset.Proxy })
	if proxied || !slices.ContainsFunc(steps, func(s ruleset.Step) bool { return s.Stage == ruleset.DNATIn && s.Rule.Origin.Source != "" }) {
		hidden = ruleset.DNATIn
	}
	var kept []ruleset.Step
	for _, step := range steps {
		from := step.Rule.Origin
		switch {
		case strings.HasSuffix(from.Path, ".default") && step.Rule.Action == (ruleset.Action{Verb: ruleset.Pass}):
			continue
		case step.Rule.Action.Verb == ruleset.Divert, step.Stage == ruleset.EgressOriginal, step.Stage == hidden && from.Source != "":
			continue
		case !step.Matched && slices.ContainsFunc(step.Rule.Tests, func(t ruleset.Test) bool { return t.Field == ruleset.Confirmed }):
			continue
		case step.Stage == ruleset.Egress && ranAgain[from.Source]:
			continue
		case step.Stage == ruleset.EgressLink && from.Source == "":
			continue
		case step.Stage == ruleset.EgressLink:
			step.Stage = ruleset.Egress
		case step.Stage == ruleset.TProxy:
			step.Stage = ruleset.DNATIn
		}
		if step.Matched || strings.HasPrefix(from.Path, string(step.Stage)) {
			kept = append(kept, step)
		}
	}
	return kept
}

func ends(p ruleset.Packet) Ends {
	text := func(end netip.AddrPort) string {
		if !p.Proto.HasPorts() {
			return end.Addr().String()
		}
		return end.String()
	}
	return Ends{p.Proto, text(p.From), text(p.To), p.In, p.Out, p.Mark, p.ConnMark, p.Zone, p.State == profile.StateUntracked, p.Proxy}
}

func (e Ends) String() string {
	text := fmt.Sprintf("%s %s > %s", e.Proto, e.From, e.To)
	if e.In != "" {
		text += ", in " + e.In
	}
	if e.Out != "" {
		text += ", out " + e.Out
	}
	if e.Mark != 0 {
		text += fmt.Sprintf(", mark %#x", e.Mark)
	}
	if e.ConnMark != 0 {
		text += fmt.Sprintf(", connMark %#x", e.ConnMark)
	}
	if e.Zone != 0 {
		text += fmt.Sprint(", zone ", e.Zone)
	}
	if e.Untracked {
		text += ", untracked"
	}
	if e.Proxy.IsValid() {
		text += ", taken by " + e.Proxy.String()
	}
	return text
}

func (s Step) origin() string {
	return ruleset.Origin{Source: s.Source, Path: s.Path, Name: s.Name}.String()
}

// String gives a line for each step, and a last one that starts with the verdict.
func (j *Journey) String() string {
	var out strings.Builder
	out.WriteString(j.Before.String())
	if len(j.Assumed) > 0 {
		fmt.Fprintf(&out, " (assuming %s)", strings.Join(j.Assumed, " "))
	}
	out.WriteString("\n")
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, step := range j.Steps {
		fmt.Fprintf(columns, "  %s\t%s\t%s\n", map[bool]string{true: "match", false: "miss"}[step.Matched], step.origin(), step.Rule)
	}
	_ = columns.Flush() // a Builder takes everything
	if j.Verdict == profile.Accept {
		fmt.Fprintf(&out, "accept as %s\n", j.After)
	} else {
		fmt.Fprintf(&out, "%s by %s\n", j.Verdict, j.Steps[len(j.Steps)-1].origin())
	}
	return out.String()
}
