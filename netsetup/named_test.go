//go:build kernel

package netsetup_test

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// named is a world whose outside host is the pod's resolver too, and has a large range of addresses in each family.
type named struct {
	*world
	zone   *testdns.Zone
	config netsetup.Config
	agent  *netsetup.Target
}

func (f family) resolver() string { return at(f.outside(53), 53) }

// far gives one of the 65,536 addresses of that range.
func (f family) far(n int) netip.Addr {
	addr := netip.MustParseAddr(f.either("198.18.0.0", "2001:db8:f::")).AsSlice()
	addr[len(addr)-2] = byte(n >> 8)
	addr[len(addr)-1] = byte(n)
	far, _ := netip.AddrFromSlice(addr)
	return far
}

func newNamed(w *world) *named {
	n := &named{world: w, zone: new(testdns.Zone), config: netsetup.Config{Pod: &netsetup.Pod{ClusterDomain: "cluster.local"}}}
	w.onlyEvents()
	n.config.Resync = w.options.Resync
	ip(w.outside, "route add local 198.18.0.0/16 dev lo; route add local 2001:db8:f::/112 dev lo")
	ip(w.node, "route add 198.18.0.0/16 via 203.0.113.1; route add 2001:db8:f::/112 via 2001:db8:113::1")
	w.outside.Serve(testnet.TCP, 80, 443)
	w.outside.Serve(testnet.UDP, 443)
	for _, f := range families {
		resolver := netip.MustParseAddrPort(f.resolver())
		w.outside.Do(func() { w.succeed(n.zone.Serve(w.t.Context(), resolver)) })
		n.config.Nameservers = append(n.config.Nameservers, netip.PrefixFrom(resolver.Addr(), resolver.Addr().BitLen()))
	}
	return n
}

func withNames(t *testing.T, test func(*named)) {
	t.Helper()
	onEachBackend(t, func(w *world) { test(newNamed(w)) })
}

// allow gives a filter that rejects all but what its rules accept.
func allow(rules ...string) string {
	return "filter: {egress: {default: reject, rules: [{action: accept, " + strings.Join(rules, "}, {action: accept, ") + "}]}}"
}

func anyLookups(filter string) string {
	return strings.Replace(filter, "default: reject", "default: reject, lookups: any", 1)
}

// keep starts an agent, or edits the rules of the one that runs.
func (n *named) keep(spec string) {
	n.t.Helper()
	if n.agent == nil {
		n.agent = n.target(n.config)
	}
	n.succeed(n.agent.Keep(n.t.Context(), n.spec(spec)...))
}

func (n *named) stop() {
	n.agent.Detach()
	n.agent = nil
	// A child that another test has just forked holds the queue until its exec.
	testnet.Eventually(n.t, "the queue is free", func() bool {
		return n.pod.Run("sh", "-c", "! [ -e $0 ] || cat $0", "/proc/net/netfilter/nfnetlink_queue") == ""
	})
}

func (n *named) report() *netsetup.Report {
	n.t.Helper()
	report, err := n.agent.Status(n.t.Context())
	n.succeed(err)
	return report
}

// host gives a name one of the outside host's addresses in each family.
func (n *named) host(name string, last int) { n.zone.Set(name, ipv4.outside(last), ipv6.outside(last)) }

// dial opens a socket in the pod, which the caller closes.
func (n *named) dial(network, to string) (conn net.Conn) {
	n.t.Helper()
	n.pod.Do(func() {
		var err error
		conn, err = net.DialTimeout(network, to, relayed)
		n.succeed(err)
	})
	return conn
}

// ask sends one query to a server, and requires a reply.
func (n *named) ask(network, server, name string, f family) testdns.Reply {
	n.t.Helper()
	conn := n.dial(network, server)
	defer conn.Close()
	reply, err := testdns.Ask(conn, testdns.Query(name, f == ipv6), relayed)
	if err != nil {
		n.t.Fatalf("looking up %s at %s over %s: %v", name, server, network, err)
	}
	return reply
}

// lookUp asks the resolver for a name in both families, and requires addresses.
func (n *named) lookUp(name string) {
	n.t.Helper()
	for _, f := range families {
		if reply := n.ask("udp", f.resolver(), name, f); len(reply.Addresses) == 0 {
			n.t.Fatalf("%s has no %s address: %+v", name, f.name, reply)
		}
	}
}

// expectHTTPS tries port 443 of one of the outside host's addresses, over TCP and UDP and in both families.
func (n *named) expectHTTPS(last int, want testnet.Outcome) {
	n.t.Helper()
	for _, f := range families {
		n.expect(n.pod, tcp(f.outside(last), 443), want)
		n.expect(n.pod, udp(f.outside(last), 443), want)
	}
}

// flows opens a TCP and a UDP flow to it in each family.
func (n *named) flows(last int) (flows []*testnet.Flow) {
	n.t.Helper()
	for _, f := range families {
		flows = append(flows, n.pod.Flow(udp(f.outside(last), 443)), n.pod.Flow(tcp(f.outside(last), 443)))
	}
	n.expectFlows(flows, testnet.Answered)
	return flows
}

func (n *named) expectFlows(flows []*testnet.Flow, want testnet.Outcome) {
	n.t.Helper()
	for i, flow := range flows {
		if got := flow.Ask(); got.Outcome != want {
			n.t.Errorf("flow %d: %s, want %s", i, got, want)
		}
	}
}

func (n *named) expectNeverAsked(part string) {
	n.t.Helper()
	asked := n.zone.Asked()
	if at := slices.IndexFunc(asked, func(name string) bool { return strings.Contains(name, part) }); at >= 0 {
		n.t.Errorf("the nameserver was asked for %s", asked[at])
	}
}
