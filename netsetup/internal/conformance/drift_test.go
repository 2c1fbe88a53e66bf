//go:build kernel

package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// scattered gives so many addresses of the wan, none next to another.
func scattered(count int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf("10.65.%d.%d", 2*i/256, 2*i%256)
	}
	return "[" + strings.Join(list, ", ") + "]"
}

var (
	guarded = `{filter: {egress: {default: drop, rules: [
		{name: one, action: reject, ports: [81]},
		{name: two, action: accept, to: [10.64.0.1]},
		{name: many, action: accept, to: ` + scattered(40) + `}]}},
		snat: [{name: hide, action: masquerade, from: [10.8.0.0/24]}]}`
	guardedRows = `pod udp 10.64.0.1:81 -> refused
		pod udp 10.64.0.1:80 -> answered
		pod udp 10.65.0.6:80 -> answered
		pod udp 10.65.0.7:80 -> dropped
		lan udp 10.64.0.1:80 -> answered from=10.1.0.2`
)

// tampering is a way to damage the rules, as commands of nft and of iptables for IPv4.
type tampering struct{ name, nft, iptables, says string }

// In the commands, LIST is the chain of the user's filter and ONE the handle of
// its first rule. MANY is the set, or the chain, that holds 10.65.0.6.
var tamperings = []tampering{
	{"a deleted rule", "delete rule inet podplumb LIST handle ONE", "-D LIST 4", "has another rule in place"},
	{"a changed rule", "replace rule inet podplumb LIST handle ONE tcp dport 82 counter reject with tcp reset comment \"a filter.egress.rules[0] (one)\"",
		"-R LIST 4 -p tcp --dport 82 -j REJECT", "has another rule in place"},
	{"a rule ahead of ours", "insert rule inet podplumb filter-egress ip daddr { 10.65.0.7, 10.65.0.9 } accept", "-I PODPLUMB-EGRESS -j ACCEPT", "has another rule in place 1"},
	{"a rule after ours", "add rule inet podplumb snat-outbound log", "-t nat -A PODPLUMB-SNAT -j LOG", "that it should not"},
	{"reordered rules", "delete rule inet podplumb LIST handle ONE; add rule inet podplumb LIST tcp dport 81 counter reject with tcp reset comment \"a filter.egress.rules[0] (one)\"",
		"-D LIST 4\n-A LIST -p tcp --dport 81 -j REJECT --reject-with tcp-reset", "has another rule in place"},
	{"a removed address", "delete element inet podplumb MANY { 10.65.0.6 }", "-D MANY -d 10.65.0.6 -g FLIP", "MANY"},
	{"an added address", "add element inet podplumb MANY { 10.66.0.7 }", "-A MANY -d 10.65.0.7 -g FLIP", "MANY"},
	{"flushed chains", "flush table inet podplumb", "-F", "lacks"},
	{"a flushed ruleset", "flush ruleset", "-F\n-X\n-t nat -F\n-t nat -X", "missing"},
	{"a stray chain", "add chain inet podplumb stray { type filter hook output priority 5; policy drop; }", "-N PODPLUMB-stray\n-A OUTPUT -j PODPLUMB-stray", "should not"},
	{"a lost hook", "flush chain inet podplumb filter-egress; delete chain inet podplumb filter-egress", "-D OUTPUT -j PODPLUMB-EGRESS", "EGRESS|egress"},
	{name: "a dormant table", nft: "add table inet podplumb { flags dormant; }", says: "dormant"},
	{name: "a changed policy", nft: "add chain inet podplumb filter-egress { policy drop; }", says: "policy drop"},
	{name: "a moved hook", says: "wrong kind",
		nft: "delete chain inet podplumb snat-outbound; add chain inet podplumb snat-outbound { type filter hook input priority 0; }"},
	{name: "a jump that is no longer first", iptables: "-I OUTPUT -p udp -j ACCEPT", says: "in place 2, not 1"},
	{name: "a doubled jump", iptables: "-A OUTPUT -j PODPLUMB-EGRESS", says: "which it should not"},
}

// placeholders finds the chains' and sets' names in the backend's own listing.
func (r *rig) placeholders() *strings.Replacer {
	r.t.Helper()
	listing := r.listing()
	patterns := map[string]string{
		"LIST": `-A (PODPLUMB-list\S+) .*\(one\)`, "MANY": `-A (\S+) -d 10.65.0.6/32`, "FLIP": `-d 10.65.0.6/32 -g (\S+)`,
	}
	if r.mode == profile.ModeNFTables {
		listing = r.pod.Run("nft", "--handle", "list", "ruleset")
		patterns = map[string]string{"LIST": `chain (\S+) {[^}]*\(one\)`, "ONE": `\(one\)" # handle (\d+)`, "MANY": `set (\S+) {[^}]*10.65.0.6`}
	}
	var pairs []string
	for name, pattern := range patterns {
		found := regexp.MustCompile(pattern).FindStringSubmatch(listing)
		if found == nil {
			r.t.Fatalf("no %s in\n%s", name, listing)
		}
		pairs = append(pairs, name, found[1])
	}
	return strings.NewReplacer(pairs...)
}

