package iptables

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// dialect writes one family's rules, with each option as iptables-save prints it.
type dialect struct{ family ruleset.Family }

func (dialect) Split(test ruleset.Test) []ruleset.Test {
	switch test.Field {
	case ruleset.From, ruleset.To, ruleset.OriginalTo, ruleset.TranslatedFrom:
		var ranges []netipx.IPRange
		for _, r := range test.Addresses {
			for _, prefix := range r.Prefixes() {
				ranges = append(ranges, netipx.RangeOfPrefix(prefix))
			}
		}
		test.Addresses = ranges
	case ruleset.ICMPType:
		var types []ruleset.Span
		for _, span := range test.Spans {
			for n := span.From; n <= span.To; n++ {
				types = append(types, ruleset.Span{From: n, To: n})
			}
		}
		test.Spans = types
	case ruleset.Port, ruleset.SourcePort:
		return multiports(test)
	default:
	}
	return chains.OneByOne(test)
}

// multiports fills the 15 slots of each match. A range takes two.
func multiports(test ruleset.Test) (tests []ruleset.Test) {
	spans := test.Spans
	free := 0
	for _, span := range spans {
		slots := 1 + int(min(span.To-span.From, 1))
		if slots > free {
			test.Spans = nil
			tests = append(tests, test)
			free = 15
		}
		last := &tests[len(tests)-1]
		last.Spans = append(last.Spans, span)
		free = free - slots
	}
	return tests
}

// Fits knows that a rule has one place for each address and interface, and that negating a protocol's field
// would still ask for the protocol, or a connection's mark for a connection. A socket cannot be negated.
func (dialect) Fits(tests []ruleset.Test) bool {
	seen := map[ruleset.Field]bool{}
	for _, test := range tests {
		once := len(test.Addresses)+len(test.Interfaces) > 0
		if (once && seen[test.Field]) || test.Not && (len(test.Protocols) > 0 || test.Field == ruleset.ConnMark || test.Field == ruleset.Socket) {
			return false
		}
		seen[test.Field] = true
	}
	return true
}

// Counting has no line for a redirected packet's flow, since an ipset sees only the packet. The total shows that it is missing.
func (dialect) Counting(set ruleset.FlowSet) [][]ruleset.Test {
	if set.Redirected && !set.Total {
		return nil
	}
	return [][]ruleset.Test{nil}
}

// count relies on a match to raise its member's counter, and on a new member to begin at one.
func count(set ruleset.FlowSet) string {
	name := SetPrefix + set.Name()
	switch {
	case set.Total:
		return "-m set --match-set " + name + " dst"
	case set.BySource():
		name += " src,dst"
	default:
		name += " dst,dst"
	}
	return "-m set ! --match-set " + name + " -j SET --add-set " + name
}

func (d dialect) Write(line chains.Line) string {
	var words []string
	if protocol := line.Protocol(); protocol.HasPorts() {
		words = append(words, "-p "+protocol.String())
	} else if protocol != 0 {
		words = append(words, "-p "+strconv.Itoa(int(protocol)))
	}
	for _, test := range line.Tests {
		if test.Field != ruleset.Proto {
			words = append(words, d.test(test))
		}
	}
	if comment := chains.Comment(line.Origin); comment != "" {
		words = append(words, `-m comment --comment "`+comment+`"`)
	}
	return strings.Join(append(words, d.action(line)), " ")
}

func (d dialect) test(test ruleset.Test) string {
	not := ""
	policy := "ipsec"
	if test.Not {
		not = "! "
		policy = "none"
	}
	switch test.Field {
	case ruleset.From:
		return not + "-s " + prefix(test)
	case ruleset.To:
		return not + "-d " + prefix(test)
	case ruleset.OriginalTo:
		return "-m conntrack " + not + "--ctorigdst " + ruleset.RangeText(test.Addresses[0])
	case ruleset.TranslatedFrom:
		return "-m conntrack " + not + "--ctrepldst " + ruleset.RangeText(test.Addresses[0])
	case ruleset.Learned:
		return "-m set " + not + "--match-set " + SetPrefix + test.Set.Name() + " dst"
	case ruleset.In:
		return not + "-i " + strings.Replace(test.Interfaces[0], "*", "+", 1)
	case ruleset.Out:
		return not + "-o " + strings.Replace(test.Interfaces[0], "*", "+", 1)
	case ruleset.SYN:
		return "-m tcp --tcp-flags SYN,RST SYN"
	case ruleset.RST:
		return "-m tcp --tcp-flags RST RST"
	case ruleset.OriginalPort:
		return "-m conntrack --ctorigdstport " + strings.Replace(test.Spans[0].String(), "-", ":", 1)
	case ruleset.Port:
		return ports("--dport", test)
	case ruleset.SourcePort:
		return ports("--sport", test)
	case ruleset.ICMPType:
		if d.family == ruleset.IPv6 {
			return "-m icmp6 --icmpv6-type " + test.Spans[0].String()
		}
		return "-m icmp --icmp-type " + test.Spans[0].String()
	case ruleset.UID:
		return "-m owner " + not + "--uid-owner " + test.Spans[0].String()
	case ruleset.GID:
		return "-m owner " + not + "--gid-owner " + test.Spans[0].String()
	case ruleset.Mark:
		return "-m mark " + not + "--mark " + test.Marks[0].String()
	case ruleset.ConnMark:
		return "-m connmark " + not + "--mark " + test.Marks[0].String()
	case ruleset.State:
		states := make([]string, len(test.States))
		for i, state := range test.States {
			states[i] = strings.ToUpper(string(state))
		}
		return "-m conntrack --ctstate " + strings.Join(states, ",")
	case ruleset.Reply:
		return "-m conntrack --ctdir REPLY"
	case ruleset.Request:
		return "-m conntrack --ctdir ORIGINAL"
	case ruleset.First:
		return "-m conntrack --ctstate NEW ! --ctstatus CONFIRMED"
	case ruleset.Confirmed:
		return "-m conntrack --ctstatus CONFIRMED"
	case ruleset.SNATed:
		return "-m conntrack --ctstate SNAT"
	case ruleset.FromLocal:
		return "-m addrtype " + not + "--src-type LOCAL"
	case ruleset.DNATed:
		return "-m conntrack --ctstate DNAT"
	case ruleset.ToLocal:
		return "-m addrtype " + not + "--dst-type LOCAL"
	case ruleset.Socket:
		return "-m socket --transparent --nowildcard" // which does match a listener on every address, as nftables does
	case ruleset.IPsecIn:
		return "-m policy --dir in --pol " + policy
	case ruleset.IPsecOut:
		return "-m policy --dir out --pol " + policy
	default:
		panic("iptables has no match for the field " + test.Field)
	}
}

