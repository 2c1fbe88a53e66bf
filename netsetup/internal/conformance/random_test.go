package conformance

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// Random profiles and packets draw on the same few values, so that they often meet.
var (
	someHosts = map[string][]string{
		"wan": {"10.1.0.1", "10.64.0.1", "10.64.0.53", "10.64.0.100", "10.65.3.7"},
		"lan": {"10.8.0.2", "10.8.0.3"},
		"dmz": {"10.5.0.2", "10.5.0.3"},
		"pod": {"10.1.0.2", "10.99.0.1"},
	}
	somePorts = []uint16{53, 80, 81, 443, 8080}
	someIDs   = []uint32{0, 5, 1000, 70000}
	// The layout borrows bit 30 of the mark, and must give it back.
	someMarks = []uint32{0, 1, 0x11, 0x40000000, 0x40000001, 0xffffffff}

	fieldValues = map[string][]string{
		"from":        {"10.64.0.0/16", "10.8.0.0/24"},
		"to":          {"10.64.0.0/16", "10.8.0.0/24"},
		"toLocal":     {"true", "false"},
		"ipsec":       {"true", "false"},
		"socket":      {"true", "false"},
		"connMark":    {"0", "1", "0x10/0xf0", "0x1/0x1"},
		"in":          {"eth0", "tun0", "'eth*'", "'t*'", "$uplink", "eth1", "wg0"},
		"out":         {"eth0", "tun0", "'eth*'", "'t*'", "$uplink", "eth1", "wg0"},
		"proto":       {"tcp", "udp", "icmp", "esp", "gre", "sctp", "icmpv6", "ipip"},
		"ports":       {"53", "80", "80-81", "443", "1-100", "8000-65535", "82-8079"},
		"sourcePorts": {"10000-19999", "20000-29999", "80", "1-1023", "15000-65535"},
		"uid":         {"0", "5", "1000", "1-999", "1000-80000", "70000"},
		"gid":         {"0", "5", "1000", "1-999", "1000-80000", "70000"},
		"mark":        {"0", "1", "0x1/0x1", "0x10/0xf0", "0x40000000/0x40000000", "0x40000001", "0/0x40000000"},
		"state":       {"new", "established", "related", "invalid", "untracked"},
		"icmpType":    {"echo-request", "echo-reply", "packet-too-big", "8", "128"},
	}
	someCIDRs = []string{"10.64.0.0/16", "10.64.0.0/26", "10.64.0.1/32", "10.0.0.0/8", "10.8.0.0/24", "10.8.0.3/32", "10.5.0.2/31", "10.1.0.0/24"}
)

// The fields that all lists take. One that is here twice is drawn twice as often.
var commonFields = []string{"from", "to", "to", "proto", "ports", "sourcePorts", "mark", "connMark", "icmpType", "toLocal", "ipsec"}

// The fields that each list takes beside those.
var listFields = map[ruleset.Stage][]string{
	ruleset.Ingress: {"in", "state", "socket"}, ruleset.Forward: {"in", "out", "state"}, ruleset.Egress: {"out", "uid", "gid", "state"},
	ruleset.ConntrackIn: {"in"}, ruleset.ConntrackOut: {"out", "uid"},
	ruleset.MarkIn: {"in", "socket"}, ruleset.MarkOut: {"out", "uid", "gid"},
	ruleset.DNATIn: {"in", "socket"}, ruleset.DNATOut: {"out", "uid", "gid"}, ruleset.SNAT: {"out", "uid"},
}

// dice draws from rapid evenly. On its own, rapid favours the first choice and
// the shortest list so strongly that few rules would have two fields.
type dice struct{ *rand.Rand }

func roll(t *rapid.T, label string) dice {
	return dice{rand.New(rand.NewPCG(rapid.Uint64().Draw(t, label), 0))}
}

