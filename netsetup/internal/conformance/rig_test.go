//go:build kernel

package conformance

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

var backends = []profile.FirewallMode{profile.ModeNFTables, profile.ModeIPTablesNFT, profile.ModeIPTablesLegacy}

const esp testnet.Proto = 50

// rig is the tests' network, with one backend in the pod.
type rig struct {
	t        *testing.T
	net      *testnet.Net
	hosts    map[string]*testnet.Host
	pod      *testnet.Host
	mode     profile.FirewallMode
	stateDir string
	firewall *firewall.Firewall
}

func onEachBackend(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for _, mode := range backends {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, mode))
		})
	}
}

func newRig(t *testing.T, mode profile.FirewallMode) *rig {
	r := &rig{t: t, net: testnet.New(t), hosts: map[string]*testnet.Host{}, mode: mode, stateDir: t.TempDir()}
	for _, name := range []string{"pod", "wan", "lan", "dmz"} {
		host := r.net.Host(name)
		host.Serve(testnet.TCP, somePorts...)
		host.Serve(testnet.UDP, somePorts...)
		host.Serve(esp, 0)
		r.hosts[name] = host
	}
	r.pod = r.hosts["pod"]
	r.link("eth0", "wan", "10.1.0.1/24", "10.1.0.3/24")
	r.link("tun0", "lan", "10.8.0.2/24", "10.8.0.3/24")
	r.link("eth1", "dmz", "10.5.0.2/24", "10.5.0.3/24")
	r.pod.Address("lo", dual(podAddresses["lo"]+"/32")...)
	r.pod.Route("default", texts(both("10.1.0.1"))...)
	r.pod.Forward()
	r.pod.IP(fmt.Sprintf(`route add default via 10.8.0.2 table 8; rule add fwmark %[1]d table 8;
		route add default via fd00::a08:2 table 8; -6 rule add fwmark %[1]d table 8`, tunnelMark))
	r.pod.Intercept(proxyPort)
	for _, family := range []string{"-4", "-6"} {
		r.pod.Pipe(fmt.Sprintf("route add local default dev lo table 7\nrule add fwmark %d table 7\n", proxyMark), "ip", family, "-batch", "-")
	}

	r.hosts["lan"].Address("lo", dual("10.64.8.8/32")...) // the wan has it too
	wan := r.hosts["wan"]
	wan.Sysctl("net.ipv4.ip_nonlocal_bind=1", "net.ipv6.ip_nonlocal_bind=1")
	wan.Do(func() {
		for _, cidr := range dual("10.64.0.0/11") {
			r.check(netlink.RouteAdd(&netlink.Route{
				Dst: netipx.PrefixIPNet(netip.MustParsePrefix(cidr)), LinkIndex: 1, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
			}))
		}
	})
	r.firewall = r.open(mode)
	return r
}

func (r *rig) link(device, host string, cidrs ...string) {
	r.net.Link(r.pod.End(device, dual(podAddresses[device]+"/24")...), r.hosts[host].End("eth0", dual(cidrs...)...))
	r.hosts[host].Route("default", texts(both(podAddresses[device]))...)
}

func dual(cidrs ...string) []string {
	for _, cidr := range cidrs {
		cidrs = append(cidrs, twinPrefix(netip.MustParsePrefix(cidr)).String())
	}
	return cidrs
}

func texts(addrs []netip.Addr) (list []string) {
	for _, addr := range addrs {
		list = append(list, addr.String())
	}
	return list
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%+v", err)
	}
}

func (r *rig) options(mode profile.FirewallMode) firewall.Options {
	return firewall.Options{Mode: mode, NetNS: r.pod.File(), StateDir: r.stateDir}
}

// open stands for a new process.
func (r *rig) open(mode profile.FirewallMode) *firewall.Firewall {
	r.t.Helper()
	f, err := firewall.Open(r.t.Context(), r.options(mode))
	r.check(err)
	r.t.Cleanup(func() { r.check(f.Close()) })
	return f
}

// rules compiles specs in which each IPv4 address stands for its twin too.
func (r *rig) rules(specs ...string) *ruleset.Ruleset {
	r.t.Helper()
	return compiled(r.t, podFacts(), twinned(r.t, specs...)...)
}

func (r *rig) apply(rules *ruleset.Ruleset) firewall.Applied {
	r.t.Helper()
	applied, err := r.firewall.Apply(r.t.Context(), rules)
	r.check(err)
	return applied
}

func (r *rig) compare(rules *ruleset.Ruleset) firewall.Report {
	r.t.Helper()
	report, err := r.firewall.Compare(r.t.Context(), rules)
	r.check(err)
	return report
}

func (r *rig) expectNoDrift(rules *ruleset.Ruleset) {
	r.t.Helper()
	if drift := r.compare(rules).Drift; len(drift) > 0 {
		r.t.Errorf("drift: %q", drift)
	}
}

// iptables runs the rig's variant for both families, as another program would.
func (r *rig) iptables(args string) {
	r.t.Helper()
	for _, program := range r.programs("") {
		r.pod.Run("env", append([]string{"XTABLES_LOCKFILE=" + r.stateDir + "/xtables.lock", program, "--wait"}, strings.Fields(args)...)...)
	}
}

func (r *rig) programs(suffix string) []string {
	variant := strings.TrimPrefix(string(r.mode), "iptables")
	if r.mode == profile.ModeNFTables {
		variant = "-nft"
	}
	return []string{"iptables" + variant + suffix, "ip6tables" + variant + suffix}
}

// listing is the pod's rules as the backend's own tool prints them.
func (r *rig) listing() string {
	r.t.Helper()
	if r.mode == profile.ModeNFTables {
		return r.pod.Run("nft", "--stateless", "list", "ruleset")
	}
	var rules []string
	for _, program := range r.programs("-save") {
		for line := range strings.Lines(r.pod.Run(program)) {
			if strings.HasPrefix(line, "-A") || strings.HasPrefix(line, ":PODPLUMB") {
				rules = append(rules, line)
			}
		}
	}
	return strings.Join(rules, "")
}

func twinned(t fataler, texts ...string) (specs []*profile.Spec) {
	t.Helper()
	for _, text := range texts {
		s := parse(t, text)
		for _, match := range s.Matches() {
			twinMatch(match)
		}
		s.SNAT, s.DNAT.Inbound, s.DNAT.Outbound = twinNAT(s.SNAT), twinNAT(s.DNAT.Inbound), twinNAT(s.DNAT.Outbound)
		specs = append(specs, s)
	}
	return specs
}

func twinNAT(rules []profile.NATRule) (both []profile.NATRule) {
	for _, rule := range rules {
		if both = append(both, rule); rule.Target.Address.Prefix.Addr().Is4() {
			rule.Target.Address.Prefix = twinPrefix(rule.Target.Address.Prefix)
			both = append(both, rule)
		}
	}
	return both
}

func twinMatch(m *profile.Match) {
	lists := []*[]profile.Address{&m.From, &m.To}
	if m.Not != nil {
		lists = append(lists, &m.Not.From, &m.Not.To)
	}
	for _, list := range lists {
		for _, a := range slices.Clone(*list) {
			if a.Prefix.Addr().Is4() {
				*list = append(*list, profile.Address{Prefix: twinPrefix(a.Prefix)})
			}
		}
	}
}

// named keeps the counters of the rules that have a name.
func named(counters []firewall.Counter) []firewall.Counter {
	return slices.DeleteFunc(counters, func(c firewall.Counter) bool { return c.Rule.Name == "" })
}
