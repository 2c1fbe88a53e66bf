package annotation

import (
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func (r *reader) egressDeny(value string) {
	egress := r.egress()
	egress.Rules = append(egress.Rules, rule("egress-deny", profile.Reject, profile.Conditions{To: list[profile.Address](r, value)}))
}

func (r *reader) egressAllow(value string) {
	var allows []profile.FilterRule
	for line, word := range words(value) {
		var entry Destination
		if r.parse(line, word, &entry) {
			allows = entry.addTo(allows)
		}
	}
	egress := r.egress()
	// DNS goes ahead of the deny, which often lists the private ranges that the nameserver is in.
	egress.Rules = slices.Concat([]profile.FilterRule{dnsRule()}, egress.Rules, allows)
	egress.Default = profile.Reject
}

func dnsRule() profile.FilterRule {
	return rule("dns", profile.Accept, profile.Conditions{
		To:    []profile.Address{{Variable: profile.Nameservers}},
		Proto: []profile.Protocol{profile.UDP, profile.TCP},
		Ports: []profile.PortRange{{From: 53, To: 53}},
	})
}

// egressMode alone, with audit, finds all that the pod reaches.
func (r *reader) egressMode(value string) {
	var mode profile.FilterMode
	switch {
	case !r.parse(1, value, &mode):
	case r.spec.Filter.Egress != nil:
		r.spec.Filter.Egress.Mode = mode
	case mode == profile.Audit:
		r.spec.Filter.Egress = &profile.Filter{Mode: mode, Default: profile.Reject, Rules: []profile.FilterRule{dnsRule()}}
	default:
		r.fail(1, "there is no egress filter to enforce: add %s, or set mode in the profile that has the filter", EgressAllow)
	}
}

func (r *reader) lookups(value string) {
	if r.spec.Filter.Egress == nil {
		r.fail(1, "there is no egress filter for it to belong to: add %s, or set lookups in the profile that has the filter", EgressAllow)
		return
	}
	r.parse(1, value, &r.spec.Filter.Egress.Lookups)
}

func (r *reader) egress() *profile.Filter {
	if r.spec.Filter.Egress == nil {
		r.spec.Filter.Egress = &profile.Filter{}
	}
	return r.spec.Filter.Egress
}

// judgeForwarded holds what the pod forwards to $uplink to its egress rules. It does so whatever the forwarding
// annotation says, since a pod can inherit forwarding from its node.
func (r *reader) judgeForwarded() {
	egress := r.spec.Filter.Egress
	if egress == nil {
		return
	}
	otherLinks := rule("other-links", profile.Accept, profile.Conditions{})
	otherLinks.Not = &profile.Conditions{Out: []profile.Interface{profile.Uplink}}
	// Names and Services are the pod's own, and grant nothing to its clients.
	rules := slices.DeleteFunc(slices.Concat([]profile.FilterRule{otherLinks}, egress.Rules), profile.FilterRule.ByName)
	r.spec.Filter.Forward = &profile.Filter{Mode: egress.Mode, Default: egress.Default, Rules: rules}
}

func rule(name profile.RuleName, action profile.Verdict, when profile.Conditions) profile.FilterRule {
	return profile.FilterRule{Name: name, Action: action, Match: profile.Match{Conditions: when}}
}
