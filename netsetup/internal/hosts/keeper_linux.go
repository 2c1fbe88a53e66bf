package hosts

import (
	"cmp"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/dns"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/conntrack"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Shared is for a process that serves several namespaces, and hands them on to its successor. The zero value suits any other.
type Shared struct {
	// Queue, if set, keeps the socket in which DNS packets wait, from one Keeper to the next.
	Queue SocketStore
	// Room, if set, is asked whether the table may grow to so many pairs.
	Room func(pairs int) bool
	// Paced keeps the work on packets to a quarter of a core, after a burst.
	Paced bool
}

// SocketStore holds one socket, or nil. Store closes the one that it replaces.
type SocketStore interface {
	Load() *os.File
	Store(*os.File)
}

// Config is what a Keeper needs.
type Config struct {
	Shared
	// Dir is the namespace's state directory.
	Dir string
	// Changed, if set, is called when there is more to report. It must not block.
	Changed func()
	Log     logging.Logger
}

// Keeper serves one network namespace. Its methods may be called from any goroutine.
type Keeper struct {
	config Config
	conn   *nfnetlink.Conn
	reader *reader

	mu      sync.Mutex
	learner learner
	lookups ruleset.Lookups
	// These two wait for TakeNews.
	refusals Refusals
	answered bool
}

// Open takes the queue of the calling thread's namespace. Packets wait in it from now on, and are read after the first Fill.
func Open(config Config, lookups ruleset.Lookups) (*Keeper, error) {
	known, err := load(config.Dir)
	if err != nil {
		return nil, err
	}
	k := &Keeper{config: config, lookups: lookups}
	k.learner = learner{table: known, journal: journal{path: journalIn(config.Dir)}, room: config.Room, crowded: map[bool]time.Time{}}
	if k.reader, err = newReader(config, dns.Inspector{Allows: k.allows, Learn: k.learn}); err != nil {
		return nil, err
	}
	k.reader.enforces.Store(lookups.Enforces())
	if k.conn, err = nfnetlink.DialQuietly(); err != nil {
		k.reader.close()
		return nil, errors.Wrap(err, "opening a socket for the sets of hosts")
	}
	k.learner.journalErr = k.learner.journal.rewrite(known)
	return k, nil
}

// namespace is the kernel of a Keeper.
type namespace struct {
	firewall.Members
	socket *nfnetlink.Socket
}

func (n namespace) EachDestination(visit func(netip.Addr)) error {
	return conntrack.EachDestination(n.socket, visit)
}

// Fill gives a backend's sets the members that they should have, and keeps them so from now on.
func (k *Keeper) Fill(backend profile.FirewallMode, sets []ruleset.HostSet) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	l := &k.learner
	l.index = newIndex(sets)
	l.kernel = namespace{firewall.MembersOn(backend, k.conn), k.conn.Socket}
	now := time.Now()
	swept, err := l.sweep(now)
	if swept || l.journalErr != nil {
		l.journalErr = l.journal.rewrite(l.table)
	}
	l.kernelErr = cmp.Or(l.sync(now), err)
	k.reader.start()
	return errors.Wrap(l.kernelErr, "filling the sets of hosts")
}

// Settle ends an apply.
func (k *Keeper) Settle(lookups ruleset.Lookups) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lookups = lookups
	k.reader.enforces.Store(lookups.Enforces())
}

func (k *Keeper) allows(name string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	filters, refused := k.lookups.Objections(name, func(addr netip.Addr) bool { return k.learner.table.references[addr] > 0 })
	for _, filter := range filters {
		k.refusals.add(filter, name)
	}
	return !refused
}

func (k *Keeper) learn(answer dns.Answer) {
	k.mu.Lock()
	news := k.learner.learn(answer, k.lookups.ClusterDomain, time.Now())
	k.answered = true
	k.mu.Unlock()
	if news && k.config.Changed != nil {
		k.config.Changed()
	}
}

// TakeNews gives the refusals since the last call, and reports whether any answer has come.
func (k *Keeper) TakeNews() (refusals Refusals, answered bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	refusals, k.refusals = k.refusals, Refusals{}
	answered, k.answered = k.answered, false
	return refusals, answered
}

// Pairs yields each name with each of its addresses, listed or not, the latest last.
func (k *Keeper) Pairs(yield func(string, netip.Addr) bool) {
	k.mu.Lock()
	pairs := k.learner.table.oldestFirst()
	k.mu.Unlock()
	for _, p := range pairs {
		if !yield(p.name, p.addr) {
			return
		}
	}
}

// Report lists what has been learned.
func (k *Keeper) Report() podstatus.Hosts {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.learner.table.report(k.learner.index, time.Now())
}

// Err says what keeps the Keeper from its work. The next Fill tries again.
func (k *Keeper) Err() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return cmp.Or(k.reader.err(),
		errors.Wrap(k.learner.kernelErr, "the sets of hosts may lack addresses"),
		errors.Wrap(k.learner.journalErr, "learned addresses cannot be saved, so a restart would lose them"))
}

// Close leaves the sets and the journal as they are.
func (k *Keeper) Close() {
	k.reader.close()
	_ = k.conn.Close() // it has nothing left to write
	k.learner.journal.close()
}
