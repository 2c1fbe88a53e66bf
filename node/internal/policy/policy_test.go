package policy

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	filter     = "filter: {egress: {default: reject}}"
	route      = "routes: [{to: 10.0.0.0/8, via: $gateway}]"
	forgery    = "snat: [{action: snat, target: 10.0.0.1}]"
	adminsSpec = "routes: [{to: 192.0.2.0/24, via: $gateway}]"
)

// cluster has the labels of each namespace. Any other cannot be read.
type cluster map[string]map[string]string

func (c cluster) Labels(_ context.Context, namespace string) (map[string]string, error) {
	labels, ok := c[namespace]
	if !ok {
		return nil, errors.New("the API server is down")
	}
	return labels, nil
}

func (cluster) ClusterProfile(_ context.Context, name string) (profile.Source, payload.Revision, error) {
	text := adminsSpec
	if name == "selecting" {
		text += "\nappliesTo: {namespaceSelector: {matchLabels: {team: a}}, podSelector: {matchLabels: {app: router}}}"
	}
	spec, err := profile.ParseSpec([]byte(text))
	return profile.Source{Kind: profile.ClusterNetProfile, Name: name, Spec: spec}, payload.Revision{Generation: 7}, err
}

func newPolicy() *Policy {
	return &Policy{OwnNamespace: "podplumb-system", Cluster: cluster{
		"plain": nil, "team-a": {"team": "a"}, "routing": {grant.Label: "routing"}, "all": {grant.Label: "all"},
		"requiring": {annotation.RequireLabel: "admins"}, "requiring-all": {annotation.RequireLabel: "admins", grant.Label: "all"},
	}}
}

func encode(t testing.TB, source profile.Source, spec string) []payload.Encoded {
	t.Helper()
	var err error
	if source.Spec, err = profile.ParseSpec([]byte(spec)); err != nil {
		t.Fatal(err)
	}
	encoded, err := payload.Encode(source, payload.Revision{})
	if err != nil {
		t.Fatal(err)
	}
	return []payload.Encoded{encoded}
}

var (
	own    = profile.Source{Kind: profile.NetProfile, Name: "own"}
	admins = profile.Source{Kind: profile.ClusterNetProfile, Name: "admins", Required: true}
)

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestANewPodAndAnEditAreHeldToTheSameLimits(t *testing.T) {
	listed := allowlist.Lists{Namespaces: []string{"p*", "all"}, PrivilegedNamespaces: []string{"all"}, NodeSysctls: []profile.SysctlName{"vm.max_map_count"}}
	for _, c := range []struct {
		namespace string
		lists     allowlist.Lists
		source    profile.Source
		spec      string
		want      string
	}{
		{namespace: "unreadable", source: own, spec: filter},
		{namespace: "unreadable", source: own, spec: route, want: "is down"},
		{namespace: "plain", source: own, spec: route, want: "podplumb.io/grant=routing"},
		{namespace: "plain", source: admins, spec: route, want: "podplumb.io/grant=routing"},
		{namespace: "routing", source: own, spec: route},
		{namespace: "routing", source: own, spec: forgery, want: "podplumb.io/grant=all"},
		{namespace: "all", source: own, spec: forgery},
		{namespace: "requiring", source: admins, spec: forgery},
		{namespace: "requiring", source: own, spec: route, want: "podplumb.io/grant=routing"},
		{namespace: "all", source: own, spec: "sysctls: [{name: vm.max_map_count, value: 9}]", want: "--allow-node-sysctls"},
		{namespace: "all", lists: listed, source: own, spec: "sysctls: [{name: vm.max_map_count, value: 9}]"},
		{namespace: "plain", lists: listed, source: own, spec: "sysctls: [{name: net.core.somaxconn, value: 9}]", want: "--allow-privileged-namespaces"},
		{namespace: "routing", lists: listed, source: own, spec: filter, want: "--allow-namespaces"},
		{namespace: "requiring", lists: listed, source: admins, spec: filter},
		{namespace: "podplumb-system", lists: listed, source: own, spec: "sysctls: [{name: net.core.somaxconn, value: 9}]"},
	} {
		policy := newPolicy()
		policy.Lists = c.lists
		sources := encode(t, c.source, c.spec)
		_, err := policy.Admit(t.Context(), c.namespace, sources)
		wantError(t, "a new pod in "+c.namespace+" with "+c.spec, err, c.want)
		_, err = policy.CheckEdit(t.Context(), c.namespace, nil, grant.All, sources)
		wantError(t, "an edit in "+c.namespace+" to "+c.spec, err, c.want)
	}
}

