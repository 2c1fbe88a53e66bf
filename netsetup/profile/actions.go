package profile

import (
	"slices"

	"github.com/podplumb/podplumb/internal/lang/suggest"
)

// checkActions holds what each rule does to what its list can do.
func (errs *mistakes) checkActions(s *Spec) {
	errs.checkNAT("spec.snat", s.SNAT, NATSkip, NATMasquerade, NATSource, NATNetmap)
	errs.checkNAT("spec.dnat.inbound", s.DNAT.Inbound, NATSkip, NATDestination, NATRedirect, NATNetmap, NATTProxy)
	errs.checkNAT("spec.dnat.outbound", s.DNAT.Outbound, NATSkip, NATDestination, NATRedirect, NATNetmap)
	errs.checkMarks("spec.marks.inbound", s.Marks.Inbound)
	errs.checkMarks("spec.marks.outbound", s.Marks.Outbound)
	errs.checkConntrack("spec.conntrack.inbound", s.Conntrack.Inbound)
	errs.checkConntrack("spec.conntrack.outbound", s.Conntrack.Outbound)
	for i, r := range s.MSS {
		if slices.ContainsFunc(r.Proto, func(p Protocol) bool { return p != TCP }) {
			errs.add(index("spec.mss", i)+".proto", "only TCP has a segment size: remove proto")
		}
	}
}

func (errs *mistakes) checkNAT(listPath string, rules []NATRule, actions ...NATAction) {
	for i, r := range rules {
		path := index(listPath, i)
		switch {
		case r.Action == "":
		case !slices.Contains(actions, r.Action):
			errs.add(path+".action", "%s does not belong in this list: use %s", r.Action, suggest.OneOf(actions))
		case r.Action != NATTProxy && r.SetMark != Mark{}:
			errs.add(path+".setMark", "is only for the action tproxy: set other marks under marks")
		case r.Action == NATSkip || r.Action == NATMasquerade:
			if !r.Target.IsZero() {
				errs.add(path+".target", "%s takes no target: remove it, or use the action %s", r.Action, actions[slices.IndexFunc(actions, takesAddress)])
			}
		default:
			errs.checkTarget(path, r)
		}
	}
}

func (errs *mistakes) checkTarget(path string, r NATRule) {
	address := r.Target.Address
	hasPorts := r.asksForPorts() || len(r.Proto) > 0 && !slices.ContainsFunc(r.Proto, func(p Protocol) bool { return !p.HasPorts() })
	switch {
	case r.Action == NATNetmap:
		if !address.Prefix.IsValid() || r.Target.Port != 0 {
			errs.add(path+".target", "netmap needs a CIDR, such as 10.9.0.0/24, and no port")
		}
	case !address.IsZero() && !address.single():
		errs.add(path+".target", manyTargets, address)
	case r.Action == NATRedirect && (r.Target.Port == 0 || !address.IsZero()):
		errs.add(path+".target", "redirect needs a local port and no address, such as \"15001\"; dnat takes an address")
	case r.Action == NATTProxy && r.Target.Port == 0:
		errs.add(path+".target", "tproxy needs the port on which the proxy listens, such as \"15001\" or \"127.0.0.1:15001\"")
	case r.Action == NATTProxy && (!hasPorts || slices.Contains(r.Proto, SCTP)):
		errs.add(path+".proto", "tproxy takes only TCP and UDP: use tcp, udp or both")
	case takesAddress(r.Action) && address.IsZero():
		errs.add(path+".target", "%s needs an address, such as 10.0.0.5 or \"10.0.0.5:80\"", r.Action)
	case r.Target.Port != 0 && !hasPorts:
		errs.add(path+".proto", "the target has a port, so the rule must match only protocols with ports: use tcp, udp or sctp")
	}
}

func takesAddress(a NATAction) bool { return a == NATSource || a == NATDestination }

func (errs *mistakes) checkMarks(listPath string, rules []MarkRule) {
	for i, r := range rules {
		if r.Set == (Mark{}) && r.Save == 0 && r.Restore == 0 {
			errs.add(index(listPath, i)+".set", "is missing: add it, or save or restore")
		}
	}
}

func (errs *mistakes) checkConntrack(listPath string, rules []ConntrackRule) {
	for i, r := range rules {
		if (r.Zone != nil) == r.Untracked {
			errs.add(index(listPath, i), "needs either a zone or \"untracked: true\": give one of the two")
		}
	}
}
