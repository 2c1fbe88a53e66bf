package iptables

import (
	"cmp"
	"encoding"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"go4.org/netipx"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The names that iptables knows, and a profile does not. The input's own
// /etc/services is not at hand, so only the best-known ports are here.
var (
	protocolNames = map[string]string{"ipv6-icmp": "icmpv6", "icmp6": "icmpv6", "ipencap": "ipip", "ip-encap": "ipip", "ospfigp": "ospf"}
	portNames     = map[string]string{
		"ftp": "21", "ssh": "22", "telnet": "23", "smtp": "25", "domain": "53", "bootps": "67", "bootpc": "68", "http": "80", "www": "80",
		"ntp": "123", "https": "443", "isakmp": "500", "openvpn": "1194", "mysql": "3306", "postgresql": "5432", "http-alt": "8080",
	}
	icmpNames = map[string]string{
		"ping": "echo-request", "pong": "echo-reply", "ttl-exceeded": "time-exceeded", "source-quench": "4",
		"neighbour-solicitation": "135", "neighbor-solicitation": "135", "neighbour-advertisement": "136", "neighbor-advertisement": "136",
	}
)

// condition reads a match option as alternatives. It gives none for an option that it does not know.
func (r *reader) condition(name, value string) ([]profile.Conditions, error) {
	var (
		c   profile.Conditions
		err error
	)
	lower := strings.ToLower(value)
	switch name {
	case "--protocol":
		c.Proto, err = r.protocol(lower)
	case "--source", "--src-range":
		c.From, err = r.addresses(strings.Split(value, ","))
	case "--destination", "--dst-range":
		c.To, err = r.destinations(strings.Split(value, ","))
	case "--match-set":
		c, err = r.ipset(value)
	case "--in-interface":
		c.In, err = interfaces(value)
	case "--out-interface":
		c.Out, err = interfaces(value)
	case "--dport":
		c.Ports, err = parseList[profile.PortRange](value, portRange)
		r.ports = c.Ports
	case "--sport":
		c.SourcePorts, err = parseList[profile.PortRange](value, portRange)
	case "--ports":
		c.Ports, err = parseList[profile.PortRange](value, portRange)
		return []profile.Conditions{c, {SourcePorts: c.Ports}}, err
	case "--uid-owner":
		c.UID, err = parseList[profile.IDRange](value, rootID)
	case "--gid-owner":
		c.GID, err = parseList[profile.IDRange](value, rootID)
	case "--mark":
		c.Mark = make([]profile.Mark, 1)
		c.Mark[0], err = parseMark(value)
		if err == nil {
			err = c.Mark[0].UnmarshalText([]byte(c.Mark[0].String()))
		}
		if r.module == "connmark" {
			c = profile.Conditions{ConnMark: c.Mark}
		}
	case "--state":
		c.State, err = parseList[profile.State](value, strings.TrimSpace)
	case "--icmp-type":
		if lower != "any" && lower != "255" {
			c.ICMPType, err = parseList[profile.ICMPType](lower, func(word string) string { return cmp.Or(icmpNames[word], word) })
		}
	case "--dst-type":
		c.ToLocal = new(true)
		if lower != "local" {
			err = errors.Errorf("a profile knows only the address type LOCAL, and not %s", value)
		}
	case "--pol":
		c.IPsec = new(lower == "ipsec")
	default:
		return nil, nil
	}
	return []profile.Conditions{c}, err
}

// parseList reads entries with commas between them, each first put into a profile's words.
func parseList[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](value string, reword func(string) string) ([]T, error) {
	var entries []T
	for word := range strings.SplitSeq(value, ",") {
		var entry T
		if err := P(&entry).UnmarshalText([]byte(reword(word))); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (r *reader) protocol(name string) ([]profile.Protocol, error) {
	if name == "all" || name == "0" || name == "ip" {
		return nil, nil
	}
	list, err := parseList[profile.Protocol](name, func(word string) string { return cmp.Or(protocolNames[word], word) })
	if r.chain.family == matchset.IPv6 && slices.Contains(list, profile.ICMP) {
		return nil, errors.New("to ip6tables, icmp is IPv4's, which no packet here has: write ipv6-icmp")
	}
	return list, err
}

// portRange turns 80:90, :90 and 80: into a profile's ranges, which leave out port 0.
func portRange(word string) string {
	first, last, isRange := strings.Cut(word, ":")
	first = cmp.Or(portNames[first], first)
	if !isRange {
		return first
	}
	return cmp.Or(strings.TrimLeft(first, "0"), "1") + "-" + cmp.Or(portNames[last], last, "65535")
}

func rootID(word string) string {
	if word == "root" {
		return "0"
	}
	return word
}

func interfaces(name string) ([]profile.Interface, error) {
	if name == "+" {
		return nil, nil
	}
	if strings.Contains(name, "*") {
		return nil, errors.Errorf("to iptables, the * in %s is a plain character: write + for any ending", name)
	}
	return parseList[profile.Interface](name, func(word string) string {
		if prefix, wild := strings.CutSuffix(word, "+"); wild {
			return prefix + "*"
		}
		return word
	})
}

func parseMark(text string) (profile.Mark, error) {
	valueText, maskText, masked := strings.Cut(text, "/")
	value, err := strconv.ParseUint(valueText, 0, 32)
	mask := uint64(math.MaxUint32)
	if masked && err == nil {
		mask, err = strconv.ParseUint(maskText, 0, 32)
	}
	if err != nil {
		return profile.Mark{}, errors.Errorf("%q is not a mark", text)
	}
	return profile.Mark{Value: uint32(value), Mask: uint32(mask)}, nil
}

func (r *reader) addresses(words []string) ([]profile.Address, error) {
	var list []profile.Address
	for _, word := range words {
		if span, err := netipx.ParseIPRange(word); err == nil {
			for _, prefix := range span.Prefixes() {
				list = append(list, profile.Address{Prefix: prefix})
			}
			continue
		}
		address, err := Address(word, r.chain.family)
		if err != nil {
			return nil, err
		}
		list = append(list, address)
	}
	return list, r.checkFamily(list...)
}

func (r *reader) checkFamily(addresses ...profile.Address) error {
	for _, a := range addresses {
		if a.Prefix.IsValid() && matchset.FamilyOf(a) != r.chain.family {
			return errors.Errorf("iptables would refuse it: %s is no %s address", a, r.chain.family)
		}
	}
	return nil
}

// Address reads an address as iptables and ip take it: with a netmask too, or cut short as in 10/8.
func Address(word string, family matchset.Family) (address profile.Address, err error) {
	host, length, hasLength := strings.Cut(word, "/")
	if mask, err := netip.ParseAddr(length); err == nil {
		if ones, bits := net.IPMask(mask.AsSlice()).Size(); bits > 0 {
			length = strconv.Itoa(ones)
		}
	}
	switch {
	case word == "0/0" || word == "default" || word == "all" || word == "any":
		return family.Everywhere(), nil
	case word == "localhost":
		word = [...]string{"127.0.0.1", "::1"}[family]
	case !hasLength || strings.HasPrefix(host, "$") && (length == "32" || length == "128"):
		word = host
	case strings.Trim(host, "0123456789.") == "" && strings.Count(host, ".") < 3:
		word = host + strings.Repeat(".0", 3-strings.Count(host, ".")) + "/" + length
	default:
		word = host + "/" + length
	}
	err = address.UnmarshalText([]byte(word))
	return address, err
}

// canonicalValue gives "" for an option that only says what holds without it.
func canonicalValue(o option, family matchset.Family) string {
	value := strings.Join(o.values, " ")
	lower := strings.ToLower(value)
	eachEntry := func(reword func(string) string) []string {
		entries := strings.Split(lower, ",")
		for i, entry := range entries {
			entries[i] = reword(entry)
		}
		return entries
	}
	switch o.name {
	case "--set-counters":
		return ""
	case "--match": // -p loads its protocol's
		if slices.Contains([]string{"tcp", "udp", "sctp", "icmp", "icmp6", "icmpv6"}, lower) {
			return ""
		}
	case "--reject-with":
		if strings.Contains(lower, "port-unreach") {
			return ""
		}
	case "--source", "--destination":
		if address, err := Address(value, family); err == nil && address == family.Everywhere() {
			return ""
		} else if err == nil {
			value = address.String()
		}
	case "--protocol":
		if lower == "all" || lower == "0" {
			return ""
		}
		var protocol profile.Protocol
		if protocol.UnmarshalText([]byte(cmp.Or(protocolNames[lower], lower))) == nil {
			value = strconv.Itoa(int(protocol))
		}
	case "--dport", "--sport", "--ports":
		value = strings.Join(eachEntry(portRange), ",")
	case "--state":
		value = strings.Join(slices.Sorted(slices.Values(eachEntry(strings.TrimSpace))), ",")
	case "--uid-owner", "--gid-owner":
		value = rootID(value)
	case "--icmp-type":
		if number, ok := profile.ICMPType(cmp.Or(icmpNames[lower], lower)).Number(family.ICMP()); ok {
			value = strconv.Itoa(int(number))
		}
	case "--mark", "--set-mark", "--set-xmark":
		if mark, err := parseMark(value); err == nil {
			value = mark.String()
		}
	}
	return " " + value
}
