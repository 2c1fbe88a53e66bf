//go:build kernel

package netsetup_test

import (
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/safchain/ethtool"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// inVM says that the kernel is Debian's, which has dummy links, netem and WireGuard. Others may not.
func inVM() bool { return os.Getenv("PODPLUMB_TEST_VM") != "" }

// expectRepaired has status find the damage, and an agent undo it.
func (w *world) expectRepaired(spec string, damage func(), detail string) {
	w.t.Helper()
	damage()
	if report := w.status(); report.InSync || !strings.Contains(fmt.Sprint(report.Items), detail) {
		w.t.Errorf("status does not say %q:\n%+v", detail, report.Items)
	}
	w.onlyEvents()
	defer w.run(w.spec(spec))()
	damage()
	testnet.Eventually(w.t, "the agent has repaired it", func() bool { return w.status().InSync })
}

func TestABridgeJoinsItsPorts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	left, right := w.Host("left"), w.Host("right")
	w.Link(w.pod.End("net1"), left.End("eth0", "10.7.0.2/24", "fd00:7::2/64"))
	w.Link(w.pod.End("net2"), right.End("eth0", "10.7.0.3/24", "fd00:7::3/64"))
	right.Serve(testnet.UDP, 80)
	before := w.routing()
	// The ports come first, to show that the order does not matter.
	const spec = `links: [{name: net1, master: br0}, {name: net2, master: br0}, {name: br0, type: bridge, addresses: [10.7.0.1/24, "fd00:7::1/64"]}]`
	joined := func() {
		for _, address := range []string{"10.7.0.3", "fd00:7::3"} {
			for _, from := range []*testnet.Host{left, w.pod} {
				testnet.Eventually(t, from.Name+" reaches "+address, func() bool { return from.Probe(udp(address, 80)).Outcome == testnet.Answered })
			}
		}
	}
	w.apply(w.spec(spec))
	joined()
	w.expectRepaired(spec, func() { ip(w.pod, "link set net2 nomaster") }, "it is no port of br0")
	joined()

	w.apply(w.spec(strings.Replace(spec, "{name: net2, master: br0}, ", "", 1)))
	w.expect(left, udp("10.7.0.3", 80), testnet.Dropped)
	w.expectError(w.try(w.spec(`links: [{name: net1, master: net2}]`)), "net1", "type bridge")
	w.expectError(w.try(w.spec(`links: [{name: net1, master: br9}]`)), "there is no link br9")
	w.cleanup()
	if after := w.routing(); after != before {
		t.Errorf("cleanup left:\n%s\nwant:\n%s", after, before)
	}
}

func TestADummyLinkHoldsAnAddress(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	err := w.try(w.spec(`links: [{name: vip, type: dummy, addresses: [10.7.0.1/32, "fd00:7::1/128"]}]`))
	if err != nil && !inVM() {
		w.expectError(err, "load the module dummy")
		return
	}
	w.succeed(err)
	w.pod.Serve(testnet.TCP, 80)
	w.node.Route("10.7.0.1/32", ipv4.pod)
	w.node.Route("fd00:7::1/128", ipv6.pod)
	for _, f := range families {
		w.expect(w.node, tcp(f.either("10.7.0.1", "fd00:7::1"), 80), testnet.Answered)
	}
}

func TestAnAnnouncedAddressIsTakenOverAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.pod.Serve(testnet.UDP, 80)
	// The node remembers the address's earlier holder, and would for minutes.
	w.node.Sysctl("net.ipv4.neigh.pod.locktime=0", "net.ipv4.neigh.pod.base_reachable_time_ms=600000", "net.ipv6.neigh.pod.base_reachable_time_ms=600000")
	remember := func() {
		ip(w.node, "neighbour replace 10.244.1.9 dev pod lladdr 02:00:00:00:00:09 nud reachable; neighbour replace fd00:244:0:1::9 dev pod lladdr 02:00:00:00:00:09 nud reachable")
	}
	expect := func(want testnet.Outcome) {
		t.Helper()
		for _, f := range families {
			w.expect(w.node, udp(f.either("10.244.1.9", "fd00:244:0:1::9"), 80), want)
		}
	}
	const spec = `links: [{name: $uplink, addresses: [10.244.1.9/32, "fd00:244:0:1::9/128"], announce: true}]`
	remember()
	w.apply(w.spec(strings.Replace(spec, "true", "false", 1)))
	expect(testnet.Dropped)
	w.apply(w.spec(spec))
	expect(testnet.Answered)

	remember()
	w.apply(w.spec(spec))
	expect(testnet.Dropped) // an apply that finds no difference sends nothing
	w.expectRepaired(spec, func() { ip(w.pod, "address delete 10.244.1.9/32 dev eth0") }, "10.244.1.9")
	expect(testnet.Answered)
}

func TestOffloadsAreSetKeptAndPutBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var tool *ethtool.Ethtool
	w.pod.Do(func() {
		var err error
		tool, err = ethtool.NewEthtool()
		w.succeed(err)
	})
	defer tool.Close()
	expect := func(checksums, forwarding bool) {
		t.Helper()
		features, err := tool.Features("eth0")
		if err != nil || features["tx-checksum-ip-generic"] != checksums || features["tx-tcp-segmentation"] != checksums || features["rx-udp-gro-forwarding"] != forwarding {
			t.Errorf("want checksums %v and forwarding %v, got %v, %v", checksums, forwarding, features, err)
		}
	}
	expect(true, false)
	const spec = `links: [{name: $uplink, offloads: {tx: off, rx-udp-gro-forwarding: on}}]`
	w.apply(w.spec(spec))
	expect(false, true)
	w.expectRepaired(spec, func() { w.succeed(tool.Change("eth0", map[string]bool{"tx-checksum-ip-generic": true})) }, "its offload tx is on")
	expect(false, true)

	w.expectError(w.try(w.spec(`links: [{name: $uplink, offloads: {tx: on, lro: on}}]`)), "lro stays off")
	w.expectError(w.try(w.spec(`links: [{name: $uplink, offloads: {tx-magic: on}}]`)), "no offload tx-magic")
	expect(false, true)
	w.apply(w.spec(`links: [{name: $uplink, offloads: {tx: off}}]`))
	expect(false, false)
	w.cleanup()
	expect(true, false)
}

func TestAShapeIsEditedKeptAndRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	qdiscs := func() string { return w.pod.Run("tc", "qdisc", "show", "dev", "eth0") }
	before := qdiscs()
	w.apply(w.spec(`links: [{name: $uplink, shape: {rate: 40gbit, except: [$subnet, 0.0.0.0/1, 203.0.113.9]}}]`))
	const spec = `links: [{name: $uplink, shape: {rate: 2.5mbit, except: [$subnet, "2001:db8::/33"]}}]`
	w.apply(w.spec(spec))
	classes := w.pod.Run("tc", "class", "show", "dev", "eth0")
	if filters := w.pod.Run("tc", "filter", "show", "dev", "eth0"); !strings.Contains(classes, "rate 2500Kbit") || strings.Count(filters, "flowid") != 3 || !w.status().InSync {
		t.Errorf("after an edit:\n%s%s%+v", classes, filters, w.status().Items)
	}
	w.expectRepaired(spec, func() { w.pod.Run("tc", "qdisc", "delete", "dev", "eth0", "root") }, "it is not shaped")
	w.expectRepaired(spec, func() { w.pod.Run("tc", "filter", "delete", "dev", "eth0", "priority", "6") }, "except 10.244.1.0/24")

	w.expectError(w.try(w.spec(`links: [{name: $uplink, shape: {rate: 1mbit}}], routes: [{to: 10.9.0.0/16, dev: gone0}]`)), "gone0")
	if report := w.status(); !report.InSync {
		t.Errorf("a failed edit has changed the shape:\n%+v", report.Items)
	}
	w.cleanup()
	if after := qdiscs(); after != before {
		t.Errorf("cleanup left %s", after)
	}
	w.pod.Run("tc", "qdisc", "add", "dev", "eth0", "root", "tbf", "rate", "1mbit", "burst", "10k", "limit", "10k")
	w.expectError(w.try(w.spec(spec)), "another owner", "tbf")
}

func TestADelayHoldsPacketsBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.outside.Serve(testnet.UDP, 80)
	for _, f := range families { // while neighbour discovery is not delayed
		w.expect(w.pod, udp(f.outside(9), 80), testnet.Answered)
	}
	err := w.try(w.spec(`links: [{name: $uplink, shape: {delay: 300ms, jitter: 50ms, except: [203.0.113.9, "2001:db8:113::9"]}}]`))
	if err != nil && !inVM() {
		w.expectError(err, "load the module sch_netem")
		return
	}
	w.succeed(err)
	for _, f := range families {
		w.expect(w.pod, udp(f.outside(9), 80), testnet.Answered)
		start := time.Now()
		w.expect(w.pod, testnet.Probe{Proto: testnet.UDP, To: at(f.outside(10), 80), Wait: relayed}, testnet.Answered)
		if took := time.Since(start); took < 250*time.Millisecond {
			t.Errorf("%s: the answer came after %v", f.name, took)
		}
	}
	if report := w.status(); !report.InSync {
		t.Error(report)
	}
	w.apply(w.spec(`links: [{name: $uplink, shape: {rate: 1gbit}}]`))
	w.expect(w.pod, udp(ipv4.outside(10), 80), testnet.Answered)
}

