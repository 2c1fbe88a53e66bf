// Package learn turns a record of denied flows into the rules that pass them.
package learn

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/profileyaml"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Input is a record, and what is known of its pods.
type Input struct {
	Record *denied.Record
	// Source picks one source's flows. Left out, it is the one that audits, or else the one that denies.
	Source string
	// Existing, if set, is a profile of which only the missing rules are wanted.
	Existing  *profile.Source
	Wildcards []profile.Host
	// Name, if set, is the profile's.
	Name, Namespace string

	// The rest is known only of running pods.
	Workload  string
	InForce   []profile.Source
	Variables netsetup.Variables
	Pods      int
	Gaps      []string
	Now       time.Time
}

var directions = []string{"egress", "ingress", "forward"}

// learner adds rules to a copy of a profile's filters.
type learner struct {
	Input
	spec profile.Spec
	// added holds only what is new, and comments has each new rule's by its path in added and in spec.
	added                       profile.Spec
	addedComments, specComments map[string]string
	notes                       []string
}

// Learn gives a profile as YAML, and notes for whoever reads it. The profile repeats them.
func Learn(in Input) (text string, notes []string, err error) {
	if in.Record.Problem != "" {
		return "", nil, errors.New("denials are not recorded: " + in.Record.Problem)
	}
	l := &learner{Input: in, addedComments: map[string]string{}, specComments: map[string]string{}, notes: in.Gaps}
	if l.Source, err = l.chooseSource(); err != nil {
		return "", nil, err
	}
	base := l.base()
	flows := l.wanted()
	for _, direction := range directions {
		l.learn(direction, flows)
	}
	if err := l.spec.Validate(); err != nil {
		return "", nil, errors.Wrap(err, "the flows do not fit a profile")
	}
	if err := l.verify(flows); err != nil {
		return "", nil, err
	}
	if l.Record.Overflow > 0 {
		l.note("%s, so the app may need more than this", l.Record.Overflowed())
	}
	if text, err = l.print(base); err != nil {
		return "", nil, err
	}
	return "# " + strings.Join(append([]string{l.watched()}, l.notes...), "\n# ") + "\n" + text, l.notes, nil
}

func (l *learner) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

// filters lists those of the record, which may have been written without its totals.
func (l *learner) filters() (filters []denied.Filter) {
	for _, total := range l.Record.Filters {
		filters = append(filters, total.Filter)
	}
	for _, flow := range l.Record.Flows {
		if !slices.Contains(filters, flow.Filter) {
			filters = append(filters, flow.Filter)
		}
	}
	return filters
}

func (l *learner) chooseSource() (string, error) {
	var all, auditing, own []string
	for _, filter := range l.filters() {
		all = append(all, filter.Source)
		if filter.Audit {
			auditing = append(auditing, filter.Source)
		}
		if !slices.ContainsFunc(l.InForce, func(s profile.Source) bool { return s.Required && s.String() == filter.Source }) {
			own = append(own, filter.Source)
		}
	}
	unique := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	switch {
	case len(all) == 0:
		return "", errors.New("no filter denies or audits anything: give the pods a filter with mode: audit and default: reject")
	case l.Source != "" && !slices.Contains(all, l.Source):
		return "", errors.Errorf("--source: %s has recorded nothing: choose from %s", l.Source, strings.Join(unique(all), ", "))
	case l.Source != "":
		return l.Source, nil
	case l.Existing != nil && slices.Contains(all, l.Existing.String()):
		return l.Existing.String(), nil
	}
	candidates := unique(all)
	for _, better := range [][]string{own, auditing} {
		if len(better) > 0 {
			candidates = unique(better)
		}
	}
	if len(candidates) > 1 {
		return "", errors.Errorf("%s have each recorded flows: choose one with --source", strings.Join(candidates, " and "))
	}
	return candidates[0], nil
}

