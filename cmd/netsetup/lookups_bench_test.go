//go:build bench && kernel

package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/tests/kit/bench"
	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// startDnsmasq gives a pod the same lock by hand. It has no cache, so that each answer is the resolver's, as ours are.
func startDnsmasq(t *testing.T, pod *testnet.Host) (server string) {
	pod.Pipe(`table inet lock { set allowed { type ipv4_addr; }; chain out { type filter hook output priority 0;
		oif lo accept; ct state established accept; ip daddr 10.0.0.1 udp dport 53 accept; ip daddr @allowed accept; meta l4proto tcp reject with tcp reset; }; }`, "nft", "-f", "-")
	dnsmasq := exec.CommandContext(t.Context(), "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=", "--user=root", "--no-resolv", "--no-hosts",
		"--bind-interfaces", "--listen-address=127.0.0.1", "--cache-size=0", "--server=/example.org/10.0.0.1", "--nftset=/example.org/4#inet#lock#allowed")
	pod.Do(func() { must(t, dnsmasq.Start()) })
	testnet.Eventually(t, "dnsmasq listens", func() bool { return strings.Contains(pod.Run("ss", "-uln"), "127.0.0.1:53") })
	return "127.0.0.1:53"
}

// roundTrip times one look-up in microseconds. Like a C library's resolver, it blocks in a system call.
func roundTrip(t *testing.T, server string, addr netip.Addr) float64 {
	to := netip.MustParseAddrPort(server)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	must(t, unix.Connect(socket, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
	conn := os.NewFile(uintptr(socket), "resolver")
	defer conn.Close()
	query, reply, size := testdns.Query(testdns.Spelling(addr, "example.org"), false), make([]byte, 512), 0
	took := bench.Milliseconds(func() {
		if _, err = conn.Write(query); err == nil {
			size, err = conn.Read(reply)
		}
	})
	if err != nil || !bytes.Contains(reply[:size], addr.AsSlice()) {
		t.Fatalf("looking up %s: %x, %v", addr, reply[:size], err)
	}
	return 1000 * took
}

const lookUpRounds, perRound = 31, 200

// lookUps takes one look-up for a reading. Of the last, it checks that the pod is locked to what it has looked up.
func lookUps(t *testing.T, name string, pod *testnet.Host, server string, fresh bool) bench.Side {
	addr := netip.MustParseAddr("198.18.0.1")
	left := lookUpRounds * perRound
	return bench.Side{Name: name, Measure: func() (took float64) {
		if fresh {
			addr = addr.Next()
		}
		pod.Do(func() { took = roundTrip(t, server, addr) })
		left--
		if left == 0 && name != "no lock" {
			if got, next := pod.Probe(https(addr)), pod.Probe(https(addr.Next())); got.Outcome != testnet.Answered || next.Outcome != testnet.Refused {
				t.Fatalf("%s: the last address is %s, and one that was not looked up %s", name, got, next)
			}
		}
		return took
	}}
}

// byRound has the median of each round in place of its readings.
func byRound(samples []bench.Sample) []bench.Sample {
	for i, s := range samples {
		samples[i].Readings = nil
		for round := range slices.Chunk(s.Readings, perRound) {
			samples[i].Readings = append(samples[i].Readings, bench.Sample{Readings: round}.Median())
		}
	}
	return samples
}

// beyond takes each round's reading of the floor off a sample's.
func beyond(floor, s bench.Sample) bench.Sample {
	s.Readings = slices.Clone(s.Readings)
	for i := range s.Readings {
		s.Readings[i] -= floor.Readings[i]
	}
	return s
}

func TestBenchLookUps(t *testing.T) {
	netsetup := build(t, ".")
	var addresses []string
	for i := range 50_000 {
		addresses = append(addresses, fmt.Sprintf("11.%d.%d.1", i>>8, i&255))
	}
	large := strings.Replace(exampleOrg, "rules: [", "rules: [{action: reject, to: ["+strings.Join(addresses, ",")+"]}, ", 1)
	for _, answers := range []string{"repeated", "fresh"} {
		fresh := answers == "fresh"
		ours := func(name, filter, mode string) bench.Side {
			pod := newResolvingPod(t)
			startAgent(t, pod, netsetup, inMemory(t), filter, "--firewall-mode", mode)
			return lookUps(t, name, pod, resolver, fresh)
		}
		peer := newResolvingPod(t)
		s := byRound(bench.Interleave(lookUpRounds*perRound,
			lookUps(t, "no lock", newResolvingPod(t), resolver, fresh), lookUps(t, "dnsmasq `--nftset`", peer, startDnsmasq(t, peer), fresh),
			ours("", exampleOrg, "nftables"), ours("", "lookups: any, "+exampleOrg, "nftables"), ours("", exampleOrg, "iptables-nft"), ours("", large, "nftables")))
		floor, dnsmasq, listed, anyName, onIPTables, withLarge := s[0], beyond(s[0], s[1]), s[2], s[3], s[4], s[5]
		for _, row := range []bench.Row{
			{What: "Latency that `hosts` add to a look-up, " + answers + " answers", Ours: beyond(floor, listed), Peer: dnsmasq, Target: bench.AtMost(0.5)},
			{What: "The same, with `lookups: any`", Ours: beyond(floor, anyName), Peer: dnsmasq, Target: bench.AtMost(0.5)},
			{What: "The same, on iptables-nft", Ours: beyond(floor, onIPTables), Peer: dnsmasq, Target: bench.AtMost(0.5)},
			{What: "The whole look-up, with 50,000 addresses in the profile", Ours: withLarge, Peer: bench.Sample{Name: "without them", Readings: listed.Readings}, Target: bench.AtMost(1.1)},
		} {
			row.Unit = "µs"
			row.Report(t)
		}
	}
}
