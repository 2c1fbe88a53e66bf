package selectors

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The routes of a selecting profile's entries. The profile's name follows each, so a replica that has not heard of the
// profile yet knows to read it.
const (
	MutateRoute   = "/mutate/selected"
	ValidateRoute = "/validate/selected"
	RelabelRoute  = "/validate/relabelled"
	ExecRoute     = "/validate/selected-exec"
)

// NamespaceRoute is that of the one entry that sees the namespaces whose labels change.
const NamespaceRoute = "/validate/reselected"

type entry = registration.MutatingWebhook

// entriesFor gives a configuration's entries as they should be. A profile's are copies of those for the require label,
// and so have the install's Service, CA and scope.
func entriesFor(live []entry, state *State) []entry {
	own := slices.DeleteFunc(slices.Clone(live), func(e entry) bool { return strings.HasSuffix(e.Name, names.SelectedSuffix) })
	all := slices.Clone(own)
	for _, name := range slices.Sorted(maps.Keys(state.Selections)) {
		for _, model := range own {
			all = append(all, copiesOf(model, name, state.Selections[name])...)
		}
	}
	// Nobody can tell which pods such a profile means now, so those that it meant stay refused.
	for _, e := range live {
		if strings.HasSuffix(e.Name, names.SelectedSuffix) && state.Unreadable[path.Base(*e.ClientConfig.Service.Path)] {
			all = append(all, e)
		}
	}
	if at := slices.IndexFunc(own, func(e entry) bool { return e.Name == "namespaces.podplumb.io" }); at >= 0 && len(state.Selections) > 0 {
		all = append(all, namespaceEntry(own[at]))
	}
	return all
}

func copiesOf(model entry, name string, selection *required.Selection) []entry {
	switch model.Name {
	case "require.podplumb.io":
		return []entry{copyOf(model, "require", MutateRoute, name, selection)}
	case "exec.podplumb.io":
		// An exec has no labels to select by.
		return []entry{copyOf(model, "exec", ExecRoute, name, &required.Selection{Namespaces: selection.Namespaces})}
	case "required.podplumb.io":
		entries := []entry{copyOf(model, "required", ValidateRoute, name, selection)}
		if selection.Pods.IsEmpty() {
			return entries
		}
		// The API server sends an update if the pod is selected before it, or after.
		relabel := copyOf(model, "relabel", RelabelRoute, name, selection)
		relabel.Rules = relabel.Rules[:1]
		relabel.Rules[0].Operations = []registration.OperationType{registration.Update}
		relabel.MatchConditions = []registration.MatchCondition{{Name: "relabelled", Expression: changesLabels(selection.Pods)}}
		return append(entries, relabel)
	}
	return nil
}

func copyOf(model entry, role, route, name string, selection *required.Selection) entry {
	e := *model.DeepCopy()
	e.Name = role + "." + shortened(name) + names.SelectedSuffix
	e.ClientConfig.Service.Path = new(route + "/" + name)
	scope := slices.DeleteFunc(e.NamespaceSelector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return r.Key == annotation.RequireLabel && r.Operator == metav1.LabelSelectorOpExists
	})
	e.NamespaceSelector.MatchExpressions = append(requirementsOf(selection.Namespaces), scope...)
	e.ObjectSelector = &metav1.LabelSelector{MatchExpressions: requirementsOf(selection.Pods)}
	return e
}

func namespaceEntry(model entry) entry {
	e := *model.DeepCopy()
	e.Name = "namespaces" + names.SelectedSuffix
	e.ClientConfig.Service.Path = new(NamespaceRoute)
	e.MatchConditions = []registration.MatchCondition{{Name: "relabelled", Expression: "oldObject != null && " + labelsOf("object") + " != " + labelsOf("oldObject")}}
	return e
}

// shortened leaves room in the 253 characters of an entry's name.
func shortened(name string) string {
	if len(name) <= 200 {
		return name
	}
	return fmt.Sprintf("%x", sha256.Sum224([]byte(name)))
}

func requirementsOf(selector profile.Selector) (all []metav1.LabelSelectorRequirement) {
	for _, r := range selector.Requirements() {
		converted := metav1.LabelSelectorRequirement{Key: string(r.Key), Operator: metav1.LabelSelectorOperator(r.Operator)}
		for _, value := range r.Values {
			converted.Values = append(converted.Values, string(value))
		}
		all = append(all, converted)
	}
	return all
}

func labelsOf(object string) string {
	return fmt.Sprintf("(has(%[1]s.metadata.labels) ? %[1]s.metadata.labels : {})", object)
}

// changesLabels is the CEL for an update of a label that the selector reads. No other update then depends on the webhook.
func changesLabels(selector profile.Selector) string {
	var keys []string
	for _, r := range selector.Requirements() {
		keys = append(keys, "'"+string(r.Key)+"'") // a key has no quote
	}
	return fmt.Sprintf("[%s].exists(key, (key in %[2]s) != (key in %[3]s) || key in %[2]s && %[2]s[key] != %[3]s[key])",
		strings.Join(keys, ", "), labelsOf("object"), labelsOf("oldObject"))
}