func (r *rig) tamper(commands string) {
	r.t.Helper()
	if r.mode == profile.ModeNFTables {
		r.pod.Pipe(commands, "nft", "-f", "-")
		return
	}
	for command := range strings.Lines(commands) {
		r.pod.Run("env", append([]string{"XTABLES_LOCKFILE=" + r.stateDir + "/xtables.lock", r.programs("")[0]}, strings.Fields(command)...)...)
	}
}

func TestEachKindOfDriftIsFoundAndRepaired(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		rules := r.rules(guarded)
		r.apply(rules)
		for _, c := range tamperings {
			commands := map[bool]string{true: c.nft, false: c.iptables}[r.mode == profile.ModeNFTables]
			if commands == "" {
				continue
			}
			t.Run(c.name, func(t *testing.T) {
				r := r.within(t)
				names := r.placeholders()
				r.tamper(names.Replace(commands))
				drift := r.compare(rules).Drift
				if !regexp.MustCompile(names.Replace(c.says)).MatchString(strings.Join(drift, "\n")) {
					t.Errorf("the drift is %q, want %q in it", drift, c.says)
				}
				// That Apply finds the same shows that Compare repaired nothing.
				if applied := r.apply(rules); !applied.Changed || !slices.Equal(applied.Drift, drift) {
					t.Errorf("the repair says %+v, after %q", applied, drift)
				}
				r.expectNoDrift(rules)
				r.expect(guardedRows)
			})
		}
	})
}

func TestApplyingAgainWritesNothingAndKeepsTheCounters(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		r.apply(r.rules(guarded))
		r.expect(guardedRows)
		before := r.listing()
		r.firewall = r.open(r.mode)
		if applied := r.apply(r.rules(guarded)); applied.Changed || applied.StaleFlows > 0 || r.listing() != before {
			t.Errorf("the second apply says %+v, and left\n%s\nof\n%s", applied, r.listing(), before)
		}
		var got []string
		for _, c := range named(r.compare(r.rules(guarded)).Counters) {
			got = append(got, fmt.Sprint(c.Rule.Name, " ", c.Packets, " ", c.Bytes))
		}
		// Each row is a datagram of 40 bytes in IPv4 and one of 60 in IPv6.
		if want := []string{"one 2 100", "two 2 100", "many 2 100", "hide 2 100"}; !slices.Equal(got, want) {
			t.Errorf("the counters are %q, want %q", got, want)
		}
	})
}

func TestOtherOwnersRulesStillRunAndStay(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		r.iptables("-N THEIRS")
		r.iptables("-A THEIRS -p udp --dport 53 -m comment --comment PODPLUMB-EGRESS -j REJECT")
		r.iptables("-A OUTPUT -j THEIRS")
		r.iptables("-P FORWARD DROP")
		r.iptables("-t nat -A OUTPUT -p udp --dport 80 -j REDIRECT --to-ports 81")
		before := r.listing()
		r.apply(r.rules(`{filter: {egress: {default: drop, rules: [{action: accept, to: ` + scattered(40) + `}]}, forward: {rules: [{action: accept}]}},
			dnat: {outbound: [{action: skip, ports: [80]}, {action: dnat, target: 10.65.0.2}]}}`))
		r.expect(`pod udp 10.64.0.1:53 -> refused
			pod udp 10.65.0.4:80  -> answered at=pod to=127.0.0.1:81
			pod udp 10.64.0.1:443 -> answered to=10.65.0.2
			lan udp 10.64.0.1:443 -> dropped`)
		r.check(firewall.Remove(t.Context(), r.options("")))
		if after := r.listing(); after != before {
			t.Errorf("the rules were\n%s\nand are now\n%s", before, after)
		}
		r.expect(`pod udp 10.64.0.1:443 -> answered to=10.64.0.1
			lan udp 10.64.0.1:443 -> dropped`)
	})
}

func TestWatchWakesForOthersWritesOnly(t *testing.T) {
	t.Parallel()
	for _, mode := range backends[:2] {
		r := newRig(t, mode)
		wake, err := r.firewall.Watch(t.Context())
		r.check(err)
		woken := func() bool { return len(wake) > 0 }
		// A signal cannot be awaited in vain, but each Apply gives the one before it ample time.
		for _, spec := range []string{guarded, dropAll, guarded, guarded} {
			r.apply(r.rules(spec))
		}
		if r.expect(guardedRows); woken() {
			t.Fatalf("%s: our own writes woke it", mode)
		}
		// So many events overflow the socket, and it must still work afterwards.
		flood := "table inet theirs {\nchain c {\n" + strings.Repeat("counter\n", 5000) + "}\n}"
		for _, script := range []string{flood, "flush ruleset"} {
			r.pod.Pipe(script, "nft", "-f", "-")
			testnet.Eventually(t, "the watch signals", woken)
			r.apply(r.rules(guarded))
			r.expect(guardedRows)
			<-wake
		}
	}
}
