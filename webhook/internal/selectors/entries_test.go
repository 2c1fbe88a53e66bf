package selectors

import (
	"slices"
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/lang/required"
)

func TestAProfilesEntriesOutlastAnUnreadableSelectorButNotItsRemoval(t *testing.T) {
	selection, err := required.Parse([]byte(`{"appliesTo": {"namespaceSelector": {"matchLabels": {"team": "a"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	live := []entry{{
		Name: "require.podplumb.io", NamespaceSelector: &metav1.LabelSelector{},
		ClientConfig: registration.WebhookClientConfig{Service: &registration.ServiceReference{Path: new("/mutate/required")}},
	}}
	for _, step := range []struct {
		state    State
		selected bool
	}{
		{State{Selections: required.Selections{"lock": selection}}, true},
		{State{Unreadable: map[string]bool{"lock": true}}, true},
		{State{}, false},
	} {
		live = entriesFor(live, &step.state)
		selected := slices.ContainsFunc(live, func(e entry) bool {
			return *e.ClientConfig.Service.Path == MutateRoute+"/lock" && strings.Contains(metav1.FormatLabelSelector(e.NamespaceSelector), "team in (a)")
		})
		if selected != step.selected || live[0].Name != "require.podplumb.io" || len(live) > 2 {
			t.Errorf("with %+v the entries are %+v", step.state, live)
		}
	}
}
