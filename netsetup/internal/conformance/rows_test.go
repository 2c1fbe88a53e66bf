//go:build kernel

package conformance

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// A row of a table reads "SENDER PROTOCOL TO [KEY=VALUE…] -> OUTCOME [KEY=VALUE…]".
//
// Before the arrow, the keys are from, uid, gid, mark, transparent, wait in seconds, and only=4 or 6 for one family.
// After it they say what the server saw: at, from, to, original, by=proxy for the transparent socket, and mss or mtu.
// The outcome "unanswered" is a question that got through, and whose answer did not.
type row struct {
	text, sender, outcome string
	family                ruleset.Family
	probe                 testnet.Probe
	saw                   map[string]string
}

var protocols = map[string]testnet.Proto{"tcp": testnet.TCP, "udp": testnet.UDP, "ping": testnet.ICMP, "esp": esp}

// parseRows gives each line's row in each family.
func parseRows(table string) (rows []row) {
	for line := range strings.Lines(strings.TrimSpace(table)) {
		question, outcome, _ := strings.Cut(line, "->")
		words, expected := strings.Fields(question), strings.Fields(outcome)
		given := keyValues(words[3:])
		for _, family := range families {
			if only := given["only"]; only != "" && only != fmt.Sprint(family) {
				continue
			}
			rows = append(rows, row{
				text:   fmt.Sprintf("IPv%d: %s", family, strings.Join(strings.Fields(line), " ")),
				sender: words[0], outcome: expected[0], family: family, saw: keyValues(expected[1:]),
				probe: testnet.Probe{
					Proto: protocols[words[1]], To: translate(family, words[2]), From: translate(family, given["from"]),
					UID: number(given["uid"]), GID: number(given["gid"]), Mark: number(given["mark"]),
					Transparent: given["transparent"] != "",
					Wait:        time.Duration(number(given["wait"])) * time.Second,
				},
			})
		}
	}
	return rows
}

func keyValues(words []string) map[string]string {
	values := map[string]string{}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		values[key] = value
	}
	return values
}

func number(text string) uint32 {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 0, 32)
	if err != nil {
		panic(err)
	}
	return uint32(n)
}

func translate(family ruleset.Family, text string) string {
	if text == "" {
		return ""
	}
	e := endpoint(text)
	return netip.AddrPortFrom(in(family, e.Addr()), e.Port()).String()
}

func endpoint(text string) netip.AddrPort {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(addr, 0)
	}
	return netip.MustParseAddrPort(text)
}

// sawAs compares an endpoint with what the row says of it, if anything. Port 0 is any.
func (w row) sawAs(key string, got netip.AddrPort) bool {
	if w.saw[key] == "" {
		return true
	}
	want := endpoint(translate(w.family, w.saw[key]))
	return want.Addr() == got.Addr() && (want.Port() == 0 || want.Port() == got.Port())
}

func (w row) agrees(got testnet.Result) bool {
	mss := int(number(w.saw["mss"]))
	if mtu := int(number(w.saw["mtu"])); mtu != 0 {
		mss = mtu - map[ruleset.Family]int{ruleset.IPv4: 40, ruleset.IPv6: 60}[w.family]
	}
	outcome := string(got.Outcome)
	if got.Outcome == testnet.Dropped && (got.Host != "" || (w.probe.Proto == testnet.TCP && w.outcome == "unanswered")) {
		outcome = "unanswered"
	}
	return outcome == w.outcome && (got.Host == "") == (w.outcome != "answered" && (w.outcome != "unanswered" || w.probe.Proto == testnet.TCP)) &&
		got.Intercepted == (w.saw["by"] == "proxy") && got.Host == cmp.Or(w.saw["at"], got.Host) && got.MSS == cmp.Or(mss, got.MSS) &&
		w.sawAs("from", got.From) && w.sawAs("to", got.To) && w.sawAs("original", got.Original)
}

// expect sends each row's packets.
func (r *rig) expect(table string) {
	r.t.Helper()
	for _, w := range parseRows(table) {
		if w.probe.Proto == esp { // conntrack cannot tell one such flow from the next
			r.pod.ForgetFlows()
		}
		if got := r.hosts[w.sender].Probe(w.probe); !w.agrees(got) {
			r.t.Errorf("%s\n got %v, MSS %d", w.text, got, got.MSS)
		}
	}
}

// firstPacket is what the pod's rules see of a probe.
func firstPacket(sender string, probe testnet.Probe) ruleset.Packet {
	p := ruleset.Packet{Proto: profile.Protocol(probe.Proto), To: endpoint(probe.To), State: profile.StateNew, SYN: probe.Proto == testnet.TCP}
	family := ruleset.FamilyOf(p.To.Addr())
	if probe.Proto == testnet.ICMP {
		p.Proto = family.ICMP()
		p.ICMPType, _ = profile.ICMPType("echo-request").Number(p.Proto)
	}
	switch {
	case probe.From != "":
		p.From = endpoint(probe.From)
	case sender == "pod":
		p.From = netip.AddrPortFrom(podRoutes{}.Address(podRoutes{}.Route(p), family), 40000)
	default:
		p.From = netip.AddrPortFrom(address(family, someHosts[sender][0]), 40000)
	}
	if sender == "pod" {
		p.Owner, p.Mark = &ruleset.Owner{UID: probe.UID, GID: probe.GID}, probe.Mark
	} else {
		p.In = podRoutes{}.Route(ruleset.Packet{To: p.From})
	}
	return p
}

func walk(rules *ruleset.Ruleset, p ruleset.Packet) ruleset.Journey {
	if p.In == "" {
		return rules.Send(podRoutes{}, p)
	}
	return rules.Receive(podRoutes{}, p)
}

var verdictOf = map[string]ruleset.Verb{"answered": ruleset.Pass, "unanswered": ruleset.Pass, "dropped": ruleset.Drop, "refused": ruleset.Reject}

func (w row) agreesWithEvaluator(j ruleset.Journey) bool {
	return j.Verdict == verdictOf[w.outcome] && (j.Verdict != ruleset.Pass || j.Packet.Socket == (w.saw["by"] == "proxy")) &&
		w.sawAs("from", j.Packet.From) && w.sawAs("to", j.Packet.To)
}
