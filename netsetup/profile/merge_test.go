package profile

import (
	"fmt"
	"strings"
	"testing"
)

// sources reads "NAME: SPEC" entries. The names "pod" and "required" stand for
// the annotations and the required profile.
func sources(t *testing.T, entries ...string) []Source {
	t.Helper()
	var all []Source
	for _, entry := range entries {
		name, text, _ := strings.Cut(entry, ": ")
		source := Source{Kind: NetProfile, Name: name, Spec: mustSpec(t, "{"+text+"}")}
		switch name {
		case "pod":
			source.Kind, source.Name = Annotations, ""
		case "required":
			source.Kind, source.Required = ClusterNetProfile, true
		}
		all = append(all, source)
	}
	return all
}

func merged(t *testing.T, entries ...string) *Plan {
	t.Helper()
	plan, err := Merge(sources(t, entries...)...)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func sysctlsOf(plan *Plan) string {
	var words []string
	for _, s := range plan.Sysctls {
		words = append(words, fmt.Sprintf("%s=%s%s", s.Name, s.Value, [...]string{"(optional)", "(if it has the family)", ""}[s.firmness()]))
	}
	return strings.Join(words, " ")
}

func TestRulesJoinAsRequiredThenProfilesThenAnnotations(t *testing.T) {
	plan := merged(t, "pod: ", "b: ", "a: ", "b: ", "required: ")
	if got := fmt.Sprint(plan.Sources); got != "[cluster/required b a pod/annotations]" {
		t.Errorf("got %s", got)
	}
}

func TestAnAnnotationBeatsAProfile(t *testing.T) {
	plan := merged(t,
		"pod: firewallMode: iptables, reconcile: false, sysctls: [{name: kernel.sem, value: 1}]",
		"a: firewallMode: nftables, reconcile: true, sysctls: [{name: kernel.sem, value: 2}, {name: kernel.shmall, value: 3}]")
	if got := sysctlsOf(plan); plan.FirewallMode != ModeIPTables || plan.Reconcile || got != "kernel.sem=1 kernel.shmall=3" {
		t.Errorf("got %s, %t and %s", plan.FirewallMode, plan.Reconcile, got)
	}
}

func TestForwardingBecomesTheFirstSysctls(t *testing.T) {
	for want, entries := range map[string][]string{
		"net.ipv4.ip_forward=1 kernel.sem=1":                                         {"a: sysctls: [{name: kernel.sem, value: 1}]", "b: forwarding: ipv4"},
		"net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1(if it has the family)": {"a: forwarding: true", "b: forwarding: [ipv4]"},
		"net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0(optional)":             {"a: forwarding: [ipv4, ipv6]", "pod: forwarding: false"},
	} {
		if got := sysctlsOf(merged(t, entries...)); got != want {
			t.Errorf("%q: got %s, want %s", entries, got, want)
		}
	}
}

func TestWhatTwoSourcesAgreeOnAppearsOnce(t *testing.T) {
	const both = "netAdmin: [vpn], firewallModeEnv: [{name: A}], links: [{name: tun0, type: tun}], routes: [{to: 10.0.0.0/8, dev: tun0}], routeRules: [{table: 7}, {table: 8}]"
	plan := merged(t, "a: "+both, "b: "+both)
	got := fmt.Sprint(len(plan.NetAdmin), len(plan.FirewallModeEnv), len(plan.Links), len(plan.Routes), len(plan.RouteRules), plan.Routes[0].Table, plan.RouteRules[1].Priority)
	if got != "1 1 1 1 2 main 10001" || plan.HasRules() {
		t.Errorf("got %s, and rules: %t", got, plan.HasRules())
	}
}

func TestProfilesThatDisagreeAreRefusedByName(t *testing.T) {
	for want, entries := range map[string][]string{
		"a sets firewallMode to auto, and b to nftables":    {"a: firewallMode: auto", "b: firewallMode: nftables"},
		`a sets kernel.sem to "1", and b to "2"`:            {"a: sysctls: [{name: kernel.sem, value: 1}]", "b: sysctls: [{name: kernel.sem, value: 2}]"},
		`a sets net.ipv4.ip_forward to "1", and a to "0"`:   {"a: forwarding: ipv4, sysctls: [{name: net.ipv4.ip_forward, value: 0}]"},
		"b and an earlier profile describe the link t":      {"a: links: [{name: t, mtu: 1400}]", "b: links: [{name: t, mtu: 1300}]"},
		"pod/annotations and an earlier profile route ::/0": {"a: routes: [{to: '::/0', dev: a}]", "pod: routes: [{to: '::/0', dev: b}]"},
	} {
		if _, err := Merge(sources(t, entries...)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheLimitsHoldForAllSourcesTogether(t *testing.T) {
	half := manyAddresses(MaxAddresses/2 + 1)
	_, err := Merge(Source{Kind: NetProfile, Name: "a", Spec: half}, Source{Kind: NetProfile, Name: "b", Spec: half})
	if err == nil || !strings.Contains(err.Error(), "all sources together: 50002 addresses are past the limit") {
		t.Errorf("got %v", err)
	}
}

func TestATenantCannotUseUpTheRequiredProfilesLimits(t *testing.T) {
	required := Source{Kind: ClusterNetProfile, Name: "r", Required: true, Spec: manyAddresses(1)}
	if _, err := Merge(required, Source{Kind: NetProfile, Name: "a", Spec: manyAddresses(MaxAddresses)}); err != nil {
		t.Error(err)
	}
}

func TestASourceIsNotDroppedForHavingAnothersName(t *testing.T) {
	_, err := Merge(sources(t, "a: forwarding: true", "a: filter: {egress: {default: drop}}")...)
	if err == nil || !strings.Contains(err.Error(), "two different sources are named a") {
		t.Errorf("got %v", err)
	}
}

func TestATenantMayOnlyTightenARequiredProfile(t *testing.T) {
	const required = "required: firewallMode: nftables, reconcile: true, sysctls: [{name: net.ipv4.tcp_syncookies, value: 1}]"
	plan := merged(t, required, "pod: reconcile: true, firewallMode: nftables, snat: [], filter: {egress: {default: drop}}, "+
		"sysctls: [{name: net.ipv4.tcp_syncookies, value: 0}, {name: net.ipv4.tcp_fin_timeout, value: 9}]")
	if got := sysctlsOf(plan); got != "net.ipv4.tcp_syncookies=1 net.ipv4.tcp_fin_timeout=9" || len(plan.Overruled) != 1 || !plan.HasRules() {
		t.Errorf("got %s, and overruled %q", got, plan.Overruled)
	}
	for _, loosening := range []string{
		"firewallMode: iptables", "reconcile: false", "netAdmin: [app]", "firewallModeEnv: [{name: A}]", "forwarding: true",
		"sysctls: [{name: net.ipv4.conf.all.route_localnet, value: 1}]", "snat: [{action: masquerade}]",
		"dnat: {outbound: [{action: dnat, target: 10.0.0.1}]}", "marks: {outbound: [{set: 1}]}", "mss: [{clamp: pmtu}]",
		"links: [{name: t, type: tun}]", "routes: [{to: 10.0.0.1, dev: t}]", "routeRules: [{table: 1}]",
	} {
		for _, tenant := range []string{"pod: ", "own: "} {
			if _, err := Merge(sources(t, tenant+loosening, required)...); err == nil || !strings.Contains(err.Error(), "under the required profile cluster/required") {
				t.Errorf("%s: got %v", tenant+loosening, err)
			}
		}
	}
}

func TestATenantCannotTurnOnTheIPv6ThatARequiredProfileTurnsOff(t *testing.T) {
	plan := merged(t, "required: sysctls: [{name: net.ipv6.conf.all.disable_ipv6, value: 1}]", "pod: sysctls: [{name: net.ipv6.conf.eth0.disable_ipv6, value: 0}]")
	if got := sysctlsOf(plan); got != "net.ipv6.conf.all.disable_ipv6=1" || len(plan.Overruled) != 1 {
		t.Errorf("got %s, and overruled %q", got, plan.Overruled)
	}
}
