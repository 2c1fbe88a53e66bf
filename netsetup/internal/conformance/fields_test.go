package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A model of a match that overlooks a field takes `accept` with that field for accept-all. So these tests find the
// fields by reflection, and a new one fails them until each model knows it.

// oneRule has, for each list, a spec with one rule whose match is left to fill in.
var oneRule = map[ruleset.Stage]string{
	ruleset.Egress:       "filter: {egress: {default: drop, rules: [{action: accept, %s}]}}",
	ruleset.Ingress:      "filter: {ingress: {default: drop, rules: [{action: accept, %s}]}}",
	ruleset.Forward:      "filter: {forward: {default: drop, rules: [{action: accept, %s}]}}",
	ruleset.MarkIn:       "marks: {inbound: [{set: 2, %s}]}",
	ruleset.MarkOut:      "marks: {outbound: [{set: 2, %s}]}",
	ruleset.DNATIn:       "dnat: {inbound: [{action: dnat, target: $podIP, %s}]}",
	ruleset.DNATOut:      "dnat: {outbound: [{action: dnat, target: $podIP, %s}]}",
	ruleset.SNAT:         "snat: [{action: masquerade, %s}]",
	ruleset.ConntrackIn:  "conntrack: {inbound: [{zone: 1, %s}]}",
	ruleset.ConntrackOut: "conntrack: {outbound: [{untracked: true, %s}]}",
	ruleset.MSS:          "mss: [{clamp: pmtu, %s}]",
}

// sample is a spec with one rule, and what it compiles to.
type sample struct {
	text  string
	stage ruleset.Stage
	spec  *profile.Spec
	match profile.Match
	rules *ruleset.Ruleset
	// packets are the same for each sample of a list.
	packets []ruleset.Packet
}

func newSample(t *testing.T, stage ruleset.Stage, packets []ruleset.Packet, match string) sample {
	s := sample{text: match, stage: stage, packets: packets, spec: parse(t, fmt.Sprintf(oneRule[stage], match))}
	for _, m := range s.spec.Matches() {
		s.match = *m
	}
	s.rules = compiled(t, podFacts(), s.spec)
	return s
}

func somePackets(stage ruleset.Stage) []ruleset.Packet {
	d := dice{rand.New(rand.NewPCG(1, 2))}
	packets := make([]ruleset.Packet, 200)
	for i := range packets {
		packets[i] = d.anyPacket(stage)
		packets[i].SYN = true
	}
	return packets
}

