package profilestatus

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/health"
)

// The conditions of a profile.
const (
	active = "Active"
	ready  = "Ready"
)

// status is a profile's status.
type status struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Pods               int                `json:"pods"`
	UpToDate           int                `json:"upToDate"`
	Conditions         []metav1.Condition `json:"conditions"`
}

// with gives the status of a profile as it is now. confinement is that of a NetProfile's namespace.
// A condition keeps its lastTransitionTime from s while it stays true or false.
func (s status) with(now health.Profile, u usage, confinement health.Confinement) status {
	next := status{ObservedGeneration: now.Generation, UpToDate: u.states[health.InForce], Conditions: slices.Clone(s.Conditions)}
	for _, pods := range u.states {
		next.Pods += pods
	}
	isActive := activeCondition(now, u, confinement)
	isReady := isActive
	if isActive.Status == metav1.ConditionTrue {
		isReady = readyCondition(next, u)
	}
	isActive.Type = active
	isReady.Type = ready
	for _, condition := range []metav1.Condition{isActive, isReady} {
		condition.ObservedGeneration = now.Generation
		meta.SetStatusCondition(&next.Conditions, condition)
	}
	return next
}

func activeCondition(now health.Profile, u usage, confinement health.Confinement) metav1.Condition {
	no := func(reason, message string) metav1.Condition {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
	}
	switch {
	case now.Invalid:
		return no("Invalid", "new pods that use it are refused, since it is not valid: podplumb check shows the mistake")
	case u.unregistered:
		return no("Registering", "the API server does not yet send the pods that it selects to the webhook: if this lasts, the server's log says why")
	case u.closed != "":
		return no("PodSecurity", u.closed)
	case confinement.Forbids(now.Outline):
		return no("PodSecurity", fmt.Sprintf("new pods that use it are refused, since it needs what the namespace's Pod Security level %s forbids: "+
			"it takes the namespace label %s", confinement.Level, confinement.Fix(now.Outline)))
	}
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: "Valid", Message: "new pods get this generation"}
}

func readyCondition(s status, u usage) metav1.Condition {
	message := fmt.Sprintf("%d of %d pods have this generation in force", s.UpToDate, s.Pods)
	if s.UpToDate == s.Pods {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: string(health.InForce), Message: message}
	}
	states := slices.DeleteFunc(slices.SortedFunc(maps.Keys(u.states), health.State.Compare), func(s health.State) bool { return s == health.InForce })
	var parts []string
	for _, state := range states {
		parts = append(parts, fmt.Sprintf("%d %s", u.states[state], state))
	}
	return metav1.Condition{
		Status: metav1.ConditionFalse, Reason: string(states[0]),
		Message: fmt.Sprintf("%s; of the rest, such as %s, %s: podplumb pods --stale says why", message, u.example, strings.Join(parts, ", ")),
	}
}
