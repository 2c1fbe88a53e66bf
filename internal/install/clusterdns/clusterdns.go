// Package clusterdns reads what the kubelet tells podplumb's own pods of the cluster's DNS. A tenant's pod cannot be
// asked, since its owner chooses its search list.
package clusterdns

import (
	"net/netip"
	"os"
	"strings"

	"github.com/pkg/errors"
)

// Settings are those of the cluster's DNS.
type Settings struct {
	Nameservers []netip.Addr
	// Domain is empty if the search list does not show it.
	Domain string
}

// Read reads /etc/resolv.conf.
func Read() (Settings, error) {
	text, err := os.ReadFile("/etc/resolv.conf")
	return parse(string(text)), errors.Wrap(err, "finding the cluster's nameservers")
}

func parse(text string) (s Settings) {
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		if addr, err := netip.ParseAddr(words[1]); words[0] == "nameserver" && err == nil {
			s.Nameservers = append(s.Nameservers, addr.WithZone(""))
		}
		// The kubelet's list begins NAMESPACE.svc.DOMAIN svc.DOMAIN DOMAIN.
		if words[0] == "search" && len(words) > 3 && words[2] == "svc."+words[3] {
			s.Domain = strings.ToLower(strings.TrimSuffix(words[3], "."))
		}
	}
	return s
}
