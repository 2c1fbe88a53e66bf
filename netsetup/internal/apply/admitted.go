//go:build linux

package apply

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Admitted is the part of a pod's first plan that went into its containers,
// their rights and their volumes, and that therefore lasts as long as the pod.
type Admitted struct {
	plan     profile.Plan
	mode     profile.FirewallMode
	filtered bool
	// implied marks an agent that the plan has for its hosts or Services.
	implied bool
	// outside marks a pod that is served from its node, where any sysctl can be written and any backend used.
	outside bool
}

// Admit records the plan that a pod was created with, under its firewall mode.
func Admit(plan *profile.Plan, mode profile.FirewallMode) *Admitted {
	a := &Admitted{plan: *plan, mode: mode, filtered: filtersEgress(plan)}
	// The address lists can be large, and have no place here.
	a.plan.Sources = nil
	a.plan.Reconcile = plan.Reconcile && slices.ContainsFunc(plan.Sources, func(s profile.Source) bool { return s.Spec.Reconcile != nil && *s.Spec.Reconcile })
	a.implied = plan.Reconcile && !a.plan.Reconcile
	a.plan.Sysctls = anonymous(plan.Sysctls)
	return a
}

// AdmitOutside is Admit for a pod that is served from outside. rawSockets says that a container of it has NET_RAW.
func AdmitOutside(plan *profile.Plan, mode profile.FirewallMode, rawSockets bool) *Admitted {
	a := Admit(plan, mode)
	a.outside = true
	a.filtered = a.filtered || !rawSockets
	a.plan.Reconcile = false
	return a
}

func anonymous(settings []profile.Setting) []profile.Setting {
	settings = slices.Clone(settings)
	for i := range settings {
		settings[i].From = profile.Source{}
	}
	return settings
}

func filtersEgress(plan *profile.Plan) bool {
	return slices.ContainsFunc(plan.Sources, func(s profile.Source) bool { return s.Spec.Filter.Egress != nil })
}

// Limit returns as much of a newer plan as a running pod can take, and says
// what is left for a new pod. With no Admitted, as on a host, that is all of it.
func (a *Admitted) Limit(newer *profile.Plan) (plan *profile.Plan, needsRestart []string) {
	if a == nil {
		return newer, nil
	}
	limited := *newer
	note := func(changed bool, format string, args ...any) {
		if changed {
			needsRestart = append(needsRestart, fmt.Sprintf(format, args...))
		}
	}
	if !a.outside {
		limited.Sysctls = a.plan.Sysctls
		note(!slices.Equal(anonymous(newer.Sysctls), a.plan.Sysctls), "sysctls or forwarding have changed")
	}
	note(!slices.Equal(newer.NetAdmin, a.plan.NetAdmin), "netAdmin has changed")
	note(!reflect.DeepEqual(newer.FirewallModeEnv, a.plan.FirewallModeEnv), "firewallModeEnv has changed")
	note(a.plan.Reconcile && !newer.Reconcile || !a.outside && a.implied && newer.DeclinesReconcile(), "reconcile is off, but the agent runs")
	note(a.outside && newer.DeclinesReconcile(), "reconcile is off, but the node's daemon keeps the pod")
	note(filtersEgress(newer) && !a.filtered, "there is an egress filter now, but the containers keep NET_RAW, which gets past it")

	if newer.FirewallMode != a.plan.FirewallMode && newer.FirewallMode != a.mode {
		// The agent has NET_RAW only if the first mode could end in iptables.
		unable := !a.outside && newer.FirewallMode == profile.ModeIPTablesLegacy && a.mode == profile.ModeNFTables
		if unable {
			limited.FirewallMode = a.plan.FirewallMode
		}
		note(unable, "firewallMode %s needs NET_RAW, which the agent lacks", newer.FirewallMode)
		note(!unable && newer.FirewallMode == "", "firewallMode is gone, but the pod keeps %s", a.mode)
		note(!unable && newer.FirewallMode != "" && len(a.plan.NetAdmin) > 0, "firewallMode has changed, but not in the netAdmin containers' environment")
	}

	isTun := func(l profile.Link) bool { return l.Type == profile.LinkTun }
	if !slices.ContainsFunc(a.plan.Links, isTun) {
		for _, link := range newer.Links {
			note(isTun(link), "the tun link %s needs /dev/net/tun", link.Name)
		}
		// Its addresses go with it: another link may have that name, such as the CNI's.
		limited.Links = slices.DeleteFunc(slices.Clone(newer.Links), isTun)
	}
	return &limited, needsRestart
}
