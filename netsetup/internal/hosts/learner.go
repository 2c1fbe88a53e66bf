package hosts

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/dns"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// kernel is the namespace's sets, by their names, and its connections.
type kernel interface {
	List(set string) ([]netip.Addr, error)
	Add(bySet map[string][]netip.Addr) error
	Delete(bySet map[string][]netip.Addr) error
	// EachDestination visits the addresses that open connections use.
	EachDestination(func(netip.Addr)) error
}

// learner keeps the table, the journal and the sets alike. It is not safe for concurrent use.
type learner struct {
	table   *table
	journal journal
	index   index
	kernel  kernel
	// room, if set, is asked whether the table may grow to so many pairs.
	room func(pairs int) bool

	// load is the weight of the table's pairs, and granted is how much room has agreed to.
	load, granted int
	// swept is when expired pairs were last looked for.
	swept time.Time
	// crowded is when there was last none to evict, for a name that is listed and for one that is not.
	crowded map[bool]time.Time
	// The failures that still hold.
	journalErr, kernelErr error
}

const (
	// roomStep is how many pairs room is asked for at a time.
	roomStep = 250
	// Listing the connections walks the table of the whole node, so these two keep it rare.
	sweepGap, crowdedGap = 30 * time.Second, time.Second
)

// learn reports whether the answer was news about a listed name. The order is journal, kernel, and then the caller's verdict.
//
// It keeps the question's name although no rule lists it. That names denied flows, and lets an edit which lists the
// name keep its connections. For a Service of the type ExternalName, the name that counts is the next.
func (l *learner) learn(answer dns.Answer, clusterDomain string, now time.Time) (news bool) {
	slices.SortFunc(answer.Addresses, netip.Addr.Compare)
	answer.Addresses = slices.Compact(answer.Addresses)
	expires := now.Add(min(answer.TTL, maxTTL) + grace + slack).Unix()
	for i, name := range answer.Names {
		rules := l.index.listing(name)
		asked := i == 0 || i == 1 && strings.HasSuffix(answer.Names[0], ".svc."+clusterDomain)
		if len(rules) == 0 && !asked {
			continue
		}
		taught := lesson{Name: name, IPv6: answer.IPv6, Expires: expires, Partial: answer.Partial}
		for _, addr := range answer.Addresses {
			if ruleset.Learnable(addr) {
				taught.Addresses = append(taught.Addresses, addr)
			}
		}
		l.table.touch(taught)
		if l.table.isNews(taught) {
			news = news || len(rules) > 0
			taught = l.fitting(taught, rules, now)
			l.table.record(taught)
			l.journalErr = cmp.Or(l.journal.add(taught, l.table), l.journalErr)
		}
		l.admit(taught, rules)
	}
	return news
}

// admit gives the sets those of a lesson's addresses that they may lack.
func (l *learner) admit(taught lesson, rules []*rule) {
	missing := members{}
	var entries []*entry
	for _, addr := range taught.Addresses {
		p := pair{taught.question(), addr}
		if e := l.table.entries[p]; e != nil && !e.inKernel {
			missing.add(rules, p, true)
			entries = append(entries, e)
		}
	}
	if err := l.change(l.kernel.Add, missing); err != nil {
		l.kernelErr = err
		return
	}
	for _, e := range entries {
		e.inKernel = true
	}
}

// change passes over a set that does not exist: an edit has just removed it, or a repair is about to make and fill it.
func (l *learner) change(apply func(map[string][]netip.Addr) error, all members) error {
	if len(all) == 0 {
		return nil
	}
	err := apply(all)
	if !errors.Is(err, syscall.ENOENT) {
		return err
	}
	// A refused transaction can take milliseconds, and a packet waits. The apply's own Fill does what this leaves.
	deadline := time.Now().Add(time.Second)
	for set, addresses := range all {
		err := apply(members{set: addresses})
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		if time.Now().After(deadline) {
			break
		}
	}
	return nil
}

