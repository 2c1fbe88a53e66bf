package iptables

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
)

var errUnreadable = errors.New("another program has written rules that iptables cannot read")

// saved is what one family's `iptables-save -c` says.
type saved struct {
	ours   tables
	counts chains.Counts
	others int // rules of other owners
}

func parseSaved(text string) (saved, error) {
	var (
		s      = saved{ours: tables{}, counts: chains.Counts{}}
		name   tableName
		places map[string]int
	)
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case strings.HasPrefix(line, "# Table `") && slices.ContainsFunc(tableNames, func(n tableName) bool { return strings.Contains(line, "`"+string(n)+"'") }):
			return s, fmt.Errorf("%w (%s): choose the firewall mode nftables", errUnreadable, line[2:])
		case strings.HasPrefix(line, "*"):
			name = tableName(line[1:])
			places = map[string]int{}
		case strings.HasPrefix(line, ":"+ChainPrefix):
			chain, _, _ := strings.Cut(line[1:], " ")
			s.ours.ensure(name).chains[chain] = nil
		case strings.HasPrefix(line, "[") && places != nil:
			counters, rest, _ := strings.Cut(line, " -A ")
			chain, rule, _ := strings.Cut(rest, " ")
			places[chain]++
			s.add(name, chain, jump{places[chain], rule}, counters)
		}
	}
	return s, nil
}

func (s *saved) add(name tableName, chain string, j jump, counters string) {
	switch {
	case strings.HasPrefix(chain, ChainPrefix):
		t := s.ours.ensure(name)
		t.chains[chain] = append(t.chains[chain], j.rule)
		if strings.Contains(j.rule, "--comment ") {
			var count chains.Count
			_, _ = fmt.Sscanf(counters, "[%d:%d]", &count.Packets, &count.Bytes) // else it stays zero
			comment := valueOf(j.rule, "--comment")
			s.counts.Add(comment, count)
			if t.counts[chain] == nil {
				t.counts[chain] = chains.Counts{}
			}
			t.counts[chain].Add(comment, count)
		}
	case jumpsToOurs(j.rule):
		t := s.ours.ensure(name)
		t.jumps[chain] = append(t.jumps[chain], j)
	default:
		s.others++
	}
}

func jumpsToOurs(rule string) bool {
	return strings.Contains(rule, ChainPrefix) && strings.HasPrefix(valueOf(rule, "-j", "-g"), ChainPrefix)
}

// option is an option of a rule, with its arguments joined by spaces.
type option struct {
	not         bool
	name, value string
}

func options(rule string) (parsed []option) {
	var not, argument bool // argument: the last word was --comment, so this one is text, whatever it looks like
	for rule != "" {
		var word string
		word, rule = nextWord(rule)
		switch last := len(parsed) - 1; {
		case !argument && word == "!":
			not = true
		case last < 0 || (!argument && strings.HasPrefix(word, "-")):
			parsed = append(parsed, option{not: not, name: word})
			not = false
		default:
			parsed[last].value = strings.TrimPrefix(parsed[last].value+" "+word, " ")
		}
		argument = !argument && word == "--comment"
	}
	return parsed
}

// nextWord takes a word off the text, without its quotes.
func nextWord(text string) (word, rest string) {
	if !strings.HasPrefix(text, `"`) {
		word, rest, _ = strings.Cut(text, " ")
		return word, rest
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[1:i], strings.TrimPrefix(text[i+1:], " ")
		}
	}
	return text, ""
}

func valueOf(rule string, names ...string) string {
	for _, o := range options(rule) {
		if slices.Contains(names, o.name) {
			return o.value
		}
	}
	return ""
}

// sameRule sees through the ways in which iptables-save rewords what it was given.
func sameRule(a, b string) bool { return a == b || slices.Equal(canonical(a), canonical(b)) }

func canonical(rule string) []string {
	var words []string
	for _, o := range options(rule) {
		switch o.name {
		case "-m": // two matches of a port come back as one
			if o.value == "tcp" || o.value == "udp" {
				continue
			}
		case "-p":
			if number, ok := protocolNumbers()[o.value]; ok {
				o.value = strconv.Itoa(number)
			}
		case "-s", "-d", "--ctorigdst", "--ctrepldst", "--to-source", "--to-destination", "--to", "--on-ip":
			o.value = canonicalAddress(o.value)
		}
		words = append(words, fmt.Sprint(o))
	}
	slices.Sort(words)
	return words
}

// canonicalAddress is for the few IPv6 addresses that C prints differently from Go.
func canonicalAddress(text string) string {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.String()
	}
	if endpoint, err := netip.ParseAddrPort(text); err == nil {
		return endpoint.String()
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.String()
	}
	return text
}

// protocolNumbers has the names that iptables knows itself, and those of /etc/protocols if there is one.
var protocolNumbers = sync.OnceValue(func() map[string]int {
	numbers := map[string]int{
		"icmp": 1, "tcp": 6, "udp": 17, "dccp": 33, "esp": 50, "ah": 51, "icmpv6": 58, "ipv6-icmp": 58,
		"ipcomp": 108, "sctp": 132, "mh": 135, "ipv6-mh": 135, "mobility-header": 135, "udplite": 136,
	}
	file, _ := os.ReadFile("/etc/protocols")
	for line := range strings.Lines(string(file)) {
		if fields := strings.Fields(line); len(fields) >= 2 {
			if number, err := strconv.Atoi(fields[1]); err == nil {
				numbers[fields[0]] = number
			}
		}
	}
	return numbers
})
