//go:build kernel

package netsetup_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// Each test that names an issue of another project is of a fault that its users reported.

// The profile has no rule for DNS (cilium#7109), and the query has capitals (antrea#4858).
func TestANameOpensItsAddressesAndNoOthers(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.host("other.example.com", 10)
		n.keep(anyLookups(allow("hosts: [API.example.com.], ports: [443]")))
		n.expectHTTPS(9, testnet.Refused)
		n.lookUp("aPi.ExAmple.COM")
		n.lookUp("other.example.com")
		n.expectHTTPS(9, testnet.Answered)
		n.expectHTTPS(10, testnet.Refused)
		n.expect(n.pod, tcp(ipv4.outside(9), 80), testnet.Refused)
		report := n.report()
		if got := fmt.Sprint(report.Hosts.Learned); !report.InSync || got != "[{api.example.com [203.0.113.9 2001:db8:113::9] []}]" {
			n.t.Errorf("learned %s, with %v", got, report.Items)
		}
	})
}

func TestAWildcardIsWholeLabelsAndNotTheApex(t *testing.T) {
	withNames(t, func(n *named) {
		n.keep(anyLookups(allow(`hosts: ["*.example.org"]`)))
		for name, last := range map[string]int{"a.b.example.org": 9, "example.org": 10, "badexample.org": 20, "a.example.org.evil.test": 21} {
			n.host(name, last)
			n.lookUp(name)
		}
		n.expectHTTPS(9, testnet.Answered)
		for _, last := range []int{10, 20, 21} {
			n.expectHTTPS(last, testnet.Refused)
		}
	})
}

// cilium#30588
func TestAnyNameOnAChainOfCNAMEsOpensItsEnd(t *testing.T) {
	withNames(t, func(n *named) {
		n.keep(anyLookups(allow("hosts: [www.example.com, middle.example.net]")))
		n.zone.Alias("www.example.com", "edge.cdn.test")
		n.zone.Alias("shop.test", "middle.example.net")
		n.zone.Alias("middle.example.net", "end.cdn.test")
		n.host("edge.cdn.test", 9)
		n.host("end.cdn.test", 10)
		n.lookUp("edge.cdn.test")
		n.expectHTTPS(9, testnet.Refused)
		n.lookUp("www.example.com")
		n.lookUp("shop.test")
		n.expectHTTPS(9, testnet.Answered)
		n.expectHTTPS(10, testnet.Answered)
	})
}

func TestAWildcardOpensAPrivateAddressOnlyWithinItsRulesOwn(t *testing.T) {
	withNames(t, func(n *named) {
		n.neighbour.Serve(testnet.UDP, 1, 2, 3)
		n.keep(allow(`hosts: ["*.example.org"], ports: [1]`, `hosts: [db.example.net], ports: [2]`, `hosts: ["*.corp.test"], to: [10.0.0.0/8], ports: [3]`))
		for _, name := range []string{"a.example.org", "db.example.net", "a.corp.test"} {
			n.zone.Set(name, ipv4.neighbour, ipv6.neighbour)
			n.lookUp(name)
		}
		for _, f := range families {
			n.expect(n.pod, udp(f.neighbour, 1), testnet.Refused)
			n.expect(n.pod, udp(f.neighbour, 2), testnet.Answered)
		}
		n.expect(n.pod, udp(ipv4.neighbour, 3), testnet.Answered)
		n.expect(n.pod, udp(ipv6.neighbour, 3), testnet.Refused)
	})
}

func TestANameOpensNoLinkLocalAddress(t *testing.T) {
	withNames(t, func(n *named) {
		n.node.Address("pod", "169.254.7.7/32")
		n.node.Serve(testnet.UDP, 80)
		n.expect(n.pod, udp("169.254.7.7", 80), testnet.Answered)
		n.keep(allow("hosts: [api.example.com]"))
		n.zone.Set("api.example.com", "169.254.7.7", ipv6.outside(9))
		n.lookUp("api.example.com")
		n.expect(n.pod, udp("169.254.7.7", 80), testnet.Refused)
	})
}

func TestOnlyThePodsOwnResolversAreBelieved(t *testing.T) {
	withNames(t, func(n *named) {
		other := netip.MustParseAddrPort(at(ipv4.neighbour, 53))
		n.neighbour.Do(func() { n.succeed(n.zone.Serve(n.t.Context(), other)) })
		n.config.ExtraNameservers = []netip.Prefix{netip.MustParsePrefix(ipv4.otherNet)}
		n.host("api.example.com", 9)
		n.keep(allow("hosts: [api.example.com]"))
		for _, f := range families {
			if reply := n.ask("udp", other.String(), "api.example.com", f); len(reply.Addresses) != 1 {
				n.t.Fatalf("got %+v", reply)
			}
		}
		n.expectHTTPS(9, testnet.Refused)
	})
}

