//go:build kernel

package main

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/podplumb/podplumb/tests/kit/testdns"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPod lasts until the test ends, so that no namespace is torn down during a reading.
func newPod(net *testnet.Net) (pod, node *testnet.Host) {
	pod, node = net.Host("pod"), net.Host("node")
	net.Link(pod.End("eth0", "10.0.0.2/24", "fd00::2/64"), node.End("pod", "10.0.0.1/24", "fd00::1/64"))
	pod.Route("default", "10.0.0.1", "fd00::1")
	return pod, node
}

const resolver = "10.0.0.1:53"

// newResolvingPod has a node that is its resolver, and serves port 443 at all of 198.18.0.0/15.
func newResolvingPod(t *testing.T) *testnet.Host {
	pod, node := newPod(testnet.New(t))
	node.IP("route add local 198.18.0.0/15 dev lo")
	node.Serve(testnet.TCP, 443)
	node.Do(func() { must(t, new(testdns.Zone).Serve(t.Context(), netip.MustParseAddrPort(resolver))) })
	return pod
}

func egressProfile(t *testing.T, filter string) (path string) {
	path = filepath.Join(t.TempDir(), "lock.yaml")
	must(t, os.WriteFile(path, []byte("{apiVersion: podplumb.io/v1, kind: NetProfile, metadata: {name: lock}, spec: {filter: {egress: {"+filter+"}}}}"), 0o600))
	return path
}

// startAgent runs `netsetup run` with an egress filter, and a resolv.conf of its own, until the test ends.
func startAgent(t *testing.T, pod *testnet.Host, netsetup, state, filter string, flags ...string) (kill func()) {
	t.Helper()
	resolvConf := filepath.Join(t.TempDir(), "resolv.conf")
	must(t, os.WriteFile(resolvConf, []byte("nameserver 10.0.0.1\n"), 0o600))
	agent := exec.Command("unshare", append([]string{
		"--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, resolvConf, netsetup, "run", "-f", egressProfile(t, filter), "--state-dir", state,
	}, flags...)...)
	pod.Do(func() { must(t, agent.Start()) })
	kill = func() {
		_ = agent.Process.Kill() // it may have been killed before
		_ = agent.Wait()
	}
	t.Cleanup(kill)
	pod.Run(netsetup, "wait", "--state-dir", state)
	return kill
}

const exampleOrg = `default: reject, rules: [{action: accept, hosts: ["*.example.org"]}]`

// lookUp asks for the name of an address, from the calling thread's namespace.
func lookUp(t *testing.T, server string, addr netip.Addr) {
	t.Helper()
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(server)))
	must(t, err)
	defer conn.Close()
	reply, err := testdns.Ask(conn, testdns.Query(testdns.Spelling(addr, "example.org"), false), time.Minute)
	if err != nil || len(reply.Addresses) != 1 || reply.Addresses[0] != addr {
		t.Fatalf("looking up %s: %+v, %v", addr, reply, err)
	}
}

func https(addr netip.Addr) testnet.Probe {
	return testnet.Probe{Proto: testnet.TCP, To: netip.AddrPortFrom(addr, 443).String()}
}

func TestAKilledAgentLosesNoAddressAndNoConnection(t *testing.T) {
	t.Parallel()
	pod, state := newResolvingPod(t), t.TempDir()
	learned := netip.MustParseAddr("198.18.0.1")
	kill := startAgent(t, pod, "netsetup", state, exampleOrg)
	pod.Do(func() { lookUp(t, resolver, learned) })
	flow := pod.Flow(https(learned))
	expect := func(when string) {
		t.Helper()
		open, again, other := flow.Ask(), pod.Probe(https(learned)), pod.Probe(https(learned.Next()))
		if open.Outcome != testnet.Answered || again.Outcome != testnet.Answered || other.Outcome != testnet.Refused {
			t.Errorf("%s: the connection is %s, a new one %s, and one to another address %s", when, open, again, other)
		}
	}
	expect("at first")
	kill()
	expect("with no agent")
	pod.Run("nft", "flush", "ruleset")
	startAgent(t, pod, "netsetup", state, exampleOrg)
	expect("with the next agent, after a flush")
	if status := pod.Run("netsetup", "status", "--state-dir", state); !strings.Contains(status, "at-198-18-0-1.example.org  198.18.0.1") {
		t.Errorf("the status is:\n%s", status)
	}
	testnet.Eventually(t, "the denial to be listed", func() bool {
		return strings.Contains(pod.Run("netsetup", "denied", "--state-dir", state), "198.18.0.2  tcp/443")
	})
}

// Without NET_RAW, iptables cannot use an ipset.
func TestWhereNothingCanBeRecordedAFilterHoldsAndAnAuditIsRefused(t *testing.T) {
	t.Parallel()
	pod, state := newResolvingPod(t), t.TempDir()
	run := func(spec string) *exec.Cmd {
		file := filepath.Join(t.TempDir(), "p.yaml")
		must(t, os.WriteFile(file, []byte("{apiVersion: podplumb.io/v1, kind: NetProfile, metadata: {name: p}, spec: {filter: "+spec+"}}"), 0o600))
		return exec.CommandContext(t.Context(), "setpriv", "--bounding-set=-net_raw", "netsetup", "run", "-f", file, "--state-dir", state, "--firewall-mode", "iptables-nft")
	}
	pod.Do(func() {
		if output, err := run("{ingress: {mode: audit, default: drop}}").CombinedOutput(); err == nil || !strings.Contains(string(output), "ipset") {
			t.Errorf("an audit gave %v: %s", err, output)
		}
		must(t, run("{egress: {default: reject}}").Start())
	})
	pod.Run("netsetup", "wait", "--state-dir", state)
	if got := pod.Probe(https(netip.MustParseAddr("198.18.0.1"))); got.Outcome != testnet.Refused {
		t.Errorf("got %s", got)
	}
	testnet.Eventually(t, "the reason", func() bool {
		return strings.Contains(pod.Run("netsetup", "denied", "--state-dir", state), "not recorded")
	})
}
