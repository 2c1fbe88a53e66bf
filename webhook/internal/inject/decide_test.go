package inject_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func TestAPodGetsTheFewestContainersWithTheLeastRights(t *testing.T) {
	c := newCluster()
	c.specs["optional"] = "sysctls: [{name: net.ipv4.tcp_fin_timeout, value: 30, optional: true}]"
	c.specs["tun"] = "links: [{name: tun0, type: tun}]"
	for annotations, want := range map[string]string{
		"":                                     "",
		"reconcile: 'false'":                   "",
		"net-admin: app":                       "",
		"sysctls: net.ipv4.tcp_fin_timeout=30": "",
		"profile: optional":                    "sysctl privileged",
		"sysctls: net.core.somaxconn=4096":     "sysctl privileged",
		"forwarding: 'false'":                  "sysctl privileged",
		"routes: 10.0.0.0/8 via 10.1.1.1":      "setup [NET_ADMIN]",
		"egress-deny: 10.0.0.1":                "setup [NET_ADMIN NET_RAW]",
		"masquerade: 'true'":                   "setup privileged",
		"profile: tun":                         "setup [NET_ADMIN MKNOD]",
		"egress-deny: 10.0.0.1, firewall-mode: nftables":        "setup [NET_ADMIN]",
		"egress-deny: 10.0.0.1, firewall-mode: iptables-nft":    "setup [NET_ADMIN]",
		"egress-deny: 10.0.0.1, firewall-mode: iptables":        "setup [NET_ADMIN NET_RAW]",
		"egress-deny: 10.0.0.1, firewall-mode: iptables-legacy": "setup [NET_ADMIN NET_RAW]",
		"masquerade: 'true', reconcile: 'true'":                 "setup privileged agent [NET_ADMIN NET_RAW]",
		"forwarding: ipv4, reconcile: 'true'":                   "sysctl privileged agent [NET_ADMIN NET_RAW]",
		"profile: optional, reconcile: 'true'":                  "setup privileged agent [NET_ADMIN NET_RAW]", // an edit may bring rules
		"egress-deny: 10.0.0.1, reconcile: 'true'":              "agent [NET_ADMIN NET_RAW]",
	} {
		var got []string
		for _, container := range c.admit(t, pod(annotations, "")).Spec.InitContainers {
			rights := "privileged"
			if !*container.SecurityContext.Privileged {
				rights = fmt.Sprint(container.SecurityContext.Capabilities.Add)
			}
			got = append(got, strings.TrimPrefix(container.Name, "podplumb-"), rights)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", annotations, got, want)
		}
	}
}

func TestTheWholeOfWhatAPodGets(t *testing.T) {
	c := newCluster()
	c.PullSecrets = []string{"registry"}
	c.Server = &payload.Server{Host: "podplumb.test", Addresses: []netip.Addr{netip.MustParseAddr("10.96.0.9")}, Port: 8444, CAID: "id", CABundle: "pem"}
	got := c.admit(t, pod(`reconcile: "true", egress-deny: 192.0.2.9, sysctls: "net.core.somaxconn=4096\nnet.ipv4.tcp_syncookies=1", net-admin: app`,
		"initContainers: [{name: migrate, image: app}]"))
	same(t, got.Spec, string(must(os.ReadFile("testdata/injected.yaml"))))
}

func TestWhatIsNotOursSurvives(t *testing.T) {
	document := pod("egress-deny: 10.0.0.1, net-admin: '*', sysctls: net.ipv4.tcp_syncookies=1", `futureField: {big: 9007199254740993},
		securityContext: {future: 1}, volumes: null, initContainers: null,
		containers: [{name: app, future: 2, env: null, securityContext: {future: 3, capabilities: {future: 4}}}]`)
	document = edit(document, "add", "/metadata/annotations/example.com~1a~0b", "kept")
	got := string(newCluster().admit(t, document).json)
	for _, want := range []string{`"big":9007199254740993`, `"future":1`, `"future":2`, `"future":3`, `"future":4`, `"example.com/a~b":"kept"`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is gone from %s", want, got)
		}
	}
}