func oneOf[V any](d dice, values ...V) V { return values[d.IntN(len(values))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) some(values []string, most int) []string {
	picked := make([]string, 1+d.IntN(most))
	for i := range picked {
		picked[i] = oneOf(d, values...)
	}
	return picked
}

// addresses is now and then long enough to need a set or a tree.
func (d dice) addresses() []string {
	var list []string
	add := func(prefix netip.Prefix) {
		if !d.oneIn(6) {
			list = append(list, prefix.String())
		}
		list = append(list, "'"+twinPrefix(prefix).String()+"'")
	}
	for _, cidr := range d.some(someCIDRs, 3) {
		add(netip.MustParsePrefix(cidr))
	}
	for range oneOf(d, 0, 0, 30, 120) {
		add(netip.PrefixFrom(netip.AddrFrom4([4]byte{10, oneOf[byte](d, 64, 65, 66), byte(d.IntN(4)), byte(d.IntN(256))}), 28+d.IntN(5)))
	}
	if d.oneIn(3) {
		list = append(list, oneOf(d, "$podIP", "$subnet", "$hostIP", "$gateway", "$nameservers", "0.0.0.0/0", "'::/0'"))
	}
	return list
}

func (d dice) conditions(stage ruleset.Stage, count int, given map[string]string) []string {
	names := slices.Concat(commonFields, listFields[stage], listFields[stage])
	var fields []string
	for range count {
		name := oneOf(d, names...)
		var values []string
		switch name {
		case "from", "to":
			values = d.addresses()
		case "toLocal", "ipsec", "socket":
			values = []string{oneOf(d, fieldValues[name]...)}
		default:
			values = d.some(fieldValues[name], oneOf(d, 1, 3, 6))
		}
		for i := 0; name == "ports" && i < oneOf(d, 0, 40); i++ {
			values = append(values, fmt.Sprint(1000+7*i))
		}
		if _, taken := given[name]; !taken {
			if given[name] = strings.Join(values, ", "); fieldValues[name][0] != "true" {
				given[name] = "[" + given[name] + "]"
			}
			fields = append(fields, name+": "+given[name])
		}
	}
	return fields
}

var someActions = map[ruleset.Stage][]string{
	ruleset.ConntrackIn:  {"zone: 0", "zone: 1", "untracked: true"},
	ruleset.ConntrackOut: {"zone: 0", "zone: 1", "untracked: true"},
	ruleset.MarkIn:       {"set: 1", "set: 0x10/0xf0", "set: 0x40000000/0x40000000", "set: 1, save: true", "restore: 0x11"},
	ruleset.MarkOut:      {"set: 1", "set: 0x10/0xf0", "set: 0x40000000/0x40000000", "set: 0/0x40000000", "save: 0xf1", "restore: true, set: 0x10/0x10"},
	ruleset.DNATIn: {
		"action: skip", "action: dnat, target: 10.5.0.2", "action: dnat, target: 'fd00::a05:3'", "action: dnat, target: $podIP",
		"action: dnat, target: '10.5.0.3:81', proto: [tcp, udp]", "action: redirect, target: 443, proto: [tcp, udp]",
		"action: tproxy, target: 15001, setMark: 0x4000, proto: [tcp, udp]", "action: netmap, target: 10.5.0.2/31", "action: netmap, target: 'fd00::a05:2/127'",
	},
	ruleset.DNATOut: {
		"action: skip", "action: dnat, target: 10.5.0.2", "action: dnat, target: $hostIP", "action: netmap, target: 10.66.0.0/16",
		"action: dnat, target: '[fd00::a05:3]:81', proto: [udp]", "action: redirect, target: 443, proto: [tcp, udp]",
	},
	ruleset.SNAT: {
		"action: skip", "action: masquerade", "action: snat, target: 10.99.0.1", "action: snat, target: 'fd00::a63:1'",
		"action: netmap, target: 10.98.0.0/24", "action: netmap, target: 'fd00::a62:0/120'",
	},
}

// rules gives a list of valid rules, and draws again for one whose fields contradict each other.
func (d dice) rules(stage ruleset.Stage, valid func(rule string) bool) string {
	actions := someActions[stage]
	if actions == nil {
		actions = []string{"action: accept", "action: accept", "action: drop", "action: reject"}
	}
	var rules []string
	for count := 1 + d.IntN(4); len(rules) < count; {
		fields, given := []string{oneOf(d, actions...)}, map[string]string{}
		if strings.Contains(fields[0], "proto:") {
			given["proto"] = ""
		}
		fields = append(fields, d.conditions(stage, oneOf(d, 0, 1, 1, 2, 2, 3), given)...)
		if not := d.conditions(stage, oneOf(d, 0, 1, 1, 2), map[string]string{}); len(not) > 0 {
			fields = append(fields, "not: {"+strings.Join(not, ", ")+"}")
		}
		if rule := "{" + strings.Join(fields, ", ") + "}"; valid(rule) {
			rules = append(rules, rule)
		}
	}
	return "[\n    " + strings.Join(rules, ",\n    ") + "]"
}

// spec gives a profile's spec as text.
func (d dice) spec(valid func(spec string) bool) string {
	var parts []string
	for _, group := range []struct {
		name   string
		stages []ruleset.Stage
	}{
		{"filter", []ruleset.Stage{ruleset.Egress, ruleset.Ingress, ruleset.Forward}},
		{"marks", []ruleset.Stage{ruleset.MarkIn, ruleset.MarkOut}},
		{"dnat", []ruleset.Stage{ruleset.DNATIn, ruleset.DNATOut}},
		{"conntrack", oneOf(d, nil, nil, nil, []ruleset.Stage{ruleset.ConntrackIn, ruleset.ConntrackOut})},
	} {
		var lists []string
		for _, stage := range group.stages {
			before, after := strings.TrimPrefix(string(stage), group.name+".")+": ", ""
			if group.name == "filter" {
				before += fmt.Sprintf("{default: %s, replies: %s, rules: ", oneOf(d, "accept", "accept", "drop", "reject"), oneOf(d, "accept", "accept", "accept", "judge"))
				after = "}"
			}
			if !d.oneIn(3) {
				lists = append(lists, before+d.rules(stage, func(rule string) bool {
					return valid(group.name + ": {" + before + "[" + rule + "]" + after + "}")
				})+after)
			}
		}
		if len(lists) > 0 {
			parts = append(parts, group.name+": {\n  "+strings.Join(lists, ",\n  ")+"}")
		}
	}
	return strings.Join(append(parts, "snat: "+d.rules(ruleset.SNAT, func(rule string) bool { return valid("snat: [" + rule + "]") })), "\n")
}
