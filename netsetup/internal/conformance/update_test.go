//go:build kernel

package conformance

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// during runs change, and meanwhile sends the table's packets again and again.
func (r *rig) during(table string, change func() error) {
	r.t.Helper()
	done := make(chan error)
	go func() { done <- change() }()
	for {
		select {
		case err := <-done:
			r.check(err)
			return
		default:
			r.expect(table)
		}
	}
}

func (r *rig) applyInTurn(times int, versions ...*ruleset.Ruleset) func() error {
	return func() (err error) {
		for i := 0; i < times && err == nil; i++ {
			_, err = r.firewall.Apply(r.t.Context(), versions[i%len(versions)])
		}
		return err
	}
}

func TestDuringAnUpdateNoPacketGetsAThirdOutcome(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, r *rig) {
		one := r.rules(`filter: {egress: {default: reject, rules: [{action: drop, ports: [81]}, {action: accept, to: ` + scattered(100) + `}]}}`)
		other := r.rules(`filter: {egress: {rules: [{action: drop, ports: [81, 443]}]}}`, `filter: {egress: {rules: [{action: reject, not: {to: `+scattered(120)+`}}]}}`)
		r.apply(one)
		r.during(`pod udp 10.65.0.6:80 -> answered
			pod udp 10.65.0.6:81 -> dropped
			pod udp 10.65.0.7:80 -> refused`, r.applyInTurn(6, other, one))
	})
}

func TestAChangeOfModeLeavesNoGapAndNothingBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, backends[0])
	rules := r.rules(guarded)
	r.apply(rules)
	for _, i := range []int{1, 2, 0, 2, 1, 0} {
		old := *r
		r.mode, r.firewall = backends[i], r.open(backends[i])
		r.during(guardedRows, r.applyInTurn(1, rules))
		r.expectNoDrift(rules)
		ours := map[bool]string{true: "inet podplumb", false: "PODPLUMB"}[old.mode == profile.ModeNFTables]
		if left := old.listing(); strings.Contains(left, ours) {
			t.Errorf("from %s to %s, this is left:\n%s", old.mode, r.mode, left)
		}
	}
}

func TestAFailedApplyLeavesTheEarlierRulesInForce(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		// No profile compiles to this. The kernel takes a redirect among the SNAT rules
		// until a hook leads there, and by then iptables has changed IPv4 and the filter of IPv6.
		broken := r.rules(`{filter: {egress: {rules: [{action: reject, to: ` + scattered(50) + `}]}}, snat: [{action: masquerade}]}`)
		snat := broken.Section(ruleset.SNAT).Lists
		snat[0] = append(snat[0], ruleset.Rule{
			Family: ruleset.IPv6, Action: ruleset.Action{Verb: ruleset.Redirect, Port: 1},
			Tests: []ruleset.Test{{Field: ruleset.Proto, Protocols: []profile.Protocol{profile.TCP}}},
		})
		for _, earlier := range []*ruleset.Ruleset{{}, r.rules(guarded)} {
			r.apply(earlier)
			before := r.listing()
			if _, err := r.firewall.Apply(t.Context(), broken); err == nil {
				t.Fatal("the kernel took it")
			}
			if after := r.listing(); after != before {
				t.Errorf("the rules were\n%s\nand are now\n%s", before, after)
			}
		}
		r.expect(guardedRows)
	})
}

func TestAHeldLockIsAwaitedWithALimit(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"xtables.lock", "firewall.lock"} {
		r := newRig(t, profile.ModeIPTablesLegacy)
		lock, err := os.Create(filepath.Join(r.stateDir, name))
		r.check(err)
		r.check(unix.Flock(int(lock.Fd()), unix.LOCK_EX))

		patient := make(chan error, 1)
		options := r.options(r.mode)
		options.LockWait = time.Second
		if err := applyOnce(t.Context(), options, r.rules(guarded)); err == nil || !strings.Contains(err.Error(), "held the lock "+lock.Name()) {
			t.Errorf("with %s held: %v", name, err)
		}
		r.expect("pod udp 10.64.0.1:81 -> answered")

		options.LockWait = time.Minute
		go func() { patient <- applyOnce(t.Context(), options, r.rules(guarded)) }()
		r.expect("pod udp 10.64.0.1:81 -> answered")
		r.check(unix.Flock(int(lock.Fd()), unix.LOCK_UN))
		r.check(<-patient)
		r.expect(guardedRows)
		r.check(lock.Close())
	}
}

func applyOnce(ctx context.Context, options firewall.Options, rules *ruleset.Ruleset) error {
	f, err := firewall.Open(ctx, options)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.Apply(ctx, rules)
	return err
}

func TestAppliesAtTheSameTimeLeaveTheRulesOnce(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		rules, done, options := r.rules(guarded), make(chan error), r.options(r.mode)
		options.LockWait = time.Minute
		for range 3 {
			go func() { done <- applyOnce(t.Context(), options, rules) }()
		}
		for range 3 {
			r.check(<-done)
		}
		r.expectNoDrift(rules)
		r.expect(guardedRows)
	})
}

func TestAKernelWithoutIPv6GetsIPv4Alone(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		known := podFacts()
		known.IPv6 = false
		r.apply(compiled(t, known, twinned(t, guarded)...))
		r.expect("pod udp 10.64.0.1:81 only=4 -> refused")
		if listing := r.listing(); slices.ContainsFunc([]string{"fd00", "icmpv6", "ipv6"}, func(s string) bool { return strings.Contains(listing, s) }) {
			t.Errorf("there are rules for IPv6:\n%s", listing)
		}
	})
}

func TestRenderedTextLoadsToTheSameEffect(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		r.pod.Run("ip", "link", "set", "eth1", "mtu", "1300")
		for _, c := range tables {
			t.Run(c.name, func(t *testing.T) {
				r, rules := r.within(t), c.rules(t)
				text := firewall.Render(rules, r.mode)
				if r.mode == profile.ModeNFTables {
					r.pod.Pipe(text, "nft", "-f", "-")
				} else {
					for _, program := range r.programs("-restore") {
						// A table that the text leaves out must not keep the last one's rules.
						r.pod.Pipe("*raw\nCOMMIT\n*filter\nCOMMIT\n*mangle\nCOMMIT\n*nat\nCOMMIT\n"+text, "env", "XTABLES_LOCKFILE="+r.stateDir+"/xtables.lock", program)
					}
				}
				r.expect(c.rows)
			})
		}
	})
}
