//go:build release

package release

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestTheChartTakesAnImageInParts(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0f", 32)
	for parts, whole := range map[string]string{
		"tag: v1":                    ":v1",
		"tag: 20270101":              ":20270101",
		"digest: " + digest:          "@" + digest,
		"tag: v1, digest: " + digest: ":v1@" + digest,
	} {
		got, warnings, err := try(root, helmTemplate(t, "image: {repository: example.com/podplumb, "+parts+"}")...)
		want := run(t, root, helmTemplate(t, "image: example.com/podplumb"+whole)...)
		if err != nil || warnings != "" || strings.TrimSpace(got) != strings.TrimSpace(want) {
			t.Errorf("%s is not %s: %v %s", parts, whole, err, warnings)
		}
	}
}

func TestTheChartsAlertsAndDashboardArriveAsTheyAre(t *testing.T) {
	t.Parallel()
	objects := parseRendering(t, run(t, root, helmTemplate(t, "{image: a, prometheusRule: {enabled: true}, grafanaDashboard: {enabled: true}}")...)).Objects
	for kind, phrase := range map[string]string{"PrometheusRule/": "podplumb_denied_packets_total", "ConfigMap/": "panels"} {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(objects)), func(name string) bool {
			return strings.HasPrefix(name, kind) && strings.Contains(objects[name], phrase)
		}) {
			t.Errorf("no %s has %q", kind, phrase)
		}
	}
}

// Argo CD compares only what is not a hook, and syncs only if that differs.
func TestEachValueChangesAnObjectThatIsNoHook(t *testing.T) {
	t.Parallel()
	seen := map[string]string{}
	for _, values := range []string{"{image: a}", "{image: b}", "{image: a, replicas: 3}", "{image: a, allowNamespaces: [ops]}", "{image: a, podAnnotations: {a: b}}"} {
		compared := run(t, root, append(helmTemplate(t, values), "--no-hooks")...)
		if other, ok := seen[compared]; ok {
			t.Errorf("%s and %s differ only in hooks", values, other)
		}
		seen[compared] = values
	}
	if again := run(t, root, append(helmTemplate(t, "{image: a}"), "--no-hooks")...); seen[again] != "{image: a}" {
		t.Error("the same values give other objects, so a sync would never end")
	}
}