// fitting makes room for a lesson's new addresses, and leaves out those for which there is none.
func (l *learner) fitting(taught lesson, rules []*rule, now time.Time) lesson {
	weight, listed := weight(rules), len(rules) > 0
	isKept := func(addr netip.Addr) bool { return l.table.entries[pair{taught.question(), addr}] != nil }
	need := weight * len(slices.DeleteFunc(slices.Clone(taught.Addresses), isKept))
	for l.load+need > l.granted && l.granted < MaxPairs && (l.room == nil || l.room(l.granted+roomStep)) {
		l.granted += roomStep
	}
	if need > 0 && l.load+need > l.granted && now.Sub(l.crowded[listed]) > crowdedGap {
		l.evict(need, listed, now)
	}
	taught.Addresses = slices.DeleteFunc(taught.Addresses, func(addr netip.Addr) bool {
		if isKept(addr) {
			return false
		}
		if l.load+weight > l.granted {
			if listed {
				l.table.evicted++
			}
			return true
		}
		l.load += weight
		return false
	})
	return taught
}

// evict forgets the oldest pairs that no connection uses. It frees a tenth more than is needed, so that it runs seldom.
// Those that no rule admits go first, and no other goes to make room for one of them.
func (l *learner) evict(need int, forListed bool, now time.Time) {
	inUse, err := l.inUse()
	if err != nil {
		l.kernelErr = err
		l.crowded[forListed] = now
		return
	}
	var unlisted, listed []pair
	for _, p := range l.table.oldestFirst() {
		if admits(l.index.listing(p.name), p) {
			listed = append(listed, p)
		} else {
			unlisted = append(unlisted, p)
		}
	}
	for i, p := range append(unlisted, listed...) {
		if l.load+need <= l.granted-l.granted/10 || i >= len(unlisted) && !forListed {
			break
		}
		if !inUse[p.addr] && l.table.entries[p].seen != l.table.clock {
			l.load -= weight(l.index.listing(p.name))
			l.table.remove(p)
			if i >= len(unlisted) {
				l.table.evicted++
			}
		}
	}
	if l.load+need > l.granted-l.granted/10 {
		l.crowded[forListed] = now
	}
	l.journalErr = l.journal.rewrite(l.table)
	l.kernelErr = l.sync(now)
}

func (l *learner) inUse() (map[netip.Addr]bool, error) {
	used := map[netip.Addr]bool{}
	return used, l.kernel.EachDestination(func(addr netip.Addr) {
		if l.table.references[addr] > 0 {
			used[addr] = true
		}
	})
}

// sweep forgets the pairs that are no longer fresh, once no connection uses them. It reports whether there were any.
func (l *learner) sweep(now time.Time) (bool, error) {
	var expired []pair
	for p := range l.table.entries {
		if !l.table.fresh(p, now) {
			expired = append(expired, p)
		}
	}
	if len(expired) == 0 || now.Sub(l.swept) < sweepGap {
		return false, nil
	}
	l.swept = now
	// The sets first stop admitting new connections, or one could begin unseen between the listing and the removal.
	if err := l.sync(now); err != nil {
		return false, err
	}
	inUse, err := l.inUse()
	if err != nil {
		return false, err
	}
	expired = slices.DeleteFunc(expired, func(p pair) bool { return inUse[p.addr] })
	for _, p := range expired {
		l.table.remove(p)
	}
	return len(expired) > 0, nil
}

// sync makes each set hold exactly what the table gives it.
func (l *learner) sync(now time.Time) error {
	wanted := members{}
	l.load = 0
	for p, e := range l.table.entries {
		rules := l.index.listing(p.name)
		l.load += weight(rules)
		fresh := l.table.fresh(p, now)
		wanted.add(rules, p, fresh)
		e.inKernel = fresh
	}
	missing := members{}
	extra := members{}
	for _, set := range l.index.sets {
		has, err := l.kernel.List(set)
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		if lacking := without(wanted[set], has); len(lacking) > 0 {
			missing[set] = lacking
		}
		if others := without(has, wanted[set]); len(others) > 0 {
			extra[set] = others
		}
	}
	return cmp.Or(l.change(l.kernel.Add, missing), l.change(l.kernel.Delete, extra))
}

// without gives the addresses of one list that the other lacks, once each.
func without(list, other []netip.Addr) (rest []netip.Addr) {
	seen := make(map[netip.Addr]bool, len(other))
	for _, addr := range other {
		seen[addr] = true
	}
	for _, addr := range list {
		if !seen[addr] {
			seen[addr] = true
			rest = append(rest, addr)
		}
	}
	return rest
}
