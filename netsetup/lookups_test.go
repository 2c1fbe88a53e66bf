//go:build kernel

package netsetup_test

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func TestOnlyListedNamesAreLookedUp(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.host("wiki.corp.test", 10)
		n.host("secret.evil.test", 20)
		n.keep(strings.Replace(allow("hosts: [api.example.com]"), "rules", `alsoResolve: ["*.corp.test"], rules`, 1))
		n.lookUp("api.example.com")
		passed := []string{"api.example.com", "wiki.corp.test", "db.team.svc.cluster.local", "1.2.244.10.in-addr.arpa", "9.113.0.203.in-addr.arpa"}
		refused := []string{"secret.evil.test", "secret.api.example.com", "api.example.com.secret", "secretcluster.local", "77.113.0.203.in-addr.arpa"}
		for _, f := range families {
			for _, network := range []string{"udp", "tcp"} {
				before := len(n.zone.Asked())
				for _, name := range refused {
					// musl gives up on any other refusal (cilium#6571).
					if reply := n.ask(network, f.resolver(), name, f); !reply.NoSuchName {
						n.t.Errorf("%s over %s: %+v", name, network, reply)
					}
				}
				for _, name := range passed {
					n.ask(network, f.resolver(), name, f)
				}
				if got := n.zone.Asked()[before:]; !slices.Equal(got, passed) {
					n.t.Errorf("over %s and %s, the nameserver was asked for %v", network, f.name, got)
				}
			}
		}
		n.expectHTTPS(10, testnet.Refused)
	})
}

func TestAnUnlistedNameLeavesByNoOtherWay(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		other := netip.MustParseAddrPort(at(ipv4.neighbour, 53))
		n.neighbour.Do(func() { n.succeed(n.zone.Serve(n.t.Context(), other)) })
		n.keep(allow("hosts: [api.example.com]", "to: ["+ipv4.otherNet+"]"))
		listed, unlisted := testdns.Query("api.example.com", false), testdns.Query("secret.evil1.xy", false)

		if reply := n.ask("udp", other.String(), "secret.evil.test", ipv4); !reply.NoSuchName {
			n.t.Errorf("another server: %+v", reply)
		}
		for _, f := range families {
			// After a listed query on one connection, whole and then byte by byte.
			for _, size := range []int{1000, 1} {
				conn := n.dial("tcp", f.resolver())
				_, err := testdns.Ask(conn, listed, relayed)
				n.succeed(err)
				for piece := range slices.Chunk(testdns.Framed(unlisted), size) {
					_, err := conn.Write(piece)
					n.succeed(err)
				}
				if reply, err := testdns.Receive(conn, relayed); err != nil || !reply.NoSuchName {
					n.t.Errorf("in pieces of %d: %+v, %v", size, reply, err)
				}
				conn.Close()
			}
			// As the second segment of a datagram that the kernel splits after netfilter.
			conn := n.dial("udp", f.resolver())
			_, _, err := conn.(*net.UDPConn).WriteMsgUDP(slices.Concat(listed, unlisted), segmentsOf(len(listed)), nil)
			n.succeed(err)
			for range 2 {
				_, err := testdns.Receive(conn, relayed)
				n.succeed(err)
			}
			conn.Close()
		}
		n.lookUp("api.example.com")
		n.expectNeverAsked("secret")
	})
}

// segmentsOf gives the control message UDP_SEGMENT.
func segmentsOf(size int) []byte {
	header := unix.Cmsghdr{Level: unix.SOL_UDP, Type: unix.UDP_SEGMENT}
	header.SetLen(unix.CmsgLen(2))
	message, _ := binary.Append(nil, binary.NativeEndian, header)
	return append(binary.NativeEndian.AppendUint16(message, uint16(size)), make([]byte, unix.CmsgSpace(2)-unix.CmsgLen(2))...)
}

func TestWithNoAgentQueriesStayInThePodOnlyWhereTheyAreListed(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.keep(anyLookups(allow("hosts: [api.example.com]")))
		n.stop()
		n.lookUp("api.example.com")
		n.expectHTTPS(9, testnet.Refused)

		n.keep(anyLookups(allow("hosts: [api.example.com]")))
		n.keep(allow("hosts: [api.example.com]"))
		n.stop()
		for _, f := range families {
			conn := n.dial("udp", f.resolver())
			if reply, err := testdns.Ask(conn, testdns.Query("secret.evil.test", false), time.Millisecond); err == nil {
				n.t.Errorf("got %+v", reply)
			}
			conn.Close()
		}
		n.keep(allow("hosts: [api.example.com]"))
		n.lookUp("api.example.com")
		n.expectNeverAsked("secret")
	})
}

// A mesh takes the app's DNS and its connections to a proxy in the pod (istio#33469), which asks the resolver itself.
func TestNamesHoldBehindAMeshThatCapturesDNS(t *testing.T) {
	withNames(t, func(n *named) {
		n.host("api.example.com", 9)
		n.pod.Serve(testnet.TCP, 15001)
		n.pod.Pipe(`table inet mesh { chain out { type nat hook output priority -100;
			meta skuid 1000 udp dport 53 redirect to :15053; meta skuid 1000 tcp dport != 53 redirect to :15001; }; }`, "nft", "-f", "-")
		n.pod.Serve(testnet.UDP, 15053)
		n.keep(allow("hosts: [api.example.com], ports: [443]"))
		asApp := func(probe testnet.Probe) testnet.Probe {
			probe.UID = 1000
			return probe
		}
		for _, f := range families {
			if got := n.expect(n.pod, asApp(udp(f.outside(53), 53)), testnet.Answered); got.Host != "pod" {
				n.t.Errorf("the app's query went to %s", got)
			}
			n.expect(n.pod, asApp(tcp(f.outside(9), 443)), testnet.Refused)
		}
		n.lookUp("api.example.com")
		for _, f := range families {
			if got := n.expect(n.pod, asApp(tcp(f.outside(9), 443)), testnet.Answered); got.Host != "pod" {
				n.t.Errorf("the app's connection went to %s", got)
			}
			n.expect(n.pod, asApp(tcp(f.outside(9), 80)), testnet.Refused)
			n.expect(n.pod, asApp(tcp(f.outside(10), 443)), testnet.Refused)
		}
		n.expectHTTPS(9, testnet.Answered)
		n.expectHTTPS(10, testnet.Refused)
	})
}
