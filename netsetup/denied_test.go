//go:build kernel

package netsetup_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func (n *named) denied() *denied.Record {
	n.t.Helper()
	record, err := n.agent.Denied(n.t.Context())
	n.succeed(err)
	return record
}

// expectDenied takes all of the record's flows, in any order, each with its packets in front.
func (n *named) expectDenied(want ...string) {
	n.t.Helper()
	record := n.denied()
	var got []string
	for _, flow := range record.Flows {
		got = append(got, fmt.Sprint(flow.Packets, " ", flow))
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) || record.Overflow > 0 || record.Problem != "" {
		n.t.Errorf("with an overflow of %d%s, the flows are\n%s\nwant\n%s", record.Overflow, record.Problem, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func ping(address string) testnet.Probe { return testnet.Probe{Proto: testnet.ICMP, To: address} }

func TestEachFiltersDenialsAreRecordedWithTheirRule(t *testing.T) {
	withNames(t, func(n *named) {
		n.pod.Serve(testnet.UDP, 7)
		n.pod.Forward()
		client := n.Host("client")
		n.Link(client.End("eth0", "10.8.0.2/24", "fd00:8::2/64"), n.pod.End("lan", "10.8.0.1/24", "fd00:8::1/64"))
		client.Route("default", "10.8.0.1", "fd00:8::1")
		n.keep(`filter: {ingress: {default: drop}, forward: {default: drop},
			egress: {default: reject, rules: [{action: accept, ports: [80]}, {action: reject, ports: [25], not: {ports: [1, 3, 5], uid: [7]}}]}}`)
		var want []string
		for _, f := range families {
			n.expect(n.pod, tcp(f.outside(9), 80), testnet.Answered)
			n.expect(n.pod, tcp(f.outside(9), 25), testnet.Refused)
			for range 2 {
				n.expect(n.pod, tcp(f.outside(9), 443), testnet.Refused)
				n.expect(n.pod, ping(f.outside(10)), testnet.Refused)
			}
			n.expect(n.neighbour, udp(f.pod, 7), testnet.Dropped)
			n.expect(client, udp(f.outside(9), 443), testnet.Dropped)
			want = append(want,
				"1 test filter.egress.rules[1]: reject tcp to "+at(f.outside(9), 25),
				"2 test filter.egress.default: reject tcp to "+at(f.outside(9), 443),
				"2 test filter.egress.default: reject "+f.either("icmp", "icmpv6")+" to "+f.outside(10),
				"1 test filter.ingress.default: drop udp/7 from "+f.neighbour,
				"1 test filter.forward.default: drop udp to "+at(f.outside(9), 443))
		}
		n.expectDenied(want...)
		n.pod.Run("nft", "list", "ruleset")
		if report := n.report(); !report.InSync || report.Agent.Repairs > 0 {
			n.t.Errorf("%v, %+v", report.Items, report.Agent)
		}

		// The kernel counts while no agent runs, and the next counts nothing twice.
		n.stop()
		n.expect(n.pod, tcp(ipv4.outside(9), 25), testnet.Refused)
		n.keep("")
		want[slices.Index(want, "1 test filter.egress.rules[1]: reject tcp to 203.0.113.9:25")] = "2 test filter.egress.rules[1]: reject tcp to 203.0.113.9:25"
		n.expectDenied(want...)
	})
}

func TestADeniedFlowHasItsNameAndARefusedLookUpIsRecorded(t *testing.T) {
	withNames(t, func(n *named) {
		n.zone.Alias("api.example.com", "edge.cdn.test")
		n.host("edge.cdn.test", 9)
		n.host("db.shop.svc.cluster.local", 10)
		n.keep(allow("hosts: [api.example.com], ports: [443]"))
		n.lookUp("api.example.com")
		n.lookUp("db.shop.svc.cluster.local")
		for _, name := range []string{"\x1b[31m.evil.test", "api.example.com.corp.test"} {
			n.ask("udp", ipv4.resolver(), name, ipv4)
		}
		n.expect(n.pod, tcp(ipv4.outside(9), 80), testnet.Refused)
		n.expect(n.pod, tcp(ipv6.outside(10), 80), testnet.Refused)
		n.expectDenied(
			"1 test filter.egress.default: reject tcp to 203.0.113.9:80 (api.example.com)",
			"1 test filter.egress.default: reject tcp to [2001:db8:113::10]:80 (service/shop/db)",
			`1 test filter.egress.lookups: reject the look-up of \027\09131m.evil.test`,
			"1 test filter.egress.lookups: reject the look-up of api.example.com.corp.test (search list)")
	})
}

func TestAnAuditDeniesNothingAndLoosensNothing(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.host("unlisted.test", 10)
		sources := func(draft string) []profile.Source {
			enforced := n.spec("filter: {egress: {rules: [{action: reject, ports: [80]}]}}")
			enforced[0].Name = "lock"
			return append(n.spec("filter: {egress: {mode: audit, default: drop, rules: [{action: accept, hosts: [api.example.com]}, "+draft+"]}}"), enforced...)
		}
		n.agent = n.target(n.config)
		// These rules take each of the forms in which one can be laid out.
		for _, draft := range []string{"{action: reject, to: [203.0.113.10]}", "{action: reject, to: [203.0.113.10], not: {uid: [1, 3, 5, 7, 9]}}", "{action: reject, to: [203.0.113.10], out: [eth0]}"} {
			n.succeed(n.agent.Keep(n.t.Context(), sources(draft)...))
			n.lookUp("api.example.com")
			n.expect(n.pod, udp(ipv4.outside(9), 443), testnet.Answered)
			n.expect(n.pod, udp(ipv4.outside(10), 443), testnet.Answered)
		}
		n.denied() // before those packets' address has a name
		n.lookUp("unlisted.test")
		n.expect(n.pod, udp(ipv6.outside(10), 443), testnet.Answered)
		n.expect(n.pod, udp(ipv4.outside(20), 80), testnet.Refused)
		n.expectDenied(
			"3 test filter.egress.rules[1]: would reject udp to 203.0.113.10:443",
			"2 test filter.egress.lookups: would reject the look-up of unlisted.test",
			"1 test filter.egress.default: would drop udp to [2001:db8:113::10]:443 (unlisted.test)",
			"1 lock filter.egress.rules[0]: reject udp to 203.0.113.20:80")
		if items := fmt.Sprint(n.report().Items); !strings.Contains(items, "test filter.egress is auditing") {
			n.t.Errorf("the status has %s", items)
		}
		n.stop()
		n.lookUp("unlisted.test")
	})
}

func TestEnforcingAnAuditedFilterKeepsTheConnectionsToItsNewNames(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.host("other.example.com", 10)
		n.keep("filter: {egress: {mode: audit, default: reject}}")
		n.lookUp("api.example.com")
		n.lookUp("other.example.com")
		kept, cut := n.flows(9), n.flows(10)
		n.keep(allow("hosts: [api.example.com]"))
		n.expectFlows(kept, testnet.Answered)
		n.expectFlows(cut, testnet.Refused)
		if slices.ContainsFunc(n.denied().Flows, func(f denied.Flow) bool { return f.Audit }) {
			n.t.Error("the audit's flows outlast it")
		}
	})
}

