package profile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/lang/suggest"
)

// DefaultRulePriority is where route rules that name no priority begin. Each adds its position in a Plan.
const DefaultRulePriority = 10000

const (
	maxVNI = 1<<24 - 1
	// The kernel's own rules for the main and default tables come after this.
	maxRulePriority = 32765
	// Below this the kernel takes IPv6 off a link.
	minIPv6MTU = 1280
	minIPv4MTU = 68
)

func (errs *mistakes) checkLinks(links []Link) {
	seen := map[Interface]bool{}
	for i, l := range links {
		path := index("spec.links", i)
		errs.checkOneInterface(l.Name, path+".name")
		errs.checkOneInterface(l.Dev, path+".dev")
		errs.checkOneAddress(l.Remote, path+".remote")
		errs.checkOneAddress(l.Local, path+".local")
		errs.checkOneFamily(path, l.Remote, l.Local)
		errs.checkOneInterface(l.Master, path+".master")
		errs.checkLinkFields(l, path)
		errs.checkShape(l.Shape, path+".shape")
		hasIPv6 := slices.ContainsFunc(l.Addresses, func(a LinkAddress) bool { return a.Prefix.Addr().Is6() })
		switch {
		case l.Name != "" && seen[l.Name]:
			errs.add(path+".name", "%s is listed twice: keep one", l.Name)
		case l.Name == Uplink && l.Type != "":
			errs.add(path+".name", "%s exists already: remove type, or name a new link", Uplink)
		case l.MTU != 0 && l.MTU < minIPv4MTU, l.MTU != 0 && l.MTU < minIPv6MTU && hasIPv6:
			errs.add(path+".mtu", "%d is too small: IPv4 needs %d, and IPv6 %d", l.MTU, minIPv4MTU, minIPv6MTU)
		case l.Type == LinkVXLAN && (l.VNI == 0 || l.VNI > maxVNI):
			errs.add(path+".vni", "a vxlan link needs a vni from 1 to %d", maxVNI)
		case l.Type == LinkIPIP && (l.Remote.Prefix.Addr().Is6() || l.Local.Prefix.Addr().Is6()):
			errs.add(path, "an ipip link runs over IPv4: give it IPv4 ends, or use vxlan")
		case l.Master != "" && (l.Type == LinkTun || l.Type == LinkIPIP || l.Type == LinkBridge):
			errs.add(path+".master", "a link of type %s cannot be a bridge's port: remove master", l.Type)
		case l.Master != "" && (l.Master == l.Name || l.Master == Uplink):
			errs.add(path+".master", "%s is not a bridge for this link: name a link of type bridge", l.Master)
		case l.Announce && (l.Type == LinkTun || l.Type == LinkIPIP):
			errs.add(path+".announce", "a link of type %s has no neighbours to tell: remove announce", l.Type)
		case l.Owner != nil && *l.Owner > maxID:
			errs.add(path+".owner", "%d is nobody's user ID: remove it to let anyone attach", *l.Owner)
		}
		seen[l.Name] = true
	}
}

func (errs *mistakes) checkLinkFields(l Link, path string) {
	for _, f := range []struct {
		name  string
		given bool
		types []LinkType
	}{
		{"owner", l.Owner != nil, []LinkType{LinkTun}},
		{"resource", l.Resource != "", []LinkType{LinkTun}},
		{"remote", !l.Remote.IsZero(), []LinkType{LinkVXLAN, LinkIPIP}},
		{"local", !l.Local.IsZero(), []LinkType{LinkVXLAN, LinkIPIP}},
		{"dev", l.Dev != "", []LinkType{LinkVXLAN, LinkIPIP}},
		{"vni", l.VNI != 0, []LinkType{LinkVXLAN}},
		{"port", l.Port != 0, []LinkType{LinkVXLAN}},
	} {
		if f.given && !slices.Contains(f.types, l.Type) {
			errs.add(path+"."+f.name, "is only for a link of type %s: set the type, or remove it", suggest.OneOf(f.types))
		}
	}
}