func TestAVolumeCannotPassItsOwnSpecOffAsTheRequiredProfile(t *testing.T) {
	for _, namespace := range []string{"requiring", "requiring-all"} {
		admitted, err := newPolicy().Admit(t.Context(), namespace, encode(t, admins, forgery))
		if want := encode(t, admins, adminsSpec)[0].Spec; err != nil || string(admitted.Sources[0].Spec) != string(want) || admitted.Sources[0].Generation != 7 {
			t.Errorf("%s: got %+v, %v", namespace, admitted.Sources, err)
		}
	}
	admitted, err := newPolicy().Admit(t.Context(), "routing", encode(t, admins, "forwarding: true"))
	if err != nil || admitted.Sources[0].Required || !grant.GuardsSource(admitted.Plan, admitted.Level) {
		t.Errorf("where nothing is required: got %+v, %v", admitted, err)
	}
}

func TestASelectingProfileServesOnlyWhatItSelects(t *testing.T) {
	selecting := profile.Source{Kind: profile.ClusterNetProfile, Name: "selecting", Required: true}
	for _, claimed := range []string{forgery, filter} {
		admitted, err := newPolicy().Admit(t.Context(), "team-a", encode(t, selecting, claimed))
		if err != nil || len(admitted.Plan.Routes) != 1 || admitted.Plan.HasRules() || admitted.MustMatch["selecting"].MatchLabels["app"] != "router" {
			t.Errorf("got %+v, %v", admitted, err)
		}
	}
	_, err := newPolicy().Admit(t.Context(), "plain", encode(t, selecting, route))
	wantError(t, "in another namespace", err, "podplumb.io/grant=routing")
	for app, want := range map[string]string{"router": "", "web": "does not select the pod"} {
		_, err = newPolicy().CheckEdit(t.Context(), "team-a", profile.LabelMap{"app": app}, grant.Default, encode(t, selecting, route))
		wantError(t, "an edit that reaches "+app, err, want)
	}
}

func TestSourcesHaveTheNamesThatTheWebhookGives(t *testing.T) {
	for want, sources := range map[string][]payload.Encoded{
		"asks for nothing":       nil,
		"neither a profile":      encode(t, profile.Source{Kind: profile.ClusterNetProfile, Name: "../../secrets"}, filter),
		"twice":                  slices.Repeat(encode(t, own, filter), 2),
		"cannot be the required": append(encode(t, own, filter), encode(t, admins, filter)...),
	} {
		_, err := newPolicy().Admit(t.Context(), "all", sources)
		wantError(t, want, err, want)
	}
}

// Whatever a volume holds, a namespace with no label gets only the default level.
func FuzzAdmit(f *testing.F) {
	long := "filter: {egress: {rules: [" + strings.Repeat("{action: drop, to: [10.0.0.1]},", 200) + "]}}"
	for _, spec := range []string{filter, route, forgery, long, "sysctls: [{name: vm.max_map_count, value: 9}]"} {
		for _, source := range []profile.Source{own, admins} {
			attributes, err := payload.NodeRequest{Sources: encode(f, source, spec), Mode: profile.ModeAuto}.Attributes()
			if err != nil {
				f.Fatal(err)
			}
			f.Add(attributes[payload.SpecEnv], attributes[payload.ModeEnv])
		}
	}
	f.Fuzz(func(t *testing.T, spec, mode string) {
		request, err := payload.NodeRequestFrom(map[string]string{payload.SpecEnv: spec, payload.ModeEnv: mode, "PODPLUMB_RECONCILE": "true"})
		if err != nil {
			return
		}
		admitted, err := newPolicy().Admit(t.Context(), "plain", request.Sources)
		if err != nil {
			return
		}
		for _, encoded := range admitted.Sources {
			source, err := encoded.Decode()
			if err != nil {
				t.Fatalf("what was admitted cannot be read again: %v", err)
			}
			nodeWide := slices.ContainsFunc(source.Spec.Sysctls, func(s profile.Sysctl) bool { return sysctlkey.NodeWide(s.Name) })
			if source.Required || nodeWide || grant.NeedOf(source).Level != grant.Default {
				t.Errorf("admitted %+v", encoded)
			}
		}
	})
}
