package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// loopback warns of an inbound DNAT to a loopback address. The kernel takes such a packet for a martian, and drops it.
func (l *linter) loopback(spec *profile.Spec) {
	for i, rule := range spec.DNAT.Inbound {
		path := fmt.Sprintf("spec.dnat.inbound[%d].target", i)
		switch target := rule.Target.Address.Prefix.Addr(); {
		case !target.IsLoopback(), rule.Action == profile.NATTProxy:
		case target.Is6():
			l.warn(path, "the kernel drops a packet from outside that is translated to %s: have the app listen on the pod's address, and use redirect", target)
		case !slices.ContainsFunc(spec.Sysctls, routesLocalnet):
			l.warn(path, "the kernel drops a packet from outside that is translated to %s, unless the pod has the sysctl net.ipv4.conf.all.route_localnet=1: "+
				"add it, or have the app listen on the pod's address and use redirect", target)
		}
	}
}

// routesLocalnet is false for the links default and lo: the pod's own link is there already, and is not lo.
func routesLocalnet(s profile.Sysctl) bool {
	link, found := strings.CutSuffix(strings.TrimPrefix(string(s.Name), "net.ipv4.conf."), ".route_localnet")
	return found && link != "default" && link != "lo" && s.Value != "0"
}