func TestCapabilitiesAndEnvJoinTheContainersOwn(t *testing.T) {
	got := newCluster().admit(t, pod("egress-allow: 10.0.0.0/8, net-admin: 'vpn, init', firewall-mode: iptables-legacy, firewall-mode-env: 'MINE, THEIRS'", `
		initContainers: [{name: init, securityContext: {capabilities: {add: [NET_ADMIN]}}}],
		containers: [
		  {name: vpn, env: [{name: MINE, value: own}], securityContext: {capabilities: {add: [CHOWN], drop: [ALL]}}},
		  {name: plain},
		  {name: own, securityContext: {capabilities: {add: [NET_ADMIN]}}},
		  {name: ping, securityContext: {capabilities: {add: [NET_RAW]}}},
		  {name: root, securityContext: {privileged: true}}]`))
	same(t, got.Spec.InitContainers[1].SecurityContext, "capabilities: {add: [NET_ADMIN]}")
	same(t, got.Spec.Containers, `[
  {name: vpn, resources: {}, securityContext: {capabilities: {add: [CHOWN, NET_ADMIN], drop: [ALL]}},
   env: [{name: MINE, value: own}, {name: PODPLUMB_FIREWALL_MODE, value: iptables-legacy}, {name: THEIRS, value: iptables}]},
  {name: plain, resources: {}, securityContext: {capabilities: {drop: [NET_RAW]}}},
  {name: own, resources: {}, securityContext: {capabilities: {add: [NET_ADMIN]}}},
  {name: ping, resources: {}, securityContext: {capabilities: {add: [NET_RAW]}}},
  {name: root, resources: {}, securityContext: {privileged: true}}]`)
	same(t, got.Warnings, `["container ping asks for NET_RAW, with which it can get past the egress filter",
  "container root is privileged, so it can get past the egress filter"]`)
}

func TestNetAdminForAUserWhoIsNotRootIsAWarning(t *testing.T) {
	for spec, warned := range map[string]bool{
		"":                                      false,
		"securityContext: {runAsUser: 1000}":    true,
		"securityContext: {runAsNonRoot: true}": true,
		"containers: [{name: app, securityContext: {runAsUser: 1}}]":                                     true,
		"securityContext: {runAsUser: 1000}, containers: [{name: app, securityContext: {runAsUser: 0}}]": false,
	} {
		got := newCluster().admit(t, pod("net-admin: app", spec))
		if strings.Contains(fmt.Sprint(got.Warnings), "NET_ADMIN is not effective") != warned {
			t.Errorf("%s: got %q", spec, got.Warnings)
		}
	}
}

func TestSafeSysctlsJoinThePodsOwn(t *testing.T) {
	got := newCluster().admit(t, pod(`sysctls: "net.ipv4.ip_local_port_range = 2000 3000\nnet.ipv4.tcp_syncookies=1"`,
		`securityContext: {runAsUser: 7, sysctls: [{name: net/ipv4/ip_local_port_range, value: "2000  3000"}]}`))
	same(t, got.Spec.SecurityContext, `{runAsUser: 7, sysctls: [{name: net/ipv4/ip_local_port_range, value: "2000  3000"}, {name: net.ipv4.tcp_syncookies, value: "1"}]}`)
	same(t, got.Needs, "null")
}

