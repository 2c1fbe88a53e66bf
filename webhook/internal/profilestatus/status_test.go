package profilestatus

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

func generation(n int64) health.Profile {
	return health.Profile{Revision: payload.Revision{UID: "u", Generation: n}, Outline: &health.Outline{Network: true}}
}

func TestReadyTakesAnActiveProfileThatEachPodHasInForce(t *testing.T) {
	invalid := generation(2)
	invalid.Invalid = true
	for _, c := range []struct {
		now           health.Profile
		usage         usage
		confining     string
		want, message string
	}{
		{generation(2), usage{}, "", "True/Valid True/InForce", "0 of 0 pods"},
		{generation(2), usage{states: map[health.State]int{health.InForce: 3}}, "", "True/Valid True/InForce", "3 of 3 pods"},
		{
			generation(2), usage{states: map[health.State]int{health.InForce: 3, health.Updating: 2, health.Refused: 1}, example: "a/b"}, "",
			"True/Valid False/Refused", "3 of 6 pods have this generation in force; of the rest, such as a/b, 1 Refused, 2 Updating",
		},
		{invalid, usage{}, "", "False/Invalid False/Invalid", "not valid"},
		{generation(2), usage{}, "baseline", "False/PodSecurity False/PodSecurity", "level baseline"},
		{generation(2), usage{closed: "the reason"}, "", "False/PodSecurity False/PodSecurity", "the reason"},
	} {
		s := status{}.with(c.now, c.usage, health.Confinement{Level: c.confining})
		var got []string
		for _, condition := range s.Conditions {
			got = append(got, string(condition.Status)+"/"+condition.Reason)
			if condition.ObservedGeneration != 2 {
				t.Errorf("%s is about generation %d", condition.Type, condition.ObservedGeneration)
			}
		}
		if strings.Join(got, " ") != c.want || !strings.Contains(s.Conditions[1].Message, c.message) {
			t.Errorf("got %+v, want %s", s, c.want)
		}
	}
}

func TestAConditionKeepsItsTimeUntilItFlips(t *testing.T) {
	long := metav1.NewTime(time.Unix(1e9, 0))
	stored := status{}.with(generation(1), usage{}, health.Confinement{})
	stored.Conditions[0].LastTransitionTime = long
	stored.Conditions[1].LastTransitionTime = long
	next := stored.with(generation(2), usage{states: map[health.State]int{health.Updating: 1}}, health.Confinement{})
	if next.Conditions[0].LastTransitionTime != long || next.Conditions[1].LastTransitionTime == long || stored.Conditions[1].Status != metav1.ConditionTrue {
		t.Errorf("%+v became %+v", stored, next)
	}
}

func TestAProfileThatSelectsIsNotActiveBeforeACountKnowsIt(t *testing.T) {
	for text, want := range map[string]string{`{"spec": {"appliesTo": {"namespaceSelector": {}}}}`: "Registering", `{"spec": {"mss": []}}`: "Valid"} {
		var stored object
		if err := json.Unmarshal([]byte(text), &stored); err != nil {
			t.Fatal(err)
		}
		now := health.Profile{}
		if got := activeCondition(now, stored.uncounted(now.Revision), health.Confinement{}).Reason; got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
