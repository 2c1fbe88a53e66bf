package webhook

import (
	"cmp"
	"net"
	"net/netip"
	"os"

	"github.com/golang/glog"

	"github.com/podplumb/podplumb/internal/install/clusterdns"
	"github.com/podplumb/podplumb/webhook/internal/services"
)

// learnOfOwnNetwork takes the server's own pod for an example of the cluster's DNS, and of how it balances its Services.
func (s *server) learnOfOwnNetwork() {
	dns, err := clusterdns.Read()
	if err != nil {
		glog.Warningf("warnings about DNS will go by the usual addresses: %v", err)
	}
	s.routes.Nameservers = dns.Nameservers
	s.routes.Policy.ClusterDomain = cmp.Or(s.routes.Policy.ClusterDomain, dns.Domain)

	balancer := &services.Balancer{Index: s.routes.Services, API: apiService(), Nameservers: dns.Nameservers}
	s.routes.Balancer = balancer
	s.caches = append(s.caches, cache{"Services' translations", balancer.Run, balancer.Probed})
}

// apiService gives the address of the Service default/kubernetes. It is zero where a cloud has put a name in its place.
func apiService() netip.AddrPort {
	api, _ := netip.ParseAddrPort(net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")))
	return api
}
