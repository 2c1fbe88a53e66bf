//go:build linux

package apply

import (
	"cmp"
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/denials"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var errInterrupted = errors.New("an apply ended before it could record its changes, as it was killed or its disk was full. " +
	"All that is marked as ours is gone, but sysctls, addresses and MTUs that it set on other owners' links may be left: put those back by hand")

// Cleanup removes all that is ours, and forgets the variables. It fails if it may have left anything.
func (n *Namespace) Cleanup(ctx context.Context) error {
	// Forwarding goes before the filter that guards it.
	sysctlErr := n.state.Sysctls.Release(sysctl.Proc, nil)
	if err := n.withRouter(func(router *routing.Router) error { return router.Prune(routing.Config{}) }); err != nil {
		return err
	}
	err := firewall.Remove(ctx, n.firewallOptions(profile.ModeAuto))
	// After a failure the state stays, for another try.
	if err = cmp.Or(err, errors.Wrap(sysctlErr, "all else is gone, but a sysctl is not as it was")); err != nil || !n.store.Locked() {
		return err
	}
	if err := cmp.Or(hosts.Forget(n.store.Dir), denials.Forget(n.store.Dir)); err != nil {
		return err
	}
	interrupted := n.store.Interrupted()
	if err := n.store.Clear(); err != nil {
		return err
	}
	if interrupted {
		return errInterrupted
	}
	return nil
}
