package nft

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Split leaves addresses and ports whole, since they go into sets.
func (*table) Split(test ruleset.Test) []ruleset.Test {
	if len(test.Addresses) > 0 || test.Field == ruleset.Port || test.Field == ruleset.SourcePort || test.Field == ruleset.OriginalPort {
		return []ruleset.Test{test}
	}
	return chains.OneByOne(test)
}

// Fits refuses to negate a field that some packets lack: for those, nftables
// ends the rule where it should go on.
func (*table) Fits(tests []ruleset.Test) bool {
	return !slices.ContainsFunc(tests, func(t ruleset.Test) bool {
		return t.Not && (len(t.Spans) > 0 || t.Field == ruleset.ConnMark || t.Field == ruleset.Socket)
	})
}

// Write gives a line in the language of nft. encodeLine must say the same.
func (t *table) Write(line chains.Line) string {
	var words []string
	if line.Family != ruleset.Both && !slices.ContainsFunc(line.Tests, func(t ruleset.Test) bool { return len(t.Addresses) > 0 }) {
		words = append(words, fmt.Sprint("meta nfproto ipv", line.Family))
	}
	for _, test := range line.Tests {
		words = append(words, t.writeTest(test))
	}
	if line.Origin.Counted() {
		words = append(words, "counter")
	}
	words = append(words, writeAction(line))
	if comment := chains.Comment(line.Origin); comment != "" {
		words = append(words, `comment "`+comment+`"`)
	}
	return strings.Join(words, " ")
}

func (t *table) writeTest(test ruleset.Test) string {
	is := " "
	exists := " exists"
	if test.Not {
		is = " != "
		exists = " missing"
	}
	switch test.Field {
	case ruleset.From:
		return ipWord(ruleset.FamilyOf(test.Addresses[0].From())) + " saddr" + is + t.writeValues(test)
	case ruleset.To:
		return ipWord(ruleset.FamilyOf(test.Addresses[0].From())) + " daddr" + is + t.writeValues(test)
	case ruleset.OriginalTo:
		return "ct original " + ipWord(ruleset.FamilyOf(test.Addresses[0].From())) + " daddr" + is + t.writeValues(test)
	case ruleset.TranslatedFrom:
		return "ct reply " + ipWord(ruleset.FamilyOf(test.Addresses[0].From())) + " daddr" + is + t.writeValues(test)
	case ruleset.Learned:
		return ipWord(test.Set.Family) + " daddr" + is + "@" + test.Set.Name()
	case ruleset.In:
		return "iifname" + is + `"` + test.Interfaces[0] + `"`
	case ruleset.Out:
		return "oifname" + is + `"` + test.Interfaces[0] + `"`
	case ruleset.Proto:
		// nft takes other names from /etc/protocols, where ipip is 94.
		if protocol := test.Protocols[0]; !protocol.HasPorts() {
			return fmt.Sprint("meta l4proto", is, uint8(protocol))
		}
		return "meta l4proto" + is + test.Protocols[0].String()
	case ruleset.SYN:
		return "tcp flags & (syn | rst) == syn"
	case ruleset.RST:
		return "tcp flags & rst == rst"
	case ruleset.OriginalPort:
		return "meta l4proto " + test.Protocols[0].String() + " ct original proto-dst " + t.writeValues(test)
	case ruleset.Port:
		return test.Protocols[0].String() + " dport " + t.writeValues(test)
	case ruleset.SourcePort:
		return test.Protocols[0].String() + " sport " + t.writeValues(test)
	case ruleset.ICMPType:
		return test.Protocols[0].String() + " type " + t.writeValues(test)
	case ruleset.UID:
		return "meta skuid " + t.writeValues(test)
	case ruleset.GID:
		return "meta skgid " + t.writeValues(test)
	case ruleset.Mark:
		return "meta mark" + writeMarkTest(test.Marks[0], is)
	case ruleset.ConnMark:
		return "ct mark" + writeMarkTest(test.Marks[0], is)
	case ruleset.State:
		states := make([]string, len(test.States))
		for i, state := range test.States {
			states[i] = string(state)
		}
		return "ct state " + strings.Join(states, ",")
	case ruleset.Reply:
		return "ct direction reply"
	case ruleset.Request:
		return "ct direction original"
	case ruleset.First:
		return "ct state new ct status & confirmed == 0"
	case ruleset.Confirmed:
		return "ct status confirmed"
	case ruleset.SNATed:
		return "ct status snat"
	case ruleset.FromLocal:
		return "fib saddr type" + is + "local"
	case ruleset.DNATed:
		return "ct status dnat"
	case ruleset.ToLocal:
		return "fib daddr type" + is + "local"
	case ruleset.Socket:
		return "socket transparent 1"
	case ruleset.IPsecIn:
		return "meta ipsec" + exists
	case ruleset.IPsecOut:
		return "rt ipsec" + exists
	}
	panic("nftables has no text for the field " + test.Field)
}

