package profile

import "strings"

// onlyInEgress explains the fields that name a destination, wherever else they are written.
const onlyInEgress = "goes only on an accept rule of filter.egress, and never under not, since an app can reach an address without looking it up"

func (errs *mistakes) checkNames(s *Spec) {
	errs.checkFilterNames("spec.filter.egress", s.Filter.Egress, true)
	errs.checkFilterNames("spec.filter.ingress", s.Filter.Ingress, false)
	errs.checkFilterNames("spec.filter.forward", s.Filter.Forward, false)
	if s.Reconcile != nil && !*s.Reconcile && s.NeedsAgent() {
		errs.add("spec.reconcile", "reconcile is false, but hosts, services, listed look-ups and audit take the agent: remove it")
	}
}

func (errs *mistakes) checkFilterNames(path string, f *Filter, egress bool) {
	if f == nil {
		return
	}
	if !egress && f.Lookups != "" {
		errs.add(path+".lookups", "look-ups go out: move it to filter.egress")
	}
	if !egress && len(f.AlsoResolve) > 0 {
		errs.add(path+".alsoResolve", "look-ups go out: move it to filter.egress")
	}
	for i, rule := range f.Rules {
		check := func(field string, given bool, entries int) {
			at := index(path+".rules", i) + "." + field
			switch {
			case !given:
			case !egress || rule.Action == Drop || rule.Action == Reject:
				errs.add(at, "%s: deny by default, and accept the names that the app needs", onlyInEgress)
			case entries == 0:
				errs.add(at, "is empty, which could mean all or nothing: list what to accept, or remove the rule")
			}
		}
		check("hosts", rule.Hosts != nil, len(rule.Hosts))
		check("services", rule.Services != nil, len(rule.Services))
	}
}

func (errs *mistakes) checkNameLimits(path string, specs []*Spec) {
	var hosts, services int
	for _, s := range specs {
		if s.Filter.Egress == nil {
			continue
		}
		hosts += len(s.Filter.Egress.AlsoResolve)
		for _, rule := range s.Filter.Egress.Rules {
			hosts += len(rule.Hosts)
			services += len(rule.Services)
		}
	}
	if hosts > MaxHosts {
		errs.add(path, "%d host names are past the limit of %d: join them into wildcards", hosts, MaxHosts)
	}
	if services > MaxServices {
		errs.add(path, "%d Services are past the limit of %d: accept the addresses of some", services, MaxServices)
	}
}

// addNames turns the agent on for the sources that need it. The required profiles come first, and their need holds.
func (m *merger) addNames() {
	for _, source := range m.Sources {
		if !source.Spec.NeedsAgent() {
			continue
		}
		if m.DeclinesReconcile() && !source.Required {
			m.errs.add("", "%s has hosts, services, listed look-ups or audit, which take the agent, but another source sets reconcile to false: remove one of the two", source)
		}
		m.Reconcile = true
		for _, service := range source.Spec.Services() {
			if source.Required && !strings.Contains(string(service), "/") {
				m.errs.add("", "the required profile %s names the Service %s with no namespace, so each tenant would choose where it leads: write NAMESPACE/%[2]s", source, service)
			}
		}
	}
}
