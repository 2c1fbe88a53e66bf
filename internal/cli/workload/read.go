package workload

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Manifests is what a command's inputs hold.
type Manifests struct {
	Objects  []Object
	Profiles []profile.Profile
	// Mistakes are those in the files' syntax and in the profiles. A profile with one has a nil Spec.
	Mistakes profile.Errors

	namespaces []Object
	selections required.Selections
}

// Read reads files. Unlike input.Profiles it passes over a document without a
// kind, such as a kustomization or a chart's values.
func Read(files []input.File) Manifests {
	var m Manifests
	type place struct {
		file string
		line int
	}
	kindless := map[place]bool{}
	for _, file := range files {
		objects, _ := Objects(file) // input.Profiles reports the same syntax error below
		m.Objects = append(m.Objects, objects...)
		for _, o := range objects {
			if yamltext.Text(o.Node, "kind") == "" {
				kindless[place{o.File, o.Node.Line}] = true
			}
		}
	}
	var err error
	m.Profiles, err = input.Profiles(files)
	if errors.As(err, &m.Mistakes) {
		m.Mistakes = slices.DeleteFunc(m.Mistakes, func(e profile.Error) bool { return e.Path == "" && kindless[place{e.File, e.Line}] })
	}
	m.findRequirements()
	return m
}
