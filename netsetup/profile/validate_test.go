package profile

import (
	"encoding"
	"net/netip"
	"path"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEachMistakeGetsOneErrorWithItsPathAndFix(t *testing.T) {
	egress := func(fields string) string { return "filter: {egress: {rules: [{action: accept, " + fields + "}]}}" }
	for text, want := range map[string]string{
		"firewallMode: ipfw":                         `spec.firewallMode: "ipfw" is not a firewall mode: use auto,`,
		"reconcile: maybe":                           `spec.reconcile: "maybe" is not a boolean`,
		"reconcile: true, reconcile: false":          "spec.reconcile: is given twice",
		"forwarding: []":                             "spec.forwarding: is empty",
		"forwarding: [ipv4, false]":                  "spec.forwarding: turns forwarding both on and off",
		"netAdmin: [App]":                            `spec.netAdmin[0]: "App" is not a container name`,
		"filter: {egress: {default: }}":              "spec.filter.egress.default: has no value",
		"filter: {egress: {probes: true}}":           "spec.filter.egress.probes: probes come in",
		"filter: [egress]":                           "spec.filter: is a list: it takes fields",
		"filter: {egress: {rules: [{to: ['::1']}]}}": "rules[0].action: is missing",

		egress("to: []"):        "rules[0].to: is empty",
		egress("to: "):          "rules[0].to: is empty",
		egress("not: {}"):       "rules[0].not: is empty",
		egress("not: {to: []}"): "rules[0].not.to: is empty",
		egress("not: {not: {to: [10.0.0.1]}, uid: [1]}"):       `rules[0].not.not: unknown field`,
		egress("to: 10.0.0.1"):                                 "rules[0].to: is the single value \"10.0.0.1\": it takes a list",
		egress("to: [example.com]"):                            "a name can only be accepted",
		egress("to: ['10.0.0.1:80']"):                          "leave the port out",
		egress("to: [10.0.0.1-10.0.0.9]"):                      "write a range as one or more CIDRs",
		egress("to: ['::ffff:10.0.0.1']"):                      "write 10.0.0.1",
		egress("to: ['fe80::1%eth0']"):                         "has a zone",
		egress("to: [$uplink]"):                                "is not an address variable",
		egress("in: [eth0]"):                                   "rules[0].in: cannot work in this list",
		egress("not: {in: [eth0]}"):                            "rules[0].not.in: cannot work in this list",
		egress(`out: ["eth0 -j ACCEPT"]`):                      "is not an interface name",
		egress("out: [tun+]"):                                  "a final * matches any ending",
		egress("ports: [0]"):                                   `"0" is not a port`,
		egress("ports: [65536]"):                               `"65536" is not a port`,
		egress("ports: [90-80]"):                               "runs backwards: write 80-90",
		egress("ports: [0100]"):                                "kubectl would read the unquoted 0100 as another number",
		egress("proto: [tcp, gre], ports: [1]"):                "rules[0].proto[1]: gre has no ports",
		egress("proto: [tcp], icmpType: [8]"):                  "rules[0].proto[0]: tcp has no ICMP type",
		egress("ports: [1], icmpType: [8]"):                    "no packet has both",
		egress("proto: [44]"):                                  "IPv6 extension header",
		egress("uid: [root]"):                                  "is not a user or group ID",
		egress("mark: [0x11/0x1]"):                             "widen the mask to 0x11",
		egress(`name: "a\" -j DROP"`):                          "is not a rule name",
		"mss: [{name: a, clamp: pmtu}, {name: a, clamp: 500}]": "spec.mss[1].name: an earlier rule",
		"mss: [{clamp: 20}]":                                   "is not a segment size",
		"mss: [{clamp: pmtu, proto: [udp]}]":                   "only TCP has a segment size",
		"marks: {inbound: [{in: [eth0]}]}":                     "spec.marks.inbound[0].set: is missing",

		"snat: [{action: redirect}]":                                   "use skip, masquerade, snat or netmap",
		"snat: [{action: snat}]":                                       "spec.snat[0].target: snat needs an address",
		"snat: [{action: masquerade, target: 10.0.0.1}]":               "use the action snat",
		"snat: [{action: masquerade, in: [tun0]}]":                     "spec.snat[0].in: cannot work",
		"dnat: {inbound: [{action: dnat, target: '10.0.0.1:80'}]}":     "the target has a port",
		"dnat: {inbound: [{action: dnat, target: 10.0.0.0/8}]}":        "is more than one address",
		"dnat: {outbound: [{action: redirect, target: '10.0.0.1:8'}]}": "redirect needs a local port and no address",

		"sysctls: [{name: net.core.rmem_max, value: 1}]":                        "is node-wide, and the kernel lets no pod set it",
		"sysctls: [{name: net.netfilter.nf_conntrack_max, value: 1}]":           "is node-wide, and the kernel lets no pod set it",
		"sysctls: [{name: kernel.core_pattern, value: core}]":                   "can only be raised to one whole number",
		"sysctls: [{name: net/../kernel/panic, value: 1}]":                      "is not a sysctl key",
		"sysctls: [{name: net.//.kernel.panic, value: 1}]":                      "is not a sysctl key",
		"sysctls: [{name: net.ipv4.ip_forward, value: true}]":                   "write 1 for on",
		"sysctls: [{name: kernel.shmmax, value: 18446744073692774399}]":         "quote a long one",
		"sysctls: [{name: kernel.sem}]":                                         "spec.sysctls[0].value: is missing",
		"sysctls: [{name: kernel.sem, value: 1}, {name: kernel/sem, value: 2}]": `is set to both "1" and "2"`,

		"firewallModeEnv: [{name: LD_PRELOAD}]":                                     "are reserved",
		"firewallModeEnv: [{name: PODPLUMB_SPEC}]":                                  "are reserved",
		"firewallModeEnv: [{name: A, values: {auto: $(SECRET)}}]":                   "is not a plain word",
		"firewallModeEnv: [{name: A, values: {nft: x}}]":                            "is not a firewall mode",
		"firewallMode: auto, firewallModeEnv: [{name: A, values: {nftables: nft}}]": "A has no value for the firewall mode auto",

		"links: [{name: 'tun*', type: tun}]":                                        "is a pattern",
		"links: [{name: eth0, owner: 1}]":                                           "is only for a link of type tun",
		"links: [{name: vx0, type: vxlan}]":                                         "needs a vni",
		"links: [{name: a, mtu: 70000}]":                                            "from 0 to 65535",
		"links: [{name: a, mtu: 900, addresses: ['fd::1/8']}]":                      "IPv6 1280",
		"links: [{name: a, type: ipip, remote: 'fd::1'}]":                           "runs over IPv4",
		"routes: [{to: 10.0.0.0/8}]":                                                "leads nowhere",
		"routes: [{to: 10.0.0.0/8, type: blackhole, dev: a}]":                       "sends nothing on",
		"routes: [{to: 10.0.0.0/8, type: prohibit, optional: true}]":                "remove optional",
		"routes: [{to: 10.0.0.0/8, type: throw}]":                                   "use unreachable, blackhole, prohibit or local",
		"routes: [{to: default, dev: a}]":                                           "write 0.0.0.0/0",
		"routes: [{to: 10.0.0.0/8, via: 'fd::1'}]":                                  "use one family",
		"routes: [{to: 10.0.0.0/8, via: $subnet}]":                                  "is more than one address",
		"routes: [{to: 10.0.0.0/8, dev: a}, {to: 10.0.0.0/8, dev: b, table: main}]": "give them different metrics",
		"routeRules: [{mark: 1}]":                                                   "spec.routeRules[0].table: is missing",
		"routeRules: [{from: [], table: 1}]":                                        "spec.routeRules[0].from: is empty",
		"routeRules: [{table: 1, priority: 40000}]":                                 "comes after the kernel's rule",

		"dnat: {outbound: [{action: tproxy, proto: [tcp], target: 80}]}": "tproxy does not belong in this list",
		"dnat: {inbound: [{action: tproxy, proto: [sctp], target: 80}]}": "tproxy takes only TCP and UDP",
		"dnat: {inbound: [{action: tproxy, proto: [tcp]}]}":              "tproxy needs the port",
		"dnat: {inbound: [{action: skip, setMark: 1}]}":                  "is only for the action tproxy",
		"snat: [{action: netmap}]":                                       "netmap needs a CIDR",
		"marks: {outbound: [{set: 1, socket: true}]}":                    "outbound[0].socket: cannot work in this list",
		"conntrack: {inbound: [{zone: 1, untracked: true}]}":             "give one of the two",
		"conntrack: {inbound: [{zone: 1, state: [new]}]}":                "inbound[0].state: cannot work in this list",
		"conntrack: {outbound: [{zone: 1, connMark: [1]}]}":              "outbound[0].connMark: cannot work in this list",

		"links: [{name: a, master: a}]":                        "a is not a bridge for this link",
		"links: [{name: a, type: tun, master: br0}]":           "cannot be a bridge's port",
		"links: [{name: a, type: tun, announce: true}]":        "has no neighbours to tell",
		"links: [{name: a, offloads: {'t x': true}}]":          "is not an offload",
		"links: [{name: a, shape: {except: [10.0.0.1]}}]":      "give it a rate, a delay or both",
		"links: [{name: a, shape: {rate: fast}}]":              "is not a rate",
		"links: [{name: a, shape: {delay: 50}}]":               "write it with its unit",
		"links: [{name: a, shape: {delay: 1ms, jitter: 2ms}}]": "is more than the delay",
		"routes: [{to: 0.0.0.0/0, type: local}]":               "none could leave the pod",
		"routes: [{to: 10.0.0.0/8, dev: a, mtu: 60}]":          "routes[0].mtu: 60 is too small",
		"routeRules: [{table: 1, not: true}]":                  "and so selects none",
		"routeRules: [{table: 1, suppressPrefixLength: 128}]":  "use 0 to 127",

		`routeRules: [{table: 1, not: true, to: 10.0.0.0/8}], routes: [{to: "::/0", dev: wg0, table: 1}]`: "no packet would take routes[0] (::/0)",
	} {
		_, err := ParseSpec([]byte("{" + text + "}"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got %v\nwant one error with %q", text, err, want)
		}
	}
}

func TestASpecBuiltInGoIsHeldToTheSameRules(t *testing.T) {
	for want, when := range map[string]Conditions{
		"out[0]: \"eth0\\nCOMMIT\" is not an interface name": {Out: []Interface{"eth0\nCOMMIT"}},
		"out[0]: \"eth0 \" is not in its plain form":         {Out: []Interface{"eth0 "}},
		"to[0]: \"10.0.0.1/8\" is not in its plain form":     {To: []Address{{Prefix: netip.MustParsePrefix("10.0.0.1/8")}}},
		"to[0]: \"invalid Prefix\" is not an address":        {To: []Address{{}}},
		"ports[0]: the range \"9-1\" runs backwards":         {Ports: []PortRange{{9, 1}}},
		"proto[0]: \"0\" is not a protocol":                  {Proto: []Protocol{0}},
	} {
		spec := Spec{Filter: Filters{Egress: &Filter{Rules: []FilterRule{{Action: Drop, Match: Match{Conditions: when}}}}}}
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASysctlKeyReachesTheRightFile(t *testing.T) {
	for key, want := range map[string]string{
		"net.core.somaxconn":                 "net/core/somaxconn",
		"net/core/somaxconn":                 "net/core/somaxconn",
		"net.ipv4.conf.eth0/100.rp_filter":   "net/ipv4/conf/eth0.100/rp_filter",
		"net/ipv4/conf/eth0.100/rp_filter":   "net/ipv4/conf/eth0.100/rp_filter",
		"net.ipv6.neigh.eth0.100.7.locktime": "net/ipv6/neigh/eth0.100.7/locktime",
	} {
		var name SysctlName
		if err := name.UnmarshalText([]byte(key)); err != nil || name.Path() != want {
			t.Errorf("%s: got %s and %v, want %s", key, name.Path(), err, want)
		}
	}
}

func TestNoSysctlKeyLeavesItsDirectory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"net", "conf", "a", ".", ".", "/", "..", "-"})).Draw(t, "key"), "")
		var name SysctlName
		if name.UnmarshalText([]byte(key)) == nil && (path.Clean(name.Path()) != name.Path() || strings.Contains(name.Path(), "..") || path.IsAbs(name.Path())) {
			t.Fatalf("%q is the file %q", key, name.Path())
		}
	})
}

