package lint

import "testing"

func TestAnEgressRuleDoesNotSeeWhereAMarkSendsAPacket(t *testing.T) {
	const (
		dns    = "{action: accept, to: [$nameservers]}, "
		marks  = "\nmarks: {outbound: [{set: 1, ports: [443]}]}"
		routes = "\nrouteRules: [{mark: 1, table: 100}]"
		stale  = "rules[1]: out is the link that a packet had before"
	)
	for spec, want := range map[string]string{
		locked(dns+"{action: accept, out: [wg0]}") + marks + routes:                              stale,
		locked(dns+"{action: drop, not: {out: [wg0]}}") + marks + routes:                         stale,
		locked(dns+"{action: accept, mark: [1]}, {action: accept, out: [wg0]}") + marks + routes: "",
		locked(dns+"{action: accept, out: [wg0], ports: [80]}") + marks + routes:                 "",
		locked(dns+"{action: accept, out: [wg0]}") + marks:                                       "",
		locked(dns+"{action: accept, out: [wg0]}") + routes:                                      "",
	} {
		t.Run(spec, func(t *testing.T) { expect(t, Spec(parse(t, spec)), want) })
	}
}
