//go:build linux

package routing

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A VPN client adds a route rule that sends every packet to its own table, and no rule behind that one is reached.
// Ours keep their priorities, and stay ahead by way of copies, which share one priority and so keep their order.
const (
	// copyProtocol tells the copies from the rules themselves.
	copyProtocol = Protocol + 1
	// copyPriority is ahead of the VPNs that use fixed priorities, such as gluetun's 101 and Tailscale's 5270.
	copyPriority = 90
	// wg-quick puts its rules just ahead of the first one, so the copies move down each time that it starts.
	// From below lowPriority they move back up as soon as they can.
	lowPriority = 30
	// mainPriority is that of the kernel's rule for the main table.
	mainPriority = 32766
)

// foreignRule is a route rule of another owner's.
type foreignRule struct {
	Rule
	// broad is true if it selects all packets, or all but some.
	broad bool
}

func (f foreignRule) explain() string {
	return fmt.Sprintf("another owner's route rule, of priority %d, sends its traffic to table %s first", f.Priority, f.Table)
}

// copies is the plan for one family's copies.
type copies struct {
	// all holds every rule that could need a copy, in order, with its own priority.
	all []Rule
	// wanted are those that get one now, and actual those that are there.
	wanted, actual []Rule
	// vpn is the first rule that takes every packet elsewhere, if there is one.
	vpn *foreignRule
	// mainFirst is true if a rule ahead of vpn looks in the main table for all but default routes, as wg-quick's does.
	mainFirst bool
}

func (s *snapshot) planCopies(ipv6 bool, c Config, boundRules []Rule) copies {
	plan := copies{actual: ofFamily(s.copies, ipv6)}
	priority := uint32(copyPriority)
	hasNarrow := false
	for _, rule := range s.foreignRules {
		switch {
		case rule.IPv6 != ipv6 || rule.Priority >= mainPriority || rule.Table == unix.RT_TABLE_LOCAL || plan.vpn != nil:
		case !rule.broad:
			hasNarrow = hasNarrow || rule.Priority >= copyPriority
		default:
			priority = min(priority, max(rule.Priority, 1)-1)
			plan.mainFirst = plan.mainFirst || rule.Table == profile.MainTable
			if rule.Table != profile.MainTable && rule.ShortestPrefix == 0 && s.hasDefault(rule.Table, ipv6) {
				plan.vpn = &rule
			}
		}
	}

	rules := ofFamily(c.Rules, ipv6)
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(a.Priority, b.Priority) })
	// With no VPN in sight, a rule whose author chose a later priority stays there.
	early := 0
	for i, rule := range rules {
		if rule.Origin == DefaultPriority || rule.Origin == ChosenPriority && rule.Priority <= copyPriority {
			early = i + 1
		}
	}
	late := slices.ContainsFunc(rules[early:], func(r Rule) bool { return r.Origin != Internal })
	plan.all = slices.Concat(rules, rulesForMainRoutes(ipv6, c.Routes, boundRules))

	switch {
	case plan.vpn != nil && slices.ContainsFunc(plan.all, plan.isBehindVPN):
		plan.wanted = plan.all
	case early > 0 && !late && !hasNarrow:
		plan.wanted = plan.all
	default:
		plan.wanted = plan.all[:early]
	}
	if !slices.ContainsFunc(plan.wanted, func(r Rule) bool { return r.Priority > priority && r.Origin != Internal }) {
		plan.wanted = nil
	}
	plan.wanted = atPriority(plan.wanted, priority)
	return plan
}

// rulesForMainRoutes sends to the main table what our routes there claim. A default route is the VPN's to take.
func rulesForMainRoutes(ipv6 bool, routes []Route, boundRules []Rule) []Rule {
	var rules []Rule
	for _, route := range routes {
		if route.ipv6() == ipv6 && isAheadOfVPNs(route) {
			rules = append(rules, ruleForMainRoute(route))
		}
	}
	if len(rules) == 0 {
		return nil
	}
	ahead := slices.Clone(boundRules)
	for i := range ahead {
		ahead[i].Origin = Internal
	}
	return append(ahead, rules...)
}

func isAheadOfVPNs(route Route) bool {
	return route.Table == profile.MainTable && route.To.Bits() > 0 && !route.Optional
}

func ruleForMainRoute(route Route) Rule {
	return Rule{IPv6: route.ipv6(), Priority: mainPriority, To: route.To, Table: profile.MainTable}
}

// hasDefault counts the two halves that some VPNs add in place of a default route.
func (s *snapshot) hasDefault(table profile.Table, ipv6 bool) bool {
	return slices.ContainsFunc(s.routes, func(r kernelRoute) bool { return r.Table == table && r.ipv6() == ipv6 && r.To.Bits() <= 1 })
}

func ofFamily(rules []Rule, ipv6 bool) []Rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.IPv6 != ipv6 })
}

