package grant

import (
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func source(t *testing.T, spec string) profile.Source {
	t.Helper()
	parsed, err := profile.ParseSpec([]byte(spec))
	if err != nil {
		t.Fatalf("%s: %v", spec, err)
	}
	return profile.Source{Kind: profile.NetProfile, Name: "p", Spec: parsed}
}

func sysctl(key string) string { return "sysctls: [{name: " + key + ", value: 1}]" }

func TestEachFieldTakesItsLevel(t *testing.T) {
	for want, specs := range map[Level][]string{
		Default: {
			"filter: {egress: {default: drop}, ingress: {default: drop}, forward: {default: drop}}",
			"mss: [{clamp: pmtu}]",
			"dnat: {outbound: [{action: skip, uid: [1]}, {action: redirect, proto: [tcp], target: 80}]}",
			"{firewallMode: iptables, reconcile: true, netAdmin: [app], firewallModeEnv: [{name: MODE}]}",
			sysctl("net.core.somaxconn"), sysctl("net.ipv4.tcp_syncookies"), sysctl("net.ipv4.tcp_retries2"),
			sysctl("net.ipv6.conf.all.disable_ipv6"), sysctl("vm.max_map_count"),
		},
		Routing: {
			"routes: [{to: 10.0.0.0/8, via: $gateway}]",
			"routeRules: [{mark: 1, table: 7}]",
			"marks: {outbound: [{set: 1}]}",
			"marks: {inbound: [{set: 1}]}",
			"dnat: {outbound: [{action: dnat, target: 10.0.0.1}]}",
			"dnat: {inbound: [{action: redirect, proto: [tcp], target: 80}]}",
			"snat: [{action: masquerade}]",
			"dnat: {inbound: [{action: tproxy, proto: [tcp], target: 80}], outbound: [{action: netmap, target: 10.0.0.0/24}]}",
			"conntrack: {outbound: [{zone: 1}]}", "conntrack: {inbound: [{untracked: true}]}", "marks: {inbound: [{restore: true}]}",
			"links: [{name: $uplink, shape: {rate: 1mbit}}]", "links: [{name: eth0, shape: {rate: 1mbit}}]",
			"forwarding: true",
			"links: [{name: tun0, type: tun, addresses: [10.8.0.1/24]}]",
			sysctl("net.ipv4.ip_forward"), sysctl("net.ipv4.conf.all.rp_filter"), sysctl("net.ipv4.tcp_tw_reuse"), sysctl("kernel.shmmax"),
		},
		All: {
			"snat: [{action: masquerade, uid: [1]}, {action: snat, target: 10.0.0.1}]",
			"links: [{name: $uplink, mtu: 1400}]", "links: [{name: $uplink, mtu: 1400, shape: {rate: 1mbit}}]",
			"snat: [{action: netmap, target: 10.0.0.0/24}]", "routes: [{to: 10.0.0.0/8, type: local}]",
			"links: [{name: $uplink, announce: true}]", "links: [{name: $uplink, master: br0}]", "links: [{name: br0, type: bridge}]",
			"links: [{name: tun0, type: tun, offloads: {tx: false}}]", "links: [{name: tunl0, shape: {rate: 1mbit}}]",
			"links: [{name: $uplink, shape: {delay: 1s}}]", "links: [{name: tun0, type: tun, shape: {delay: 1s}}]",
			"links: [{name: eth0, addresses: [10.0.0.1/32]}]",
			"links: [{name: vx, type: vxlan, vni: 1, remote: 10.0.0.1}]",
			sysctl("net.ipv4.ip_nonlocal_bind"), sysctl("net.ipv6.ip_nonlocal_bind"), sysctl("net.ipv4.conf.eth0.proxy_arp"),
			sysctl("net/ipv6/conf/eth0.1/proxy_ndp"), sysctl("net.ipv4.tcp_congestion_control"), sysctl("net.netfilter.nf_log.2"),
		},
	} {
		for _, spec := range specs {
			need := NeedOf(source(t, spec))
			if need.Level != want || want > Default && !strings.HasSuffix(need.String(), "podplumb.io/grant="+want.String()) {
				t.Errorf("%s: got %s (%s), want %s", spec, need.Level, need, want)
			}
		}
	}
}

func TestANamespacesLabelsGiveItsLevel(t *testing.T) {
	for _, c := range []struct {
		grant, enforce string
		want           Level
	}{
		{"", "", Default}, {"", "baseline", Default}, {"Routing", "", Default}, {"true", "", Default},
		{"routing", "restricted", Routing}, {"all", "restricted", All}, {"", "privileged", All}, {"routing", "privileged", All},
	} {
		if got := Of(map[string]string{Label: c.grant, podSecurityLabel: c.enforce}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestTheSourceIsGuardedWhereATenantCouldForgeIt(t *testing.T) {
	const tun = "links: [{name: tun0, type: tun}]"
	for _, c := range []struct {
		spec     string
		required bool
		level    Level
		want     bool
	}{
		{"filter: {egress: {default: drop}}", false, Routing, false},
		{sysctl("kernel.shmmax"), false, Routing, false},
		{tun, false, Routing, true},
		{tun, false, All, false},
		{tun, true, Default, true},
		{"forwarding: true", false, Routing, true},
		{"forwarding: true", true, Default, false},
		{sysctl("net.ipv4.conf.eth0.forwarding"), false, Routing, true},
		{"routes: [{to: 10.0.0.0/8, via: $gateway}]", false, Routing, true},
		{"{" + tun + ", snat: [{action: snat, target: 10.0.0.1}]}", true, Default, false},
	} {
		one := source(t, c.spec)
		one.Required = c.required
		plan, err := profile.Merge(one)
		if err != nil || GuardsSource(plan, c.level) != c.want {
			t.Errorf("%+v: got the opposite, or %v", c, err)
		}
	}
}

func TestARequiredProfileThatOnlyShapesKeepsTheGuard(t *testing.T) {
	for link, want := range map[string]bool{
		"{name: $uplink, shape: {delay: 1s}}": true, "{name: net1, shape: {rate: 1mbit}}": true, "{name: tun0, type: tun, shape: {delay: 1s}}": true,
		"{name: net1, addresses: [10.0.0.1/24], shape: {delay: 1s}}": false,
	} {
		admins := source(t, "links: ["+link+"]")
		admins.Required = true
		plan := &profile.Plan{Sources: []profile.Source{admins, source(t, "forwarding: true")}}
		if got := GuardsSource(plan, Routing); got != want {
			t.Errorf("%s: the guard is %v, want %v", link, got, want)
		}
	}
}