// base sets spec to the profile that gets the rules, with each filter enforced.
func (l *learner) base() profile.Source {
	base := profile.Source{Kind: profile.NetProfile, Spec: new(profile.Spec)}
	at := slices.IndexFunc(l.InForce, func(s profile.Source) bool { return s.String() == l.Source })
	switch {
	case l.Existing != nil:
		base = *l.Existing
	case at >= 0:
		base = l.InForce[at]
	default:
		l.note("A record lacks what its filter's own rules have accepted. If it had such rules, give that profile with --profile")
	}
	l.spec = *base.Spec
	if base.Kind == profile.Annotations && l.Existing == nil {
		l.spec = profile.Spec{Filter: base.Spec.Filter}
		l.note("To enforce it, put the annotation podplumb.io/profile: %s in the place of the egress annotations", l.name(base))
	}
	for _, direction := range directions {
		if filter := l.spec.Filter.Of(direction); *filter != nil {
			enforced := **filter
			enforced.Mode = ""
			enforced.Rules = slices.Clone(enforced.Rules)
			enforced.AlsoResolve = slices.Clone(enforced.AlsoResolve)
			*filter = &enforced
		}
	}
	return base
}

// wanted gives the source's flows, but for those that a rule was written to deny.
func (l *learner) wanted() (flows []denied.Flow) {
	var byRule, misses, unnamable int
	for _, flow := range l.Record.Flows {
		switch {
		case flow.Source != l.Source:
		case strings.Contains(flow.Rule, ".rules"):
			byRule++
		case flow.Proto == denied.Lookup && l.isSearchMiss(flow):
			misses++
		case flow.Proto != denied.Lookup && !canBeNamed(flow):
			unnamable++
		default:
			flows = append(flows, flow)
		}
	}
	if byRule > 0 {
		l.note("Left out, since a rule denies them on purpose: %s", count(byRule, "flow"))
	}
	if misses > 0 {
		l.note("Left out, since they come from the search list: %s", count(misses, "look-up"))
	}
	if unnamable > 0 {
		l.note("Left out, since no rule can name their protocol, address or port: %s", count(unnamable, "flow"))
	}
	return flows
}

func canBeNamed(flow denied.Flow) bool {
	var proto profile.Protocol
	return proto.UnmarshalText([]byte(flow.Proto)) == nil && flow.Address.IsValid() && proto.HasPorts() == (flow.Port != 0)
}

// isSearchMiss is also true of a name that is another of the record's with more labels after it.
func (l *learner) isSearchMiss(lookup denied.Flow) bool {
	if lookup.Address.IsValid() { // which only an audited query can have had
		return false
	}
	return lookup.SearchMiss || slices.ContainsFunc(l.Record.Flows, func(other denied.Flow) bool {
		return other.Name != "" && strings.HasPrefix(lookup.Name, other.Name+".")
	})
}

func count[N int | uint64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// watched says how long the record has run. A file does not say when it ends, so its last packet stands in.
func (l *learner) watched() string {
	var since time.Time
	until := l.Now
	for _, total := range l.Record.Filters {
		if total.Source == l.Source && (since.IsZero() || total.Since.Before(since)) {
			since = total.Since
		}
	}
	for _, flow := range l.Record.Flows {
		if flow.Last.After(until) {
			until = flow.Last
		}
	}
	text := "Learned from what " + l.Source + " has recorded"
	if l.Pods > 0 {
		text += " in " + count(l.Pods, "pod")
	}
	if !since.IsZero() && !until.Before(since) {
		text += fmt.Sprintf(", over %s from %s", until.Sub(since).Round(time.Second), since.UTC().Format(time.RFC3339))
	}
	if l.Record.Overflow == 0 {
		text += ". The record did not overflow"
	}
	return text + "."
}

func (l *learner) name(base profile.Source) string {
	if base.Kind == profile.Annotations {
		base.Name = ""
	}
	return cmp.Or(l.Name, base.Name, l.Workload, "learned")
}

func (l *learner) print(base profile.Source) (string, error) {
	if l.Existing == nil {
		document := profileyaml.Profile{Kind: profile.NetProfile, Name: l.name(base), Namespace: l.Namespace, Spec: l.spec}
		if base.Kind == profile.ClusterNetProfile {
			document.Kind = base.Kind
			document.Namespace = ""
		}
		if err := document.CheckName(); err != nil {
			return "", errors.Wrap(err, "--name")
		}
		return document.Text(l.specComments)
	}
	if l.added.Filter == (profile.Filters{}) {
		return fmt.Sprintf("# %s passes every flow.\n", base), nil
	}
	text, err := profileyaml.Spec(l.added, l.addedComments)
	return fmt.Sprintf("# Add this to %s:\n", base) + text, err
}
