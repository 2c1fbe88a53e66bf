//go:build kernel

package netsetup_test

import (
	"encoding/json"
	"net/netip"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func TestAServiceIsFollowedAndOneThatIsCutShortIsNotHealthy(t *testing.T) {
	withNames(t, func(n *named) {
		source := n.spec(allow("services: [db], ports: [80]"))[0]
		spec, err := json.Marshal(source.Spec)
		n.succeed(err)
		agent, err := n.target(n.config).KeepEncoded(n.t.Context(), []netsetup.EncodedSource{{Kind: source.Kind, Name: source.Name, Spec: spec}})
		n.succeed(err)
		n.expectHTTPS(9, testnet.Refused)
		for last, problem := range map[int]string{9: "it is too large", 10: ""} {
			db := netsetup.Service{Name: "db", Problem: problem}
			endpoints := []netip.AddrPort{netip.MustParseAddrPort(at(ipv4.outside(last), 443)), netip.MustParseAddrPort(at(ipv6.outside(last), 443))}
			for _, protocol := range []profile.Protocol{profile.TCP, profile.UDP} {
				db.Ports = append(db.Ports, payload.ServicePort{Protocol: protocol, Port: 80, Endpoints: endpoints})
			}
			agent.SetServices(n.t.Context(), []netsetup.Service{db})
			n.expectHTTPS(last, testnet.Answered)
			n.expectHTTPS(9+10-last, testnet.Refused)
			if status, _ := agent.Status(); status.Drift() == "" != (problem == "") {
				n.t.Errorf("with the problem %q, the agent says %q", problem, status.Drift())
			}
		}
	})
}