// selected lists the packets that a model says that the rule takes.
func (s sample) selected(takes func(ruleset.Packet) bool) (indexes []int) {
	for i, p := range s.packets {
		if takes(p) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// compiledRules gives what the compiler made of the one rule.
func (s sample) compiledRules() []ruleset.Rule {
	return slices.DeleteFunc(slices.Concat(s.rules.Section(s.stage).Lists...), func(r ruleset.Rule) bool { return !strings.HasSuffix(r.Origin.Path, "[0]") })
}

func (s sample) boxes() []matchset.Box {
	return slices.Concat(matchset.Of(s.match, matchset.IPv4), matchset.Of(s.match, matchset.IPv6))
}

// models gives what each part of podplumb makes of a rule. Rules that take different packets must differ in each.
var models = map[string]func(*testing.T, sample) any{
	"the pod's payload": func(t *testing.T, s sample) any {
		encoded, err := payload.Encode(profile.Source{Kind: profile.Annotations, Spec: s.spec}, payload.Revision{})
		source, decodeErr := encoded.Decode()
		if err := cmp.Or(err, decodeErr); err != nil {
			t.Fatal(err)
		}
		return source.Spec
	},
	"the compiler": func(_ *testing.T, s sample) any { return s.compiledRules() },
	"the evaluator, on the packets of anyPacket": func(_ *testing.T, s sample) any {
		rules := s.compiledRules()
		return s.selected(func(p ruleset.Packet) bool {
			return slices.ContainsFunc(rules, func(r ruleset.Rule) bool { return r.Matches(p) })
		})
	},
	"nftables":              func(_ *testing.T, s sample) any { return firewall.Render(s.rules, profile.ModeNFTables) },
	"iptables":              func(_ *testing.T, s sample) any { return firewall.Render(s.rules, profile.ModeIPTables) },
	"the linter's matchset": func(_ *testing.T, s sample) any { return s.boxes() },
	"the importer's way back from a matchset": func(_ *testing.T, s sample) any {
		var matches []profile.Match
		for _, box := range s.boxes() {
			match, _ := box.Match()
			matches = append(matches, match)
		}
		return matches
	},
	"the tests' reference, answers": func(_ *testing.T, s sample) any {
		return s.selected(func(p ruleset.Packet) bool { return saysItMatches(s.match, p) })
	},
}

// matchField is a field of Conditions, with two ways to fill it in that take different packets.
type matchField struct{ name, one, other string }

func matchFields() (fields []matchField) {
	for field := range reflect.TypeFor[profile.Conditions]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		format := name + ": %s"
		guess := []string{"true", "false"}
		if field.Type.Kind() == reflect.Slice {
			format = name + ": [%s]"
			guess = []string{"1", "2"}
		}
		values := slices.Concat(fieldValues[name], guess)
		fields = append(fields, matchField{name, fmt.Sprintf(format, values[0]), fmt.Sprintf(format, values[1])})
	}
	return fields
}

// lists gives those in which the field is valid.
func (f matchField) lists() []ruleset.Stage {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(oneRule)), func(stage ruleset.Stage) bool {
		return !isValid(fmt.Sprintf(oneRule[stage], f.one)) || !isValid(fmt.Sprintf(oneRule[stage], f.other))
	})
}

// confused finds a sample that a model cannot tell from the first, which takes every packet, or from the second.
func confused(t *testing.T, model func(*testing.T, sample) any, samples []sample) (a, b sample, found bool) {
	var results []any
	for i, s := range samples {
		results = append(results, model(t, s))
		for j := range min(i, 2) {
			if reflect.DeepEqual(results[j], results[i]) {
				return samples[j], s, true
			}
		}
	}
	return a, b, false
}

func TestEveryMatchFieldNarrowsEveryModel(t *testing.T) {
	packets := map[ruleset.Stage][]ruleset.Packet{}
	for stage := range oneRule {
		packets[stage] = somePackets(stage)
	}
	for _, field := range matchFields() {
		t.Run(field.name, func(t *testing.T) {
			lists := field.lists()
			if len(lists) == 0 {
				t.Fatalf("no list takes both {%s} and {%s}: put two valid values first in fieldValues", field.one, field.other)
			}
			failures := map[string]string{}
			for _, stage := range lists {
				var samples []sample
				for _, match := range []string{"", field.one, field.other, "not: {" + field.one + "}"} {
					samples = append(samples, newSample(t, stage, packets[stage], match))
				}
				for name, model := range models {
					if a, b, found := confused(t, model, samples); found {
						failures[name] = fmt.Sprintf("in %s, {%s} is the same as {%s}", stage, b.text, a.text)
					}
				}
			}
			for _, name := range slices.Sorted(maps.Keys(failures)) {
				t.Errorf("%s: %s: see \"Adding a match field\" in CONTRIBUTING.md", name, failures[name])
			}
		})
	}
}

func TestRandomProfilesDrawEveryMatchField(t *testing.T) {
	drawn := slices.Concat(commonFields, slices.Concat(slices.Collect(maps.Values(listFields))...))
	for _, field := range matchFields() {
		if !slices.Contains(drawn, field.name) || len(fieldValues[field.name]) < 2 {
			t.Errorf("no random rule has %s: add it to fieldValues, and to commonFields or listFields", field.name)
		}
	}
}
