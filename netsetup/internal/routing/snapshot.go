//go:build linux

package routing

import (
	"net"
	"net/netip"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// snapshot is the namespace as the kernel last described it.
type snapshot struct {
	links     map[string]netlink.Link
	addresses map[LinkAddress]bool
	global    []LinkAddress           // the lasting addresses of global scope, in the kernel's order
	routes    []kernelRoute           // of every owner, in the order that the kernel prefers them
	direct    map[destination][]Route // those of routes that lead straight onto a link
	// rules and copies are ours. All three are in the kernel's order.
	rules, copies []Rule
	foreignRules  []foreignRule
}

// kernelRoute is a route as it was read back.
type kernelRoute struct {
	Route
	ours bool
	raw  netlink.Route
}

// dumpAttempts bounds the rereads of a table that others keep changing while we list it.
const dumpAttempts = 10

// read lists the namespace for a caller that goes on to change it.
func (r *Router) read() (*snapshot, error) {
	s, err := r.look()
	r.seen = nil
	return s, err
}

// look lists the namespace, unless it has done so since the Router's last change.
func (r *Router) look() (*snapshot, error) {
	if r.seen == nil {
		s := &snapshot{}
		if err := r.refresh(s); err != nil {
			return nil, err
		}
		r.seen = s
	}
	return r.seen, nil
}

func (r *Router) refresh(s *snapshot) error {
	var err error
	for range dumpAttempts {
		err = r.dump(s)
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return err
}

func (r *Router) dump(s *snapshot) error {
	*s = snapshot{links: map[string]netlink.Link{}, addresses: map[LinkAddress]bool{}, direct: map[destination][]Route{}}
	links, err := r.handle.LinkList()
	if err != nil {
		return errors.Wrap(err, "list links")
	}
	names := map[int]string{}
	for _, link := range links {
		s.links[link.Attrs().Name] = link
		names[link.Attrs().Index] = link.Attrs().Name
	}

	addresses, err := r.handle.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return errors.Wrap(err, "list addresses")
	}
	for _, a := range addresses {
		address := LinkAddress{names[a.LinkIndex], toPrefix(a.IPNet)}
		s.addresses[address] = true
		temporary := address.Address.Addr().Is6() && a.Flags&unix.IFA_F_TEMPORARY != 0
		if a.Scope == unix.RT_SCOPE_UNIVERSE && !temporary {
			s.global = append(s.global, address)
		}
	}

	anyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	routes, err := r.handle.RouteListFiltered(netlink.FAMILY_ALL, anyTable, netlink.RT_FILTER_TABLE)
	if err != nil {
		return errors.Wrap(err, "list routes")
	}
	for _, route := range routes {
		if isIP(route.Family) {
			read := readRoute(route, names)
			link, hasLink := s.links[read.Dev]
			read.hasLinksMTU = hasLink && link.Attrs().MTU == read.MTU
			s.enter(kernelRoute{read, route.Protocol == Protocol, route})
		}
	}

	rules, err := r.handle.RuleList(netlink.FAMILY_ALL)
	// A kernel without policy routing has no rules to list.
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return errors.Wrap(err, "list route rules")
	}
	for _, rule := range rules {
		switch {
		case !isIP(rule.Family):
		case rule.Protocol == Protocol:
			s.rules = append(s.rules, readRule(rule))
		case rule.Protocol == copyProtocol:
			s.copies = append(s.copies, readRule(rule))
		default:
			s.foreignRules = append(s.foreignRules, readForeignRule(rule))
		}
	}
	return nil
}

func (s *snapshot) enter(route kernelRoute) {
	s.routes = append(s.routes, route)
	if !route.Via.IsValid() && route.raw.Type == unix.RTN_UNICAST {
		s.direct[route.destination()] = append(s.direct[route.destination()], route.Route)
	}
}

func isIP(family int) bool { return family == unix.AF_INET || family == unix.AF_INET6 }

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func toPrefix(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(toAddr(n.IP), bits)
}

func toIPNet(p netip.Prefix) *net.IPNet {
	if !p.IsValid() {
		return nil
	}
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
