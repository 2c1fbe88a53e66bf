// Package hosts keeps the sets that rules with hosts test. It holds each DNS answer until the answer's addresses are in
// its journal and in the kernel, and under listed look-ups it keeps other names' queries in the pod.
package hosts

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	// MaxPairs bounds the pairs of a name and an address that one namespace keeps.
	MaxPairs = 10_000
	// grace is how long past its TTL an address admits new connections, for clients that cache longer.
	grace  = 10 * time.Minute
	maxTTL = 24 * time.Hour
	// slack is added to an expiry, so that a repeated answer changes nothing for that long.
	slack = time.Minute
)

// question is a name in one family.
type question struct {
	name string
	ipv6 bool
}

// pair is one address of a name.
type pair struct {
	question
	addr netip.Addr
}

type entry struct {
	expires int64 // in Unix seconds
	// edition is that of the last answer that had the address, and seen orders the pairs by the time of that answer.
	edition, seen uint64
	// inKernel says that the sets have been given the address.
	inKernel bool
}

// latest describes the newest answer to a question. Its edition changes only with its addresses.
type latest struct {
	edition uint64
	size    int
}

// table is what has been learned. It is not safe for concurrent use.
type table struct {
	entries map[pair]*entry
	latest  map[question]latest
	// references counts each address's pairs.
	references map[netip.Addr]int
	clock      uint64
	// evicted counts the pairs that were forgotten, or never kept, for want of room.
	evicted uint64
}

func newTable() *table {
	return &table{entries: map[pair]*entry{}, latest: map[question]latest{}, references: map[netip.Addr]int{}}
}

// lesson is what one answer says of one name. It is also a line of the journal.
type lesson struct {
	Name      string       `json:"name,omitempty"`
	IPv6      bool         `json:"ipv6,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Expires   int64        `json:"expires,omitempty"`
	// Partial adds to the newest answer, and does not take its place.
	Partial bool `json:"partial,omitempty"`
	// Superseded says that a newer answer lacks these addresses.
	Superseded bool `json:"superseded,omitempty"`
}

func (l lesson) question() question { return question{l.Name, l.IPv6} }

// isNews reports whether a lesson with no repeated address would change more than the order of eviction.
func (t *table) isNews(l lesson) bool {
	last := t.latest[l.question()]
	if !l.Partial && len(l.Addresses) != last.size {
		return true
	}
	return slices.ContainsFunc(l.Addresses, func(addr netip.Addr) bool {
		e := t.entries[pair{l.question(), addr}]
		return e == nil || e.edition != last.edition || e.expires < l.Expires-int64(slack.Seconds())
	})
}

// touch keeps a lesson's pairs from being the first to be evicted.
func (t *table) touch(l lesson) {
	t.clock++
	for _, addr := range l.Addresses {
		if e := t.entries[pair{l.question(), addr}]; e != nil {
			e.seen = t.clock
		}
	}
}

func (t *table) record(l lesson) {
	t.clock++
	q := l.question()
	current, known := t.latest[q]
	if !known || !l.Partial && !l.Superseded {
		current = latest{edition: t.clock}
	}
	for _, addr := range l.Addresses {
		e := t.entries[pair{q, addr}]
		if e == nil {
			e = new(entry)
			t.entries[pair{q, addr}] = e
			t.references[addr]++
		}
		if !l.Superseded && e.edition != current.edition {
			e.edition = current.edition
			current.size++
		}
		e.expires = max(e.expires, l.Expires)
		e.seen = t.clock
	}
	t.latest[q] = current
	if current.size == 0 {
		delete(t.latest, q)
	}
}

func (t *table) remove(p pair) {
	if current := t.latest[p.question]; !t.superseded(p) {
		current.size--
		t.latest[p.question] = current
		if current.size == 0 {
			delete(t.latest, p.question)
		}
	}
	delete(t.entries, p)
	t.references[p.addr]--
	if t.references[p.addr] == 0 {
		delete(t.references, p.addr)
	}
}

func (t *table) superseded(p pair) bool {
	current, known := t.latest[p.question]
	return !known || current.edition != t.entries[p].edition
}

// fresh reports whether a pair admits new connections. One that is still in the newest answer does, however old that is,
// so that a client which resolves once keeps working.
func (t *table) fresh(p pair, now time.Time) bool {
	return !t.superseded(p) || now.Unix() < t.entries[p].expires
}

// oldestFirst lists the pairs by when an answer last had them.
func (t *table) oldestFirst() []pair {
	return slices.SortedFunc(maps.Keys(t.entries), func(a, b pair) int {
		return cmp.Or(cmp.Compare(t.entries[a].seen, t.entries[b].seen), a.addr.Compare(b.addr))
	})
}

// lessons gives those from which a new table becomes this one.
func (t *table) lessons(yield func(lesson) bool) {
	for _, p := range t.oldestFirst() {
		old := t.superseded(p)
		if !yield(lesson{Name: p.name, IPv6: p.ipv6, Addresses: []netip.Addr{p.addr}, Expires: t.entries[p].expires, Partial: !old, Superseded: old}) {
			return
		}
	}
}