func (t *table) writeValues(test ruleset.Test) string {
	if s := t.setOf(test); s != nil {
		return "@" + s.name
	}
	if len(test.Addresses) > 0 {
		return ruleset.RangeText(test.Addresses[0])
	}
	return test.Spans[0].String()
}

func writeMarkTest(mark profile.Mark, is string) string {
	if mark.Mask == math.MaxUint32 {
		return fmt.Sprintf("%s%#x", is, mark.Value)
	}
	if is == " " {
		is = " == "
	}
	return fmt.Sprintf(" & %#x%s%#x", mark.Mask, is, mark.Value)
}

func writeAction(line chains.Line) string {
	action := line.Action
	switch action.Verb {
	case ruleset.Pass:
		return "return"
	case ruleset.Drop, ruleset.Masquerade, ruleset.Untrack:
		return string(action.Verb)
	case chains.CountIn:
		return writeCount(line)
	case ruleset.Queue:
		return fmt.Sprint("queue num ", ruleset.QueueNumber)
	case ruleset.QueueOrPass:
		return fmt.Sprint("queue num ", ruleset.QueueNumber, " bypass")
	case chains.Jump, chains.Goto:
		return string(action.Verb) + " " + line.Chain
	case ruleset.Reject:
		if line.Protocol() == profile.TCP {
			return "reject with tcp reset"
		}
		return "reject"
	case ruleset.SetSource, ruleset.SetDest:
		if !action.Addr.IsValid() {
			return fmt.Sprintf("%s to %s", action.Verb, action.Target())
		}
		return fmt.Sprintf("%s %s to %s", action.Verb, ipWord(line.Family), action.Target())
	case ruleset.Redirect:
		return "redirect to :" + action.Target()
	case ruleset.MapSource:
		return fmt.Sprintf("snat %s prefix to %s", ipWord(line.Family), action.Range)
	case ruleset.MapDest:
		return fmt.Sprintf("dnat %s prefix to %s", ipWord(line.Family), action.Range)
	case ruleset.Proxy:
		return writeProxy(line)
	case ruleset.SetZone:
		return fmt.Sprint("ct zone set ", action.Zone)
	case chains.RestoreMark:
		return "meta mark set ct mark"
	case chains.SaveMark:
		return "ct mark set meta mark"
	case ruleset.SetMark:
		return writeSetMark("meta mark", action.Mark)
	case ruleset.SetConnMark:
		return writeSetMark("ct mark", action.Mark)
	case chains.Flip:
		return fmt.Sprintf("meta mark set meta mark ^ %#x", action.Mark.Value)
	case ruleset.ClampMSS:
		if action.Size == 0 {
			return "tcp option maxseg size set rt mtu"
		}
		return fmt.Sprint("tcp option maxseg size set ", action.Size)
	}
	panic("nftables has no text for the verb " + action.Verb)
}

func writeProxy(line chains.Line) string {
	text := "tproxy "
	if line.Family != ruleset.Both {
		text += ipWord(line.Family) + " "
	}
	text += "to "
	if !line.Action.Addr.IsValid() {
		text += ":"
	}
	text += line.Action.Target()
	if line.Action.Mark.Mask != 0 {
		text += " " + writeSetMark("meta mark", line.Action.Mark)
	}
	return text + " accept"
}

func writeSetMark(which string, mark profile.Mark) string {
	if mark.Mask == math.MaxUint32 {
		return fmt.Sprintf("%s set %#x", which, mark.Value)
	}
	return fmt.Sprintf("%[1]s set %[1]s & %#[2]x | %#[3]x", which, ^mark.Mask, mark.Value)
}

func ipWord(family ruleset.Family) string {
	if family == ruleset.IPv6 {
		return "ip6"
	}
	return "ip"
}
