package annotation

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Destination is an entry of egress-allow: an address, a host or a Service, and perhaps a port.
type Destination struct {
	Address profile.Address
	Host    profile.Host
	Service profile.ServiceName
	Ports   []profile.PortRange
}

// UnmarshalText reads ADDRESS, CIDR, HOST or service/NAME, each with :PORT or without.
func (e *Destination) UnmarshalText(text []byte) error {
	destination := string(text)
	if strings.Contains(destination, "://") {
		return errors.Errorf("%q is a URL: write its host, and the port if you like, as in api.example.com:443", text)
	}
	if before, port, ok := cutPort(destination); ok {
		destination = before
		e.Ports = make([]profile.PortRange, 1)
		if err := e.Ports[0].UnmarshalText([]byte(port)); err != nil {
			return errors.Wrapf(err, "%q", text)
		}
	}
	if kind, name, ok := strings.Cut(destination, "/"); ok && keyword(kind) == "service" {
		return e.Service.UnmarshalText([]byte(name))
	}
	if looksLikeHost(destination) {
		return e.Host.UnmarshalText([]byte(destination))
	}
	return e.Address.UnmarshalText([]byte(destination))
}

// cutPort takes the port off DESTINATION:PORT or [IPV6]:PORT.
func cutPort(entry string) (destination, port string, ok bool) {
	if inner, bracketed := strings.CutPrefix(entry, "["); bracketed {
		return strings.Cut(inner, "]:")
	}
	if strings.Count(entry, ":") != 1 {
		return "", "", false
	}
	return strings.Cut(entry, ":")
}

// looksLikeHost decides whose advice a mistake gets. Words such as "any" have that of addresses.
func looksLikeHost(s string) bool {
	if strings.ContainsAny(s, ":$[") || slices.Contains([]string{"*", "all", "any", "default"}, s) {
		return false
	}
	name, _, _ := strings.Cut(s, "/")
	return strings.Trim(name, "0123456789.-") != ""
}

// addTo puts the entry in the rule for its kind and its port, which is named for the two.
func (e Destination) addTo(rules []profile.FilterRule) []profile.FilterRule {
	name := profile.RuleName("egress-allow")
	switch {
	case e.Host != "":
		name += "-hosts"
	case e.Service != "":
		name += "-services"
	}
	if e.Ports != nil {
		name += profile.RuleName("-" + e.Ports[0].String())
	}
	at := slices.IndexFunc(rules, func(r profile.FilterRule) bool { return r.Name == name })
	if at < 0 {
		if len(rules) > profile.MaxRules { // validation refuses so many, and the search above stays short
			return rules
		}
		at = len(rules)
		rules = append(rules, rule(name, profile.Accept, profile.Conditions{Ports: e.Ports}))
	}
	switch into := &rules[at]; {
	case e.Host != "":
		into.Hosts = append(into.Hosts, e.Host)
	case e.Service != "":
		into.Services = append(into.Services, e.Service)
	default:
		into.To = append(into.To, e.Address)
	}
	return rules
}
