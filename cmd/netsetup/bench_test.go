//go:build bench && kernel

package main

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"

	engine "github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/bench"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// build compiles a program as the image has it.
func build(t *testing.T, source string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, source)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(t, cmd.Run())
	return program
}

// inMemory makes a state directory like a pod's.
func inMemory(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "podplumb-bench")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

const proxyExample = "../../deployments/examples/transparent-proxy.yaml"

func mustRead(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// proxyRules is that example as an init script has it.
var proxyRules = []string{
	"-N PROXY_OUT",
	"-A PROXY_OUT -m owner --uid-owner 1337 -j RETURN",
	"-A PROXY_OUT -m addrtype --dst-type LOCAL -j RETURN",
	"-A PROXY_OUT -p tcp -m multiport --dports 3306,5432 -j RETURN",
	"-A PROXY_OUT -p tcp -j REDIRECT --to-ports 15001",
	"-A OUTPUT -j PROXY_OUT",
	"-N PROXY_IN",
	"-A PROXY_IN -p tcp --dport 15090 -j RETURN",
	"-A PROXY_IN -p tcp -j REDIRECT --to-ports 15006",
	"-A PREROUTING -j PROXY_IN",
}

func expectProxied(t *testing.T, pod, node *testnet.Host) {
	t.Helper()
	pod.Serve(testnet.TCP, 80, 15001, 15006, 15090)
	node.Serve(testnet.TCP, 80, 5432)
	for _, ends := range [][2]string{{"10.0.0.2", "10.0.0.1"}, {"fd00::2", "fd00::1"}} {
		for _, c := range []struct {
			from       *testnet.Host
			to         string
			uid        uint32
			port, want uint16
		}{
			{pod, ends[1], 1000, 80, 15001}, {pod, ends[1], 1337, 80, 80}, {pod, ends[1], 1000, 5432, 5432},
			{pod, ends[0], 1000, 80, 80}, {node, ends[0], 0, 80, 15006}, {node, ends[0], 0, 15090, 15090},
		} {
			to := netip.AddrPortFrom(netip.MustParseAddr(c.to), c.port).String()
			if got := c.from.Probe(testnet.Probe{Proto: testnet.TCP, To: to, UID: c.uid}); got.To.Port() != c.want {
				t.Fatalf("from %s to %s as user %d: %s, want port %d", c.from.Name, to, c.uid, got, c.want)
			}
		}
	}
}

func bothFamilies(t *testing.T, suffix string) (programs []string) {
	t.Helper()
	for _, family := range []string{"iptables-", "ip6tables-"} {
		program, err := exec.LookPath(family + suffix)
		must(t, err)
		programs = append(programs, program)
	}
	return programs
}

func TestBenchApply(t *testing.T) {
	netsetup, net, state := build(t, "."), testnet.New(t), inMemory(t)
	empty := filepath.Join(t.TempDir(), "empty.go")
	must(t, os.WriteFile(empty, []byte("package main\nfunc main() {}\n"), 0o600))
	empty = build(t, empty)

	timed := func(commands ...[]string) float64 {
		return bench.Milliseconds(func() {
			for _, words := range commands {
				cmd := exec.Command(words[0], words[1:]...)
				cmd.Env = []string{"PATH=/usr/sbin:/sbin", "XTABLES_LOCKFILE=" + state + "/xtables.lock"}
				must(t, cmd.Run())
			}
		})
	}
	side := func(name string, commands ...[]string) bench.Side {
		checked := false
		return bench.Side{Name: name, Measure: func() (ms float64) {
			pod, node := newPod(net)
			pod.Do(func() { ms = timed(commands...) })
			if !checked {
				expectProxied(t, pod, node)
				checked = true
			}
			return ms
		}}
	}
	ours := func(mode string) bench.Side {
		return side("", []string{netsetup, "apply", "-f", proxyExample, "--firewall-mode", mode, "--state-dir", state})
	}
	script := func(variant string) bench.Side {
		var commands [][]string
		for _, program := range bothFamilies(t, variant) {
			for _, rule := range proxyRules {
				commands = append(commands, append([]string{program, "-t", "nat"}, strings.Fields(rule)...))
			}
		}
		return side(fmt.Sprintf("%d runs of iptables-%s", len(commands), variant), commands...)
	}
	restore, ready := build(t, "../../tests/kit/bench/restore"), filepath.Join(t.TempDir(), "rules")
	must(t, os.WriteFile(ready, []byte("*nat\n"+strings.Join(proxyRules, "\n")+"\nCOMMIT\n"), 0o600))
	bare := func(variant string) bench.Side {
		return side("", append([]string{restore, ready}, bothFamilies(t, variant+"-restore")...))
	}
	profiles, err := profile.Parse("the example", mustRead(t, proxyExample))
	must(t, err)
	t.Setenv("PATH", "/usr/local/bin:/usr/sbin:/usr/bin") // the engine looks there for iptables, and the image has a short one
	checked := false
	inDaemon := bench.Side{Measure: func() float64 {
		pod, node := newPod(net)
		config := engine.Config{NetNS: pod.File(), StateDir: inMemory(t), Logger: slog.New(slog.DiscardHandler)}
		var target *engine.Target
		ms := bench.Milliseconds(func() {
			target, err = engine.Open(config)
			must(t, err)
			must(t, target.Apply(t.Context(), profiles[0].Source))
		})
		must(t, target.Close())
		if !checked {
			expectProxied(t, pod, node)
			checked = true
		}
		return ms
	}}
	s := bench.Interleave(31, script("nft"), script("legacy"), ours("iptables-nft"), ours("iptables-legacy"), ours("nftables"), ours("auto"),
		bench.Side{Name: "an empty Go program", Measure: func() float64 { return timed([]string{empty}) }},
		bench.Side{Measure: func() float64 { return timed([]string{netsetup, "wait", "--help"}) }},
		bare("nft"), bare("legacy"), inDaemon)
	nftScript, legacyScript, compat, legacy, native, auto, floor, start := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
	bareCompat, bareLegacy := s[8], s[9]
	named := bench.Sample{Name: "nftables", Readings: native.Readings}
	for _, row := range []bench.Row{
		{What: "The transparent proxy, dual stack, applied as the node daemon does", Ours: s[10], Peer: nftScript, Target: bench.Faster(15)},
		{What: "The same by `netsetup apply`, start to exit: nftables", Ours: native, Peer: nftScript, Target: bench.Faster(7)},
		{What: "The same: iptables-nft", Ours: compat, Peer: nftScript, Target: bench.Faster(3.5)},
		{What: "The same: iptables-legacy", Ours: legacy, Peer: legacyScript, Target: bench.Faster(3.5)},
		{What: "The same: auto", Ours: auto, Peer: named, Target: bench.AtMost(1.25)},
		{What: "The floor: `netsetup` starts, prints a help text and exits", Ours: start, Peer: floor},
		{What: "The floor: a Go program that only starts both `iptables-nft-restore` on ready text", Ours: bareCompat, Peer: nftScript},
		{What: "The same: iptables-legacy", Ours: bareLegacy, Peer: legacyScript},
	} {
		row.Unit = "ms"
		row.Report(t)
	}
}

func TestBenchRepair(t *testing.T) {
	netsetup, net, state := build(t, "."), testnet.New(t), inMemory(t)
	text := "apiVersion: podplumb.io/v1\nkind: NetProfile\nmetadata: {name: p}\nspec:\n  filter:\n    egress:\n      rules:\n"
	for port := range 100 {
		text += fmt.Sprintf("        - {action: reject, proto: [tcp], ports: [%d]}\n", port+1)
	}
	file := filepath.Join(t.TempDir(), "p.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o600))

	// Each reading has an agent of its own, since one that is flushed again and again backs off.
	flushes := map[string][]float64{}
	side := func(mode string) bench.Side {
		return bench.Side{Measure: func() (ms float64) {
			pod, node := newPod(net)
			node.Serve(testnet.TCP, 100)
			agent := exec.CommandContext(t.Context(), netsetup, "run", "-f", file, "--firewall-mode", mode, "--state-dir", state)
			pod.Do(func() { must(t, agent.Start()) })
			pod.Run(netsetup, "wait", "--state-dir", state)
			pod.Run(netsetup, "status", "--state-dir", state)

			kernel, err := nftables.New(nftables.AsLasting(), nftables.WithNetNSFd(int(pod.File().Fd())))
			must(t, err)
			defer kernel.CloseLasting() //nolint:errcheck // the reading is over
			// The chains that hang on a hook are the last to come back, and put the rest in force.
			hooks := func() int {
				chains, _ := kernel.ListChains() // a commit can interrupt the listing
				return len(slices.DeleteFunc(chains, func(c *nftables.Chain) bool { return c.Hooknum == nil }))
			}
			before := hooks()
			kernel.FlushRuleset()
			ms = bench.Milliseconds(func() {
				flushes[mode] = append(flushes[mode], bench.Milliseconds(func() { must(t, kernel.Flush()) }))
				tick := time.NewTicker(100 * time.Microsecond)
				defer tick.Stop()
				for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); <-tick.C {
					if hooks() == before {
						return
					}
				}
			})
			if got := pod.Probe(testnet.Probe{Proto: testnet.TCP, To: "[fd00::1]:100"}); got.Outcome != testnet.Refused {
				t.Fatalf("after the repair on %s: %s\n%s", mode, got, pod.Run(netsetup, "status", "--state-dir", state))
			}
			must(t, agent.Process.Signal(os.Interrupt))
			must(t, agent.Wait())
			return ms
		}}
	}
	s := bench.Interleave(15, side("nftables"), side("iptables-nft"))
	bench.Row{What: "From a flush of 100 rules to their repair: nftables", Unit: "ms", Ours: s[0], Target: bench.Below(2)}.Report(t)
	bench.Row{What: "Its floor: the flush itself", Unit: "ms", Ours: bench.Sample{Readings: flushes["nftables"][1:]}}.Report(t)
	bench.Row{What: "The repair on iptables-nft", Unit: "ms", Ours: s[1]}.Report(t)
}