// atPriority gives the rules as the kernel would list their copies.
func atPriority(rules []Rule, priority uint32) []Rule {
	var moved []Rule
	seen := map[Rule]bool{}
	for _, rule := range rules {
		rule = rule.plain()
		rule.Priority = priority
		if !seen[rule] {
			seen[rule] = true
			moved = append(moved, rule)
		}
	}
	return moved
}

// isBehindVPN leaves out our own rules: they are for bound sockets, which pass over a VPN's routes.
func (c copies) isBehindVPN(rule Rule) bool {
	return c.vpn != nil && rule.Origin != Internal && rule.Priority >= c.vpn.Priority && (rule.Priority < mainPriority || !c.mainFirst)
}

// outranksRule gives the VPN's rule if it comes before both a rule of ours and its copy.
func (c copies) outranksRule(rule Rule) (foreignRule, bool) {
	if !c.isBehindVPN(rule) {
		return foreignRule{}, false
	}
	if len(c.actual) == 0 || c.actual[0].Priority >= c.vpn.Priority {
		return *c.vpn, true
	}
	rule = rule.plain()
	rule.Priority = c.actual[0].Priority
	return *c.vpn, !slices.Contains(c.actual, rule)
}

func (c copies) outranksRoute(route Route) (foreignRule, bool) {
	if !isAheadOfVPNs(route) {
		return foreignRule{}, false
	}
	return c.outranksRule(ruleForMainRoute(route))
}

// compare finds fault only with copies that could misroute a packet. Those that are missing show in their rule's item.
func (c copies) compare() []podstatus.Item {
	if len(c.actual) == 0 {
		return nil
	}
	priority := c.actual[0].Priority
	all := atPriority(c.all, priority)
	inOrder := len(c.actual) <= len(all) && slices.Equal(c.actual, all[:len(c.actual)])
	canMoveUp := priority < lowPriority && (len(c.wanted) == 0 || c.wanted[0].Priority >= lowPriority)
	if inOrder && !canMoveUp {
		return nil
	}
	return []podstatus.Item{{Kind: podstatus.RouteRule, Name: c.actual[0].String(), State: podstatus.Stale, Detail: "it begins the copies that keep our rules ahead of a VPN's"}}
}

// ensureCopies has a whole set of copies in force at every moment.
func (r *Router) ensureCopies(c copies) error {
	if len(c.wanted) > 0 && c.wanted[0].Priority == 0 {
		// Priority 0 would spoil the order of the rules that the VPN adds when it next starts.
		if r.failures != nil && c.vpn != nil && slices.ContainsFunc(c.all, c.isBehindVPN) {
			*r.failures = append(*r.failures, errors.Errorf("%s, and there is no room ahead of it: give that rule a priority of 2 or more", c.vpn.explain()))
		}
		c.wanted = nil
	}
	if slices.Equal(c.wanted, c.actual) {
		return nil
	}
	if len(c.wanted) == 0 {
		return r.deleteCopies(c.actual)
	}
	priority := c.wanted[0].Priority
	if !slices.ContainsFunc(c.actual, func(old Rule) bool { return old.Priority == priority }) {
		return r.replaceCopies(c.actual, c.wanted)
	}
	interim := atPriority(c.wanted, priority-1)
	if err := r.replaceCopies(c.actual, interim); err != nil {
		return err
	}
	return r.replaceCopies(interim, c.wanted)
}

func (r *Router) replaceCopies(old, next []Rule) error {
	for _, rule := range next {
		// With NLM_F_EXCL the kernel would take a rule for an earlier one that only says more.
		if err := rule.write(unix.RTM_NEWRULE, unix.NLM_F_CREATE, copyProtocol); err != nil {
			return errors.Wrapf(advise(err), "add the route rule %s", rule)
		}
	}
	return r.deleteCopies(old)
}

// deleteCopies goes from the last to the first, so that a later rule never gets an earlier one's packets.
func (r *Router) deleteCopies(rules []Rule) error {
	var missed []Rule
	for _, rule := range slices.Backward(rules) {
		err := rule.write(unix.RTM_DELRULE, 0, copyProtocol)
		if errors.Is(err, unix.ENOENT) {
			missed = append(missed, Rule{IPv6: rule.IPv6, Priority: rule.Priority})
		} else if err != nil {
			return errors.Wrapf(advise(err), "delete the route rule %s", rule)
		}
	}
	// The kernel deletes the first rule that has the given fields. If that was another, the one that was meant is left.
	for _, anyRule := range missed {
		if err := anyRule.write(unix.RTM_DELRULE, 0, copyProtocol); err != nil && !errors.Is(err, unix.ENOENT) {
			return errors.Wrapf(advise(err), "delete a route rule of priority %d", anyRule.Priority)
		}
	}
	return nil
}
