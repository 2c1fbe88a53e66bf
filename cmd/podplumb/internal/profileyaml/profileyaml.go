// Package profileyaml writes a profile as a person would, with a line for each rule.
package profileyaml

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Profile is one document.
type Profile struct {
	Kind            profile.Kind
	Name, Namespace string
	Spec            profile.Spec
}

// CheckName refuses a name that the API server would.
func (p Profile) CheckName() error {
	if len(validation.IsDNS1123Subdomain(p.Name)) > 0 {
		return errors.Errorf("%q is no name for a profile: use lowercase letters, digits, dashes and dots", p.Name)
	}
	return nil
}

// Text takes comments of one line, by a path such as spec.filter.egress.rules[0].
func (p Profile) Text(comments map[string]string) (string, error) {
	type metadata struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
	}
	return text(struct {
		APIVersion string       `json:"apiVersion"`
		Kind       profile.Kind `json:"kind"`
		Metadata   metadata     `json:"metadata"`
		Spec       profile.Spec `json:"spec"`
	}{profile.APIVersion, p.Kind, metadata{p.Name, p.Namespace}, p.Spec}, comments)
}

// Spec is Text for a spec alone.
func Spec(spec profile.Spec, comments map[string]string) (string, error) { return text(spec, comments) }

func text(value any, comments map[string]string) (string, error) {
	data, err := json.Marshal(value)
	var root yaml.Node
	if err == nil {
		err = yaml.Unmarshal(data, &root)
	}
	if err != nil {
		return "", errors.WithStack(err)
	}
	layOut(root.Content[0], "", "", comments)
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = cmp.Or(encoder.Encode(&root), encoder.Close())
	return text.String(), errors.WithStack(err)
}

// A list with more entries than this gets a line for each.
const longList = 8

// layOut writes each rule on one line, as the manual does, unless it has a long list. It reports whether a node has one.
func layOut(node *yaml.Node, path, key string, comments map[string]string) (long bool) {
	node.Style = 0
	if node.Kind == yaml.ScalarNode {
		if slices.Contains([]string{"ports", "sourcePorts", "uid", "gid", "table", "clamp", "save", "restore"}, key) {
			node.Tag = "" // a number needs no quotes here
		} else if node.Tag == "!!str" && (yamltext.IsBoolean(node) || strings.Contains(node.Value, ":")) {
			node.Style = yaml.DoubleQuotedStyle
		}
		return false
	}
	for i, child := range node.Content {
		switch {
		case node.Kind == yaml.SequenceNode:
			long = layOut(child, fmt.Sprintf("%s[%d]", path, i), key, comments) || long
		case i%2 == 0:
			child.Style = 0
			key = child.Value
		default:
			long = layOut(child, strings.TrimPrefix(path+"."+key, "."), key, comments) || long
		}
	}
	ofScalars := node.Kind == yaml.SequenceNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.ScalarNode
	long = long || ofScalars && len(node.Content) > longList
	if !long && (ofScalars || strings.Contains(path, "[")) {
		node.Style = yaml.FlowStyle
	}
	if comment := comments[path]; comment != "" && long {
		node.Content[1].LineComment = "# " + comment
	} else if comment != "" {
		node.LineComment = "# " + comment
	}
	return long
}