func prefix(test ruleset.Test) string {
	p, _ := test.Addresses[0].Prefix() // Split saw to it
	return p.String()
}

func ports(option string, test ruleset.Test) string {
	spans := make([]string, len(test.Spans))
	for i, span := range test.Spans {
		spans[i] = strings.Replace(span.String(), "-", ":", 1)
	}
	// SCTP's own match is in a module that few nodes load.
	if protocol := test.Protocols[0]; len(spans) == 1 && protocol != profile.SCTP {
		return fmt.Sprintf("-m %s %s %s", protocol, option, spans[0])
	}
	return fmt.Sprintf("-m multiport %ss %s", option, strings.Join(spans, ","))
}

func (d dialect) action(line chains.Line) string {
	action := line.Action
	switch action.Verb {
	case ruleset.Pass: // ACCEPT would keep other owners' rules from running
		return "-j RETURN"
	case ruleset.Drop:
		return "-j DROP"
	case chains.Jump:
		return "-j " + line.Chain
	case chains.Goto:
		return "-g " + line.Chain
	case ruleset.Reject:
		return "-j REJECT --reject-with " + d.rejection(line.Protocol())
	case chains.CountIn:
		return count(line.Set)
	case ruleset.Untrack:
		return "-j CT --notrack"
	case ruleset.Queue:
		return fmt.Sprint("-j NFQUEUE --queue-num ", ruleset.QueueNumber)
	case ruleset.QueueOrPass:
		return fmt.Sprint("-j NFQUEUE --queue-num ", ruleset.QueueNumber, " --queue-bypass")
	case ruleset.Masquerade:
		return "-j MASQUERADE"
	case ruleset.SetSource:
		return "-j SNAT --to-source " + action.Target()
	case ruleset.SetDest:
		return "-j DNAT --to-destination " + action.Target()
	case ruleset.Redirect:
		return "-j REDIRECT --to-ports " + action.Target()
	case ruleset.MapSource, ruleset.MapDest:
		return "-j NETMAP --to " + action.Range.String()
	case ruleset.Proxy:
		return d.proxy(action)
	case ruleset.SetZone:
		return fmt.Sprint("-j CT --zone ", action.Zone)
	case chains.RestoreMark, chains.SaveMark:
		return "-j CONNMARK --" + string(action.Verb) + "-mark --nfmask 0xffffffff --ctmask 0xffffffff"
	case ruleset.SetMark, chains.Flip: // whose mask is empty
		return fmt.Sprintf("-j MARK --set-xmark %#x/%#x", action.Mark.Value, action.Mark.Mask)
	case ruleset.SetConnMark:
		return fmt.Sprintf("-j CONNMARK --set-xmark %#x/%#x", action.Mark.Value, action.Mark.Mask)
	case ruleset.ClampMSS:
		if action.Size == 0 {
			return "-j TCPMSS --clamp-mss-to-pmtu"
		}
		return fmt.Sprint("-j TCPMSS --set-mss ", action.Size)
	}
	panic("iptables has no target for the verb " + action.Verb)
}

func (d dialect) proxy(action ruleset.Action) string {
	anyAddress := netip.PrefixFrom(d.family.Loopback(), 0).Masked().Addr()
	return fmt.Sprintf("-j TPROXY --on-port %d --on-ip %s --tproxy-mark %#x/%#x", action.Port, cmp.Or(action.Addr, anyAddress), action.Mark.Value, action.Mark.Mask)
}

func (d dialect) rejection(protocol profile.Protocol) string {
	switch {
	case protocol == profile.TCP:
		return "tcp-reset"
	case d.family == ruleset.IPv6:
		return "icmp6-port-unreachable"
	}
	return "icmp-port-unreachable"
}
