package required

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func parse(t *testing.T, appliesTo string) *Selection {
	t.Helper()
	selection, err := Parse([]byte(`{"filter": "a mistake", "appliesTo": ` + appliesTo + `}`))
	if err != nil {
		t.Fatalf("%s: %v", appliesTo, err)
	}
	return selection
}

// The API server decides which pods reach the webhook, so the two must agree.
func TestSelectorsMeanWhatTheyDoToKubernetes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func() string { return []string{"a", "b", ""}[random.IntN(3)] }
	someLabels := func() map[string]string {
		some := map[string]string{}
		for range random.IntN(3) {
			some["k"+word()] = word()
		}
		return some
	}
	matched := 0
	for range 2000 {
		theirs := metav1.LabelSelector{MatchLabels: someLabels()}
		for range random.IntN(3) {
			r := metav1.LabelSelectorRequirement{Key: "k" + word(), Operator: []metav1.LabelSelectorOperator{"In", "NotIn", "Exists", "DoesNotExist"}[random.IntN(4)]}
			if strings.HasSuffix(string(r.Operator), "In") {
				r.Values = []string{word(), word()}
			}
			theirs.MatchExpressions = append(theirs.MatchExpressions, r)
		}
		text, _ := json.Marshal(theirs)
		ours := parse(t, fmt.Sprintf(`{"namespaceSelector": {"matchLabels": {"a": "b"}}, "podSelector": %s}`, text)).Pods
		selector, err := metav1.LabelSelectorAsSelector(&theirs)
		pod := someLabels()
		if got := ours.Matches(profile.LabelMap(pod)); err != nil || got != selector.Matches(labels.Set(pod)) {
			t.Fatalf("%s on %v: got %v, %v", text, pod, got, err)
		} else if got {
			matched++
		}
	}
	if matched < 100 {
		t.Errorf("only %d matched", matched)
	}
}

// One label that the API server refuses would keep every profile's selectors out of the registration.
func FuzzLabelsAreThoseOfKubernetes(f *testing.F) {
	for _, seed := range []string{"a", "A_b.c-d", "a.b/c", "a-.b/c", "A/b", "/a", "a/", "a/b/c", "a..b/c", "-a", "a-", strings.Repeat("a", 64), strings.Repeat("a", 254) + "/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.TrimSpace(text)
		if (new(profile.LabelKey).UnmarshalText([]byte(text)) == nil) != (len(validation.IsQualifiedName(text)) == 0) {
			t.Errorf("we and Kubernetes disagree on the key %q", text)
		}
		if (new(profile.LabelValue).UnmarshalText([]byte(text)) == nil) != (len(validation.IsValidLabelValue(text)) == 0) {
			t.Errorf("we and Kubernetes disagree on the value %q", text)
		}
	})
}

func TestAPodGetsTheLabelsProfileAndThoseThatSelectIt(t *testing.T) {
	const teams = `"namespaceSelector": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}`
	selections := Selections{
		"runners": parse(t, `{`+teams+`, "podSelector": {"matchLabels": {"app": "runner"}}}`),
		"all":     parse(t, `{`+teams+`}`),
		"system":  parse(t, `{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}`),
	}
	for _, c := range []struct{ namespace, label, app, want string }{
		{"ci", "", "runner", "all runners"},
		{"ci", "", "web", "all"},
		{"ci", "runners", "web", "runners all"},
		{"ci", "zone", "runner", "zone all runners"},
		{"kube-system", "", "runner", "system"},
	} {
		namespace := selections.In(map[string]string{profile.NameLabel: c.namespace, "team": "a", annotation.RequireLabel: c.label})
		if got := namespace.Of(profile.LabelMap{"app": c.app}); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
