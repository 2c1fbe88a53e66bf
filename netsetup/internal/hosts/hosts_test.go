package hosts

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/podplumb/podplumb/netsetup/internal/dns"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// memory stands in for the kernel, whose part the tests of netsetup show with packets.
type memory map[string]map[netip.Addr]bool

func (m memory) List(set string) ([]netip.Addr, error) {
	return slices.SortedFunc(maps.Keys(m[set]), netip.Addr.Compare), nil
}

func (m memory) Add(bySet map[string][]netip.Addr) error {
	for set, addresses := range bySet {
		if m[set] == nil {
			m[set] = map[netip.Addr]bool{}
		}
		for _, addr := range addresses {
			m[set][addr] = true
		}
	}
	return nil
}

func (m memory) Delete(bySet map[string][]netip.Addr) error {
	for set, addresses := range bySet {
		for _, addr := range addresses {
			delete(m[set], addr)
		}
	}
	return nil
}

func (memory) EachDestination(func(netip.Addr)) error { return nil }

var (
	wildcard = ruleset.NewHosts([]profile.Host{"*.example.org"}, false)
	freshSet = ruleset.HostSet{Hosts: wildcard, Family: ruleset.IPv4}
	knownSet = ruleset.HostSet{Hosts: wildcard, Family: ruleset.IPv4, Known: true}
)

// started is a learner that carries on from the journal in dir, with empty sets.
func started(t testing.TB, dir string, now time.Time) *learner {
	t.Helper()
	known, err := load(dir)
	if err != nil {
		t.Fatal(err)
	}
	l := &learner{table: known, journal: journal{path: journalIn(dir)}, index: newIndex([]ruleset.HostSet{freshSet, knownSet}), kernel: memory{}, crowded: map[bool]time.Time{}}
	t.Cleanup(l.journal.close)
	if err := l.journal.rewrite(known); err != nil || l.sync(now) != nil {
		t.Fatal(err)
	}
	return l
}

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}) }

// The model: an address is open while its name's newest answer has it, or until its TTL and the grace have run out.
func TestTheSetsFollowRandomAnswersThroughRestarts(t *testing.T) {
	for seed := range uint64(40) {
		random, dir, now := rand.New(rand.NewPCG(seed, 0)), t.TempDir(), time.Unix(1e9, 0)
		l := started(t, dir, now)
		newest, expires := map[string][]netip.Addr{}, map[netip.Addr]time.Time{}
		for step := range 100 {
			now = now.Add(time.Duration(random.IntN(300)) * time.Second)
			answer := dns.Answer{Names: []string{fmt.Sprint(random.IntN(3), ".example.org")}, TTL: time.Duration(random.IntN(100)) * time.Second}
			for range random.IntN(3) {
				addr := address(random.IntN(12))
				answer.Addresses = append(answer.Addresses, addr)
				expires[addr] = later(expires[addr], now.Add(answer.TTL+grace))
			}
			newest[answer.Names[0]] = slices.Clone(answer.Addresses)
			l.learn(answer, "", now)
			if random.IntN(10) == 0 {
				l = started(t, dir, now)
			}
			mayLinger := random.IntN(2) == 0
			if !mayLinger {
				_, _ = l.sweep(now) // memory does not fail
				_ = l.sync(now)
			}
			open, _ := l.kernel.List(freshSet.Name())
			for addr, until := range expires {
				current := slices.Contains(slices.Concat(slices.Collect(maps.Values(newest))...), addr)
				if is := slices.Contains(open, addr); !is && (current || now.Before(until)) || is && !mayLinger && !current && now.After(until.Add(slack)) {
					t.Fatalf("seed %d, step %d: %s is open: %t, in the newest answer: %t, and expires in %s", seed, step, addr, is, current, until.Sub(now))
				}
			}
		}
	}
}

func TestTheTableAndItsJournalStayBounded(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	l := started(t, dir, now)
	for i := range 3 * MaxPairs {
		l.learn(dns.Answer{Names: []string{"many.example.org"}, Addresses: []netip.Addr{address(i)}}, "", now)
	}
	open, _ := l.kernel.List(knownSet.Name())
	journal, err := os.Stat(journalIn(dir))
	if err != nil || len(open) > MaxPairs || len(open)+int(l.table.evicted) != 3*MaxPairs || open[len(open)-1] != address(3*MaxPairs-1) || journal.Size() > 3<<20 {
		t.Errorf("%d addresses are open, %d were evicted, and the journal is %+v, %v", len(open), l.table.evicted, journal, err)
	}
}

// Version 1 of the format, with a last line that its writer did not finish.
const storedJournal = `{"version":1,"evicted":3}
{"name":"a.example.org","addresses":["198.18.0.1"],"expires":1,"superseded":true}
{"name":"a.example.org","addresses":["198.18.0.2"],"expires":1,"partial":true}
{"name":"b.example.org","ipv6":true,"addresses":["2001:db8::1","2001:db8::2"],"expires":1}
{"name":"c.example.org","addresses":["198.18.0`

func withJournal(t testing.TB, text string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := os.WriteFile(journalIn(dir), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAStoredJournalOpens(t *testing.T) {
	report, err := Report(withJournal(t, storedJournal), []ruleset.HostSet{freshSet})
	if got := fmt.Sprint(report.Learned, report.Evicted); err != nil || got != "[{b.example.org [2001:db8::1 2001:db8::2] []} {a.example.org [198.18.0.2] [198.18.0.1]}] 3" {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := Report(withJournal(t, `{"version":2}`), nil); err == nil || !strings.Contains(err.Error(), "format version 1") {
		t.Errorf("a later version: %v", err)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(storedJournal)
	f.Fuzz(func(t *testing.T, text string) {
		dir := withJournal(t, text)
		before, err := load(dir)
		if err != nil {
			return
		}
		started(t, dir, time.Now())
		if after, err := load(dir); err != nil || len(after.entries) != len(before.entries) {
			t.Errorf("%d pairs were written, and reading gave %+v, %v", len(before.entries), after, err)
		}
	})
}

func TestTheWatchdogTellsAHungReaderFromAnIdleOrABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w watchdog // whose clock is synctest's
		stuck := make(chan struct{}, 1)
		go w.run(nil, watchdogTick, func() { stuck <- struct{}{} })
		<-time.After(time.Hour)
		for range 100 {
			w.step()
			<-time.After(2 * watchdogTick)
			w.step()
		}
		if len(stuck) > 0 {
			t.Fatal("it took a slow reader for a hung one")
		}
		w.step()
		<-time.After((watchdogTicks + 2) * watchdogTick)
		if len(stuck) == 0 {
			t.Error("it did not see the hung reader")
		}
	})
}

func TestUnlistedNamesPushNoListedAddressOut(t *testing.T) {
	now := time.Now()
	l := started(t, t.TempDir(), now)
	l.learn(dns.Answer{Names: []string{"once.example.org"}, Addresses: []netip.Addr{address(0)}}, "", now)
	for i := range 2 * MaxPairs {
		l.learn(dns.Answer{Names: []string{"unlisted.test"}, Addresses: []netip.Addr{address(i + 2)}}, "", now)
	}
	l.learn(dns.Answer{Names: []string{"later.example.org"}, Addresses: []netip.Addr{address(1)}}, "", now)
	if open, _ := l.kernel.List(freshSet.Name()); !slices.Equal(open, []netip.Addr{address(0), address(1)}) || len(l.table.entries) > MaxPairs {
		t.Errorf("of %d pairs, these are open: %v", len(l.table.entries), open)
	}
}
