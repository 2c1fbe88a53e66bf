// Package firewall keeps a network namespace's packet filter equal to a
// Ruleset, through nftables or either variant of iptables.
package firewall

import (
	"os"
	"time"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/iptables"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nft"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Options say which firewall to work on.
type Options struct {
	// Mode picks the backend. Left out, it is auto.
	Mode profile.FirewallMode
	// NetNS is the network namespace. Left out, it is that of the thread that
	// calls Open, whichever thread calls the methods later.
	NetNS *os.File
	// StateDir keeps the lock files and the NAT rules of the last apply. Left out, it is /run/podplumb.
	StateDir string
	// LockWait limits the wait for another program's lock. Left out, it is 10 seconds.
	LockWait time.Duration
	// XtablesLock is the lock file of legacy iptables. Left out, it suits StateDir.
	XtablesLock string
	// Fill, if set, is told of the sets for hosts that a backend has, and gives them their members. During an Apply
	// they are those of both the old rules and the new.
	Fill func(backend profile.FirewallMode, sets []ruleset.HostSet) error
	// Retire, if set, is told what the chains that an Apply has replaced had counted.
	Retire func(chains.Counts)
	Log    logging.Logger
}

// Applied says what an Apply did.
type Applied struct {
	// Changed is false if the rules were in force already, and nothing was written.
	Changed bool
	// Drift says in words how the kernel differed.
	Drift []string
	// StaleFlows is the number of conntrack entries that were deleted.
	StaleFlows int
}

// Report is the outcome of a comparison.
type Report struct {
	// Drift says in words how the kernel differs. It is empty if it does not.
	Drift []string
	// Counters has an entry for each rule that has a counter, in the ruleset's order.
	Counters []Counter
}

// Counter is the traffic that a rule has matched since its list last changed.
type Counter struct {
	Rule    ruleset.Origin
	Packets uint64
	Bytes   uint64
}

// Render prints rules for `nft -f`, or in an iptables mode for iptables-restore
// and ip6tables-restore.
func Render(rules *ruleset.Ruleset, mode profile.FirewallMode) string {
	note := ""
	if rules.Queues() {
		note = "# These rules need `netsetup run`, which reads their queue and fills their sets.\n"
	}
	if mode == profile.ModeIPTables || mode == profile.ModeIPTablesNFT || mode == profile.ModeIPTablesLegacy {
		return note + iptables.Text(rules)
	}
	return note + nft.Text(rules)
}
