//go:build kernel

package conformance

import (
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// table is some profiles, and what becomes of packets under them.
type table struct {
	name  string
	specs []string
	facts func(*facts.Facts)
	// literal keeps the specs' IPv4 addresses from standing for their twins too.
	literal bool
	rows    string
}

func (c table) rules(t *testing.T) *ruleset.Ruleset {
	known := podFacts()
	if c.facts != nil {
		c.facts(&known)
	}
	if c.literal {
		return compiled(t, known, parse(t, c.specs[0]))
	}
	return compiled(t, known, twinned(t, c.specs...)...)
}

// within gives the rig as a subtest must use it.
func (r *rig) within(t *testing.T) *rig {
	inner := *r
	inner.t = t
	return &inner
}

// Each table replaces the one before it, so these are tests of updates too.
func TestPackets(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		r.pod.Run("ip", "link", "set", "eth1", "mtu", "1300")
		for _, c := range tables {
			t.Run(c.name, func(t *testing.T) {
				r, rules := r.within(t), c.rules(t)
				r.apply(rules)
				r.expect(c.rows)
				r.expectNoDrift(rules)
			})
		}
	})
}

func TestTheEvaluatorAgreesWithTheTables(t *testing.T) {
	for _, c := range tables {
		for _, w := range parseRows(c.rows) {
			if j := walk(c.rules(t), firstPacket(w.sender, w.probe)); !w.agreesWithEvaluator(j) {
				t.Errorf("%s: %s\n got %s, as %s > %s", c.name, w.text, j.Verdict, j.Packet.From, j.Packet.To)
			}
		}
	}
}

// Were it otherwise, a row could pass because the network is broken.
func TestWithoutRulesEveryPacketOfTheTablesIsAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t, backends[0])
	for _, c := range tables {
		for _, w := range parseRows(c.rows) {
			if got := r.hosts[w.sender].Probe(w.probe); got.Outcome != "answered" {
				t.Errorf("%s: %s\n got %v", c.name, w.text, got)
			}
		}
	}
}
