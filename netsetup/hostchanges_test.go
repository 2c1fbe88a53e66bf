//go:build kernel

package netsetup_test

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// longAfter restarts the agent as if every TTL, and the time that is added to it, had run out.
func (n *named) longAfter(spec string) {
	n.t.Helper()
	n.stop()
	journals, _ := filepath.Glob(n.options.StateDir + "/*/hosts.jsonl")
	if len(journals) != 1 {
		n.t.Fatalf("the journals are %v", journals)
	}
	text, err := os.ReadFile(journals[0])
	n.succeed(err)
	n.succeed(os.WriteFile(journals[0], regexp.MustCompile(`"expires":\d+`).ReplaceAll(text, []byte(`"expires":1`)), 0o600))
	n.keep(spec)
}

// A JVM resolves once (antrea#6229), and a connection outlives its TTL (cilium#9452).
func TestAnAddressClosesOnlyOnceItHasExpiredAndMovedAndThenOnlyToNewConnections(t *testing.T) {
	withNames(t, func(n *named) {
		spec := allow("hosts: [api.example.com]")
		n.host("api.example.com", 9)
		n.keep(spec)
		n.lookUp("api.example.com")
		n.longAfter(spec)
		n.expectHTTPS(9, testnet.Answered)

		n.lookUp("api.example.com")
		flows := n.flows(9)
		var sink net.PacketConn
		n.outside.Do(func() {
			var err error
			sink, err = net.ListenPacket("udp4", ":514")
			n.succeed(err)
		})
		defer sink.Close()
		oneWay := n.dial("udp", at(ipv4.outside(9), 514))
		defer oneWay.Close()
		arrives := func() {
			n.t.Helper()
			_, err := oneWay.Write([]byte("log"))
			n.succeed(err)
			_, _, err = sink.ReadFrom(make([]byte, 8))
			n.succeed(err)
		}
		arrives()

		n.host("api.example.com", 10)
		n.lookUp("api.example.com")
		n.expectHTTPS(9, testnet.Answered)
		n.longAfter(spec)
		n.expectHTTPS(9, testnet.Refused)
		n.expectHTTPS(10, testnet.Answered)
		n.expectFlows(flows, testnet.Answered)
		arrives()
		if got := fmt.Sprint(n.report().Hosts.Learned[0].Draining); got != "[203.0.113.9 2001:db8:113::9]" {
			n.t.Errorf("draining: %s", got)
		}
	})
}

func TestRemovingANameCutsItsConnectionsAndNoOthers(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("stays.example.com", 9)
		n.host("goes.example.com", 10)
		n.keep(allow("hosts: [stays.example.com, goes.example.com]"))
		n.lookUp("stays.example.com")
		n.lookUp("goes.example.com")
		staying, going := n.flows(9), n.flows(10)
		n.keep(allow("hosts: [stays.example.com, new.example.com]"))
		going[len(going)-1].ServerSpeaks()
		n.expectFlows(going, testnet.Refused)
		n.expectFlows(staying, testnet.Answered)
		n.expectHTTPS(9, testnet.Answered)

		n.keep(allow("hosts: [goes.example.com]"))
		n.expectHTTPS(9, testnet.Refused)
		n.keep(allow("to: [" + ipv4.outside(9) + "]"))
		n.succeed(n.agent.Cleanup(n.t.Context()))
		if left := n.pod.Run("ipset", "list", "-name") + n.pod.Run("nft", "list", "sets"); strings.Contains(left, "4-") {
			n.t.Errorf("sets are left:\n%s", left)
		}
	})
}

// cilium#21059 and cilium#30984
func TestARestartLosesNoAddressAndNoConnection(t *testing.T) {
	withNames(t, func(n *named) {
		spec := allow("hosts: [api.example.com, later.example.com]")
		n.host("api.example.com", 9)
		n.host("later.example.com", 10)
		n.keep(spec)
		n.lookUp("api.example.com")
		flows := n.flows(9)
		n.stop()
		n.expectHTTPS(9, testnet.Answered)
		n.expectFlows(flows, testnet.Answered)
		if report, err := n.target(n.config).Status(n.t.Context()); err != nil || report.InSync || len(report.Hosts.Learned) != 1 {
			n.t.Errorf("with no agent, the status is %+v, %v", report, err)
		}
		n.keep(spec)
		n.lookUp("later.example.com")
		n.expectHTTPS(9, testnet.Answered)
		n.expectHTTPS(10, testnet.Answered)
		n.expectFlows(flows, testnet.Answered)
	})
}

func TestFlushedRulesAndSetsComeBackWithTheirAddresses(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.keep(allow("hosts: [api.example.com]"))
		n.lookUp("api.example.com")
		if n.options.FirewallMode == profile.ModeNFTables {
			n.pod.Run("nft", "flush", "ruleset")
		} else {
			n.pod.Run("ipset", "flush")
			iptables("iptables", "PODPLUMB", "-F; -X")(n.world)
		}
		testnet.Eventually(n.t, "the repair", func() bool {
			report := n.report()
			return report.InSync && report.Agent.Repairs > 0
		})
		n.expectHTTPS(9, testnet.Answered)
		n.expectHTTPS(10, testnet.Refused)
	})
}

// The kernel drops the packets in the queue when a base chain is deleted.
func TestNoLookUpAndNoConnectionIsLostToEdits(t *testing.T) {
	withNames(t, func(n *named) {
		names := allow(`hosts: ["*.example.org"]`)
		n.keep(names)
		edits := []string{
			names + ", snat: [{action: masquerade, out: [eth9]}]",
			anyLookups(allow(`hosts: ["*.example.org", api.example.com]`)),
			strings.Replace(names, "egress:", "ingress: {rules: [{action: drop, ports: [1]}]}, egress:", 1),
			names,
		}
		done := make(chan struct{})
		var editing sync.WaitGroup
		defer editing.Wait()
		editing.Go(func() {
			defer close(done)
			for i := range 3 * len(edits) {
				if err := n.agent.Apply(n.t.Context(), n.spec(edits[i%len(edits)])...); err != nil {
					n.t.Error(err)
				}
			}
		})
		for i := 1; i < 5000; i++ {
			f := families[i%2]
			n.ask("udp", f.resolver(), testdns.Spelling(f.far(i), "example.org"), f)
			if got := n.pod.Probe(tcp(f.far(i).String(), 443)); got.Outcome != testnet.Answered {
				n.t.Fatalf("after look-up %d: %s", i, got)
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
}

func TestAFullTableEvictsTheOldestAddressThatIsNotInUse(t *testing.T) {
	withNames(t, func(n *named) {
		n.config.Pod.Room = func(pairs int) bool { return pairs <= 250 }
		n.keep(allow(`hosts: ["*.example.org"]`))
		n.host("used.example.org", 9)
		n.host("idle.example.org", 10)
		n.lookUp("used.example.org")
		n.lookUp("idle.example.org")
		flows := n.flows(9)
		var last netip.Addr
		for i := range 300 {
			last = ipv4.far(i + 1)
			n.ask("udp", ipv4.resolver(), testdns.Spelling(last, "example.org"), ipv4)
		}
		n.expect(n.pod, tcp(last.String(), 443), testnet.Answered)
		n.expectFlows(flows, testnet.Answered)
		n.expectHTTPS(10, testnet.Refused)
		if hosts := n.report().Hosts; len(hosts.Learned) > 250 || hosts.Evicted < 54 {
			n.t.Errorf("%d names are kept, and %d pairs were evicted", len(hosts.Learned), hosts.Evicted)
		}
	})
}
