package firewall

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/iptables"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nft"
	"github.com/podplumb/podplumb/netsetup/internal/netns"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// backend translates a Ruleset and reads it back. It knows no feature of a profile.
type backend interface {
	// Use says whether it holds rules of ours, and of other owners.
	Use(context.Context) (ours, others bool, err error)
	// Compare says how the kernel differs from the rules, and what they have counted.
	Compare(context.Context, *ruleset.Ruleset) ([]string, chains.Counts, error)
	// Converge puts the rules in force or changes nothing, and says how the kernel differed.
	// It calls fill when the sets for hosts exist, before any packet meets a new rule that tests them.
	Converge(ctx context.Context, rules *ruleset.Ruleset, fill func() error) ([]string, error)
}

// candidate is a backend, and why it is or is not the one to use.
type candidate struct {
	backend
	mode     profile.FirewallMode
	unusable error
	reason   string
}

// Firewall is one namespace's packet filter. Its methods may be called from any goroutine.
type Firewall struct {
	options Options
	ns      *netns.Handle
	conn    *nfnetlink.Conn // nil without nf_tables
	all     []*candidate

	mu sync.Mutex
	// choices starts with the backend in use. There are others only while probing, until one has taken a rule.
	choices []*candidate
	probing bool
	// applied is the ruleset of the last Apply that did all of its work.
	applied *ruleset.Ruleset
	// settled is a generation of nf_tables in which our rules were right, or 0.
	settled uint32
}

// Open picks a backend, and writes nothing. Where the mode leaves a choice, the
// first Apply is the probe: if the backend refuses its rules, the next one is tried.
func Open(ctx context.Context, options Options) (*Firewall, error) {
	return open(ctx, options, nfnetlink.Dial)
}

func open(ctx context.Context, options Options, dial func() (*nfnetlink.Conn, error)) (*Firewall, error) {
	f, err := connect(options, dial)
	if err != nil {
		return nil, err
	}
	if err := f.ns.Do(func() error { return f.choose(ctx) }); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func connect(options Options, dial func() (*nfnetlink.Conn, error)) (*Firewall, error) {
	options.Mode = cmp.Or(options.Mode, profile.ModeAuto)
	options.StateDir = cmp.Or(options.StateDir, payload.StateDir)
	options.XtablesLock = cmp.Or(options.XtablesLock, xtablesLock(options.StateDir))
	options.LockWait = cmp.Or(options.LockWait, 10*time.Second)
	ns, err := netns.Open(options.NetNS)
	if err != nil {
		return nil, err
	}
	f := &Firewall{options: options, ns: ns}
	err = ns.Do(func() error {
		conn, noTables := dial()
		f.conn = conn
		compat := &iptables.Backend{Variant: iptables.NFT, Conn: conn, Log: options.Log, Retire: options.Retire}
		legacy := &iptables.Backend{Variant: iptables.Legacy, LockFile: options.XtablesLock, LockWait: options.LockWait, Log: options.Log, Retire: options.Retire}
		native := nft.New(conn, options.Log)
		native.Retire = options.Retire
		f.all = []*candidate{
			{backend: native, mode: profile.ModeNFTables, unusable: noTables},
			{backend: compat, mode: profile.ModeIPTablesNFT, unusable: cmp.Or(noTables, iptables.NFT.Installed())},
			{backend: legacy, mode: profile.ModeIPTablesLegacy, unusable: cmp.Or(iptables.Legacy.Installed(), legacyAllowed())},
		}
		return nil
	})
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// xtablesLock shares the lock of a host's other programs. A pod's containers
// each have a /run of their own, and ours is read-only.
func xtablesLock(stateDir string) string {
	const customary = "/run/xtables.lock"
	if strings.HasPrefix(stateDir, payload.StateDir) && unix.Access(customary, unix.R_OK) == nil {
		return customary
	}
	return filepath.Join(stateDir, "xtables.lock")
}

// legacyAllowed calls getsockopt(IPT_SO_GET_INFO) on a raw socket, as legacy iptables does, with too short a buffer.
func legacyAllowed() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err == nil {
		const getInfo = 64
		_, err = unix.GetsockoptInt(fd, unix.IPPROTO_IP, getInfo)
		_ = unix.Close(fd)
	}
	if errors.Is(err, unix.EPERM) {
		return errors.Wrap(err, "it needs root, or the capabilities NET_ADMIN and NET_RAW")
	}
	return nil // whether it works, only a rule can tell: the programs may load a module
}

// allowed gives the backends that the mode stands for.
func (f *Firewall) allowed() []*candidate {
	mode := f.options.Mode
	return slices.DeleteFunc(slices.Clone(f.all), func(c *candidate) bool {
		return mode != c.mode && mode != profile.ModeAuto && (mode != profile.ModeIPTables || c.mode == profile.ModeNFTables)
	})
}

func (f *Firewall) choose(ctx context.Context) error {
	f.choices = slices.DeleteFunc(f.allowed(), func(c *candidate) bool { return c.unusable != nil })
	if len(f.choices) == 0 {
		return f.noBackend(nil)
	}
	f.probing = len(f.allowed()) > 1
	if !f.probing {
		f.choices[0].reason = "the firewall mode names it"
		return nil
	}
	rank := map[*candidate]int{}
	for _, c := range f.choices {
		ours, others, err := c.Use(ctx)
		switch {
		case err != nil:
			f.options.Log.Debugf("Cannot tell whether %s is in use: %v", c.mode, err)
			c.reason = "no other backend works"
		case ours:
			c.reason, f.choices, f.probing = "our rules are there already", []*candidate{c}, false
			return nil
		case others && c.mode != profile.ModeNFTables: // which also lists the tables of iptables-nft
			rank[c] = 3
			c.reason = "other rules in this namespace use it"
		case others:
			rank[c] = 2
			c.reason = "other tables in this namespace use it"
		default:
			rank[c] = 1
			c.reason = "it is the first that works, and no rule in this namespace uses another"
		}
	}
	slices.SortStableFunc(f.choices, func(a, b *candidate) int { return rank[b] - rank[a] })
	return nil
}

func (f *Firewall) noBackend(failures map[*candidate]error) error {
	tried := f.allowed()
	if len(tried) == 1 {
		return errors.Wrapf(tried[0].unusable, "the firewall mode %s does not work here", tried[0].mode)
	}
	reasons := make([]string, len(tried))
	for i, c := range tried {
		reasons[i] = fmt.Sprintf("%s: %v", c.mode, cmp.Or(c.unusable, failures[c]))
	}
	return errors.Errorf("no firewall backend works here, and rules need a runtime with netfilter (%s)", strings.Join(reasons, "; "))
}

// Backend is nftables, iptables-nft or iptables-legacy, and the reason for it.
// The first Apply may change it.
func (f *Firewall) Backend() (profile.FirewallMode, string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.choices[0].mode, f.choices[0].reason
}

// Close leaves the rules in force.
func (f *Firewall) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	if f.conn != nil {
		err = f.conn.Close()
		f.conn = nil
	}
	return cmp.Or(err, f.ns.Close())
}
