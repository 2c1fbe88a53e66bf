//go:build linux

package apply

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/netsetup/internal/apply/discover"
	"github.com/podplumb/podplumb/netsetup/internal/apply/resolve"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// wanted is a plan with every variable resolved.
type wanted struct {
	mode    profile.FirewallMode
	sysctls []sysctl.Setting
	routing routing.Config
	rules   *ruleset.Ruleset
	lookups ruleset.Lookups
	// services are those that the rules name.
	services []profile.ServiceName
	// auditing names the filters that deny nothing.
	auditing   []string
	counterIDs map[ruleset.Origin]string
}

// decide works out all that a plan means here, and writes nothing.
func (o Options) decide(plan *profile.Plan, known facts.Facts) (*wanted, error) {
	plan, _ = o.Admitted.Limit(plan)
	w := &wanted{mode: o.modeOf(plan), lookups: compile.Lookups(plan, known), services: plan.Services(), auditing: Auditing(plan)}
	var err error
	if w.sysctls, err = o.sysctls(plan, known); err != nil {
		return nil, err
	}
	if len(plan.Links)+len(plan.Routes)+len(plan.RouteRules) > 0 {
		place := resolve.Place{Facts: known, IPv6: canUseIPv6(known, w.sysctls), WaitForLinks: o.WaitForLinks}
		if w.routing, err = resolve.Routing(plan, place); err != nil {
			return nil, err
		}
	}
	if err := o.UserIDs.mapOwners(w.routing.Links); err != nil {
		return nil, err
	}
	keepServerRoutes(&w.routing, known)
	if w.rules, err = compile.Compile(plan, known); err != nil {
		return nil, err
	}
	w.counterIDs = compile.CounterIDs(plan, w.rules)
	return w, nil
}

// mapOwners turns each tun link's owner into the ID that the kernel takes from a process outside the user namespace.
func (m IDMapping) mapOwners(links []routing.Link) error {
	for i, link := range links {
		if m.Count == 0 || link.Owner == nil {
			continue
		}
		if *link.Owner >= m.Count {
			return errors.Errorf("link %s: the pod's user namespace has no user %d: use an owner below %d", link.Name, *link.Owner, m.Count)
		}
		links[i].Owner = new(m.First + *link.Owner)
	}
	return nil
}

func (o Options) guardsSource(plan *profile.Plan) bool {
	return o.GuardSource != nil && o.GuardSource(plan)
}

func (o Options) sysctls(plan *profile.Plan, known facts.Facts) ([]sysctl.Setting, error) {
	for _, s := range plan.Sysctls {
		// The webhook has checked this, but the container that writes is privileged.
		if !o.OwnsNode && sysctlkey.NodeWide(s.Name) && !slices.Contains(o.NodeSysctls, s.Name) {
			return nil, errors.Errorf("sysctl %s is shared by the whole node: an admin must allow it with --allow-node-sysctls", s.Name)
		}
		if o.SharesIPC && sysctlkey.IPC(s.Name) {
			return nil, errors.Errorf("sysctl %s would change an IPC namespace that others share: remove it, or use an IPC namespace of its own", s.Name)
		}
	}
	return resolve.GuardSysctls(resolve.Sysctls(plan, known), plan, known)
}

// canUseIPv6 is false where the kernel lacks IPv6, or it is turned off and stays so.
func canUseIPv6(known facts.Facts, settings []sysctl.Setting) bool {
	for _, s := range settings {
		if strings.HasSuffix(s.Path, "/disable_ipv6") && s.Value == "0" {
			return known.IPv6
		}
	}
	for _, addr := range known.PodIP {
		if addr.Is6() {
			return known.IPv6
		}
	}
	disabled, err := sysctl.Proc.Read("net/ipv6/conf/default/disable_ipv6")
	return err == nil && disabled == "0"
}

// facts joins what is given with the variables, which it discovers unless they are kept.
func (g Given) facts(router *routing.Router, kept *facts.Facts) (facts.Facts, error) {
	var known facts.Facts
	if kept != nil {
		known = *kept
	} else {
		network, err := router.Network()
		if err != nil {
			return known, err
		}
		known = discover.Variables(network, g.PodIPs)
		known.Routes = firstRoutes(network)
		known.IPv6 = discover.KernelHasIPv6()
		if known.ServerRoutes, err = findServerRoutes(router, g.Control); err != nil {
			return known, err
		}
		known.Nameservers = g.Resolvers
		known.Services = g.Services
	}
	if known.Resolvers == nil {
		for _, resolver := range g.Resolvers {
			known.Resolvers = append(known.Resolvers, resolver.Addr())
		}
	}
	if router != nil {
		if err := noteAdvertised(router, &known); err != nil {
			return known, err
		}
	}
	for _, extra := range g.Nameservers {
		if !slices.Contains(known.Nameservers, extra) {
			known.Nameservers = append(slices.Clip(known.Nameservers), extra)
		}
	}
	if len(known.HostIP) == 0 {
		known.HostIP = g.HostIPs
	}
	known.ClusterDomain = g.ClusterDomain
	known.ProbePorts = g.ProbePorts
	known.ProbeSources = g.ProbeSources
	known.Conntrack = g.Conntrack
	known.Control = g.Control
	known.ChallengePort = g.ChallengePort
	return known, nil
}