func (errs *mistakes) checkShape(shape *Shape, path string) {
	switch {
	case shape == nil:
	case shape.Rate == 0 && shape.Delay == 0:
		errs.add(path, "changes nothing: give it a rate, a delay or both")
	case shape.Jitter > shape.Delay:
		errs.add(path+".jitter", "%s is more than the delay, which it varies: make it at most %s", shape.Jitter, shape.Delay)
	}
}

// routeKey is what makes two routes the same one to the kernel.
type routeKey struct {
	to     Address
	table  Table
	metric uint32
}

func (r Route) key() routeKey { return routeKey{r.To, r.InTable(), r.Metric} }

func (r Route) withTable() Route {
	r.Table = r.InTable()
	return r
}

// InTable gives the route's table, also where it names none.
func (r Route) InTable() Table {
	if r.Type == RouteLocal {
		return cmp.Or(r.Table, LocalTable)
	}
	return cmp.Or(r.Table, MainTable)
}

// ShortestPrefix is the length of the shortest route that the rule takes from its table.
func (r RouteRule) ShortestPrefix() int {
	if r.SuppressPrefixLength == nil {
		return 0
	}
	return int(*r.SuppressPrefixLength) + 1
}

func (errs *mistakes) checkRoutes(routes []Route) {
	seen := map[routeKey]Route{}
	for i, r := range routes {
		path := index("spec.routes", i)
		errs.checkOneInterface(r.Dev, path+".dev")
		errs.checkOneAddress(r.Via, path+".via")
		errs.checkOneAddress(r.Src, path+".src")
		errs.checkOneFamily(path, r.To, r.Via, r.Src)
		earlier, repeated := seen[r.key()]
		switch {
		case r.Type != "" && (!r.Via.IsZero() || r.Dev != "" && (r.Type != RouteLocal || r.Dev != "lo") || !r.Src.IsZero() || r.Onlink || r.MTU != 0):
			errs.add(path, "a route of type %s sends nothing on: remove via, dev, src, mtu and onlink, or the type", r.Type)
		case r.InTable() == LocalTable && r.To.Prefix.Bits() == 0 && r.Type == RouteLocal:
			errs.add(path+".table", "every packet looks in the table local first, so none could leave the pod: name another, and send marked packets there with a route rule")
		case r.MTU != 0 && (r.MTU < minIPv4MTU || r.MTU < minIPv6MTU && !r.To.Prefix.Addr().Is4()):
			errs.add(path+".mtu", "%d is too small: IPv4 needs %d, and IPv6 %d", r.MTU, minIPv4MTU, minIPv6MTU)
		case r.Type != "" && r.Optional:
			errs.add(path+".optional", "a route of type %s can always be used: remove optional", r.Type)
		case r.Type == "" && r.Via.IsZero() && r.Dev == "":
			errs.add(path, "the route to %s leads nowhere: give it via, dev or both, or the type unreachable", r.To)
		case r.Onlink && (r.Via.IsZero() || r.Dev == ""):
			errs.add(path+".onlink", "needs both via and dev")
		case r.Table == LocalTable && r.Type != RouteLocal:
			errs.add(path+".table", "%d is the kernel's table of local addresses: use another", LocalTable)
		case repeated && !r.To.IsZero() && earlier != r.withTable():
			errs.add(path, "an earlier route goes to %s another way: keep one, or give them different metrics", r.To)
		}
		seen[r.key()] = r.withTable()
	}
}

