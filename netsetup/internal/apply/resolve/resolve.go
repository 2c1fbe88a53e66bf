//go:build linux

// Package resolve puts the values of the variables into a plan's sysctls,
// links, routes and route rules. Package compile does the same for its firewall.
package resolve

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const defaultVXLANPort = 4789

// Place is the namespace that a plan is resolved for.
type Place struct {
	Facts facts.Facts
	// IPv6 is false if the namespace cannot have IPv6 addresses. It then gets IPv4 alone.
	IPv6 bool
	// WaitForLinks lets routes and links wait for a link that appears later.
	WaitForLinks bool
}

// Routing resolves a plan's links, routes and route rules.
func Routing(plan *profile.Plan, place Place) (routing.Config, error) {
	r := &resolver{Place: place}
	var config routing.Config
	for _, link := range plan.Links {
		config.Links = append(config.Links, r.links(link, plan.Links)...)
		if r.err != nil {
			return config, errors.Wrapf(r.err, "link %s", link.Name)
		}
	}
	for _, route := range plan.Routes {
		config.Routes = append(config.Routes, r.routes(route)...)
		if r.err != nil {
			return config, errors.Wrapf(r.err, "the route to %s", route.To)
		}
	}
	LikeDefaultRoutes(config.Routes, config.Links, place.Facts)
	for i, rule := range plan.RouteRules {
		origin := routing.ChosenPriority
		if rule.Priority == profile.DefaultRulePriority+uint32(i) {
			origin = routing.DefaultPriority
		}
		config.Rules = append(config.Rules, r.rules(rule, origin)...)
		if r.err != nil {
			return config, errors.Wrapf(r.err, "the route rule of priority %d", rule.Priority)
		}
	}
	return config.Normalized()
}

type resolver struct {
	Place
	err error // the first one met
}

func (r *resolver) fail(format string, args ...any) {
	if r.err == nil {
		r.err = errors.Errorf(format, args...)
	}
}

const emptyVariable = "%s has no value here, in IPv4 or IPv6: write the value itself"

// families lists the values of ipv6 to resolve for.
func (r *resolver) families() []bool {
	if r.IPv6 {
		return []bool{false, true}
	}
	return []bool{false}
}

// prefixes gives what some addresses stand for in one family.
func (r *resolver) prefixes(ipv6 bool, addresses ...profile.Address) []netip.Prefix {
	var all []netip.Prefix
	for _, a := range addresses {
		values := []netip.Prefix{a.Prefix}
		if a.Variable != "" {
			values = r.Facts.Prefixes(a.Variable)
			if len(values) == 0 {
				r.fail(emptyVariable, a.Variable)
			}
		}
		all = append(all, values...)
	}
	return slices.DeleteFunc(all, func(p netip.Prefix) bool { return p.Addr().Is6() != ipv6 })
}

// one gives an optional address in one family. It is false if the address has only the other.
func (r *resolver) one(ipv6 bool, a profile.Address) (netip.Addr, bool) {
	if a.IsZero() {
		return netip.Addr{}, true
	}
	if values := r.prefixes(ipv6, a); len(values) > 0 {
		return values[0].Addr(), true
	}
	return netip.Addr{}, false
}

func (r *resolver) name(ipv6 bool, name profile.Interface) string {
	if name != profile.Uplink {
		return string(name)
	}
	uplink := r.Facts.Uplink.For(ipv6)
	if uplink == "" {
		r.fail("%s has no value here, as there is no default route: write the interface's name", profile.Uplink)
	}
	return uplink
}

// names gives every link that a name stands for.
func (r *resolver) names(name profile.Interface) []string {
	if all := r.Facts.Uplink.All(); name == profile.Uplink && len(all) > 0 {
		return all
	}
	return []string{r.name(false, name)}
}

// links gives each uplink the MTU of a link named $uplink. An address goes on its family's main uplink alone.
func (r *resolver) links(l profile.Link, all []profile.Link) []routing.Link {
	var links []routing.Link
	for i, name := range r.names(l.Name) {
		if i > 0 && slices.ContainsFunc(all, func(other profile.Link) bool { return string(other.Name) == name }) {
			continue // a further uplink keeps the entry that names it
		}
		link := r.link(l)
		link.Name = name
		link.Addresses = slices.DeleteFunc(link.Addresses, func(p netip.Prefix) bool { return r.name(p.Addr().Is6(), l.Name) != name })
		links = append(links, link)
	}
	return links
}

func (r *resolver) link(l profile.Link) routing.Link {
	link := routing.Link{MTU: int(l.MTU), MayWait: r.WaitForLinks, Master: string(l.Master), Announce: l.Announce, Offloads: l.Offloads, Shape: r.shape(l.Shape)}
	link.Device = routing.Device{Type: l.Type, Owner: l.Owner, VNI: l.VNI}
	for _, a := range l.Addresses {
		if (r.IPv6 || a.Prefix.Addr().Is4()) && !slices.Contains(link.Addresses, a.Prefix) {
			link.Addresses = append(link.Addresses, a.Prefix)
		}
	}
	if l.Type == profile.LinkVXLAN {
		link.Port = cmp.Or(l.Port, defaultVXLANPort)
	}
	for _, ipv6 := range r.families() {
		remote, hasRemote := r.one(ipv6, l.Remote)
		local, hasLocal := r.one(ipv6, l.Local)
		if hasRemote && hasLocal && (!ipv6 || l.Type != profile.LinkIPIP) {
			link.Remote = remote
			link.Local = local
			link.Dev = r.name(ipv6, l.Dev)
			return link
		}
	}
	r.fail("its ends have no family in common that it can use here: give remote and local addresses of one that the pod has")
	return link
}

func (r *resolver) shape(shape *profile.Shape) *routing.Shape {
	if shape == nil {
		return nil
	}
	except := slices.Concat(r.prefixes(false, shape.Except...), r.prefixes(true, shape.Except...))
	for i, prefix := range except {
		except[i] = prefix.Masked()
	}
	slices.SortFunc(except, netip.Prefix.Compare)
	return &routing.Shape{Rate: cmp.Or(shape.Rate, profile.MaxRate), Delay: shape.Delay, Jitter: shape.Jitter, Except: slices.Compact(except)}
}
