package lint

import (
	"encoding/json"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Translation is an address of a Service, and one of the addresses that a load balancer on sockets puts in its place.
type Translation struct {
	// Service words what has the address.
	Service           string
	Frontend, Backend netip.Addr
}

// HasAddressDenies reports whether BypassedDeny could find anything.
func HasAddressDenies(spec *profile.Spec) bool {
	return spec.Filter.Egress != nil && slices.ContainsFunc(spec.Filter.Egress.Rules, func(r profile.FilterRule) bool { return len(deniedBy(r)) > 0 })
}

// Denied gives the addresses that egress rules are written to keep the pod from, and those among them that one names alone.
func Denied(spec *profile.Spec) (all, named *netipx.IPSet) {
	var ranges, single netipx.IPSetBuilder
	for _, rule := range spec.Filter.Egress.Rules {
		for _, address := range deniedBy(rule) {
			if address.Variable == "" {
				ranges.AddPrefix(address.Prefix)
			}
			if address.Prefix.IsSingleIP() {
				single.AddPrefix(address.Prefix)
			}
		}
	}
	all, _ = ranges.IPSet() // which fails only for a prefix that is not valid
	named, _ = single.IPSet()
	return all, named
}

func deniedBy(rule profile.FilterRule) []profile.Address {
	if denies(rule.Action) {
		return rule.To
	}
	return rule.Exempt().To
}

func holds(list []profile.Address, addr netip.Addr) bool {
	return slices.ContainsFunc(list, func(a profile.Address) bool { return a.Prefix.Contains(addr) })
}

// BypassedDeny finds a rule that denies a Service's address, and would stop nothing: the filter sees only the backend,
// and passes that. Its error is a finding.Finding.
func BypassedDeny(source profile.Source, translations []Translation) error {
	if !HasAddressDenies(source.Spec) {
		return nil
	}
	filter := source.Spec.Filter.Egress
	for _, t := range translations {
		front := firstMatches(filter, t.Frontend)
		back := firstMatches(filter, t.Backend)
		for i, rule := range filter.Rules {
			if !holds(deniedBy(rule), t.Frontend) || holds(deniedBy(rule), t.Backend) {
				continue
			}
			for _, kind := range slices.Concat(front.kinds, back.kinds) {
				if denies(front.verdict(kind)) && !denies(back.verdict(kind)) {
					return finding.Finding{Source: source.String(), Path: egressRule(i)}.Saying(
						"denies %s, the address of %s, but this cluster turns that into a backend such as %s before a firewall sees it, so the rule would stop nothing: "+
							"deny the backends' range too, or deny by default and accept what the app needs, with services", t.Frontend, t.Service, t.Backend)
				}
			}
		}
	}
	return nil
}

// matches has, for each kind of packet to one address, the first rule that is written for just that kind. A kind is a
// rule's conditions but for the destination, and the first kind is that of no conditions.
type matches struct {
	filter *profile.Filter
	kinds  []string
	first  map[string]int
}

func firstMatches(filter *profile.Filter, addr netip.Addr) matches {
	m := matches{filter: filter, kinds: []string{kindOf(profile.Match{})}, first: map[string]int{}}
	for i, rule := range filter.Rules {
		if rule.ByName() || len(rule.To) > 0 && !holds(rule.To, addr) || holds(rule.Exempt().To, addr) {
			continue
		}
		kind := kindOf(rule.Match)
		if _, seen := m.first[kind]; !seen {
			m.first[kind] = i
			m.kinds = append(m.kinds, kind)
		}
	}
	return m
}

func kindOf(match profile.Match) string {
	not := match.Exempt()
	match.To = nil
	not.To = nil
	text, _ := json.Marshal([]profile.Conditions{match.Conditions, not}) // they hold nothing that can fail
	return string(text)
}

func (m matches) verdict(kind string) profile.Verdict {
	first := len(m.filter.Rules)
	for _, k := range []string{m.kinds[0], kind} {
		if i, ok := m.first[k]; ok {
			first = min(first, i)
		}
	}
	if first == len(m.filter.Rules) {
		return m.filter.Default
	}
	return m.filter.Rules[first].Action
}
