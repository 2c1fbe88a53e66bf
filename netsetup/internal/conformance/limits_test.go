//go:build kernel

package conformance

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// spread gives addresses in the wan's range, in both families. They are all
// even, so that no two merge and each one's successor is not among them.
func spread(count int) []netip.Addr {
	var addrs []netip.Addr
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(1 << 19)[:count] {
		addrs = append(addrs, in(families[i%2], netip.AddrFrom4([4]byte{10, 80 + byte(n>>15), byte(n >> 7), byte(n << 1)})))
	}
	return addrs
}

// allowList has so many rules: first those that each reject a port, and then one that accepts the addresses.
func allowList(t *testing.T, addrs []netip.Addr, rules int) *ruleset.Ruleset {
	filter := &profile.Filter{Default: profile.Drop}
	for i := range uint16(rules - 1) {
		port := 8080 - uint16(rules-2) + i
		filter.Rules = append(filter.Rules, profile.FilterRule{Name: profile.RuleName(fmt.Sprint("port-", port)), Action: profile.Reject, Match: profile.Match{
			Conditions: profile.Conditions{Proto: []profile.Protocol{profile.UDP}, Ports: []profile.PortRange{{From: port, To: port}}},
		}})
	}
	last := profile.FilterRule{Action: profile.Accept}
	for _, addr := range addrs {
		last.To = append(last.To, profile.Address{Prefix: netip.PrefixFrom(addr, addr.BitLen())})
	}
	filter.Rules = append(filter.Rules, last)
	return compiled(t, podFacts(), &profile.Spec{Filter: profile.Filters{Egress: filter}})
}

func rowsFor(addrs []netip.Addr) string {
	var rows strings.Builder
	for _, addr := range addrs {
		only := ruleset.FamilyOf(addr)
		fmt.Fprintf(&rows, "pod udp %s only=%d -> answered\n", netip.AddrPortFrom(addr, 53), only)
		fmt.Fprintf(&rows, "pod udp %s only=%d -> refused\n", netip.AddrPortFrom(addr, 8080), only)
		fmt.Fprintf(&rows, "pod udp %s only=%d -> dropped\n", netip.AddrPortFrom(addr.Next(), 53), only)
	}
	return rows.String()
}

var listedWord = regexp.MustCompile(`[ \t](?:10\.|fd00:)[0-9a-f.:/]+`)

// expectListed reads every address back with the backend's own tool.
func (r *rig) expectListed(addrs []netip.Addr) {
	r.t.Helper()
	listed := map[netip.Addr]bool{}
	for _, word := range listedWord.FindAllString(r.listing(), -1) {
		if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimSuffix(word[1:], "/32"), "/128")); err == nil {
			listed[addr] = true
		}
	}
	if len(listed) != len(addrs) || slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !listed[a] }) {
		r.t.Errorf("%d addresses are listed, which are not the %d that were applied", len(listed), len(addrs))
	}
}

func TestTheLimitsApplyAtOnceAndEveryAddressReadsBack(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		addrs := spread(profile.MaxAddresses)
		rules := allowList(t, addrs, profile.MaxRules)
		r.apply(allowList(t, addrs[:2], 2))
		r.during(rowsFor(addrs[:2]), r.applyInTurn(1, rules))
		r.expect(rowsFor(addrs[len(addrs)-100:]))
		r.expectListed(addrs)
		if report := r.compare(rules); len(report.Drift) > 0 || len(named(report.Counters)) != profile.MaxRules-1 {
			t.Errorf("%d counters, and the drift %q", len(named(report.Counters)), report.Drift)
		}
	})
}

// In a user namespace no socket buffer can be forced, so a long list takes many
// transactions. The test runs itself again inside one.
func TestALongListAppliesAtOnceInAUserNamespace(t *testing.T) {
	const inside = "PODPLUMB_TEST_USERNS"
	if os.Getenv(inside) == "" {
		t.Parallel()
		ids := []syscall.SysProcIDMap{{Size: 65536}}
		// The VM is slow, but its kernel has the small limit that nftables is to cope with.
		which := map[bool]string{true: "nftables", false: "."}[inVM()]
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=5m", "-test.run", "^"+t.Name()+"$/"+which)
		cmd.Env = append(os.Environ(), inside+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, UidMappings: ids, GidMappings: ids}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	onEachBackend(t, func(t *testing.T, r *rig) {
		// By default a transaction holds about 1,300 such rules of ours, and 600 of iptables-nft.
		addrs, count := spread(1500), map[bool]int{true: profile.MaxRules, false: 400}[r.mode == profile.ModeNFTables]
		rules := allowList(t, addrs, count)
		r.apply(allowList(t, addrs[:2], 2))
		r.during(rowsFor(addrs[:2]), r.applyInTurn(1, rules))
		r.expectListed(addrs)

		// Nor can the damaged list be rewritten in one transaction.
		list := regexp.MustCompile(`(PODPLUMB-)?list-\w+`).FindString(r.listing())
		r.tamper(map[bool]string{true: "add rule inet podplumb " + list + " counter", false: "-A " + list}[r.mode == profile.ModeNFTables])
		r.during(rowsFor(addrs[:2]), r.applyInTurn(1, rules))
		r.expectNoDrift(rules)
	})
}
