package iptables

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/netsetup/internal/filelock"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// Backend keeps our chains in the namespace of the calling thread.
type Backend struct {
	Variant Variant
	// Conn reaches the kernel that NFT works on. Legacy has none.
	Conn *nfnetlink.Conn
	// LockFile is what keeps two legacy programs from undoing each other's
	// changes, and LockWait how long to wait for it.
	LockFile string
	LockWait time.Duration
	Log      logging.Logger
	// Retire, if set, is told what the chains that a Converge has replaced had counted.
	Retire func(chains.Counts)

	// The last ruleset and its text: an agent asks about the same one again and again.
	rules  *ruleset.Ruleset
	wanted state
}

func (b *Backend) want(rules *ruleset.Ruleset) state {
	if rules != b.rules {
		b.rules = rules
		b.wanted = newState(rules, "")
	}
	return b.wanted
}

// Use says whether the variant holds rules of ours, and of other owners.
func (b *Backend) Use(ctx context.Context) (ours, others bool, err error) {
	if b.Variant == NFT {
		mine, others, err := b.survey()
		return len(mine) > 0, others, err
	}
	all, err := b.save(ctx)
	for _, s := range all {
		ours = ours || len(s.ours) > 0
		others = others || s.others > 0
	}
	return ours, others, err
}

func (b *Backend) save(ctx context.Context) (map[ruleset.Family]saved, error) {
	inputs, _, err := b.survey()
	if err != nil {
		return nil, err
	}
	outputs, err := b.Variant.run(ctx, inputs, "save", "--counters")
	all := map[ruleset.Family]saved{}
	for family, output := range outputs {
		if err == nil {
			all[family], err = parseSaved(output)
		}
	}
	return all, err
}

func (b *Backend) read(ctx context.Context) (state, chains.Counts, error) {
	all, err := b.save(ctx)
	got := state{}
	counts := chains.Counts{}
	for family, s := range all {
		if len(s.ours) > 0 {
			got[family] = s.ours
		}
		counts.Merge(s.counts)
	}
	return got, counts, err
}

// changes holds a change for each family.
type changes map[ruleset.Family]*change

func planAll(want, got state) changes {
	all := changes{}
	for _, family := range families {
		all[family] = plan(want[family], got[family])
		if len(got[family]) == 0 && len(want[family]) > 0 {
			all[family].drift = []string{"all of our chains are missing"}
		}
	}
	return all
}

func (all changes) drift() (drift []string) {
	for _, family := range families {
		for _, difference := range all[family].drift {
			drift = append(drift, fmt.Sprintf("in IPv%d, %s", family, difference))
		}
	}
	return drift
}

// Compare says how the kernel differs from rules, and what its rules have counted.
func (b *Backend) Compare(ctx context.Context, rules *ruleset.Ruleset) ([]string, chains.Counts, error) {
	got, counts, err := b.read(ctx)
	if err != nil {
		return nil, nil, err
	}
	return planAll(b.want(rules), got).drift(), counts, nil
}

// Converge makes the kernel match rules, and says how it differed. If that
// fails, it puts back what was there before. It calls fill once the sets for hosts exist.
func (b *Backend) Converge(ctx context.Context, rules *ruleset.Ruleset, fill func() error) ([]string, error) {
	before, _, err := b.read(ctx)
	if errors.Is(err, errUnreadable) && rules.Empty() && b.Variant == NFT {
		return b.removeByChain(ctx)
	}
	if err != nil {
		return nil, err
	}
	all := planAll(b.want(rules), before)
	sets := setsOf(rules)
	if len(sets) > 0 && len(all.drift()) > 0 {
		if err := createSets(rules); err != nil {
			return nil, err
		}
		if err := fill(); err != nil {
			return nil, err
		}
	}
	if b.divides(all, func(c *change) []edit { return c.enter }) {
		// A damaged list is too long to rewrite in one transaction. A copy under
		// other names can be staged, and serves while the list is staged anew.
		if err = b.moveTo(ctx, newState(rules, "detour")); err == nil {
			err = b.moveTo(ctx, b.wanted)
		}
	} else {
		err = b.carryOut(ctx, all, len(before) == 0)
	}
	if err == nil {
		if retired := before.retired(b.wanted); len(retired) > 0 && b.Retire != nil {
			b.Retire(retired)
		}
		if before.usesSets() && len(all.drift()) > 0 {
			destroySets(sets)
		}
		return all.drift(), nil
	}
	if rollback := b.moveTo(context.WithoutCancel(ctx), before); rollback != nil {
		return nil, errors.Wrapf(err, "the earlier rules could not be put back (%v) after this", rollback)
	}
	return nil, err
}

func (b *Backend) moveTo(ctx context.Context, want state) error {
	got, _, err := b.read(ctx)
	if err != nil {
		return err
	}
	return b.carryOut(ctx, planAll(want, got), false)
}

func (b *Backend) carryOut(ctx context.Context, all changes, first bool) error {
	if first && !b.divides(all, (*change).atOnce) {
		return b.restore(ctx, all, (*change).atOnce) // with no earlier rules to protect, one process is enough
	}
	if err := b.restore(ctx, all, func(c *change) []edit { return c.stage }); err != nil {
		return err
	}
	if err := b.restore(ctx, all, func(c *change) []edit { return c.enter }); err != nil {
		return err
	}
	if b.Variant == NFT && len(all[ruleset.IPv4].sweep)+len(all[ruleset.IPv6].sweep) > 0 {
		nfnetlink.AwaitPackets()
	}
	if err := b.restore(ctx, all, func(c *change) []edit { return c.sweep }); err != nil {
		b.Log.Warningf("The new rules are in force, but the next apply must delete some unused old ones: %v", err)
	}
	return nil
}

// limit is the weight that one transaction may have, or 0 for any. In a user
// namespace iptables-nft has a socket buffer of the node's default size.
func (b *Backend) limit() int {
	if b.Variant == NFT && b.Conn.Confined {
		return 200_000
	}
	return 0
}

func (b *Backend) divides(all changes, step func(*change) []edit) bool {
	return b.limit() > 0 && slices.ContainsFunc(families, func(family ruleset.Family) bool {
		edits := step(all[family])
		_, commits := script(edits, b.limit())
		return commits > len(edits)
	})
}

func (b *Backend) restore(ctx context.Context, all changes, step func(*change) []edit) error {
	inputs := map[ruleset.Family]string{}
	total := 0
	for family, c := range all {
		if input, commits := script(step(c), b.limit()); commits > 0 {
			inputs[family] = input
			total = total + commits
		}
	}
	if b.Variant == Legacy && total > 0 {
		release, err := filelock.Take(ctx, b.LockFile, b.LockWait)
		if err != nil {
			return err
		}
		defer release()
	}
	_, err := b.Variant.run(ctx, inputs, "restore", "--noflush")
	if err == nil && b.Variant == NFT {
		b.Conn.Commits += uint32(total)
	}
	return b.Variant.explainMissingModules(b.Variant.explainOldVersion(err), inputs)
}

// retired gives what was counted by the chains that do not stay as they are in next.
func (s state) retired(next state) chains.Counts {
	counts := chains.Counts{}
	for family, all := range s {
		for name, t := range all {
			for chain, counted := range t.counts {
				if !slices.EqualFunc(t.chains[chain], next[family][name].chains[chain], sameRule) {
					counts.Merge(counted)
				}
			}
		}
	}
	return counts
}
