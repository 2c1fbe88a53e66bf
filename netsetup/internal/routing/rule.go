//go:build linux

package routing

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Rule is a policy routing rule of one family.
type Rule struct {
	IPv6     bool
	Priority uint32
	From, To netip.Prefix // the zero Prefix, never a /0, matches every address
	In, Out  string
	Mark     profile.Mark
	// Port, unless zero, is a TCP destination port.
	Port uint16
	// Not turns round what the fields above select.
	Not bool
	// ShortestPrefix passes over the table's routes that are shorter.
	ShortestPrefix int
	Table          profile.Table
	Origin         Origin
}

// Origin says who chose a rule's priority, which decides how readily it moves ahead of other owners' rules.
type Origin uint8

// The origins of a rule.
const (
	ChosenPriority  Origin = iota // a profile's rule that names its priority
	DefaultPriority               // one that does not
	Internal                      // podplumb's own
)

// plain gives the rule as the kernel would list it.
func (r Rule) plain() Rule {
	r.Origin = ChosenPriority
	return r
}

func (r Rule) String() string {
	family := "IPv4"
	if r.IPv6 {
		family = "IPv6"
	}
	words := []string{fmt.Sprintf("%s priority %d", family, r.Priority)}
	words = appendIf(words, r.Not, "not")
	words = appendIf(words, r.From.IsValid(), "from", r.From.String())
	words = appendIf(words, r.To.IsValid(), "to", r.To.String())
	words = appendIf(words, r.In != "", "in", r.In)
	words = appendIf(words, r.Out != "", "out", r.Out)
	words = appendIf(words, r.Mark.Mask != 0, "mark", r.Mark.String())
	words = appendIf(words, r.Port != 0, "tcp port", strconv.Itoa(int(r.Port)))
	words = append(words, "table", r.Table.String())
	return strings.Join(appendIf(words, r.ShortestPrefix > 0, "suppressPrefixLength", strconv.Itoa(r.ShortestPrefix-1)), " ")
}

func appendIf(words []string, condition bool, more ...string) []string {
	if condition {
		return append(words, more...)
	}
	return words
}

// write makes its own request, as the library always sets NLM_F_EXCL.
func (r Rule) write(command, flags int, protocol uint8) error {
	// A rule's header has the layout of a route's.
	header := &nl.RtMsg{RtMsg: unix.RtMsg{
		Family: family(r.IPv6), Src_len: uint8(max(r.From.Bits(), 0)), Dst_len: uint8(max(r.To.Bits(), 0)),
	}}
	if command == unix.RTM_NEWRULE {
		header.Type = unix.FR_ACT_TO_TBL
	}
	if r.Not {
		header.Flags = unix.FIB_RULE_INVERT
	}
	request := nl.NewNetlinkRequest(command, flags|unix.NLM_F_ACK)
	request.AddData(header)
	request.AddData(nl.NewRtAttr(unix.FRA_PROTOCOL, []byte{protocol}))
	request.AddData(nl.NewRtAttr(unix.FRA_PRIORITY, nl.Uint32Attr(r.Priority)))
	addNumber(request, unix.FRA_TABLE, uint32(r.Table))
	addAddress(request, unix.FRA_SRC, r.From.Addr())
	addAddress(request, unix.FRA_DST, r.To.Addr())
	addNumber(request, unix.FRA_FWMARK, r.Mark.Value)
	addNumber(request, unix.FRA_FWMASK, r.Mark.Mask)
	if r.In != "" {
		request.AddData(nl.NewRtAttr(unix.FRA_IIFNAME, nl.ZeroTerminated(r.In)))
	}
	if r.Out != "" {
		request.AddData(nl.NewRtAttr(unix.FRA_OIFNAME, nl.ZeroTerminated(r.Out)))
	}
	if r.ShortestPrefix > 0 {
		request.AddData(nl.NewRtAttr(unix.FRA_SUPPRESS_PREFIXLEN, nl.Uint32Attr(uint32(r.ShortestPrefix-1))))
	}
	if r.Port != 0 {
		request.AddData(nl.NewRtAttr(unix.FRA_IP_PROTO, []byte{unix.IPPROTO_TCP}))
		request.AddData(nl.NewRtAttr(unix.FRA_DPORT_RANGE, slices.Repeat(nl.Uint16Attr(r.Port), 2)))
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func readForeignRule(rule netlink.Rule) foreignRule {
	r := readRule(rule)
	selects := r != Rule{IPv6: r.IPv6, Priority: r.Priority, Not: r.Not, ShortestPrefix: r.ShortestPrefix, Table: r.Table} ||
		rule.Tos != 0 || rule.TunID != 0 || rule.IPProto != 0 || rule.Sport != nil || rule.UIDRange != nil
	// With no table it is a VRF's rule, or has another action than a look-up.
	return foreignRule{Rule: r, broad: r.Table != 0 && selects == rule.Invert}
}

func readRule(rule netlink.Rule) Rule {
	r := Rule{
		IPv6: rule.Family == unix.AF_INET6, Priority: uint32(rule.Priority), Table: profile.Table(rule.Table),
		From: toPrefix(rule.Src), To: toPrefix(rule.Dst), In: rule.IifName, Out: rule.OifName,
		Not: rule.Invert, ShortestPrefix: rule.SuppressPrefixlen + 1,
	}
	if rule.Dport != nil {
		r.Port = rule.Dport.Start
	}
	switch {
	case rule.Mask != nil:
		r.Mark = profile.Mark{Value: rule.Mark, Mask: *rule.Mask}
	case rule.Mark != 0:
		r.Mark = profile.Mark{Value: rule.Mark, Mask: math.MaxUint32}
	}
	return r
}