func TestAnAppCannotAnswerItsOwnQuery(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.keep(allow("hosts: [api.example.com]"))
		conn := n.dial("udp", ipv6.resolver())
		defer conn.Close()
		query := testdns.Query("api.example.com", false)
		_, err := testdns.Ask(conn, query, relayed)
		n.succeed(err)

		// IPV6_FREEBIND takes no capability, and neither does a low port in most pods.
		anyAddress := net.Dialer{LocalAddr: conn.RemoteAddr(), Control: func(_, _ string, c syscall.RawConn) error {
			return c.Control(func(fd uintptr) { n.succeed(unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_FREEBIND, 1)) })
		}}
		n.pod.Do(func() {
			forger, err := anyAddress.Dial("udp", conn.LocalAddr().String())
			n.succeed(err)
			defer forger.Close()
			_, err = forger.Write(testdns.Answer(query, ipv4.outside(10)))
			n.succeed(err)
		})
		if reply, err := testdns.Receive(conn, relayed); err != nil || fmt.Sprint(reply.Addresses) != "[203.0.113.10]" {
			n.t.Fatalf("the forged answer did not arrive: %+v, %v", reply, err)
		}
		n.expectHTTPS(10, testnet.Refused)
	})
}

// A reply of 3,000 bytes over UDP comes in fragments (antrea#4225), and one over TCP has thousands of addresses (cilium#28427).
func TestLargeAnswersAreLearnedWhole(t *testing.T) {
	withNames(t, func(n *named) {
		n.keep(allow(`hosts: ["*.example.org"]`))
		for _, f := range families {
			for network, span := range map[string][2]int{"udp": {1, 110}, "tcp": {1000, 3200}} {
				var addresses []string
				for i := span[0]; i < span[1]; i++ {
					addresses = append(addresses, f.far(i).String())
				}
				name := network + "." + f.either("four", "six") + ".example.org"
				n.zone.Set(name, addresses...)
				if got := len(n.ask(network, f.resolver(), name, f).Addresses); got != len(addresses) {
					n.t.Fatalf("%s has %d addresses, want %d", name, got, len(addresses))
				}
				for _, address := range []string{addresses[len(addresses)-1], addresses[len(addresses)/2], addresses[0]} {
					n.expect(n.pod, tcp(address, 443), testnet.Answered)
				}
				n.expect(n.pod, tcp(f.far(span[1]).String(), 443), testnet.Refused)
			}
		}
	})
}

// The first packet must not beat the rule (cilium#35931). The default rejects, so a SYN that came early would not be sent again.
func TestEachOfTenThousandFreshAddressesIsOpenAtOnce(t *testing.T) {
	withNames(t, func(n *named) {
		const lookups = 10_000
		n.keep(allow(`hosts: ["*.example.org"]`))
		n.pod.Do(func() {
			for i := range lookups {
				f := families[i%2]
				addr := f.far(i + 1)
				if i%100 < 2 {
					n.expect(n.pod, tcp(addr.String(), 443), testnet.Refused)
				}
				reply := n.ask("udp", f.resolver(), testdns.Spelling(addr, "example.org"), f)
				if got := n.pod.Probe(tcp(addr.String(), 443)); !slices.Contains(reply.Addresses, addr) || got.Outcome != testnet.Answered {
					n.t.Fatalf("look-up %d gave %v, and then %s", i, reply, got)
				}
			}
		})
		// A learned address is not drift.
		if report := n.report(); !report.InSync || report.Agent.Repairs > 0 || len(report.Hosts.Learned) != lookups {
			n.t.Errorf("%d names, %+v, %v", len(report.Hosts.Learned), report.Agent, report.Items)
		}
	})
}

// glibc and musl ask for both families from one socket at once, so the first query still waits when the second is sent.
func TestTwoQueriesAtOnceFromOneSocketAreBothAnswered(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.keep(allow("hosts: [api.example.com]"))
		for i := range 100 {
			conn := n.dial("udp", families[i%2].resolver())
			name := []string{"api.example.com", "unlisted.example.com"}[i/2%2]
			for _, f := range families {
				_, err := conn.Write(testdns.Query(name, f == ipv6))
				n.succeed(err)
			}
			for range families {
				_, err := testdns.Receive(conn, relayed)
				n.succeed(err)
			}
			conn.Close()
		}
	})
}

func TestHostsNeedAProcessThatStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expectError(w.try(w.spec(allow("hosts: [api.example.com]"))), "netsetup run")
	w.pod.Do(func() {
		w.expectError(netsetup.Run(t.Context(), w.options, w.spec(allow("services: [db]"))...), "services", "server")
	})
}

// Where nftables has no queue of its own, the rule is iptables' NFQUEUE. The kernel of tests/vm has one.
func TestTheKernelsOwnQueueIsUsedWhereItHasOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.options.FirewallMode = profile.ModeNFTables
	n := newNamed(w)
	n.host("api.example.com", 9)
	n.keep(allow("hosts: [api.example.com]"))
	n.lookUp("api.example.com")
	n.expectHTTPS(9, testnet.Answered)
	var hasQueue bool
	n.neighbour.Do(func() {
		hasQueue = exec.Command("nft", "add table inet t; add chain inet t c; add rule inet t c queue num 1").Run() == nil
	})
	listing := n.pod.Run("nft", "--debug=netlink", "list", "table", "inet", "podplumb")
	if native := strings.Contains(listing, "[ queue num 15753"); native != hasQueue || os.Getenv("PODPLUMB_TEST_VM") != "" && !native {
		t.Errorf("the kernel has a queue: %t, and the rules are:\n%s", hasQueue, listing)
	}
}