// flood sends empty datagrams to port 443 of some of the far addresses, in turn.
func (n *named) flood(packets, destinations int) {
	n.pod.Do(func() {
		conn, err := net.ListenUDP("udp4", nil)
		n.succeed(err)
		defer conn.Close()
		for i := range packets {
			_, _ = conn.WriteToUDPAddrPort(nil, netip.AddrPortFrom(ipv4.far(1+i%destinations), 443)) // a drop is an error
		}
	})
}

func TestAFloodIsCountedExactlyAndAScanIsBounded(t *testing.T) {
	withNames(t, func(n *named) {
		n.outside.Run("nft", "add table ip t; add chain ip t c { type filter hook prerouting priority 0; }; add rule ip t c udp dport 443 counter")
		n.keep("filter: {egress: {default: drop}}")
		n.flood(100_000, 1)
		n.expectDenied("100000 test filter.egress.default: drop udp to 198.18.0.1:443")

		n.flood(100_000, 50_000)
		record := n.denied()
		accounted := record.Overflow
		for _, flow := range record.Flows {
			accounted += flow.Packets
		}
		if len(record.Flows) > denied.MaxFlows || record.Overflow == 0 || accounted != 200_000 || record.Filters[0].Packets != 200_000 {
			n.t.Errorf("%d flows and an overflow of %d account for %d packets, of %v", len(record.Flows), record.Overflow, accounted, record.Filters)
		}
		if arrived := n.outside.Run("nft", "list", "table", "ip", "t"); !strings.Contains(arrived, "packets 0 ") {
			n.t.Errorf("some passed:\n%s", arrived)
		}

		n.denied() // which makes room
		n.expect(n.pod, udp(ipv4.outside(9), 443), testnet.Dropped)
		if latest := n.denied().Flows[0]; latest.Address.String() != ipv4.outside(9) {
			n.t.Errorf("after the scan, the latest flow is %s", latest)
		}
	})
}

func TestACounterOutlastsEditsForAsLongAsItsRuleDoes(t *testing.T) {
	withNames(t, func(n *named) {
		const web, mail = "{action: accept, ports: [443]}", "{name: mail, action: reject, ports: [25]}"
		edit := func(rules ...string) { n.keep("filter: {egress: {rules: [" + strings.Join(rules, ",") + "]}}") }
		send := func(want string) {
			n.t.Helper()
			for _, port := range []uint16{443, 443, 25, 7} {
				n.pod.Probe(udp(ipv4.outside(9), port))
			}
			var got []string
			for _, c := range n.report().Counters {
				got = append(got, fmt.Sprint(strings.TrimPrefix(c.Path, "filter.egress."), "=", c.Packets))
			}
			if strings.Join(got, " ") != want {
				n.t.Errorf("the counters are %v, want %s", got, want)
			}
		}
		edit(web, mail)
		send("rules[0]=2 rules[1]=1 default=1")
		edit("{action: drop, ports: [1]}", strings.Replace(mail, "25", "25, 465", 1), web)
		send("rules[0]=0 rules[1]=2 rules[2]=4 default=2")
		n.stop()
		n.keep("")
		edit(mail)
		edit(web, mail)
		send("rules[0]=2 rules[1]=3 default=3")
	})
}

func TestADenialBehindAMeshIsRecordedByWhereItWasGoing(t *testing.T) {
	withNames(t, func(n *named) {
		n.pod.Serve(testnet.TCP, 15001)
		n.pod.Run("nft", "add table inet mesh; add chain inet mesh out { type nat hook output priority -100; }; add rule inet mesh out tcp dport 443 redirect to :15001")
		n.keep("filter: {egress: {default: reject}}")
		n.expect(n.pod, tcp(ipv4.outside(9), 443), testnet.Refused)
		if n.options.FirewallMode == profile.ModeNFTables {
			n.expectDenied("1 test filter.egress.default: reject tcp to 203.0.113.9:443")
		} else if record := n.denied(); len(record.Flows) > 0 || record.Overflow != 1 { // an ipset cannot
			n.t.Errorf("got %+v", record)
		}
	})
}
