// Package lint finds what is legal in a profile but likely not what its author
// meant. It keeps quiet where the answer depends on the pod.
package lint

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// maxWarnings keeps the answer to a long, wholly repeated list readable.
const maxWarnings = 20

// Spec gives the warnings that hold for a valid Spec in any pod. Its work is
// bounded: in the longest lists it may miss a hidden rule.
func Spec(spec *profile.Spec) finding.List {
	l := linter{budget: budget}
	l.filter("egress", spec.Filter.Egress, ownEgress())
	l.filter("ingress", spec.Filter.Ingress, ownIngress())
	l.filter("forward", spec.Filter.Forward, nil)
	l.dns(spec)
	l.lookups(spec.Filter.Egress)
	l.audits(spec)
	l.optionalSysctls(spec)
	l.loopback(spec)
	l.owners(spec.Filter.Egress)
	l.nat("spec.snat", spec.SNAT)
	l.nat("spec.dnat.inbound", spec.DNAT.Inbound)
	l.nat("spec.dnat.outbound", spec.DNAT.Outbound)
	for i, r := range spec.Marks.Inbound {
		l.possible(fmt.Sprintf("spec.marks.inbound[%d]", i), r.Match)
	}
	for i, r := range spec.Marks.Outbound {
		l.possible(fmt.Sprintf("spec.marks.outbound[%d]", i), r.Match)
	}
	l.conntrack("spec.conntrack.inbound", spec.Conntrack.Inbound)
	l.conntrack("spec.conntrack.outbound", spec.Conntrack.Outbound)
	for i, r := range spec.MSS {
		r.Proto = []profile.Protocol{profile.TCP}
		l.possible(fmt.Sprintf("spec.mss[%d]", i), r.Match)
	}
	return l.warnings
}

// Plan gives the warnings that take all of a pod's sources to see. It leaves
// out those of Spec, and reads no firewall rule, so it suits every admission.
func Plan(plan *profile.Plan) finding.List {
	var l linter
	for _, source := range plan.Sources {
		l.source = source
		if len(source.Spec.FirewallModeEnv) > 0 && len(plan.NetAdmin) == 0 {
			l.warn("spec.firewallModeEnv", "no container gets these variables, since none is given NET_ADMIN: name one in podplumb.io/net-admin, or in a profile's netAdmin")
		}
		// The annotations have a forward filter whenever they have an egress filter.
		if source.Spec.Filter.Forward != nil && source.Kind != profile.Annotations && forwardingIsOff(plan) {
			l.warn("spec.filter.forward", "meets no packet, since forwarding is turned off: turn it on, or remove the filter")
		}
		l.vpnServer(plan)
		if len(plan.NetAdmin) == 0 { // or else the app may add what is missing
			l.tables(plan)
		}
	}
	return l.warnings
}

type linter struct {
	source   profile.Source
	warnings finding.List
	// budget is the work that the search for hidden rules may still do.
	budget int
}

func (l *linter) warn(path, format string, args ...any) {
	place := finding.Finding{Source: l.source.String(), Path: path}
	switch {
	case len(l.warnings) < maxWarnings:
		l.warnings = append(l.warnings, place.Saying(format, args...))
	case len(l.warnings) == maxWarnings:
		l.warnings = append(l.warnings, place.Saying("more warnings follow: see to these %d first", maxWarnings))
		l.budget = 0
	}
}

func forwardingIsOff(plan *profile.Plan) bool {
	off := 0
	for _, setting := range plan.Sysctls {
		if setting.Forwarding == profile.ForwardNone {
			off++
		}
	}
	return off == 2 // a key for each family
}

// The kernel has rules of its own for the tables from this one to the last.
const firstKernelTable, lastKernelTable profile.Table = 253, 255

// tables finds one half of policy routing without the other, once for each table.
func (l *linter) tables(plan *profile.Plan) {
	done := map[profile.Table]bool{0: true}
	isNew := func(table profile.Table) bool {
		seen := done[table] || table >= firstKernelTable && table <= lastKernelTable
		done[table] = true
		return !seen
	}
	for i, route := range l.source.Spec.Routes {
		if isNew(route.Table) && !slices.ContainsFunc(plan.RouteRules, func(r profile.RouteRule) bool { return r.Table == route.Table }) {
			l.warn(fmt.Sprintf("spec.routes[%d].table", i), "none of the pod's route rules looks in table %s: add one to routeRules, or remove table", route.Table)
		}
	}
	for i, rule := range l.source.Spec.RouteRules {
		if isNew(rule.Table) && !slices.ContainsFunc(plan.Routes, func(r profile.Route) bool { return r.Table == rule.Table }) {
			l.warn(fmt.Sprintf("spec.routeRules[%d].table", i), "none of the pod's routes is in table %s: add one to routes, or name another table", rule.Table)
		}
	}
}
