//go:build linux

package pods

import (
	"context"
	"os"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/liveedit"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/node/internal/budget"
)

// applyTimeout is many times what the largest profile takes on the slowest backend.
const applyTimeout = time.Minute

func (w *worker) openTarget() (*netsetup.Target, error) {
	handles, err := w.sandbox.Open()
	if err != nil {
		return nil, err
	}
	defer handles.Close()
	asked := &w.pod.request
	lists := w.set.Policy.Lists
	config := netsetup.Config{
		NetNS: handles.Net, IPCNS: handles.IPC, DefaultFirewallMode: asked.Mode, StateDir: w.dir(),
		ExtraNameservers: lists.ExtraNameservers, NodeSysctls: lists.NodeSysctls, Logger: w.pod.logger,
		Pod: &netsetup.Pod{
			IPs: w.sandbox.IPs, HostIPs: w.set.HostIPs, ProbePorts: asked.ProbePorts, ProbeSources: lists.ProbeSources,
			FirstUserID: handles.FirstUserID, UserIDs: handles.UserIDs, RawSockets: asked.RawSockets, SavedDir: w.pod.savedDir,
			ClusterDomain: lists.ClusterDomain, Services: asked.Services, Queue: w.queue, Room: w.account.ChargeLearned,
			Check:       w.check,
			GuardSource: func(plan *profile.Plan) bool { return grant.GuardsSource(plan, asked.Level) },
		},
	}
	if w.setUp.Load() { // the engine has kept $nameservers
		return netsetup.Open(config)
	}
	if err := asked.checkLabels(w.sandbox.Labels); err != nil {
		return nil, err
	}
	if config.Nameservers, err = handles.Nameservers(); err != nil {
		return nil, err
	}
	if err := w.prepareDir(); err != nil {
		return nil, err
	}
	return netsetup.Open(config)
}

// prepareDir keeps what an interrupted attempt has left, and removes the state of a sandbox that stopped unseen.
func (w *worker) prepareDir() error {
	if _, err := os.Stat(w.dir()); err == nil {
		return nil
	}
	if err := w.forgetSandboxes(); err != nil {
		return err
	}
	return errors.WithStack(os.MkdirAll(w.dir(), 0o700))
}

// check sees each plan before it is applied, whether it is the pod's first, an edit, or one saved before a reboot.
func (w *worker) check(plan *profile.Plan, services []payload.Service, usesIPTables func() bool) error {
	if w.sandbox.OwnUsers {
		if what := delivery.InsideUserNamespaceOnly(plan, usesIPTables); what != "" {
			return errors.Errorf("with hostUsers: false, %s can be set only from inside the pod: use podplumb.io/delivery: containers", what)
		}
	}
	return w.account.Charge(plan, services, usesIPTables)
}

// apply puts the pod's sources in force, or its last edit if it has had one.
func (w *worker) apply(target *netsetup.Target) (agent liveedit.Agent, _ error) {
	sources := w.pod.request.Sources
	err := w.set.Budget.Do(w.ctx, budget.IsLarge(sources) || w.hasLargeEdit(), func() (err error) {
		ctx, cancel := context.WithTimeoutCause(w.ctx, applyTimeout, errors.Errorf("the apply took more than %s", applyTimeout))
		defer cancel()
		if w.pod.request.Reconcile {
			agent, err = target.KeepEncoded(ctx, sources)
			return err
		}
		agent = appliedOnce{target: target, sources: sources}
		if w.setUp.Load() { // a second apply would be a repair
			return nil
		}
		return target.ApplyEncoded(ctx, sources)
	})
	return checkedAgent{Agent: agent, worker: w}, err
}

// hasLargeEdit goes by the size of what the engine has saved.
func (w *worker) hasLargeEdit() bool {
	const small = 1 << 10 // a packed spec can be that short
	entries, _ := os.ReadDir(w.pod.savedDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Size() > small {
			return true
		}
	}
	return false
}

// appliedOnce reports on a pod that has reconcile off.
type appliedOnce struct {
	target  *netsetup.Target
	sources []payload.Encoded
}

func (a appliedOnce) Sources() []payload.Encoded { return a.sources }

func (appliedOnce) Update(context.Context, []payload.Encoded) error {
	return errors.New("the pod has reconcile off: create it again")
}

func (appliedOnce) Services() []agentapi.ServiceVersion { return nil }

func (appliedOnce) SetServices(context.Context, []payload.Service) {}

func (appliedOnce) Status() (podstatus.Agent, <-chan struct{}) { return podstatus.Agent{}, nil }

func (a appliedOnce) Snapshot(ctx context.Context) (*podstatus.Report, error) {
	return a.target.Status(ctx)
}

func (appliedOnce) Denied() *denied.Record { return nil }

func (appliedOnce) FlushDenied(context.Context) bool { return false }

func (appliedOnce) SetUpdateError(string) {}
