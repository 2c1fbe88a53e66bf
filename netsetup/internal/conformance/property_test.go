//go:build kernel

package conformance

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func TestRandomProfilesDoWhatTheEvaluatorSays(t *testing.T) {
	onEachBackend(t, func(t *testing.T, r *rig) {
		var serial uint16
		seen := map[testnet.Outcome]int{}
		rapid.Check(t, func(t *rapid.T) {
			d := roll(t, "seed")
			var (
				texts []string
				specs []*profile.Spec
			)
			for range oneOf(d, 1, 1, 2) {
				texts = append(texts, d.spec(isValid))
				specs = append(specs, parse(t, texts[len(texts)-1]))
			}
			rules, text := compiled(t, podFacts(), specs...), strings.Join(texts, "\n---\n")
			if _, err := r.firewall.Apply(t.Context(), rules); err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			if drift := r.compare(rules).Drift; len(drift) > 0 {
				t.Fatalf("drift right after an apply: %q\n%s", drift, text)
			}
			r.pod.ForgetFlows()
			for i := range 80 {
				serial++
				sender, probe := d.probe(serial, i == 0)
				got := r.hosts[sender].Probe(probe)
				seen[got.Outcome]++
				if want := predict(rules, firstPacket(sender, probe), text); !want.allows(got) {
					t.Fatalf("%s sends %+v\n got %v\nwant %+v\n%s", sender, probe, got, want, text)
				}
			}
		})
		for _, outcome := range []testnet.Outcome{testnet.Answered, testnet.Refused, testnet.Dropped} {
			if seen[outcome] < int(serial)/20 {
				t.Errorf("the outcomes are %v, which tests little", seen)
			}
		}
	})
}

// probe gives each a source port of its own, so that conntrack sees a new flow;
// for that, a portless one must be the first.
// The dmz never sends, since inbound DNAT leads there.
func (d dice) probe(serial uint16, portless bool) (string, testnet.Probe) {
	family, sender := oneOf(d, families...), oneOf(d, "pod", "pod", "wan", "lan")
	receiver := oneOf(d, slices.DeleteFunc([]string{"pod", "pod", "wan", "wan", "lan", "dmz"}, func(host string) bool { return host == sender })...)
	from, to := address(family, oneOf(d, someHosts[sender]...)), address(family, oneOf(d, someHosts[receiver]...))
	probe := testnet.Probe{Proto: oneOf(d, testnet.TCP, testnet.TCP, testnet.UDP, testnet.UDP, testnet.UDP, testnet.ICMP), From: from.String(), To: to.String()}
	if portless {
		probe.Proto = esp
	}
	if probe.Proto == testnet.TCP || probe.Proto == testnet.UDP {
		probe.From = netip.AddrPortFrom(from, oneOf[uint16](d, 10000, 20000)+serial%10000).String()
		probe.To = netip.AddrPortFrom(to, oneOf(d, somePorts...)).String()
	}
	if sender == "pod" {
		probe.UID, probe.GID, probe.Mark = oneOf(d, someIDs...), oneOf(d, someIDs...), oneOf(d, someMarks...)
	}
	return sender, probe
}

type prediction struct {
	outcomes []testnet.Outcome
	// arrives is false if the question must reach no server, and nil if it need not.
	arrives     *bool
	from, to    netip.AddrPort
	intercepted bool
}

// predict follows the first packet. Where the way back has rules too, or a TCP
// connection's later packets meet other ones, it allows for more than one outcome.
func predict(rules *ruleset.Ruleset, first ruleset.Packet, text string) prediction {
	// A reply that is tracked apart from its question meets the rules, as a judged one does.
	apart := strings.Contains(text, "conntrack")
	judged := apart || strings.Contains(text, "judge")
	j := walk(rules, first)
	switch {
	case j.Verdict == ruleset.Drop:
		return prediction{outcomes: []testnet.Outcome{testnet.Dropped}, arrives: new(false)}
	case j.Verdict == ruleset.Reject && (apart || judged && first.In != ""):
		return prediction{outcomes: []testnet.Outcome{testnet.Refused, testnet.Dropped}, arrives: new(false)}
	case j.Verdict == ruleset.Reject:
		return prediction{outcomes: []testnet.Outcome{testnet.Refused}, arrives: new(false)}
	}
	p := prediction{outcomes: []testnet.Outcome{testnet.Answered}, arrives: new(true), from: j.Packet.From, to: j.Packet.To}
	later := first
	later.State, later.SYN = profile.StateEstablished, false
	later.Socket = j.Packet.Socket
	p.intercepted = j.Packet.Socket
	next := walk(rules, later)
	if judged || first.SYN && (next.Verdict != ruleset.Pass || next.Packet.Proxy != j.Packet.Proxy || strings.Contains(text, "save")) {
		if p.outcomes = append(p.outcomes, testnet.Refused, testnet.Dropped); first.SYN {
			p.arrives = nil
		}
	}
	return p
}

func (p prediction) allows(got testnet.Result) bool {
	arrived := got.Host != ""
	return slices.Contains(p.outcomes, got.Outcome) && (p.arrives == nil || *p.arrives == arrived) && (!arrived || (got.From == p.from && got.To == p.to && got.Intercepted == p.intercepted))
}
