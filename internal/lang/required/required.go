// Package required says which ClusterNetProfiles a pod must have: the one that its namespace's label names, and those
// whose appliesTo selects it.
package required

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// MaxSelections is the most profiles of a cluster that may have appliesTo. Each takes entries in the webhook's registration.
const MaxSelections = 50

// A Selection is a profile's appliesTo, ready to be matched.
type Selection struct{ Namespaces, Pods profile.Selector }

// SelectionOf gives the Selection of a spec, which is nil if it has none.
func SelectionOf(spec *profile.Spec) *Selection {
	if spec == nil || spec.AppliesTo == nil {
		return nil
	}
	return &Selection{spec.AppliesTo.Namespaces(), spec.AppliesTo.PodSelector}
}

// Parse is SelectionOf for the JSON of a stored spec. It reads no other field, so a profile with a mistake in its rules
// still selects its pods, which are then refused.
func Parse(spec []byte) (*Selection, error) {
	var fields struct {
		AppliesTo json.RawMessage `json:"appliesTo"`
	}
	if err := json.Unmarshal(spec, &fields); err != nil || fields.AppliesTo == nil {
		return nil, errors.WithStack(err)
	}
	alone, err := profile.ParseSpec(slices.Concat([]byte(`{"appliesTo":`), fields.AppliesTo, []byte("}")))
	return SelectionOf(alone), err
}

// Selections has the Selection of each profile that has one, by its name.
type Selections map[string]*Selection

// Namespace is what is required of one namespace's pods.
type Namespace struct {
	// Labelled is required of all of them, unless it is empty.
	Labelled string
	// Selecting has the selector of pods of each profile that selects the namespace.
	Selecting map[string]profile.Selector
}

// In gives what is required in the namespace with these labels.
func (s Selections) In(labels map[string]string) Namespace {
	n := Namespace{Labelled: labels[annotation.RequireLabel]}
	for name, selection := range s {
		if selection.Namespaces.Matches(profile.LabelMap(labels)) {
			n.Add(name, selection.Pods)
		}
	}
	return n
}

// Add notes that a profile selects some of the namespace's pods.
func (n *Namespace) Add(name string, pods profile.Selector) {
	if n.Selecting == nil {
		n.Selecting = map[string]profile.Selector{}
	}
	n.Selecting[name] = pods
}

// Of names the profiles that a pod must have, in the order of their rules: the label's, and then the others by name.
// With nil for its labels, those are all that any pod may have to.
func (n Namespace) Of(pod profile.Labels) (names []string) {
	if n.Labelled != "" {
		names = append(names, n.Labelled)
	}
	if len(n.Selecting) == 0 {
		return names
	}
	for _, name := range slices.Sorted(maps.Keys(n.Selecting)) {
		if name != n.Labelled && (pod == nil || n.Selecting[name].Matches(pod)) {
			names = append(names, name)
		}
	}
	return names
}
