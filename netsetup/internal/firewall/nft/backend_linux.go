package nft

import (
	"context"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/kmod"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// attempts is how often to start again when another program changes the table meanwhile.
const attempts = 3

// Backend keeps our table in the connection's namespace.
type Backend struct {
	conn *nfnetlink.Conn
	log  logging.Logger
	// Retire, if set, is told what the chains that a Converge has replaced had counted.
	Retire func(chains.Counts)
	// The last ruleset and its encoding: an agent asks about the same one again and again.
	rules  *ruleset.Ruleset
	wanted *wanted
	// compat says that this kernel queues only by way of nft_compat.
	compat bool
}

// New makes a backend that borrows conn.
func New(conn *nfnetlink.Conn, log logging.Logger) *Backend { return &Backend{conn: conn, log: log} }

func (b *Backend) want(rules *ruleset.Ruleset) (*wanted, error) {
	if rules != b.rules {
		w, err := encode(rules, "")
		if err != nil {
			return nil, err
		}
		b.rules = rules
		b.wanted = w
	}
	return b.wanted, nil
}

// Compare says how the kernel differs from rules, and what its rules have counted.
func (b *Backend) Compare(_ context.Context, rules *ruleset.Ruleset) ([]string, chains.Counts, error) {
	w, err := b.want(rules)
	if err != nil {
		return nil, nil, err
	}
	a, err := b.read(w)
	if err != nil {
		return nil, nil, err
	}
	counts := chains.Counts{}
	for _, chain := range a.chains {
		counts.Merge(chain.counts)
	}
	return plan(w, a).drift, counts, nil
}

// Converge makes the kernel match rules, and says how it differed. It calls fill once the sets for hosts exist.
func (b *Backend) Converge(_ context.Context, rules *ruleset.Ruleset, fill func() error) ([]string, error) {
	w, err := b.want(rules)
	if err != nil {
		return nil, err
	}
	for attempt := 1; ; attempt++ {
		drift, err := b.converge(w, fill, true)
		raced := errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EBUSY)
		switch {
		case raced && attempt < attempts:
			// The kernel gives the same error for an expression that it lacks.
			b.compat = b.compat != (w.queues && errors.Is(err, unix.ENOENT))
			continue
		case errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EOPNOTSUPP):
			return nil, kmod.Explain(errors.Wrap(err, "writing the nftables rules"), w.modules())
		}
		return drift, errors.Wrap(err, "writing the nftables rules")
	}
}

func (b *Backend) converge(w *wanted, fill func() error, mayDetour bool) ([]string, error) {
	w.compat = b.compat
	a, err := b.read(w)
	if err != nil {
		return nil, err
	}
	c := plan(w, a)
	if mayDetour && !b.conn.Fits(c.enter) {
		// A damaged list is too long to rewrite in one transaction. A copy under
		// other names can be staged, and serves while the list is staged anew.
		detour, err := encode(b.rules, "detour")
		if err == nil {
			_, err = b.converge(detour, fill, false)
		}
		if err == nil {
			_, err = b.converge(w, fill, false)
		}
		return c.drift, err
	}
	if err := b.conn.Commit(c.stage); err != nil {
		return nil, b.undo(c, err)
	}
	if len(c.stage) > 0 {
		if err := fill(); err != nil {
			return nil, b.undo(c, err)
		}
	}
	if err := b.conn.Commit(c.enter); err != nil {
		return nil, b.undo(c, err)
	}
	if len(c.retired) > 0 && b.Retire != nil {
		b.Retire(c.retired)
	}
	if a.dormant && len(w.chains) > 0 { // the kernel takes this only in a transaction of its own
		if err := b.conn.Commit([]nfnetlink.Message{addTable(0)}); err != nil {
			return nil, err
		}
	}
	if len(c.sweep) > 0 {
		nfnetlink.AwaitPackets()
		if err := b.conn.Commit(c.sweep); err != nil {
			b.log.Warningf("The new rules are in force, but the next apply must delete some unused old ones: %v", err)
		}
	}
	return c.drift, nil
}

// undo may fail, as when nothing was staged. What is left meets no packet, and the next apply sweeps it.
func (b *Backend) undo(c *change, cause error) error {
	if !errors.Is(cause, unix.EEXIST) { // then what is there is another writer's
		_ = b.conn.Commit(c.undo)
	}
	return cause
}

// Use says whether nftables holds our table, and tables of other owners.
func (b *Backend) Use(context.Context) (ours, others bool, err error) {
	err = b.conn.Get(nfnetlink.Request(unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP, unix.NFPROTO_UNSPEC), func(m nfnetlink.Reply) {
		if m.Family == unix.NFPROTO_INET && m.Attrs.Text(unix.NFTA_TABLE_NAME) == TableName {
			ours = true
		} else {
			others = true
		}
	})
	return ours, others, errors.Wrap(err, "listing the nftables tables")
}
