package profile

// FilterMode says whether a filter denies what its rules deny.
type FilterMode string

// The modes of a filter.
const (
	Enforce FilterMode = "enforce"
	Audit   FilterMode = "audit"
)

// UnmarshalText reads a filter's mode, in any case.
func (m *FilterMode) UnmarshalText(text []byte) error {
	return keyword(m, text, "a filter's mode", Enforce, Audit)
}

// Audits reports whether the filter, which may be nil, only records what it would deny.
func (f *Filter) Audits() bool { return f != nil && f.Mode == Audit }

// Audited lists the directions whose filters only audit.
func (s *Spec) Audited() (directions []string) {
	for _, direction := range []string{"egress", "ingress", "forward"} {
		if (*s.Filter.Of(direction)).Audits() {
			directions = append(directions, direction)
		}
	}
	return directions
}

// Of gives the field for egress, ingress or forward, and nil for any other word.
func (f *Filters) Of(direction string) **Filter {
	return map[string]**Filter{"egress": &f.Egress, "ingress": &f.Ingress, "forward": &f.Forward}[direction]
}
