package facts

import (
	"net/netip"
	"slices"
)

// DNSPort is where the resolvers listen.
const DNSPort = 53

// Translation is where a load balancer that works on sockets was seen to send a query for a resolver.
type Translation struct {
	Resolver netip.Addr     `json:"resolver"`
	Backend  netip.AddrPort `json:"backend"`
}

func (f *Facts) isResolver(addr netip.Addr) bool { return slices.Contains(f.Resolvers, addr) }

// DNSBackends are the servers behind the resolvers' addresses, as far as they are known. Under a load balancer that
// works on sockets, they are all that netfilter sees of a query.
func (f *Facts) DNSBackends() []netip.AddrPort {
	var backends []netip.AddrPort
	for _, t := range f.Translated {
		backends = append(backends, t.Backend)
	}
	for _, service := range f.Services {
		for _, port := range service.Ports {
			if port.Port == DNSPort && slices.ContainsFunc(service.ClusterIPs, f.isResolver) {
				backends = append(backends, port.Endpoints...)
			}
		}
	}
	slices.SortFunc(backends, netip.AddrPort.Compare)
	return slices.Compact(backends)
}

func (f *Facts) nameservers() []netip.Prefix {
	all := slices.Clip(f.Nameservers)
	for _, backend := range f.DNSBackends() {
		if host := netip.PrefixFrom(backend.Addr(), backend.Addr().BitLen()); !slices.Contains(all, host) {
			all = append(all, host)
		}
	}
	return all
}
