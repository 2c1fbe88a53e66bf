package firewall

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/filelock"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/conntrack"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// Apply puts rules in force, in place of any earlier ones of ours in any
// backend. It writes nothing if they are in force already. After an error the
// earlier rules still are.
func (f *Firewall) Apply(ctx context.Context, rules *ruleset.Ruleset) (applied Applied, err error) {
	err = f.write(ctx, func() error {
		settle := f.countCommits()
		adopted := f.adoptConnections(rules)
		if applied.Drift, err = f.converge(ctx, rules); err != nil {
			return err
		}
		f.finishAdoption(adopted, len(applied.Drift) > 0 && f.applied == rules)
		applied.Changed = len(applied.Drift) > 0
		if applied.Changed || rules != f.applied {
			moved, err := f.removeFromOthers(ctx, f.choices[0])
			if err != nil {
				f.options.Log.Warningf("The rules are in force, but older ones may be too: %v", err)
			}
			applied.Changed = applied.Changed || moved
			mayBeRepair := applied.Changed && (f.applied == nil || f.applied == rules)
			applied.StaleFlows = f.forgetStaleFlows(rules, mayBeRepair)
		}
		f.applied = rules
		settle()
		if err := f.fill(f.choices[0], rules); err != nil {
			f.options.Log.Warningf("The rules are in force, but their sets may lack addresses: %v", err)
		}
		return nil
	})
	applied.Drift = abridged(applied.Drift)
	return applied, err
}

// adoptConnections tells conntrack of the open connections, if these rules may be the first to need it.
func (f *Firewall) adoptConnections(rules *ruleset.Ruleset) conntrack.Adoption {
	if rules.Empty() || (f.applied != nil && tracks(f.applied)) {
		return nil
	}
	adopted, err := conntrack.Adopt()
	f.warnOfAdoption(err)
	return adopted
}

// tracks is true of rules that are sure to keep connection tracking on.
func tracks(rules *ruleset.Ruleset) bool {
	return rules.Conntrack || !conntrack.NATOf(rules).Empty() || !rules.Only(ruleset.Ingress, ruleset.Egress).Empty()
}

// finishAdoption also follows a repair, since tracking ends when the last rule is flushed.
func (f *Firewall) finishAdoption(adopted conntrack.Adoption, repaired bool) {
	if adopted != nil {
		f.warnOfAdoption(adopted.Finish())
	} else if repaired {
		_, err := conntrack.Adopt()
		f.warnOfAdoption(err)
	}
}

func (f *Firewall) warnOfAdoption(err error) {
	if err != nil {
		f.options.Log.Warningf("The filters may mistake the direction of connections that are open: %v", err)
	}
}

// ForgetStaleFlows deletes the conntrack entries that lack the NAT which the rules give them on their present routes.
func (f *Firewall) ForgetStaleFlows(ctx context.Context) error {
	return f.write(ctx, func() error {
		f.forgetStaleFlows(f.applied, true)
		return nil
	})
}

// AwaitPackets returns when the packets that were on their way through the rules have left them.
func AwaitPackets() { nfnetlink.AwaitPackets() }

// converge lets the choices try in turn, and keeps the first that takes the rules.
func (f *Firewall) converge(ctx context.Context, rules *ruleset.Ruleset) ([]string, error) {
	failures := map[*candidate]error{}
	for _, c := range f.choices {
		drift, err := c.Converge(ctx, rules, func() error { return f.fill(c, rules, f.applied) })
		if err == nil && !rules.Empty() {
			if first := f.choices[0]; c != first {
				c.reason = fmt.Sprintf("%s refused the rules: %v", first.mode, failures[first])
			}
			f.choices = []*candidate{c}
			f.probing = false
		}
		if err == nil || !f.probing || ctx.Err() != nil {
			return drift, err
		}
		failures[c] = err
	}
	return nil, f.noBackend(failures)
}

// removeFromOthers reports whether any backend but keep held rules of ours.
func (f *Firewall) removeFromOthers(ctx context.Context, keep *candidate) (removed bool, err error) {
	for _, c := range f.all {
		if c == keep || c.unusable != nil {
			continue
		}
		ours, _, failure := c.Use(ctx)
		if ours {
			if keep != nil {
				nfnetlink.AwaitPackets() // one may have passed the new backend's hook before its rules came
			}
			_, failure = c.Converge(ctx, &ruleset.Ruleset{}, func() error { return nil })
			removed = true
		}
		if failure != nil {
			err = errors.Wrapf(failure, "removing our rules from %s", c.mode)
		}
	}
	return removed, err
}

// forgetStaleFlows only warns of failures, since the rules are in force by now.
// The record is written last, so that the next apply finishes what this one did not.
func (f *Firewall) forgetStaleFlows(rules *ruleset.Ruleset, repaired bool) int {
	record := conntrack.Record(filepath.Join(f.options.StateDir, fmt.Sprintf("nat-%d.json", f.ns.Inode)))
	before, err := record.Load()
	if err != nil {
		f.options.Log.Warningf("Connections may keep their earlier NAT: %v", err)
	}
	if before.Empty() && f.applied != nil { // the record may not be writable
		before = conntrack.NATOf(f.applied)
	}
	after := conntrack.NATOf(rules)
	same := conntrack.Same(before, after)
	// While the rules were damaged, connections may have begun without their NAT.
	if same && (after.Empty() || !repaired) {
		return 0
	}
	deleted, err := conntrack.DeleteStale(before, after)
	if err != nil {
		f.options.Log.Warningf("Connections may keep their earlier NAT: %v", err)
	} else if err := record.Store(after); err != nil {
		f.options.Log.Debugf("A later change of NAT by another process will not move open connections: %v", err)
	}
	return deleted
}

// Remove takes our rules out of every backend, whatever the options' mode. A
// runtime without netfilter has none.
func Remove(ctx context.Context, options Options) error {
	f, err := connect(options, nfnetlink.Dial)
	if err != nil {
		return err
	}
	defer f.Close()
	if denied := f.all[0].unusable; errors.Is(denied, unix.EPERM) {
		return denied
	}
	return f.write(ctx, func() error {
		removed, err := f.removeFromOthers(ctx, nil)
		if err == nil {
			f.forgetStaleFlows(&ruleset.Ruleset{}, removed)
		}
		return err
	})
}

// Compare holds the kernel against rules, and writes nothing.
func (f *Firewall) Compare(ctx context.Context, rules *ruleset.Ruleset) (report Report, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var counts chains.Counts
	if err := f.ns.Do(func() error {
		report.Drift, counts, err = f.choices[0].Compare(ctx, rules)
		return err
	}); err != nil {
		return Report{}, err
	}
	report.Drift = abridged(report.Drift)
	listed := map[ruleset.Origin]bool{}
	for _, section := range rules.Sections {
		for _, rule := range section.Rules() {
			if rule.Origin.Counted() && !listed[rule.Origin] {
				count := counts[chains.Comment(rule.Origin)]
				report.Counters = append(report.Counters, Counter{rule.Origin, count.Packets, count.Bytes})
				listed[rule.Origin] = true
			}
		}
	}
	return report, nil
}

func abridged(drift []string) []string {
	const most = 8
	if len(drift) <= most {
		return drift
	}
	return append(drift[:most], fmt.Sprintf("and %d more differences", len(drift)-most))
}

// write runs change in the namespace, while no other podplumb process writes there.
func (f *Firewall) write(ctx context.Context, change func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	release, err := filelock.Take(ctx, filepath.Join(f.options.StateDir, "firewall.lock"), f.options.LockWait)
	if err != nil {
		return err
	}
	defer release()
	return f.ns.Do(change)
}
