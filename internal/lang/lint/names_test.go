package lint

import (
	"net/netip"
	"testing"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func egressSpec(t *testing.T, filter string) *profile.Spec {
	t.Helper()
	spec, err := profile.ParseSpec([]byte("filter: {egress: {" + filter + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestAHostAsARulesOnlyFieldIsAMistakeUnlessItIsStored(t *testing.T) {
	stored := egressSpec(t, "rules: [{action: accept, name: old.example.com}]")
	for rules, want := range map[string]int{
		"{action: accept, name: api.example.com}":                             1,
		"{action: drop, ports: [1]}, {action: accept, name: old.example.com}": 0,
		"{action: accept, name: api.example.com, ports: [443]}":               0,
		"{action: accept, name: everything}":                                  0,
		"{action: accept, name: v1.2}":                                        0,
		"{action: reject, name: api.example.com}":                             0,
	} {
		if got := HostsAsNames(egressSpec(t, "rules: ["+rules+"]"), stored); len(got) != want {
			t.Errorf("%s: %v", rules, got)
		}
	}
}

func TestADenyOfAServiceMustCoverItsBackendsWhereSocketsAreTranslated(t *testing.T) {
	db := []Translation{{"the Service db", netip.MustParseAddr("10.96.0.5"), netip.MustParseAddr("10.244.1.5")}}
	for filter, bypassed := range map[string]bool{
		"rules: [{action: drop, to: [10.96.0.0/12]}]":                                                            true,
		"rules: [{action: drop, to: [10.96.0.5], ports: [5432]}, {action: drop, to: [10.244.0.0/16], uid: [5]}]": true,
		"default: drop, rules: [{action: accept, not: {to: [10.96.0.0/12]}}]":                                    true,
		"default: drop, rules: [{action: drop, to: [10.96.0.0/12]}, {action: accept, to: [10.0.0.0/8]}]":         true,
		"rules: [{action: drop, to: [10.0.0.0/8]}]":                                                              false,
		"rules: [{action: drop, to: [10.96.0.0/12]}, {action: reject, to: [10.244.0.0/16]}]":                     false,
		"default: drop, rules: [{action: drop, to: [10.96.0.0/12]}, {action: accept, to: [192.0.2.1]}]":          false,
		"rules: [{action: drop, to: [192.0.2.1]}]":                                                               false,
	} {
		if err := BypassedDeny(profile.Source{Spec: egressSpec(t, filter)}, db); err != nil != bypassed {
			t.Errorf("%s: %v", filter, err)
		}
	}
}
