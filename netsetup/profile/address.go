package profile

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/suggest"
)

// Variable stands for addresses that are known only inside the pod.
type Variable string

// The address variables. The one interface variable is Uplink.
const (
	PodIP       Variable = "$podIP"
	Subnet      Variable = "$subnet"
	HostIP      Variable = "$hostIP"
	Gateway     Variable = "$gateway"
	Nameservers Variable = "$nameservers"
)

var variables = []Variable{PodIP, Subnet, HostIP, Gateway, Nameservers}

// Address is either a Prefix with no host bits, or a Variable. A lone address
// is a prefix of full length.
type Address struct {
	Prefix   netip.Prefix
	Variable Variable
}

// IsZero reports whether the address was left out.
func (a Address) IsZero() bool { return a == Address{} }

// UnmarshalText reads an address, a CIDR or a variable. It clears host bits.
func (a *Address) UnmarshalText(text []byte) error {
	s := trim(text)
	if !strings.HasPrefix(s, "$") {
		prefix, err := parsePrefix(s)
		*a = Address{Prefix: prefix.Masked()}
		return err
	}
	for _, v := range variables {
		if strings.EqualFold(s, string(v)) {
			*a = Address{Variable: v}
			return nil
		}
	}
	return errors.Errorf("%q is not an address variable: use %s", s, suggest.OneOf(variables))
}

// MarshalText is the inverse of UnmarshalText.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func (a Address) String() string {
	switch {
	case a.Variable != "":
		return string(a.Variable)
	case a.Prefix.IsSingleIP():
		return a.Prefix.Addr().String()
	}
	return a.Prefix.String()
}

// single reports whether a is at most one address in each family.
func (a Address) single() bool {
	return a.Prefix.IsSingleIP() || a.Variable == PodIP || a.Variable == HostIP || a.Variable == Gateway
}

// LinkAddress is an address with the length of its network's prefix, so its host bits count.
type LinkAddress struct{ Prefix netip.Prefix }

// UnmarshalText reads ADDRESS/LENGTH, or a lone address.
func (a *LinkAddress) UnmarshalText(text []byte) (err error) {
	a.Prefix, err = parsePrefix(trim(text))
	return err
}

// MarshalText is the inverse of UnmarshalText.
func (a LinkAddress) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

func (a LinkAddress) String() string { return a.Prefix.String() }

func parsePrefix(s string) (netip.Prefix, error) {
	host, length, hasLength := strings.Cut(s, "/")
	addr, err := netip.ParseAddr(host)
	switch {
	case err != nil:
		return netip.Prefix{}, errors.Errorf("%q is not an address or CIDR: %s", s, addressAdvice(s))
	case addr.Zone() != "":
		return netip.Prefix{}, errors.Errorf("%q has a zone: leave it out, and name the interface in a field of its own", s)
	case addr.Is4In6():
		return netip.Prefix{}, errors.Errorf("%q is an IPv4 address in IPv6 form, which no packet carries: write %s", s, addr.Unmap())
	case !hasLength:
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	bits, err := strconv.ParseUint(length, 10, 16)
	switch {
	case err != nil:
		return netip.Prefix{}, errors.Errorf("%q is not a CIDR: after the slash comes the prefix length, such as /24", s)
	case addr.Is4() && bits > 32:
		return netip.Prefix{}, errors.Errorf("%q is not a CIDR: an IPv4 prefix is at most 32", s)
	case bits > 128:
		return netip.Prefix{}, errors.Errorf("%q is not a CIDR: an IPv6 prefix is at most 128", s)
	}
	return netip.PrefixFrom(addr, int(bits)), nil
}

// addressAdvice guesses what was meant by a text that is no address.
func addressAdvice(s string) string {
	_, withPort := netip.ParseAddrPort(s)
	first, _, _ := strings.Cut(s, "-")
	_, asRange := netip.ParseAddr(strings.TrimSpace(first))
	switch {
	case s == "default" || s == "any" || s == "all" || s == "*":
		return "write 0.0.0.0/0 for all of IPv4, and ::/0 for all of IPv6"
	case withPort == nil:
		return "leave the port out; a profile matches it with ports"
	case asRange == nil:
		return "write a range as one or more CIDRs"
	case strings.ContainsAny(s, ", "):
		return "give each address an entry of its own"
	case !strings.Contains(s, ":") && strings.ContainsAny(strings.ToLower(s), "abcdefghijklmnopqrstuvwxyz"):
		return "write it like 10.0.0.1, 10.0.0.0/8 or fd00::/8; a name can only be accepted, by hosts or egress-allow"
	}
	return "write it like 10.0.0.1, 10.0.0.0/8 or fd00::/8, with no leading zeros"
}

// Target is where a NAT rule sends a connection. Either part may be zero.
type Target struct {
	Address Address
	Port    uint16
}

const manyTargets = "%q is more than one address: a target is one, such as 10.0.0.5 or $podIP, and only netmap takes a CIDR"

// IsZero reports whether the target was left out.
func (t Target) IsZero() bool { return t == Target{} }

// UnmarshalText reads PORT, ADDRESS, ADDRESS:PORT, [IPV6]:PORT or a CIDR.
func (t *Target) UnmarshalText(text []byte) error {
	s := trim(text)
	host := s
	port := ""
	hasPort := false
	switch {
	case isDigits(s):
		host = ""
		port = s
		hasPort = true
	case strings.HasPrefix(s, "[") && strings.Contains(s, "]:"):
		host, port, hasPort = strings.Cut(s[1:], "]:")
	case strings.Count(s, ":") == 1:
		host, port, hasPort = strings.Cut(s, ":")
	}
	var (
		target Target
		err    error
	)
	if hasPort {
		if target.Port, err = parsePort(port); err != nil {
			return err
		}
	}
	if host != "" || !hasPort {
		if err := target.Address.UnmarshalText([]byte(host)); err != nil {
			return err
		}
		if !target.Address.single() && (hasPort || target.Address.Variable != "") {
			return errors.Errorf(manyTargets, host)
		}
	}
	*t = target
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

func (t Target) String() string {
	port := strconv.Itoa(int(t.Port))
	switch {
	case t.Address.IsZero():
		return port
	case t.Port == 0:
		return t.Address.String()
	case t.Address.Prefix.Addr().Is6():
		return "[" + t.Address.String() + "]:" + port
	}
	return t.Address.String() + ":" + port
}
