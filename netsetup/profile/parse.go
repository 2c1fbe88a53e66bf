package profile

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
)

// APIVersion is the version of the profile format.
const APIVersion = "podplumb.io/v1"

// Profile is a NetProfile or ClusterNetProfile that was read from a file.
type Profile struct {
	Source
	Namespace string
	File      string

	root *yaml.Node
}

// Line gives the line of the field at path, such as spec.snat[0].to, or else
// of the nearest field above it.
func (p Profile) Line(path string) int {
	node := p.root
	if node == nil {
		return 0
	}
	line := node.Line
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
			node, line = yamltext.Resolve(node.Content[i]), node.Content[i].Line
		} else if pair := yamltext.FindPair(node, step); pair.Key != nil {
			node = pair.Value
			line = pair.Key.Line
		} else {
			break
		}
	}
	return line
}

// Parse reads and validates the profiles in a YAML or JSON file, and passes
// over other kinds of object. file is only for messages. The error lists every
// mistake, and the profiles that come with it have a nil Spec if they had one.
func Parse(file string, data []byte) ([]Profile, error) {
	roots, errs := documents(file, data)
	var profiles []Profile
	for _, root := range roots {
		for _, object := range yamltext.Objects(root) {
			p := Profile{File: file, root: object}
			found := p.read()
			for i := range found {
				found[i].File = file
				found[i].Line = p.Line(found[i].Path)
			}
			slices.SortStableFunc(found, func(a, b Error) int { return cmp.Compare(a.Line, b.Line) })
			if len(found) > 0 {
				p.Spec = nil
			}
			errs = append(errs, found...)
			if p.Kind != "" {
				profiles = append(profiles, p)
			}
		}
	}
	return profiles, errs.orNil()
}

// ParseSpec reads and validates a profile's spec field alone, in YAML or JSON.
func ParseSpec(data []byte) (*Spec, error) {
	roots, errs := documents("", data)
	if len(errs) > 0 {
		return nil, Errors(errs)
	}
	if len(roots) > 1 {
		return nil, Errors{{Path: "spec", Message: "is several documents: give one"}}
	}
	var root *yaml.Node
	if len(roots) == 1 {
		root = roots[0]
	}
	spec, errs := decodeSpec(root)
	if len(errs) > 0 {
		return nil, Errors(errs)
	}
	return spec, nil
}

func documents(file string, data []byte) ([]*yaml.Node, mistakes) {
	roots, err := yamltext.Documents(data)
	return roots, mistakes(finding.Of(err).In(file))
}

// read fills p from its node. It leaves Kind empty for someone else's object.
func (p *Profile) read() (errs mistakes) {
	version := yamltext.Text(p.root, "apiVersion")
	kind := Kind(yamltext.Text(p.root, "kind"))
	ourKind := kind == NetProfile || kind == ClusterNetProfile
	switch {
	case kind == "":
		errs.add("", "the document has no kind: a profile starts with \"apiVersion: %s\" and \"kind: %s\", and has its fields under spec", APIVersion, NetProfile)
		return errs
	case !ourKind && !strings.HasPrefix(version, "podplumb.io/"):
		return nil
	case !ourKind:
		errs.add("kind", "%q is not a kind of ours: use %s or %s", kind, NetProfile, ClusterNetProfile)
		return errs
	case version != APIVersion:
		errs.add("apiVersion", "%q is not a version that this release reads: use %s", version, APIVersion)
	}
	p.Kind = kind
	p.Name = yamltext.Text(p.root, "metadata", "name")
	if kind == NetProfile {
		p.Namespace = yamltext.Text(p.root, "metadata", "namespace")
	}
	if p.Name == "" {
		errs.add("metadata.name", "is missing: name the profile")
	} else if !isName(p.Name, 253, lowercase+digits, ".-") {
		errs.add("metadata.name", "%q is not a profile name: use lowercase letters, digits, dots and dashes", p.Name)
	}
	known := []string{"apiVersion", "kind", "metadata", "spec", "status"}
	seen := map[string]bool{}
	for _, pair := range yamltext.Pairs(p.root) {
		name := pair.Key.Value
		if !slices.Contains(known, name) {
			errs.add(name, "%s", unknownField(name, known))
		} else if seen[name] {
			errs.add(name, "is given twice: keep one, or put a line of --- between two objects")
		}
		seen[name] = true
	}
	spec, inSpec := decodeSpec(yamltext.Find(p.root, "spec"))
	p.Spec = spec
	if kind == NetProfile && spec != nil && spec.AppliesTo != nil {
		errs.add("spec.appliesTo", OnlyClusterProfilesSelect)
	}
	return append(errs, inSpec...)
}

func decodeSpec(node *yaml.Node) (*Spec, mistakes) {
	if node == nil {
		return nil, mistakes{{Path: "spec", Message: "is missing: it holds what the profile asks for"}}
	}
	var (
		spec Spec
		d    decoder
	)
	d.value(node, reflect.ValueOf(&spec).Elem(), "spec")
	if d.nodes > maxNodes || len(d.errs) > maxErrors {
		return nil, d.errs
	}
	// An entry that could not be read has gaps, which are no mistakes of their own.
	unread := map[string]bool{}
	for _, e := range d.errs {
		unread[entryOf(e.Path)] = true
	}
	for _, e := range spec.mistakes() {
		if !unread[entryOf(e.Path)] {
			d.errs = append(d.errs, e)
		}
	}
	return &spec, d.errs
}

// entryOf cuts a path after its first list index.
func entryOf(path string) string {
	entry, _, _ := strings.Cut(path, "]")
	return entry
}
