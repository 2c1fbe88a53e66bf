package learn

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// destination is one entry of a rule. Exactly one of its fields is set.
type destination struct {
	service profile.ServiceName
	host    profile.Host
	address profile.Address
}

// kind orders the rules: Services, names, $nameservers, addresses.
func (d destination) kind() int {
	return slices.Index([]bool{d.service != "", d.host != "", d.address.Variable != "", true}, true)
}

func (d destination) compare(other destination) int {
	return cmp.Or(cmp.Compare(d.kind(), other.kind()), cmp.Compare(d.service, other.service), cmp.Compare(d.host, other.host), d.address.Prefix.Compare(other.address.Prefix))
}

// need is one way that a flow has gone. A flow whose address several names gave has a need for each.
type need struct {
	flow  denied.Flow
	proto profile.Protocol
	to    destination
}

// port is the one that a rule names.
func (n need) port() uint16 {
	if n.to.service != "" {
		return cmp.Or(n.flow.ServicePort, n.flow.Port)
	}
	return n.flow.Port
}

func (l *learner) needsOf(flow denied.Flow) (needs []need) {
	n := need{flow: flow}
	_ = n.proto.UnmarshalText([]byte(flow.Proto)) // canBeNamed has tried it
	if flow.Direction == "egress" {
		var service profile.ServiceName
		switch {
		case flow.Nameserver:
			n.flow.Port = 53
			n.to.address.Variable = profile.Nameservers
			return []need{n}
		case n.proto.HasPorts() && service.UnmarshalText([]byte(flow.Service)) == nil:
			n.to.service = l.shortened(service)
			return []need{n}
		}
		for _, name := range append([]string{flow.Name}, flow.Aliases...) {
			if n.to.host.UnmarshalText([]byte(name)) == nil && !n.to.host.IsWildcard() && l.opens(n.to.host, n) {
				needs = append(needs, n)
			}
		}
	}
	if len(needs) == 0 {
		n.to = destination{address: profile.Address{Prefix: netip.PrefixFrom(flow.Address, flow.Address.BitLen())}}
		needs = []need{n}
	}
	return needs
}

// shortened leaves out the pod's own namespace, unless the profile serves others too.
func (l *learner) shortened(service profile.ServiceName) profile.ServiceName {
	if namespace, name := service.In(""); namespace == l.Namespace && !strings.HasPrefix(l.Source, "cluster/") {
		return profile.ServiceName(name)
	}
	return service
}

// opens reports whether a rule with a name or a wildcard would pass a need. None does for some addresses.
func (l *learner) opens(host profile.Host, n need) bool {
	rule := profile.FilterRule{Action: profile.Accept, Hosts: []profile.Host{host}}
	passes, _ := l.passes(&profile.Filter{Default: profile.Reject, Rules: []profile.FilterRule{rule}}, n)
	return passes
}

// passes asks the evaluator behind trace. A filter that is nil passes nothing here, since it is about to deny by default.
func (l *learner) passes(filter *profile.Filter, n need) (bool, error) {
	if filter == nil {
		return false, nil
	}
	end := netip.AddrPortFrom(n.flow.Address, n.port())
	packet := netsetup.Packet{Proto: n.proto, To: end, Host: n.to.host, Service: n.to.service}
	if err := packet.Way.UnmarshalText([]byte(n.flow.Direction)); err != nil {
		return false, err
	}
	if n.flow.Direction == "ingress" {
		packet.From = netip.AddrPortFrom(end.Addr(), 0)
		packet.To = netip.AddrPortFrom(netip.Addr{}, end.Port())
	}
	variables := l.Variables
	if n.flow.Nameserver {
		variables.Nameservers = append(slices.Clip(variables.Nameservers), netip.PrefixFrom(end.Addr(), end.Addr().BitLen()))
	} else if len(variables.Nameservers) == 0 {
		variables.Nameservers = []netip.Prefix{netip.MustParsePrefix("240.0.0.53/32")} // which no flow has
	}
	spec := new(profile.Spec)
	*spec.Filter.Of(n.flow.Direction) = filter
	journey, err := netsetup.Trace(packet, variables, profile.Source{Kind: profile.NetProfile, Name: "learned", Spec: spec})
	return err == nil && journey.Verdict == profile.Accept, err
}
