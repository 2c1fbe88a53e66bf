//go:build kernel

package agent_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/agent"
	"github.com/podplumb/podplumb/netsetup/internal/apply"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func revision(t *testing.T, generation int64, text string) []payload.Encoded {
	t.Helper()
	spec, err := profile.ParseSpec([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := payload.Encode(profile.Source{Kind: profile.NetProfile, Name: "p", Spec: spec}, payload.Revision{UID: "u", Generation: generation})
	if err != nil {
		t.Fatal(err)
	}
	return []payload.Encoded{encoded}
}

// sandbox is a pod's namespace, whose gateway is subnet.1.
func sandbox(net *testnet.Net, subnet string) *testnet.Host {
	pod, node := net.Host("pod"), net.Host("node")
	net.Link(pod.End("eth0", subnet+".2/24"), node.End("pod", subnet+".1/24"))
	pod.Route("default", subnet+".1")
	node.Serve(testnet.TCP, 1, 2, 3)
	return pod
}

// start runs an agent as in a pod that was created with the sources.
func start(t *testing.T, pod *testnet.Host, stateDir string, sources []payload.Encoded, adjust ...func(*agent.Config)) (a *agent.Agent, stop func()) {
	t.Helper()
	goal, err := apply.NewGoal(sources)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	started, ended := make(chan *agent.Agent, 1), make(chan struct{})
	go pod.Do(func() {
		defer close(ended)
		config := agent.Config{
			Options: apply.Options{StateDir: stateDir, Pod: true, Admitted: apply.Admit(goal.Plan, profile.ModeAuto)},
			Goal:    goal, Follow: func(_ context.Context, a *agent.Agent) { started <- a },
		}
		for _, change := range adjust {
			change(&config)
		}
		err = agent.Run(ctx, config)
	})
	stop = func() {
		cancel()
		<-ended
	}
	t.Cleanup(stop)
	select {
	case a = <-started:
	case <-ended:
		t.Fatal(err)
	}
	return a, stop
}

func blocking(port string) string {
	return "filter: {egress: {rules: [{action: reject, to: [$gateway], ports: [" + port + "]}]}}\n"
}

func expectBlocked(t *testing.T, pod *testnet.Host, gateway, blocked string) {
	t.Helper()
	for _, port := range []string{"1", "2", "3"} {
		if got := pod.Probe(testnet.Probe{Proto: testnet.TCP, To: gateway + ":" + port}); (got.Outcome == testnet.Refused) != (port == blocked) {
			t.Errorf("port %s: %s, and only port %s should be refused", port, got, blocked)
		}
	}
}

func TestARestartedAgentNeverRollsBackEvenInANewSandbox(t *testing.T) {
	t.Parallel()
	net, stateDir, admitted := testnet.New(t), t.TempDir(), revision(t, 1, blocking("1"))
	pod := sandbox(net, "10.0.1")
	a, stop := start(t, pod, stateDir, admitted)
	expectBlocked(t, pod, "10.0.1.1", "1")

	_, changed := a.Status()
	if err := a.Update(t.Context(), revision(t, 2, blocking("2"))); err != nil {
		t.Fatal(err)
	}
	<-changed
	expectBlocked(t, pod, "10.0.1.1", "2")
	err := a.Update(t.Context(), revision(t, 3, blocking("3")+"routes: [{to: 10.9.0.0/16, via: 10.7.7.7, dev: $uplink}]"))
	if err == nil || !strings.Contains(err.Error(), "no link reaches 10.7.7.7") {
		t.Errorf("an update that cannot work: %v", err)
	}
	expectBlocked(t, pod, "10.0.1.1", "2")
	stop()

	// The second sandbox has another gateway, so the variables must be resolved anew.
	for _, next := range []struct {
		pod     *testnet.Host
		gateway string
	}{{pod, "10.0.1.1"}, {sandbox(net, "10.0.2"), "10.0.2.1"}} {
		a, stop = start(t, next.pod, stateDir, admitted)
		expectBlocked(t, next.pod, next.gateway, "2")
		if status, _ := a.Status(); status.Sources[0].Generation != 2 || a.Sources()[0].Generation != 2 {
			t.Errorf("it reports %v", status.Sources)
		}
		stop()
	}
}

func TestAnEditCannotPassTheUplinkOffAsATunLink(t *testing.T) {
	t.Parallel()
	pod := sandbox(testnet.New(t), "10.0.1")
	a, _ := start(t, pod, t.TempDir(), revision(t, 1, blocking("1")))
	if err := a.Update(t.Context(), revision(t, 2, blocking("2")+"links: [{name: eth0, type: tun, mtu: 1300, addresses: [10.0.1.9/32]}]")); err != nil {
		t.Fatal(err)
	}
	expectBlocked(t, pod, "10.0.1.1", "2")
	if got := pod.Run("ip", "address", "show", "eth0"); strings.Contains(got, "10.0.1.9") || strings.Contains(got, "mtu 1300") {
		t.Errorf("the uplink is now %s", got)
	}
}

func TestWhatOnlyANewPodCanHaveIsReportedAndTheRestApplied(t *testing.T) {
	t.Parallel()
	pod := sandbox(testnet.New(t), "10.0.1")
	const sysctl = "sysctls: [{name: net.core.somaxconn, value: 100}]\n"
	a, _ := start(t, pod, t.TempDir(), revision(t, 1, sysctl))
	err := a.Update(t.Context(), revision(t, 2, blocking("2")+
		"sysctls: [{name: net.core.somaxconn, value: 200}]\nnetAdmin: [app]\nlinks: [{name: tun0, type: tun}]"))
	if err != nil {
		t.Fatal(err)
	}
	expectBlocked(t, pod, "10.0.1.1", "2")
	if got := pod.Run("cat", "/proc/sys/net/core/somaxconn"); got != "100\n" {
		t.Errorf("somaxconn is %q", got)
	}
	status, _ := a.Status()
	for _, word := range []string{"sysctls", "netAdmin", "NET_RAW", "tun0"} {
		if !slices.ContainsFunc(status.NeedsRestart, func(s string) bool { return strings.Contains(s, word) }) {
			t.Errorf("%q does not mention %s", status.NeedsRestart, word)
		}
	}

	if err := a.Update(t.Context(), revision(t, 3, sysctl)); err != nil {
		t.Fatal(err)
	}
	expectBlocked(t, pod, "10.0.1.1", "none")
	if status, _ := a.Status(); len(status.NeedsRestart) > 0 {
		t.Errorf("with the edit undone: %q", status.NeedsRestart)
	}
}

func TestTheAgentWatchesTheNewBackendAfterAnUpdateChangesTheMode(t *testing.T) {
	t.Parallel()
	pod := sandbox(testnet.New(t), "10.0.1")
	a, _ := start(t, pod, t.TempDir(), revision(t, 1, blocking("1")+"firewallMode: iptables-legacy"))
	if err := a.Update(t.Context(), revision(t, 2, blocking("2")+"firewallMode: nftables")); err != nil {
		t.Fatal(err)
	}
	expectBlocked(t, pod, "10.0.1.1", "2")
	pod.Run("nft", "delete table inet podplumb")
	testnet.Eventually(t, "the repair", func() bool {
		status, _ := a.Status()
		return status.Repairs > 0
	})
	expectBlocked(t, pod, "10.0.1.1", "2")
}

func TestDriftThatCannotBeRepairedIsReportedAndHoldsNothingElseUp(t *testing.T) {
	t.Parallel()
	pod, stateDir := sandbox(testnet.New(t), "10.0.1"), t.TempDir()
	sources := revision(t, 1, blocking("1")+"links: [{name: vx0, type: vxlan, vni: 1}]\nroutes: [{to: 10.9.0.0/16, via: $gateway}]")
	_, stop := start(t, pod, stateDir, sources)
	stop()
	pod.Pipe("link delete vx0\nlink add vx0 type vxlan id 2 dstport 4789\nroute delete 10.9.0.0/16\n", "ip", "-batch", "-")
	pod.Run("nft", "flush ruleset")

	a, _ := start(t, pod, stateDir, sources)
	expectBlocked(t, pod, "10.0.1.1", "1")
	repairError := func() string {
		status, _ := a.Status()
		return status.RepairError
	}
	testnet.Eventually(t, "the link is reported", func() bool { return strings.Contains(repairError(), "link vx0: another owner") })
	if pod.Run("ip", "route", "list", "10.9.0.0/16") == "" {
		t.Error("the route is not back")
	}
	pod.Run("ip", "link", "delete", "vx0")
	testnet.Eventually(t, "the link is ours again", func() bool { return repairError() == "" })
	if link := pod.Run("ip", "-details", "link", "show", "vx0"); !strings.Contains(link, "vxlan id 1 ") {
		t.Error(link)
	}
}

func TestAnUpdateThatWasCutShortGetsOneMoreTry(t *testing.T) {
	t.Parallel()
	pod, stateDir, admitted := sandbox(testnet.New(t), "10.0.1"), t.TempDir(), revision(t, 1, blocking("1"))
	withState := func(f func(*apply.Namespace) error) {
		pod.Do(func() {
			namespace, err := apply.OpenToWrite(t.Context(), apply.Options{StateDir: stateDir, Pod: true}, agent.RefuseIfRunning)
			if err == nil {
				defer namespace.Close()
				err = f(namespace)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
	withState(func(n *apply.Namespace) error { return n.Announce(revision(t, 2, blocking("2"))) })
	_, stop := start(t, pod, stateDir, admitted)
	expectBlocked(t, pod, "10.0.1.1", "2")
	stop()

	withState(func(n *apply.Namespace) error {
		return n.Announce(revision(t, 3, "routes: [{to: 10.9.0.0/16, via: $hostIP}]"))
	})
	// In a sandbox with no gateway no apply succeeds, as if the try had killed the agent.
	testnet.New(t).Host("bare").Do(func() {
		if agent.Run(t.Context(), agent.Config{Options: apply.Options{StateDir: stateDir, Pod: true}}) == nil {
			t.Error("the agent ran")
		}
	})
	withState(func(n *apply.Namespace) error {
		if applied, interrupted := n.Remembered(); interrupted != nil || applied[0].Generation != 2 {
			t.Errorf("after the try, it remembers %v and %v", applied, interrupted)
		}
		return nil
	})
}
