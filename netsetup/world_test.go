//go:build kernel

package netsetup_test

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// family holds the addresses of a world in one family.
type family struct {
	name             string
	pod, node        string
	neighbour        string // another pod
	outsidePrefix    string
	podNet, otherNet string
}

// outside gives one of the outside host's addresses.
func (f family) outside(last int) string { return fmt.Sprint(f.outsidePrefix, last) }

var (
	ipv4     = family{"IPv4", "10.244.1.2", "10.244.1.1", "10.244.2.2", "203.0.113.", "10.244.1.0/24", "10.244.2.0/24"}
	ipv6     = family{"IPv6", "fd00:244:0:1::2", "fd00:244:0:1::1", "fd00:244:0:2::2", "2001:db8:113::", "fd00:244:0:1::/64", "fd00:244:0:2::/64"}
	families = []family{ipv4, ipv6}
	backends = []profile.FirewallMode{profile.ModeNFTables, profile.ModeIPTablesNFT, profile.ModeIPTablesLegacy}
)

// either picks the text for a family.
func (f family) either(v4, v6 string) string {
	if f == ipv6 {
		return v6
	}
	return v4
}

// relayed is the patience of a probe that passes through a program, and should be answered.
const relayed = time.Minute

// world is a pod, and behind its node another pod and a host outside the cluster.
type world struct {
	*testnet.Net
	t                             *testing.T
	pod, node, neighbour, outside *testnet.Host
	options                       netsetup.Options
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{Net: testnet.New(t), t: t, options: netsetup.Options{StateDir: t.TempDir()}}
	w.pod, w.node, w.neighbour, w.outside = w.Host("pod"), w.Host("node"), w.Host("neighbour"), w.Host("outside")
	w.node.Forward()
	w.Link(w.pod.End("eth0", ipv4.pod+"/24", ipv6.pod+"/64"), w.node.End("pod", ipv4.node+"/24", ipv6.node+"/64"))
	w.pod.Route("default", ipv4.node, ipv6.node)
	w.Link(w.neighbour.End("eth0", ipv4.neighbour+"/24", ipv6.neighbour+"/64"), w.node.End("neighbour", "10.244.2.1/24", "fd00:244:0:2::1/64"))
	w.neighbour.Route("default", "10.244.2.1", "fd00:244:0:2::1")
	var addresses []string
	for _, last := range []int{1, 9, 10, 20, 21, 53} {
		addresses = append(addresses, ipv4.outside(last)+"/24", ipv6.outside(last)+"/64")
	}
	w.Link(w.outside.End("eth0", addresses...), w.node.End("outside", "203.0.113.254/24", "2001:db8:113::254/64"))
	w.outside.Route("default", "203.0.113.254", "2001:db8:113::254")
	return w
}

// onEachBackend runs a test in a world of its own for each backend.
func onEachBackend(t *testing.T, test func(*world)) {
	t.Helper()
	t.Parallel()
	for _, mode := range backends {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.options.FirewallMode = mode
			test(w)
		})
	}
}

func (w *world) parse(file string) []profile.Source {
	w.t.Helper()
	profiles, err := profile.Parse("test", []byte(file))
	if err != nil {
		w.t.Fatal(err)
	}
	var sources []profile.Source
	for _, p := range profiles {
		sources = append(sources, p.Source)
	}
	return sources
}

// spec makes a profile of a spec in YAML's flow style, without its braces.
func (w *world) spec(fields string) []profile.Source {
	w.t.Helper()
	return w.parse("{apiVersion: podplumb.io/v1, kind: NetProfile, metadata: {name: test}, spec: {" + strings.Join(strings.Fields(fields), " ") + "}}")
}

func (w *world) try(sources []profile.Source) (err error) {
	w.pod.Do(func() { err = netsetup.Apply(w.t.Context(), w.options, sources...) })
	return err
}

func (w *world) apply(sources []profile.Source) {
	w.t.Helper()
	if err := w.try(sources); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) cleanup() {
	w.t.Helper()
	w.pod.Do(func() {
		if err := netsetup.Cleanup(w.t.Context(), w.options); err != nil {
			w.t.Fatal(err)
		}
	})
}

func (w *world) status() (report *netsetup.Report) {
	w.t.Helper()
	w.pod.Do(func() {
		var err error
		if report, err = netsetup.Status(w.t.Context(), w.options); err != nil {
			w.t.Fatal(err)
		}
	})
	return report
}

// run starts an agent and waits for its first apply.
func (w *world) run(sources []profile.Source) (stop func()) {
	w.t.Helper()
	ctx, cancel := context.WithCancelCause(w.t.Context())
	stopped := make(chan struct{})
	go w.pod.Do(func() {
		defer close(stopped)
		cancel(netsetup.Run(ctx, w.options, sources...))
	})
	stop = func() {
		cancel(nil)
		<-stopped
	}
	w.t.Cleanup(stop)
	w.pod.Do(func() {
		if err := netsetup.Wait(ctx, w.options); err != nil {
			w.t.Fatal(err, context.Cause(ctx))
		}
	})
	return stop
}

// ip runs commands of ip(8) in a host, with semicolons between them.
func ip(h *testnet.Host, commands string) string {
	return h.Pipe(strings.ReplaceAll(commands, ";", "\n")+"\n", "ip", "-oneline", "-batch", "-")
}

// incidental is what changes in a listing although nobody has changed the network.
var incidental = regexp.MustCompile(`(?m)^\d+: |link/ether \S+|state \w+|qdisc \w+|^.*(fe80::|table local).*\n`)

// routing lists the pod's links, addresses, routes and route rules.
func (w *world) routing() string {
	return incidental.ReplaceAllString(ip(w.pod, "link; address; route list table all; rule")+w.pod.Run("ip", "-6", "rule"), "")
}

func at(address string, port uint16) string {
	return netip.AddrPortFrom(netip.MustParseAddr(address), port).String()
}

func tcp(address string, port uint16) testnet.Probe {
	return testnet.Probe{Proto: testnet.TCP, To: at(address, port)}
}

func udp(address string, port uint16) testnet.Probe {
	return testnet.Probe{Proto: testnet.UDP, To: at(address, port)}
}

func (w *world) expect(from *testnet.Host, probe testnet.Probe, want testnet.Outcome) testnet.Result {
	w.t.Helper()
	got := from.Probe(probe)
	if got.Outcome != want {
		w.t.Errorf("from %s, %+v: %s, want %s", from.Name, probe, got, want)
	}
	return got
}

// expectSeenAs requires an answer from a server that saw the source address.
func (w *world) expectSeenAs(from *testnet.Host, probe testnet.Probe, source string) testnet.Result {
	w.t.Helper()
	got := w.expect(from, probe, testnet.Answered)
	if got.From.Addr().String() != source {
		w.t.Errorf("from %s, %+v: %s, want the source %s", from.Name, probe, got, source)
	}
	return got
}

func (w *world) expectError(err error, phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			w.t.Errorf("got the error %v, want one that says %q", err, phrase)
		}
	}
}

func sysctlOf(h *testnet.Host, path string) string {
	return strings.Join(strings.Fields(h.Run("cat", "/proc/sys/"+path)), " ")
}

func (w *world) expectSysctl(path, want string) {
	w.t.Helper()
	if got := sysctlOf(w.pod, path); got != want {
		w.t.Errorf("%s is %q, want %q", path, got, want)
	}
}