func TestALocalRouteDeliversARangeToThePod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.pod.Serve(testnet.TCP, 80)
	w.node.Route("10.7.0.0/24", ipv4.pod)
	w.node.Route("fd00:7::/64", ipv6.pod)
	expect := func(want testnet.Outcome) {
		t.Helper()
		for _, f := range families {
			w.expect(w.node, tcp(f.either("10.7.0.77", "fd00:7::77"), 80), want)
		}
	}
	const spec = `routes: [{to: 10.7.0.0/24, type: local}, {to: "fd00:7::/64", type: local, dev: lo}]`
	w.apply(w.spec(spec))
	expect(testnet.Answered)
	w.expectRepaired(spec, func() { ip(w.pod, "route delete local 10.7.0.0/24 table local") }, "local 10.7.0.0/24")
	expect(testnet.Answered)
	w.cleanup()
	if got := w.node.Probe(tcp("10.7.0.77", 80)); got.Outcome == testnet.Answered {
		t.Errorf("after cleanup: %s", got)
	}
}

func TestARoutesMTULimitsItsSegments(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.outside.Serve(testnet.TCP, 80)
	for _, mtu := range []int{1300, 1400, 1280} {
		w.apply(w.spec(strings.ReplaceAll(`routes: [{to: 203.0.113.9, via: $gateway, mtu: MTU}, {to: "2001:db8:113::9", via: $gateway, mtu: MTU}]`, "MTU", strconv.Itoa(mtu))))
		for f, headers := range map[family]int{ipv4: 40, ipv6: 60} {
			if got := w.expect(w.pod, tcp(f.outside(9), 80), testnet.Answered); got.MSS != mtu-headers {
				t.Errorf("%s: with the MTU %d the MSS is %d", f.name, mtu, got.MSS)
			}
		}
	}
}

// These are wg-quick's rules: all but the marked packets take the table, unless the main one has more than a default route for them.
func TestRouteRulesAreTurnedRoundAndSuppressDefaults(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.outside.Serve(testnet.UDP, 80)
	w.node.Serve(testnet.UDP, 80)
	const spec = `routes: [{to: 0.0.0.0/0, type: unreachable, table: 7}, {to: "::/0", type: unreachable, table: 7}],
		routeRules: [{table: main, suppressPrefixLength: 0}, {not: true, mark: 7, table: 7}]`
	check := func(unmarked, marked testnet.Outcome) {
		t.Helper()
		for _, f := range families {
			w.expect(w.pod, udp(f.outside(9), 80), unmarked)
			w.expect(w.pod, testnet.Probe{Proto: testnet.UDP, To: at(f.outside(9), 80), Mark: 7}, marked)
			w.expect(w.pod, udp(f.node, 80), testnet.Answered)
		}
	}
	w.apply(w.spec(spec))
	check(testnet.Unroutable, testnet.Answered)
	w.expectRepaired(spec, func() { ip(w.pod, "rule delete priority 10001") }, "not mark 0x7 table 7")
	w.apply(w.spec(strings.Replace(spec, "not: true, ", "", 1)))
	check(testnet.Answered, testnet.Unroutable)
	w.apply(w.spec(strings.Replace(spec, ", suppressPrefixLength: 0", "", 1)))
	check(testnet.Answered, testnet.Answered)
}

func TestARuleThatLeavesOutAVariableTakesAllOfAFamilyThatItLacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.outside.Serve(testnet.UDP, 80)
	target := w.target(netsetup.Config{Nameservers: []netip.Prefix{netip.MustParsePrefix(ipv4.outside(53) + "/32")}})
	w.succeed(target.Apply(t.Context(), w.spec(`routes: [{to: 0.0.0.0/0, type: unreachable, table: 7}, {to: "::/0", type: unreachable, table: 7}],
		routeRules: [{not: true, to: $nameservers, table: 7}]`)...))
	w.expect(w.pod, udp(ipv4.outside(53), 80), testnet.Answered)
	for _, f := range families {
		w.expect(w.pod, udp(f.outside(9), 80), testnet.Unroutable)
	}
}