func TestThePayloadHoldsEachSourceAndThePodsFacts(t *testing.T) {
	c := newCluster()
	c.generation, c.NodeSysctls = 7, []profile.SysctlName{"vm.max_map_count", "vm.swappiness"}
	c.ExtraNameservers = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}
	c.specs["lock"], c.specs["cluster/lock"] = "filter: {ingress: {default: drop}}", "filter: {forward: {default: drop}}"
	got := c.admit(t, pod(`profile: "lock, cluster/lock", sysctls: "vm.max_map_count=1\nnet.ipv4.conf.eth0.100.rp_filter=2"`, `containers: [
		{name: app, ports: [{name: web, containerPort: 80}], livenessProbe: {httpGet: {port: web}}, readinessProbe: {tcpSocket: {port: 80}}},
		{name: side, startupProbe: {grpc: {port: 9000}}, livenessProbe: {exec: {command: [x]}}, lifecycle: {preStop: {httpGet: {port: 15}}}}]`))

	rules := got.payload(0)
	sysctls := c.admit(t, pod(`sysctls: "vm.max_map_count=1\nnet.ipv4.conf.eth0.100.rp_filter=2", net-admin: app`, "")).payload(0)
	same(t, sysctls.NodeSysctls, "[vm.max_map_count]")
	if plan := must(payload.Plan(sysctls.Sources)); len(plan.NetAdmin) > 0 || plan.Sysctls[1].Name.Path() != "net/ipv4/conf/eth0.100/rp_filter" {
		t.Errorf("the privileged container got %+v, want the sysctls alone, on the right interface", plan)
	}
	same(t, rules.NodeSysctls, "[vm.max_map_count]")
	same(t, rules.ProbePorts, "[15, 80, 9000]")
	same(t, rules.Nameservers, "[10.244.0.0/16]")
	same(t, rules.Sources[:2], `[
  {kind: NetProfile, name: lock, uid: uid-lock, generation: 7, spec: {filter: {ingress: {default: drop}}}},
  {kind: ClusterNetProfile, name: lock, uid: uid-lock, generation: 7, spec: {filter: {forward: {default: drop}}}}]`)
	same(t, got.Needs, `[podplumb.io/sysctls needs a privileged container to set vm.max_map_count,
  podplumb.io/sysctls needs a privileged container to set net.ipv4.conf.eth0/100.rp_filter,
  NetProfile "lock" needs a container with NET_ADMIN, ClusterNetProfile "lock" needs a container with NET_ADMIN]`)
}

func TestATunDeviceIsSharedOrLeftToItsPlugin(t *testing.T) {
	c := newCluster()
	c.specs["made"], c.specs["plugin"] = "links: [{name: tun0, type: tun}]", "links: [{name: tun0, type: tun, resource: example.com/tun}]"
	made := c.admit(t, pod("profile: made", "containers: [{name: app}, {name: own, volumeMounts: [{name: host, mountPath: /dev/net/tun}]}]"))
	same(t, made.Spec.Containers[0].VolumeMounts, "[{name: podplumb-tun, mountPath: /dev/net}]")
	same(t, made.Spec.Containers[1].VolumeMounts, "[{name: host, mountPath: /dev/net/tun}]")

	plugin := c.admit(t, pod("profile: plugin", "hostUsers: false"))
	same(t, plugin.Spec.InitContainers[0].Resources, `limits: {example.com/tun: "1"}`)
	same(t, plugin.Spec.Containers[0].VolumeMounts, "null")
	same(t, plugin.Warnings, `["no container can open the link tun0: add example.com/tun: 1 to the resources.limits of the one that needs it"]`)
}

