package compile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ownRecords bounds the rules that are recorded apart, and so the time of a repair. Past it, the rules of a filter
// share one record for each verdict.
const ownRecords = 16

// verdict gives the action of a filter's rule, or with a nil rule that of its default.
func (c *compiler) verdict(stage ruleset.Stage, from ruleset.Origin, filter *profile.Filter, rule *profile.FilterRule) ruleset.Action {
	verb := verdicts[filter.Default]
	if rule != nil {
		verb = verdicts[rule.Action]
	}
	if verb != ruleset.Drop && verb != ruleset.Reject {
		return pass
	}
	action := ruleset.Action{Verb: verb}
	if filter.Audits() {
		action = ruleset.Action{Verb: ruleset.Pass, Audit: verb}
	}
	if !c.facts.Records {
		return action
	}
	action.Record = &ruleset.Record{
		Filter: denied.Filter{Direction: stage.Direction(), Source: from.Source, Audit: filter.Audits()},
		Path:   from.Path, Verdict: verb, IPv6: c.facts.IPv6,
	}
	if rule != nil && len(c.records) >= ownRecords {
		action.Record.Path = string(stage) + ".rules"
		rule = nil
	}
	if rule != nil {
		action.Record.Protocols = rule.Proto
	}
	action.Record.ID = ruleID(from.Source, action.Record.Path, rule)
	if at := slices.IndexFunc(c.records, func(r *ruleset.Record) bool { return r.ID == action.Record.ID && r.Verdict == verb }); at >= 0 {
		action.Record = c.records[at]
	} else {
		c.records = append(c.records, action.Record)
	}
	return action
}

// sizeRecords shares about 2,000 flows of each family out. It has few steps, since a new size makes new sets.
func (c *compiler) sizeRecords() {
	for _, record := range c.records {
		switch {
		case len(c.records) <= 2:
			record.Size = 1024
		case len(c.records) <= 8:
			record.Size = 256
		default:
			record.Size = 64
		}
	}
}

// ruleID follows a rule to another place in its list: by its name, or if it has none by all that it says.
func ruleID(source, path string, rule *profile.FilterRule) string {
	list, _, _ := strings.Cut(path, "[")
	content := fmt.Appendln(nil, source, list)
	switch {
	case rule == nil:
	case rule.Name != "":
		content = append(content, rule.Name...)
	default:
		rest := *rule
		rest.From = nil
		rest.To = nil
		text, _ := json.Marshal(rest) // it holds nothing that can fail
		content = append(content, text...)
		for _, addresses := range [][]profile.Address{rule.From, rule.To} { // which can be too long for JSON's speed
			for _, address := range addresses {
				content, _ = address.Prefix.AppendBinary(append(content, address.Variable...))
			}
			content = append(content, '\n')
		}
	}
	return ruleset.ID(content)
}

// CounterIDs gives each rule that has a counter an ID, which stays the same for as long as the rule does.
func CounterIDs(plan *profile.Plan, rules *ruleset.Ruleset) map[ruleset.Origin]string {
	ids := map[ruleset.Origin]string{}
	taken := map[string]int{}
	for _, source := range plan.Sources {
		for _, stage := range []ruleset.Stage{ruleset.Ingress, ruleset.Forward, ruleset.Egress} {
			if filter := *source.Spec.Filter.Of(stage.Direction()); filter != nil {
				for i := range filter.Rules {
					from := origin(source, stage+".rules", i, filter.Rules[i].Name)
					id := ruleID(from.Source, from.Path, &filter.Rules[i])
					ids[from] = fmt.Sprint(id, "-", taken[id]) // two rules can be alike
					taken[id]++
				}
			}
		}
	}
	for _, section := range rules.Sections {
		for _, rule := range section.Rules() {
			if from := rule.Origin; from.Counted() && ids[from] == "" {
				ids[from] = ruleID(from.Source+" "+from.Name, from.Path, nil)
			}
		}
	}
	return ids
}

// unlessAudited leaves out the filters that only audit.
func unlessAudited(filters [][]ruleset.Rule) [][]ruleset.Rule {
	return slices.DeleteFunc(slices.Clone(filters), func(list []ruleset.Rule) bool {
		return slices.ContainsFunc(list, func(r ruleset.Rule) bool { return r.Action.Audit != "" })
	})
}

// recordingOriginal has a redirected packet recorded by where it was going.
func recordingOriginal(rule ruleset.Rule) (ruleset.Rule, bool) {
	if rule.Action.Record != nil {
		record := *rule.Action.Record
		record.Redirected = true
		rule.Action.Record = &record
	}
	return rule, true
}
