package workload

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Required gives the profiles that are required of an object's pods, as far as the input shows. They have no Spec.
// A namespace that is not in the input has no label but its name.
func (m Manifests) Required(o Object) (sources []profile.Source) {
	if o.Template == nil {
		return nil
	}
	labels := profile.LabelMap{}
	if at := slices.IndexFunc(m.namespaces, func(n Object) bool { return n.Name == o.Namespace }); at >= 0 {
		labels = labelsOf(m.namespaces[at].Node)
	}
	labels[profile.NameLabel] = cmp.Or(o.Namespace, "default")
	for _, name := range m.selections.In(labels).Of(labelsOf(o.Template)) {
		sources = append(sources, profile.Source{Kind: profile.ClusterNetProfile, Name: name, Required: true})
	}
	return sources
}

func (m *Manifests) findRequirements() {
	m.namespaces = slices.DeleteFunc(slices.Clone(m.Objects), func(o Object) bool { return o.Kind != "Namespace" })
	m.selections = required.Selections{}
	for _, p := range m.Profiles {
		if selection := required.SelectionOf(p.Spec); selection != nil {
			m.selections[p.Name] = selection
		}
	}
}

func labelsOf(object *yaml.Node) profile.LabelMap {
	labels := profile.LabelMap{}
	for _, pair := range yamltext.Pairs(yamltext.Find(object, "metadata", "labels")) {
		labels[pair.Key.Value] = pair.Value.Value
	}
	return labels
}