func TestEveryValueThatParsesIsInItsPlainForm(t *testing.T) {
	pieces := []string{"0", "1", "80", "0x1f", "10.0.0.1", "fd00::1", "$podIP", "$uplink", "pmtu", "main", "TCP", "net", "/", ":", "-", ".", "[", "]:", " ", "*"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4).Draw(t, "text"), "")
		for _, value := range []encoding.TextUnmarshaler{
			new(Address), new(LinkAddress), new(Target), new(PortRange), new(IDRange), new(Mark), new(Clamp), new(Table),
			new(Protocol), new(ICMPType), new(Interface), new(SysctlName), new(SysctlValue),
		} {
			var errs mistakes
			if value.UnmarshalText([]byte(text)) == nil {
				errs.checkText(reflect.ValueOf(value).Elem(), "value")
			}
			if len(errs) > 0 {
				t.Fatalf("%q as a %T: %v", text, value, errs)
			}
		}
	})
}

func TestTheModeReachesAnAppInItsOwnWords(t *testing.T) {
	plain, mapped := ModeEnv{Name: "A"}, ModeEnv{Name: "A", Values: map[FirewallMode]EnvValue{ModeIPTables: "legacy", ModeIPTablesNFT: "nft"}}
	for _, c := range []struct {
		env  ModeEnv
		mode FirewallMode
		want EnvValue
	}{
		{plain, ModeAuto, "auto"},
		{plain, ModeIPTablesLegacy, "iptables"},
		{mapped, ModeIPTablesLegacy, "legacy"},
		{mapped, ModeIPTablesNFT, "nft"},
		{mapped, ModeNFTables, ""},
	} {
		if got, err := c.env.ValueFor(c.mode); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%v in %s: got %q and %v, want %q", c.env.Values, c.mode, got, err, c.want)
		}
	}
}
