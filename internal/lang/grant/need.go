package grant

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Need is the level that a source takes, and why.
type Need struct {
	Level  Level
	Source profile.Source
	// What is the first thing in the source that takes the level. It is empty for Default.
	What string
	// steers says that some part of the source can send a packet out with a source that is not the pod's.
	steers bool
	// forges says that some part means to, and so cannot work behind the guard against that.
	forges bool
}

func (n Need) String() string {
	return fmt.Sprintf("%s asks for %s, which takes the namespace label %s", n.Source, n.What, n.Level.Label())
}

func (n *Need) raise(level Level, what string) {
	if level > n.Level {
		n.Level = level
		n.What = what
	}
}

func (n *Need) steer(level Level, what string) {
	n.steers = true
	n.forges = n.forges || level == All
	n.raise(level, what)
}

// NeedOf judges one source. It strikes out each field that it knows, so a new field takes All until it is listed here.
func NeedOf(source profile.Source) Need {
	need := Need{Source: source}
	rest := *source.Spec

	// netAdmin is a container's own capability, which Pod Security does see.
	rest.NetAdmin = nil
	rest.AppliesTo = nil
	rest.FirewallModeEnv = nil
	rest.FirewallMode = ""
	rest.Reconcile = nil
	rest.Filter.Egress = nil
	rest.Filter.Ingress = nil
	rest.Filter.Forward = nil
	rest.MSS = nil

	for _, sysctl := range take(&rest.Sysctls) {
		need.addSysctl(sysctl.Name)
	}
	if len(take(&rest.Forwarding)) > 0 {
		need.steer(Routing, "forwarding")
	}
	need.addNAT(take(&rest.SNAT), take(&rest.DNAT.Inbound), take(&rest.DNAT.Outbound))
	if len(take(&rest.Marks.Inbound))+len(take(&rest.Marks.Outbound)) > 0 {
		need.steer(Routing, "marks")
	}
	for _, link := range take(&rest.Links) {
		need.addLink(link)
	}
	if len(take(&rest.Conntrack.Inbound))+len(take(&rest.Conntrack.Outbound)) > 0 {
		need.steer(Routing, "conntrack rules")
	}
	for _, route := range take(&rest.Routes) {
		need.steer(Routing, "routes")
		if route.Type == profile.RouteLocal {
			need.steer(All, "a local route")
		}
	}
	if len(take(&rest.RouteRules)) > 0 {
		need.steer(Routing, "route rules")
	}

	for field, value := range reflect.ValueOf(rest).Fields() {
		if !value.IsZero() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			need.steer(All, name)
		}
	}
	return need
}

func take[L ~[]E, E any](list *L) L {
	taken := *list
	*list = nil
	return taken
}

func (n *Need) addSysctl(key profile.SysctlName) {
	what := "the sysctl " + string(key)
	switch {
	case sysctlkey.ForgesOrLoads(key):
		n.steer(All, what)
	case sysctlkey.Tuning(key), sysctlkey.NodeWide(key): // the install lists the node-wide keys that it allows
	case sysctlkey.Forwards(key), strings.Contains(string(key), ".conf."):
		n.steer(Routing, what)
	default:
		n.raise(Routing, what)
	}
}

func (n *Need) addNAT(source, inbound, outbound []profile.NATRule) {
	for _, rule := range source {
		if rule.Action == profile.NATSkip || rule.Action == profile.NATMasquerade {
			n.steer(Routing, "masquerade")
		} else {
			n.steer(All, "the action "+string(rule.Action))
		}
	}
	if len(inbound) > 0 {
		n.steer(Routing, "inbound DNAT")
	}
	for _, rule := range outbound {
		if rule.Action != profile.NATSkip && rule.Action != profile.NATRedirect {
			n.steer(Routing, "outbound DNAT")
		}
	}
}

// addLink lists the fields that take less than All, so a new one takes All.
func (n *Need) addLink(link profile.Link) {
	name := string(link.Name)
	if link.Shape != nil && link.Shape.Delay != 0 { // its queue is the node's memory, and no socket's buffer bounds it
		n.raise(All, "a delay on "+name)
	}
	onlyShaped := link.Shape != nil && reflect.DeepEqual(link, profile.Link{Name: link.Name, Shape: link.Shape})
	switch {
	case onlyShaped && (link.Name == profile.Uplink || link.Name == "eth0"):
		n.raise(Routing, "shaping of "+name)
	case onlyShaped: // it would be brought up, and the kernel's own tunl0 leads past the guard against forged sources
		n.raise(All, "shaping of "+name)
	case reflect.DeepEqual(link, profile.Link{
		Name: link.Name, Type: profile.LinkTun, MTU: link.MTU, Addresses: link.Addresses, Owner: link.Owner, Resource: link.Resource, Shape: link.Shape,
	}):
		n.steer(Routing, "the tun link "+name)
	default:
		n.steer(All, "the link "+name)
	}
}

func isTun(link profile.Link) bool { return link.Type == profile.LinkTun }

// Highest gives the greatest need among a plan's sources. What an admin requires is not limited, and does not count.
func Highest(plan *profile.Plan) (highest Need) {
	for _, source := range plan.Sources {
		if need := NeedOf(source); !source.Required && need.Level > highest.Level {
			highest = need
		}
	}
	return highest
}

// GuardsSource reports whether the pod's packets must be dropped if they leave with a source that is not its own. An
// app can write any source into its tun link, and a pod that forwards passes on what its clients send.
func GuardsSource(plan *profile.Plan, level Level) bool {
	if level == All {
		return false
	}
	guarded := slices.ContainsFunc(plan.Links, isTun)
	for _, source := range plan.Sources {
		need := NeedOf(source)
		if source.Required && need.forges {
			return false // the guard would undo what the admin asks for
		}
		guarded = guarded || need.steers && !source.Required
	}
	return guarded
}