func (errs *mistakes) checkRouteRules(rules []RouteRule, routes []Route) {
	unreached := unreachedRoutes(rules, routes)
	for i, r := range rules {
		path := index("spec.routeRules", i)
		errs.checkOneInterface(r.In, path+".in")
		errs.checkOneInterface(r.Out, path+".out")
		if r.From != nil && len(r.From) == 0 {
			errs.add(path+".from", emptyMatch)
		}
		if r.To != nil && len(r.To) == 0 {
			errs.add(path+".to", emptyMatch)
		}
		if len(r.From) == 1 && len(r.To) == 1 {
			errs.checkOneFamily(path, r.From[0], r.To[0])
		}
		if r.Not && len(r.From)+len(r.To) == 0 && r.In == "" && r.Out == "" && r.Mark == (Mark{}) {
			errs.add(path+".not", "turns round a rule that selects every packet, and so selects none: say what to leave out, such as a mark")
		}
		if r.Not && (hasTwoOfAFamily(r.From) || hasTwoOfAFamily(r.To)) {
			errs.add(path+".not", NotOfSeveral)
		}
		if at, found := unreached[r.Table]; found && r.Not {
			errs.add(path+".not", "covers only the family of its addresses, so no packet would take routes[%d] (%s): add an address of that family, or a rule for it", at, routes[at].To)
		}
		if r.ShortestPrefix() > 128 {
			errs.add(path+".suppressPrefixLength", "%d passes over every route: use 0 to 127", *r.SuppressPrefixLength)
		}
		if r.Priority > maxRulePriority {
			errs.add(path+".priority", "%d comes after the kernel's rule for the main table: use 1 to %d", r.Priority, maxRulePriority)
		}
	}
}

// Covers reports whether the rule is made in a family. A variable counts as an address of both.
func (r RouteRule) Covers(ipv6 bool) bool {
	covers := func(list []Address) bool {
		return len(list) == 0 || slices.ContainsFunc(list, func(a Address) bool { return a.Variable != "" || a.Prefix.Addr().Is6() == ipv6 })
	}
	return covers(r.From) && covers(r.To)
}

// unreachedRoutes gives, for each table but the main one, the index of its first route in a family for which no rule looks there.
func unreachedRoutes(rules []RouteRule, routes []Route) map[Table]int {
	type lookup struct {
		table Table
		ipv6  bool
	}
	made := map[lookup]bool{}
	for _, r := range rules {
		for _, ipv6 := range []bool{false, true} {
			if r.Covers(ipv6) {
				made[lookup{r.Table, ipv6}] = true
			}
		}
	}
	unreached := map[Table]int{}
	for i, route := range slices.Backward(routes) {
		if route.Table != MainTable && route.To.Prefix.IsValid() && !made[lookup{route.Table, route.To.Prefix.Addr().Is6()}] {
			unreached[route.Table] = i
		}
	}
	return unreached
}

// NotOfSeveral explains why a route rule with not takes one value for each field.
const NotOfSeveral = "the kernel turns round one address or link at a time, so several would leave out nothing: give each a rule ahead of this one, to the table main"

// hasTwoOfAFamily counts a variable in both.
func hasTwoOfAFamily(addresses []Address) bool {
	var ipv4, ipv6 int
	for _, a := range addresses {
		if !a.Prefix.Addr().Is6() {
			ipv4++
		}
		if !a.Prefix.Addr().Is4() {
			ipv6++
		}
	}
	return max(ipv4, ipv6) > 1
}

func (errs *mistakes) checkOneInterface(name Interface, path string) {
	if strings.HasSuffix(string(name), "*") {
		errs.add(path, "%q is a pattern, which only a firewall rule takes: name one interface", name)
	}
}

func (errs *mistakes) checkOneAddress(a Address, path string) {
	if !a.IsZero() && !a.single() {
		errs.add(path, "%s is more than one address: give one, or %s, %s or %s", a, Gateway, PodIP, HostIP)
	}
}

func (errs *mistakes) checkOneFamily(path string, addresses ...Address) {
	ipv4 := slices.IndexFunc(addresses, func(a Address) bool { return a.Prefix.Addr().Is4() })
	ipv6 := slices.IndexFunc(addresses, func(a Address) bool { return a.Prefix.Addr().Is6() })
	if ipv4 >= 0 && ipv6 >= 0 {
		errs.add(path, "%s is IPv4 and %s is IPv6: use one family", addresses[ipv4], addresses[ipv6])
	}
}
