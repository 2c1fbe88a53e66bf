package profile

import (
	"slices"
	"strings"
)

// maxSelectorValues keeps the webhook's registration, which repeats each selector, small.
const maxSelectorValues = 100

// OnlyClusterProfilesSelect explains appliesTo on a NetProfile.
const OnlyClusterProfilesSelect = "only a ClusterNetProfile selects pods: change the kind, or remove it and name the profile in the pods' annotation"

func (errs *mistakes) checkAppliesTo(s *Spec) {
	a := s.AppliesTo
	if a == nil {
		return
	}
	if a.NamespaceSelector.IsEmpty() {
		errs.add("spec.appliesTo.namespaceSelector", "is empty, which would select the cluster's own add-ons too: name a label of the namespaces")
	}
	errs.checkSelector(a.NamespaceSelector, "spec.appliesTo.namespaceSelector")
	errs.checkSelector(a.PodSelector, "spec.appliesTo.podSelector")
	services := s.Services()
	if i := slices.IndexFunc(services, func(name ServiceName) bool { return !strings.Contains(string(name), "/") }); i >= 0 {
		errs.add("spec.appliesTo", "makes the profile required, so each tenant would choose where the Service %s leads: write NAMESPACE/%[1]s", services[i])
	}
}

func (errs *mistakes) checkSelector(s Selector, path string) {
	values := len(s.MatchLabels)
	for i, r := range s.MatchExpressions {
		at := index(path+".matchExpressions", i) + ".values"
		values += max(1, len(r.Values))
		switch takesValues := r.Operator == In || r.Operator == NotIn; {
		case takesValues && len(r.Values) == 0:
			errs.add(at, "is empty, and %s needs values: list them, or use Exists or DoesNotExist", r.Operator)
		case !takesValues && len(r.Values) > 0:
			errs.add(at, "%s takes no values: remove them, or use In or NotIn", r.Operator)
		}
	}
	if values > maxSelectorValues {
		errs.add(path, "%d values are past the limit of %d: give the objects one label in common", values, maxSelectorValues)
	}
}
