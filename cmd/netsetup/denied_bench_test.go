//go:build bench && kernel

package main

import (
	"net"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/tests/kit/bench"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func TestBenchRecording(t *testing.T) {
	netsetup := build(t, ".")
	const filter = "default: drop, rules: [{action: drop, ports: [25]}, {action: accept, to: [10.0.0.0/24]}]"
	side := func(name, mode string, records bool) bench.Side {
		pod, node := newPod(testnet.New(t))
		state := inMemory(t)
		if records {
			startAgent(t, pod, netsetup, state, filter, "--firewall-mode", mode)
		} else {
			pod.Run(netsetup, "apply", "-f", egressProfile(t, filter), "--firewall-mode", mode, "--state-dir", state)
		}
		if got := pod.Probe(testnet.Probe{Proto: testnet.UDP, To: "10.0.0.1:25"}); got.Outcome != testnet.Dropped {
			t.Fatalf("on %s: %s", mode, got)
		}
		if records {
			testnet.Eventually(t, "the record", func() bool { return strings.Contains(pod.Run(netsetup, "denied", "--state-dir", state), "udp/25") })
		}
		var conn net.Conn
		node.Do(func() {
			sink, err := net.ListenPacket("udp4", ":9")
			must(t, err)
			t.Cleanup(func() { sink.Close() })
		})
		pod.Do(func() {
			var err error
			conn, err = net.Dial("udp4", "10.0.0.1:9")
			must(t, err)
			t.Cleanup(func() { conn.Close() })
		})
		const packets = 5000
		return bench.Side{Name: name, Measure: func() float64 {
			return packets / bench.Milliseconds(func() {
				for range packets {
					if _, err := conn.Write([]byte{0}); err != nil {
						t.Fatal(err)
					}
				}
			})
		}}
	}
	for _, mode := range []string{"nftables", "iptables-nft", "iptables-legacy"} {
		s := bench.Interleave(61, side("", mode, true), side("with no record", mode, false))
		bench.Row{What: "Accepted packets through a filter that records its denials, on " + mode, Unit: "k/s", Ours: s[0], Peer: s[1], Target: bench.AtLeast(0.97)}.Report(t)
	}
}
