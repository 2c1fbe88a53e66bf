//go:build linux

package apply

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
)

// Snapshot is Status for the process that made the last Apply. It compiles nothing, so it takes no more memory than
// a repair does. The caller fills in the sources.
func (n *Namespace) Snapshot(ctx context.Context) (*podstatus.Report, error) {
	report := &podstatus.Report{Version: podstatus.Version, Variables: variables(n.state.Facts), Items: []podstatus.Item{}}
	for _, s := range n.wanted.sysctls {
		report.Items = append(report.Items, n.state.Sysctls.Compare(sysctl.Proc, s))
	}
	routing, err := n.RoutingItems()
	if err != nil {
		return nil, err
	}
	report.Items = append(report.Items, routing...)
	addServices(n.wanted, n.state.Facts, report)
	if err := n.addHosts(n.wanted, report); err != nil {
		return nil, err
	}
	if n.firewall != nil {
		if err := n.addRules(ctx, n.firewall, n.wanted, report); err != nil {
			return nil, errors.Wrap(err, "read the firewall")
		}
	}
	report.InSync = !slices.ContainsFunc(report.Items, podstatus.Item.Drifted)
	return report, nil
}
