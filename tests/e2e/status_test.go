//go:build cluster

package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestStatusShowsWhatAPodHas(t *testing.T) {
	t.Parallel()
	in := installed{cluster.Default(t), t}
	ns, host := in.Namespace(t), cluster.Host(t)
	ns.Apply(`
apiVersion: podplumb.io/v1
kind: NetProfile
metadata: {name: counted}
spec:
  reconcile: true
  filter: {egress: {rules: [{name: keep-out, action: reject, to: [` + host.IPv4.String() + `, "` + host.IPv6.String() + `"]}]}}
  sysctls: [{name: net.core.somaxconn, value: 1234}]
`).OK()
	for name, annotations := range map[string][]string{
		"agent":  {"podplumb.io/profile", "counted"},
		"once":   {"podplumb.io/egress-deny", "203.0.113.9"},
		"light":  {"podplumb.io/sysctls", "net.ipv4.tcp_syncookies=0", "podplumb.io/net-admin", "app"},
		"broken": {"podplumb.io/routes", "203.0.113.0/24 via 198.51.100.1"},
	} {
		_, err := ns.Create(testcluster.AppPod(name, annotations...))
		in.must(err)
	}
	status := func(args ...string) testcluster.Result {
		return cluster.Podplumb(t, append([]string{"status"}, args...)...)
	}

	agent := ns.Ready("agent")
	agent.Expect(probe.Refused, host.Targets()...)
	var report struct {
		InSync   bool
		Counters []struct {
			Rule    string
			Packets int
		}
	}
	text := status("agent", "-n", ns.Name, "-o", "json").OK()
	in.must(json.Unmarshal([]byte(text), &report))
	if !report.InSync || len(report.Counters) != 2 || report.Counters[0].Rule != "keep-out" || report.Counters[0].Packets == 0 {
		t.Errorf("got %s", text)
	}

	// The agent cannot write a sysctl, so this drift stays to be seen.
	agent.Network().Run(t, "sh", "-c", "echo 999 >/proc/sys/net/core/somaxconn").OK()
	if result := status(ns.Name + "/agent"); result.Code != 1 || !strings.Contains(result.Stdout, "drifted") || !strings.Contains(result.Stdout, "999") {
		t.Errorf("got %s", result)
	}

	ns.Ready("once")
	in.says(status("pod/once", "--namespace", ns.Name).OK(), "set up once", "pod/annotations", "podplumb-setup:  done")
	in.says(status(ns.Name+"/light").OK(), "net.ipv4.tcp_syncookies=0", "NET_ADMIN:    app")
	testcluster.Eventually(t, "the failure to show", func() error {
		if result := status(ns.Name + "/broken"); result.Code != 1 || !strings.Contains(result.Stdout, "198.51.100.1") {
			return errors.New(result.String())
		}
		return nil
	})
	status(ns.Name+"/absent").Fails(`"absent" not found`, ns.Name)
}
