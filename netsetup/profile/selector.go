package profile

import (
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// AppliesTo selects pods by their namespace's labels and their own.
type AppliesTo struct {
	// NamespaceSelector may not be empty. It selects kube-system only by its name, in the label kubernetes.io/metadata.name.
	NamespaceSelector Selector `json:"namespaceSelector,omitzero"`
	// PodSelector narrows the choice to some pods of those namespaces. Whoever sets a pod's labels decides whether it is one.
	PodSelector Selector `json:"podSelector,omitzero"`
}

// Selector is Kubernetes' label selector. All of its parts must hold.
type Selector struct {
	// MatchLabels lists labels that must have these values.
	MatchLabels map[LabelKey]LabelValue `json:"matchLabels,omitempty"`
	// MatchExpressions lists further requirements.
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is a condition on one label.
type Requirement struct {
	// Key is the label's.
	Key LabelKey `json:"key"`
	// Operator is In, NotIn, Exists or DoesNotExist.
	Operator Operator `json:"operator"`
	// Values are for In and NotIn.
	Values []LabelValue `json:"values,omitempty"`
}

// Operator relates a label to a Requirement's values.
type Operator string

// The operators.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn"
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
)

// UnmarshalText reads an operator, in any case.
func (o *Operator) UnmarshalText(text []byte) error {
	for _, known := range []Operator{In, NotIn, Exists, DoesNotExist} {
		if strings.EqualFold(trim(text), string(known)) {
			*o = known
			return nil
		}
	}
	return errors.Errorf("%q is not an operator: use In, NotIn, Exists or DoesNotExist", text)
}

// LabelKey is the key of a label.
type LabelKey string

// UnmarshalText reads NAME or DOMAIN/NAME.
func (k *LabelKey) UnmarshalText(text []byte) error {
	s := trim(text)
	domain, name, hasDomain := strings.Cut(s, "/")
	isBadPart := func(part string) bool {
		return !isName(part, 253, lowercase+digits, "-") || strings.HasSuffix(part, "-")
	}
	if !hasDomain {
		name = s
	}
	if !isLabelText(name) || hasDomain && (len(domain) > 253 || slices.ContainsFunc(strings.Split(domain, "."), isBadPart)) {
		return errors.Errorf("%q is not a label's key: write it like team or app.kubernetes.io/name", s)
	}
	*k = LabelKey(s)
	return nil
}

// LabelValue is the value of a label, which may be empty.
type LabelValue string

// UnmarshalText reads a label's value.
func (v *LabelValue) UnmarshalText(text []byte) error {
	s := trim(text)
	if s != "" && !isLabelText(s) {
		return errors.Errorf("%q is not a label's value: use up to 63 letters and digits, with dots, dashes or underscores between them", s)
	}
	*v = LabelValue(s)
	return nil
}

func isLabelText(s string) bool {
	return isName(s, 63, alphanumeric, "._-") && strings.Contains(alphanumeric, s[len(s)-1:])
}

// Labels is what a Selector asks of an object.
type Labels interface {
	Has(LabelKey) bool
	Is(LabelKey, LabelValue) bool
}

// LabelMap is an object's labels as Kubernetes has them.
type LabelMap map[string]string

// Has implements Labels.
func (m LabelMap) Has(key LabelKey) bool {
	_, has := m[string(key)]
	return has
}

// Is implements Labels.
func (m LabelMap) Is(key LabelKey, value LabelValue) bool {
	return m.Has(key) && m[string(key)] == string(value)
}

// IsEmpty reports whether the selector selects everything.
func (s Selector) IsEmpty() bool { return len(s.MatchLabels)+len(s.MatchExpressions) == 0 }

// Matches reports whether the selector selects an object.
func (s Selector) Matches(labels Labels) bool {
	for key, value := range s.MatchLabels {
		if !labels.Is(key, value) {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(r Requirement) bool { return !r.holds(labels) })
}

func (r Requirement) holds(labels Labels) bool {
	if r.Operator == Exists || r.Operator == DoesNotExist {
		return labels.Has(r.Key) == (r.Operator == Exists)
	}
	return slices.ContainsFunc(r.Values, func(value LabelValue) bool { return labels.Is(r.Key, value) }) == (r.Operator == In)
}

// Requirements gives all parts of the selector in one form, and in a fixed order.
func (s Selector) Requirements() (all []Requirement) {
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, Requirement{Key: key, Operator: In, Values: []LabelValue{s.MatchLabels[key]}})
	}
	return append(all, s.MatchExpressions...)
}

// NameLabel is the label in which Kubernetes keeps each namespace's name.
const NameLabel = "kubernetes.io/metadata.name"

// Namespaces gives the whole selector of namespaces, which leaves out kube-system unless that is named.
func (a *AppliesTo) Namespaces() Selector {
	const system = "kube-system"
	all := a.NamespaceSelector.Requirements()
	named := slices.ContainsFunc(all, func(r Requirement) bool {
		return r.Key == NameLabel && r.Operator == In && slices.Contains(r.Values, system)
	})
	if !named {
		all = append(all, Requirement{Key: NameLabel, Operator: NotIn, Values: []LabelValue{system}})
	}
	return Selector{MatchExpressions: all}
}
