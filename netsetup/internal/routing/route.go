//go:build linux

package routing

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Route is a route of one family.
type Route struct {
	To     netip.Prefix
	Type   profile.RouteType // empty for a route that carries its traffic
	Via    netip.Addr
	Dev    string // if empty, it is the link that reaches Via
	Src    netip.Addr
	Table  profile.Table
	Metric uint32
	MTU    int
	Onlink bool
	// MayWait skips the route, in place of failing, while its link or gateway is not there.
	MayWait bool
	// Optional does too, and leaves the route without a guard, so that its traffic then takes another way.
	Optional bool

	// siteScope keeps IPv4 from taking turns between this default route and another owner's of the same metric,
	// as it does whenever a gateway's neighbour entry is not fresh. It considers only routes of one scope: see
	// fib_select_default in https://github.com/torvalds/linux/blob/master/net/ipv4/fib_semantics.c.
	siteScope bool
	// hasLinksMTU marks a route that was read back with the MTU of its link.
	hasLinksMTU bool
}

func (r Route) String() string {
	words := append(appendIf(nil, r.Type != "", string(r.Type)), r.To.String())
	words = appendIf(words, r.Via.IsValid(), "via", r.Via.String())
	words = appendIf(words, r.Dev != "", "dev", r.Dev)
	words = appendIf(words, r.Src.IsValid(), "src", r.Src.String())
	words = appendIf(words, r.Table != profile.MainTable, "table", r.Table.String())
	words = appendIf(words, r.Metric != 0, "metric", strconv.FormatUint(uint64(r.Metric), 10))
	words = appendIf(words, r.MTU != 0, "mtu", strconv.Itoa(r.MTU))
	return strings.Join(appendIf(words, r.Onlink, "onlink"), " ")
}

func (r Route) stops() bool { return r.Type.Stops() }

func (r Route) ipv6() bool { return r.To.Addr().Is6() }

// destination is what routes of any metric compete for.
type destination struct {
	to    netip.Prefix
	table profile.Table
}

func (r Route) destination() destination { return destination{r.To, r.Table} }

// slot is a destination's routes of one metric. Of those the kernel uses the first.
type slot struct {
	destination
	metric uint32
}

// slot gives a route with no metric the best one, so that it goes ahead of the
// CNI's route and need not replace it. In IPv6 that is 1, since 0 stands for 1024.
func (r Route) slot() slot {
	if r.Metric == 0 && r.ipv6() {
		return slot{r.destination(), 1}
	}
	return slot{r.destination(), r.Metric}
}

// satisfies reports whether a route of the same slot is the one that is wanted.
func (r Route) satisfies(wanted Route) bool {
	return r.Type == wanted.Type && r.Via == wanted.Via && r.Src == wanted.Src && r.Onlink == wanted.Onlink &&
		r.siteScope == wanted.siteScope && (wanted.Dev == "" || r.Dev == wanted.Dev) &&
		// IPv6 changes a route's MTU along with its link's.
		(r.MTU == wanted.MTU || r.ipv6() && r.hasLinksMTU && r.MTU < wanted.MTU)
}

var kernelTypes = map[profile.RouteType]uint8{
	"":                       unix.RTN_UNICAST,
	profile.RouteUnreachable: unix.RTN_UNREACHABLE,
	profile.RouteBlackhole:   unix.RTN_BLACKHOLE,
	profile.RouteProhibit:    unix.RTN_PROHIBIT,
	profile.RouteLocal:       unix.RTN_LOCAL,
}

func readRoute(route netlink.Route, linkNames map[int]string) Route {
	r := Route{
		To: toPrefix(route.Dst), Via: toAddr(route.Gw), Dev: linkNames[route.LinkIndex], Src: toAddr(route.Src),
		Table: profile.Table(route.Table), Metric: uint32(route.Priority), MTU: route.MTU,
		Onlink: route.Flags&unix.RTNH_F_ONLINK != 0, siteScope: route.Scope == netlink.SCOPE_SITE,
	}
	for name, number := range kernelTypes {
		if name != "" && int(number) == route.Type {
			r.Type = name
		}
	}
	if r.stops() {
		r.Dev = "" // IPv6 says lo
	}
	return r
}

// The ways to write a route into its slot.
const (
	// asFirst is what IPv4 makes of a request with neither NLM_F_EXCL nor NLM_F_APPEND.
	asFirst = unix.NLM_F_CREATE
	asLast  = unix.NLM_F_CREATE | unix.NLM_F_APPEND
	inPlace = unix.NLM_F_CREATE | unix.NLM_F_REPLACE
)

// highPreference, of RFC 4191, puts an IPv6 route ahead of a guard of its own metric. The kernel gives a guard none.
const highPreference = 1

// writeRoute makes its own request, as the library cannot set a preference.
func writeRoute(r Route, linkIndex, way int) error {
	message := &nl.RtMsg{RtMsg: unix.RtMsg{
		Family: family(r.ipv6()), Dst_len: uint8(r.To.Bits()), Protocol: Protocol, Type: kernelTypes[r.Type],
	}}
	switch {
	case r.siteScope:
		message.Scope = unix.RT_SCOPE_SITE
	case r.Type == profile.RouteLocal:
		message.Scope = unix.RT_SCOPE_HOST
	case !r.Via.IsValid() && !r.stops():
		message.Scope = unix.RT_SCOPE_LINK
	}
	if r.Onlink {
		message.Flags = unix.RTNH_F_ONLINK
	}
	request := nl.NewNetlinkRequest(unix.RTM_NEWROUTE, way|unix.NLM_F_ACK)
	request.AddData(message)
	addAddress(request, unix.RTA_DST, r.To.Addr())
	addAddress(request, unix.RTA_GATEWAY, r.Via)
	addAddress(request, unix.RTA_PREFSRC, r.Src)
	addNumber(request, unix.RTA_TABLE, uint32(r.Table))
	addNumber(request, unix.RTA_PRIORITY, r.slot().metric)
	addNumber(request, unix.RTA_OIF, uint32(linkIndex))
	if r.MTU != 0 {
		metrics := nl.NewRtAttr(unix.RTA_METRICS, nil)
		metrics.AddRtAttr(unix.RTAX_MTU, nl.Uint32Attr(uint32(r.MTU)))
		request.AddData(metrics)
	}
	if r.ipv6() {
		request.AddData(nl.NewRtAttr(unix.RTA_PREF, []byte{highPreference}))
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func family(ipv6 bool) uint8 {
	if ipv6 {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

func addAddress(request *nl.NetlinkRequest, attribute int, addr netip.Addr) {
	if addr.IsValid() {
		request.AddData(nl.NewRtAttr(attribute, addr.AsSlice()))
	}
}

func addNumber(request *nl.NetlinkRequest, attribute int, number uint32) {
	if number != 0 {
		request.AddData(nl.NewRtAttr(attribute, nl.Uint32Attr(number)))
	}
}
