//go:build linux

// Package apply brings a network namespace to what a plan asks for, in an
// order that lets a failure be taken back. All of it works on the namespace of
// the calling thread.
package apply

import (
	"cmp"
	"context"
	"io/fs"
	"net/netip"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/apply/state"
	"github.com/podplumb/podplumb/netsetup/internal/denials"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Options describe a namespace's surroundings.
type Options struct {
	// Mode beats a plan's firewall mode, which beats DefaultMode.
	Mode, DefaultMode profile.FirewallMode
	// StateDir is payload.StateDir if left out.
	StateDir string
	// Pod says that the namespace is a pod's: it has no past, and StateDir to itself.
	Pod bool
	// NodeSysctls are the node-wide keys that may be raised. OwnsNode allows them all, as on a host.
	NodeSysctls []profile.SysctlName
	OwnsNode    bool
	// SharesIPC says that the thread's IPC namespace is not the target's own, and must stay as it is.
	SharesIPC bool
	// UserIDs are the IDs on the node of a pod with a user namespace.
	UserIDs IDMapping
	// GuardSource, if set, says whether a plan needs the rule against forged sources.
	GuardSource func(*profile.Plan) bool
	// Check, if set, may refuse a plan before any of it is applied. usesIPTables can take some milliseconds.
	Check func(plan *profile.Plan, services []payload.Service, usesIPTables func() bool) error
	// FollowsServices says that a server will tell where Services lead.
	FollowsServices bool
	// Hosts is set for the process that reads the DNS packets. Its Dir and Log are filled in.
	Hosts *hosts.Config
	// Records has denied packets counted by their destination, for an agent.
	Records bool
	// Admitted limits what a newer plan can change in a pod.
	Admitted *Admitted
	// WaitForLinks lets routes and links wait for a link that appears later.
	WaitForLinks bool
	Given        Given
	// XtablesLock is the lock file of legacy iptables. Left out, it suits StateDir.
	XtablesLock string
	Log         logging.Logger
}

// IDMapping maps the first Count IDs of a user namespace to those from First up. The zero value changes no ID.
type IDMapping struct{ First, Count uint32 }

// Given holds the facts that cannot be discovered.
type Given struct {
	PodIPs, HostIPs []netip.Addr
	// Resolvers are the first value of $nameservers. They count only at the first apply, as an app can edit its resolv.conf.
	Resolvers []netip.Prefix
	// Nameservers are added to them.
	Nameservers []netip.Prefix
	// Services count only at the first apply too, as the state has any later ones.
	Services      []payload.Service
	ClusterDomain string
	ProbeSources  []netip.Prefix
	ProbePorts    []uint16
	Conntrack     bool
	Control       facts.Control
	ChallengePort uint16
}

// Goal is a plan, and its sources in the form that is stored.
type Goal struct {
	Plan    *profile.Plan
	Sources []payload.Encoded
}

// NewGoal decodes and merges sources.
func NewGoal(sources []payload.Encoded) (Goal, error) {
	plan, err := payload.Plan(sources)
	return Goal{plan, sources}, err
}

// Namespace is a network namespace and our state of it. It is not safe for concurrent use.
type Namespace struct {
	Options
	store *state.Store
	state state.State

	wanted   *wanted            // of the last Apply
	firewall *firewall.Firewall // nil while there are no rules
	mode     profile.FirewallMode
	hosts    *hosts.Keeper // nil while no DNS packet waits for this process
	// counted is the version whose rules have done the counting: during an edit, the earlier one.
	counted  *wanted
	recorder *denials.Recorder // nil but in an agent
	// cannotRecord says why the rules are in force without their record.
	cannotRecord string
}

// Open reads the state, and writes nothing.
func Open(options Options) (*Namespace, error) {
	store, err := state.Open(cmp.Or(options.StateDir, payload.StateDir), options.Pod)
	if err != nil {
		return nil, err
	}
	n := &Namespace{Options: options, store: store}
	return n, n.load()
}

// OpenToWrite is Open for a caller that goes on to change the namespace. It
// waits for other writers, unless giveUp returns an error for the state's directory.
func OpenToWrite(ctx context.Context, options Options, giveUp func(dir string) error) (*Namespace, error) {
	store, err := state.Open(cmp.Or(options.StateDir, payload.StateDir), options.Pod)
	if err != nil {
		return nil, err
	}
	n := &Namespace{Options: options, store: store}
	err = store.Lock(ctx, func() error { return giveUp(store.Dir) })
	if errors.Is(err, unix.EROFS) || errors.Is(err, fs.ErrPermission) {
		if options.StateDir != "" || options.WaitForLinks {
			return nil, errors.Errorf("%v: name a writable directory with --state-dir", err)
		}
		// One apply under a read-only root can do without.
		n.Log.Warningf("keeping no state, so the next run resolves the variables anew and cannot undo sysctls, addresses or MTUs: %v", err)
		n.state.Sysctls = sysctl.Ledger{}
		return n, nil
	}
	if err == nil {
		err = n.load()
	}
	if err != nil {
		store.Unlock()
		return nil, err
	}
	return n, nil
}

func (n *Namespace) load() (err error) {
	n.state, err = n.store.Load()
	if n.state.Sysctls == nil {
		n.state.Sysctls = sysctl.Ledger{}
	}
	return err
}

func (n *Namespace) save() error {
	if !n.store.Locked() {
		return nil
	}
	return n.store.Save(n.state)
}

// Close leaves everything in force.
func (n *Namespace) Close() {
	n.closeHosts()
	n.setFirewall(nil, "")
	n.store.Unlock()
}

// Dir is the directory of the namespace's state.
func (n *Namespace) Dir() string { return n.store.Dir }

// Firewall is the packet filter of the last Apply, or nil if that had no rules.
func (n *Namespace) Firewall() *firewall.Firewall { return n.firewall }

func (n *Namespace) setFirewall(next *firewall.Firewall, mode profile.FirewallMode) {
	if n.firewall != nil && n.firewall != next {
		_ = n.firewall.Close() // it has nothing left to write
	}
	n.firewall = next
	n.mode = mode
}

func (n *Namespace) firewallOptions(mode profile.FirewallMode) firewall.Options {
	return firewall.Options{Mode: mode, StateDir: n.store.Dir, XtablesLock: n.XtablesLock, Fill: n.fillSets, Retire: n.carry, Log: n.Log}
}

// withRouter calls f with a Router that records into the state.
func (n *Namespace) withRouter(f func(*routing.Router) error) error {
	router, err := routing.Open(&n.state.Routing)
	if err != nil {
		return err
	}
	defer router.Close()
	router.Log = n.Log
	return f(router)
}