func TestARefusalNamesThePlaceTheCauseAndTheFix(t *testing.T) {
	c := newCluster()
	c.NodeSysctls = []profile.SysctlName{"vm.max_map_count"}
	c.specs["vpn"] = "netAdmin: [vpn]"
	c.specs["tun"] = "links: [{name: tun0, type: tun}]"
	c.specs["env"] = "{netAdmin: [app], firewallModeEnv: [{name: BACKEND, values: {nftables: nft}}]}"
	c.specs["nft"], c.specs["legacy"] = "firewallMode: nftables", "firewallMode: iptables-legacy"
	for _, refused := range []struct{ annotations, spec, want string }{
		{"egress-deny: 10.0.0.1", "hostNetwork: true", "spec.hostNetwork: the pod's settings would change the node's own network"},
		{"net-admin: app", "hostNetwork: true", "remove hostNetwork"},
		{"sysctls: net.ipv4.tcp_syncookies=1", "os: {name: windows}", "only on Linux"},
		{"forwarding: ipv4", "nodeSelector: {kubernetes.io/os: windows}", "only on Linux"},
		{"sysctls: net.ipv4.conf.../../../../kernel.core_pattern=x", "", "podplumb.io/sysctls, line 1: "},
		{`sysctls: "net.core.somaxconn=1\nnet.core.rmem_max=1"`, "", "podplumb.io/sysctls, line 2: net.core.rmem_max"},
		{"sysctls: net.netfilter.nf_conntrack_max=1", "", "on the node"},
		{`sysctls: "# more\nvm/swappiness = 1"`, "", "line 2: vm.swappiness is node-wide: set it on the node, or ask an admin"},
		{"sysctls: vm.max_map_count=1", "hostUsers: false", "hostUsers: false has no right"},
		{"sysctls: kernel.shmmax=1", "hostIPC: true", "kernel.shmmax would change the node, since the pod has hostIPC"},
		{"sysctls: kernel.shm_rmid_forced=1", "hostIPC: true", "hostIPC"},
		{"sysctls: net.ipv4.tcp_syncookies=1", "securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '0'}]}", "set it in one place"},
		{`net-admin: "app\nvpn"`, "", `podplumb.io/net-admin, line 2: the pod has no container "vpn": use app or *`},
		{"profile: vpn", "", `NetProfile "vpn": the pod has no container "vpn"`},
		{"net-admin: app", "containers: [{name: app, securityContext: {capabilities: {drop: [NET_ADMIN]}}}]", "remove it from capabilities.drop"},
		{"profile: tun", "hostUsers: false", "spec.hostUsers: the tun link tun0 needs /dev/net/tun"},
		{"profile: env", "", "BACKEND has no value for the firewall mode auto"},
		{`profile: "nft\ncluster/nft"`, "", `podplumb.io/profile, line 2: there is no ClusterNetProfile "nft"`},
		{"profile: 'nft legacy'", "", "make them agree"},
		{"forwarding: ipv4", "containers: [{name: podplumb-setup}]", "is reserved"},
		{"forwarding: ipv4", "containers: [{name: app, volumeMounts: [{name: podplumb-state}]}]", "only for podplumb's containers"},
		{"forwarding: ipv4", "containers: []", "spec.containers"},
	} {
		_, err := c.decide(pod(refused.annotations, refused.spec))
		wantError(t, err, refused.want)
	}
	_, err := c.decide(edit(pod("forwarding: ipv4", ""), "add", "/metadata/annotations/kubernetes.io~1config.mirror", "x"))
	wantError(t, err, "static pod")
	c.admit(t, pod("reconcile: 'false'", "hostNetwork: true"))
}

func TestTheAdminLimitsNamespaces(t *testing.T) {
	c := newCluster()
	c.Namespaces, c.PrivilegedNamespaces = allowlist.Patterns{"ops", "te*"}, allowlist.Patterns{"ops"}
	c.admit(t, pod("egress-deny: 10.0.0.1, sysctls: net.ipv4.tcp_syncookies=1", ""))
	_, err := c.decide(pod("masquerade: 'true'", ""))
	wantError(t, err, "podplumb.io/masquerade, line 1: net.ipv4.ip_forward takes a privileged container, which the namespace team may not have")

	c.Name = "ops"
	c.admit(t, pod("masquerade: 'true'", ""))
	c.Name = "other"
	_, err = c.decide(pod("egress-deny: 10.0.0.1", ""))
	wantError(t, err, "the namespace other may not use podplumb")

	c.Required, c.specs["cluster/lock"] = []string{"lock"}, "forwarding: false"
	if got := c.admit(t, pod("", "")).initNames(); got != "sysctl" {
		t.Errorf("got %q, want the limits to spare the admin's own profile", got)
	}
}

// scattered is a profile with addresses that compress badly.
func scattered(count, bytes int) string {
	random := rand.NewChaCha8([32]byte{})
	addresses := make([]string, count)
	for i := range addresses {
		raw := make([]byte, bytes)
		_, _ = random.Read(raw)
		address, _ := netip.AddrFromSlice(raw)
		addresses[i] = `"` + address.String() + `"`
	}
	return `{"forwarding": true, "filter": {"egress": {"rules": [{"action": "drop", "to": [` + strings.Join(addresses, ",") + "]}]}}}"
}

func TestALargeProfileFitsOrIsRefusedWithTheLimit(t *testing.T) {
	c := newCluster()
	c.specs["ipv4"], c.specs["ipv6"] = scattered(profile.MaxAddresses, 4), scattered(15_000, 16)
	got := c.admit(t, pod("profile: ipv4, reconcile: 'true'", ""))
	if plan := must(payload.Plan(got.payload(1).Sources)); len(plan.Sources[0].Spec.Filter.Egress.Rules[0].To) != profile.MaxAddresses {
		t.Error("addresses were lost on the way")
	}
	_, err := c.decide(pod("profile: ipv6", ""))
	wantError(t, err, "its limit is 256 KiB")
}
