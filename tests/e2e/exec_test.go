//go:build cluster

package e2e

import (
	"testing"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestATenantCannotExecIntoTheAgentOfARequiredProfile(t *testing.T) {
	t.Parallel()
	cluster.Default(t)
	ns := cluster.Namespace(t, "podplumb.io/require="+newClusterProfile(t, "{reconcile: true, filter: {egress: {rules: [{action: reject, ports: [81]}]}}}"))
	ns.Kubectl("create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant").OK()
	ns.Start(testcluster.AppPod("locked"))
	exec := func(container string, command ...string) testcluster.Result {
		return ns.Kubectl(append([]string{"--as=tenant", "exec", "locked", "-c", container, "--"}, command...)...)
	}
	testcluster.Eventually(t, "the tenant's rights", func() error { return exec("app", "true").Err() })

	exec("podplumb-agent", "netsetup", "cleanup").Fails("under a required profile", "run `netsetup status` there")
	exec("podplumb-agent", "netsetup", "status", "-f", "/var/run/secrets").Fails("under a required profile")
	exec("podplumb-agent", "netsetup", "status", "-o", "json").OK()
	ns.Kubectl("exec", "locked", "-c", "podplumb-agent", "--", "netsetup", "--help").OK()
}
