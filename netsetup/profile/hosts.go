package profile

import (
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// Host is a DNS name in lower case with no final dot, or "*." and such a name. The wildcard stands for one or more whole labels.
type Host string

const maxHostBytes, maxLabelBytes = 253, 63

// UnmarshalText reads a name or a wildcard, in any case.
func (h *Host) UnmarshalText(text []byte) error {
	written := trim(text)
	s := strings.TrimSuffix(strings.ToLower(written), ".")
	if advice := hostAdvice(written, s); advice != "" {
		return errors.Errorf("%q is not a host name: %s", written, advice)
	}
	*h = Host(s)
	return nil
}

// hostAdvice is empty for a good name.
func hostAdvice(written, s string) string {
	name, wild := strings.CutPrefix(s, "*.")
	labels := strings.Split(name, ".")
	_, notAddress := parsePrefix(s)
	isBadLabel := func(label string) bool { return !isName(label, maxLabelBytes, lowercase+digits+"_", "-") }
	switch {
	case strings.ContainsFunc(written, func(r rune) bool { return r > '~' }):
		return "write it in ASCII, with xn-- for an international name"
	case notAddress == nil:
		return "an address goes in to"
	case strings.Contains(s, "/"):
		return "leave out the scheme and the path, as in api.example.com"
	case strings.Contains(s, ":"):
		return "leave the port out; a profile matches it with ports"
	case s == "*", wild && len(labels) == 1:
		return "it would let anyone choose the destination, so name a domain, as in *.example.org"
	case strings.Contains(name, "*"):
		return "a wildcard is a whole first label, as in *.example.org"
	case strings.HasPrefix(s, "."):
		return "write *" + s + " for the names below a domain"
	case len(s) > maxHostBytes || slices.ContainsFunc(labels, isBadLabel):
		return "use letters, digits, dashes and underscores, up to 63 between dots and 253 in all"
	case len(labels) == 1:
		return "write it in full, since search domains are not tried, or name a Service"
	case isDigits(labels[len(labels)-1]):
		return "it ends in a number, and is no address either"
	}
	return ""
}

// IsWildcard reports whether h starts with "*.".
func (h Host) IsWildcard() bool { return strings.HasPrefix(string(h), "*.") }

// Covers reports whether h stands for a name, which is in lower case and has no final dot.
func (h Host) Covers(name string) bool {
	if h.IsWildcard() {
		return len(name) >= len(h) && strings.HasSuffix(name, string(h[1:]))
	}
	return name == string(h)
}

// ServiceName is NAME for a Service in the pod's own namespace, or NAMESPACE/NAME.
type ServiceName string

// UnmarshalText reads a Service's name.
func (n *ServiceName) UnmarshalText(text []byte) error {
	s := trim(text)
	parts := strings.Split(s, "/")
	isBad := func(part string) bool {
		return !isName(part, maxLabelBytes, lowercase+digits, "-") || strings.HasSuffix(part, "-")
	}
	if len(parts) > 2 || slices.ContainsFunc(parts, isBad) {
		return errors.Errorf("%q is not a Service: write NAME or NAMESPACE/NAME, in lowercase letters, digits and dashes", s)
	}
	*n = ServiceName(s)
	return nil
}

// In gives the Service's namespace and name, as a pod in podNamespace means them.
func (n ServiceName) In(podNamespace string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(string(n), "/"); ok {
		return namespace, name
	}
	return podNamespace, string(n)
}

// Lookups says which DNS queries a filter lets out.
type Lookups string

// The choices of look-ups.
const (
	ListedLookups Lookups = "listed"
	AnyLookups    Lookups = "any"
)

// UnmarshalText reads a choice of look-ups, in any case.
func (l *Lookups) UnmarshalText(text []byte) error {
	return keyword(l, text, "a choice of look-ups", ListedLookups, AnyLookups)
}

// ByName reports whether the rule has hosts or Services. Its Match alone then selects more than the rule does.
func (r FilterRule) ByName() bool { return len(r.Hosts)+len(r.Services) > 0 }

// AcceptsByAddress reports whether the rule accepts more than $nameservers, and has no hosts and no Services.
func (r FilterRule) AcceptsByAddress() bool {
	return r.Action == Accept && !r.ByName() && !slices.Equal(r.To, []Address{{Variable: Nameservers}})
}

// ListsLookups reports whether an egress filter, which may be nil, lets out only the queries that it lists.
func (f *Filter) ListsLookups() bool {
	if f == nil || f.Lookups != "" {
		return f != nil && f.Lookups == ListedLookups
	}
	denies := f.Default == Drop || f.Default == Reject
	// An audit that accepts no more than DNS is there to find the names, and so those that are only looked up too.
	discovers := f.Audits() && !slices.ContainsFunc(f.Rules, FilterRule.AcceptsByAddress)
	return denies && (discovers || slices.ContainsFunc(f.Rules, func(r FilterRule) bool { return len(r.Hosts) > 0 }))
}

// NeedsAgent reports whether the Spec has hosts, Services, listed look-ups or a filter that audits.
func (s *Spec) NeedsAgent() bool {
	return s.Filter.Egress.ListsLookups() || slices.ContainsFunc(s.Filter.Egress.rules(), FilterRule.ByName) || len(s.Audited()) > 0
}

// Services lists those that the Spec names, once each.
func (s *Spec) Services() []ServiceName {
	var names []ServiceName
	for _, rule := range s.Filter.Egress.rules() {
		names = append(names, rule.Services...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// NeedsAgent is true if that of any source is.
func (p *Plan) NeedsAgent() bool {
	return slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Spec.NeedsAgent() })
}

// Services lists those that the sources name, once each.
func (p *Plan) Services() []ServiceName {
	var names []ServiceName
	for _, source := range p.Sources {
		names = append(names, source.Spec.Services()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// UsesNameservers reports whether a firewall rule depends on $nameservers, as one with hosts or Services does.
func (s *Spec) UsesNameservers() bool {
	isNameservers := func(a Address) bool { return a.Variable == Nameservers }
	for _, list := range s.ruleLists() {
		for _, r := range list.rules {
			not := r.match.Exempt()
			if slices.ContainsFunc([][]Address{r.match.To, r.match.From, not.To, not.From}, func(l []Address) bool { return slices.ContainsFunc(l, isNameservers) }) {
				return true
			}
		}
	}
	return s.NeedsAgent()
}
