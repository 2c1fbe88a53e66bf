package profile

import (
	"iter"
	"reflect"
)

// ruleList is one of a Spec's lists of firewall rules, with what they all share.
type ruleList struct {
	path     string
	rules    []rule
	unusable hook
}

type rule struct {
	name  RuleName
	match *Match
}

func (r *FilterRule) common() rule    { return rule{r.Name, &r.Match} }
func (r *NATRule) common() rule       { return rule{r.Name, &r.Match} }
func (r *MarkRule) common() rule      { return rule{r.Name, &r.Match} }
func (r *ConntrackRule) common() rule { return rule{r.Name, &r.Match} }
func (r *MSSRule) common() rule       { return rule{r.Name, &r.Match} }

func listOf[R any](path string, rules []R, common func(*R) rule, unusable hook) ruleList {
	list := ruleList{path: path, unusable: unusable}
	for i := range rules {
		list.rules = append(list.rules, common(&rules[i]))
	}
	return list
}

func (f *Filter) rules() []FilterRule {
	if f == nil {
		return nil
	}
	return f.Rules
}

// hook gives the reason for each match field that cannot work where a list meets packets.
type hook map[string]string

const (
	noOwner  = "only a packet that the pod sends has an owner"
	noIn     = "a packet that the pod sends arrives on no interface"
	noOut    = "an arriving packet has no outgoing interface yet"
	noState  = "NAT sees only the first packet of a connection"
	pastIn   = "the incoming interface is forgotten by then; match from, or a mark that marks.inbound sets"
	mssOwn   = "it meets forwarded packets too, which have no owner"
	noSocket = "a socket is looked up only for a packet that arrives for the pod"
	tooEarly = "it comes before connection tracking"
)

var (
	sending     = hook{"in": noIn, "socket": noSocket}
	arriving    = hook{"out": noOut, "uid": noOwner, "gid": noOwner}
	forwarding  = hook{"uid": noOwner, "gid": noOwner, "socket": noSocket}
	sendingNAT  = hook{"in": noIn, "state": noState, "socket": noSocket}
	arrivingNAT = hook{"out": noOut, "uid": noOwner, "gid": noOwner, "state": noState}
	leavingNAT  = hook{"in": pastIn, "state": noState, "socket": noSocket}
	clamping    = hook{"uid": mssOwn, "gid": mssOwn, "icmpType": "only TCP has a segment size", "socket": noSocket}
	sendingRaw  = hook{"in": noIn, "socket": noSocket, "state": tooEarly, "connMark": tooEarly}
	arrivingRaw = hook{"out": noOut, "uid": noOwner, "gid": noOwner, "state": tooEarly, "connMark": tooEarly}
)

func (s *Spec) ruleLists() []ruleList {
	return []ruleList{
		listOf("spec.filter.egress.rules", s.Filter.Egress.rules(), (*FilterRule).common, sending),
		listOf("spec.filter.ingress.rules", s.Filter.Ingress.rules(), (*FilterRule).common, arriving),
		listOf("spec.filter.forward.rules", s.Filter.Forward.rules(), (*FilterRule).common, forwarding),
		listOf("spec.snat", s.SNAT, (*NATRule).common, leavingNAT),
		listOf("spec.dnat.inbound", s.DNAT.Inbound, (*NATRule).common, arrivingNAT),
		listOf("spec.dnat.outbound", s.DNAT.Outbound, (*NATRule).common, sendingNAT),
		listOf("spec.marks.inbound", s.Marks.Inbound, (*MarkRule).common, arriving),
		listOf("spec.marks.outbound", s.Marks.Outbound, (*MarkRule).common, sending),
		listOf("spec.conntrack.inbound", s.Conntrack.Inbound, (*ConntrackRule).common, arrivingRaw),
		listOf("spec.conntrack.outbound", s.Conntrack.Outbound, (*ConntrackRule).common, sendingRaw),
		listOf("spec.mss", s.MSS, (*MSSRule).common, clamping),
	}
}

// Exempt gives the conditions under Not, which are empty if there is none.
func (m Match) Exempt() Conditions {
	if m.Not == nil {
		return Conditions{}
	}
	return *m.Not
}

// Matches yields the Match of every firewall rule, with the rule's path.
func (s *Spec) Matches() iter.Seq2[string, *Match] {
	return func(yield func(string, *Match) bool) {
		for _, list := range s.ruleLists() {
			for i, r := range list.rules {
				if !yield(index(list.path, i), r.match) {
					return
				}
			}
		}
	}
}

func (errs *mistakes) checkRules(s *Spec) {
	for _, list := range s.ruleLists() {
		named := map[RuleName]bool{}
		for i, r := range list.rules {
			path := index(list.path, i)
			if r.name != "" && named[r.name] {
				errs.add(path+".name", "an earlier rule of this list is named %q too: rename one", r.name)
			}
			named[r.name] = true
			errs.checkMatch(r.match, path, list.unusable)
		}
	}
	if f := s.Filter.Egress; f != nil && f.Probes != nil {
		errs.add("spec.filter.egress.probes", "probes come in: move it to filter.ingress")
	}
	if f := s.Filter.Forward; f != nil && f.Probes != nil {
		errs.add("spec.filter.forward.probes", "probes are not forwarded: move it to filter.ingress")
	}
	errs.checkActions(s)
}

func (errs *mistakes) checkMatch(m *Match, path string, unusable hook) {
	errs.checkConditions(&m.Conditions, path, unusable)
	if m.Not != nil {
		if reflect.ValueOf(*m.Not).IsZero() {
			errs.add(path+".not", "is empty: say what to exempt, or remove it")
		}
		errs.checkConditions(m.Not, path+".not", unusable)
	}
	for i, p := range m.Proto {
		switch {
		case m.asksForPorts() && !p.HasPorts():
			errs.add(index(path+".proto", i), "%s has no ports: give it a rule of its own", p)
		case len(m.ICMPType) > 0 && p != ICMP && p != ICMPv6:
			errs.add(index(path+".proto", i), "%s has no ICMP type: give it a rule of its own", p)
		}
	}
	if len(m.Proto) == 0 && m.asksForPorts() && len(m.ICMPType) > 0 {
		errs.add(path+".icmpType", "no packet has both ports and an ICMP type: make two rules")
	}
}

func (c *Conditions) asksForPorts() bool { return len(c.Ports)+len(c.SourcePorts) > 0 }

func (errs *mistakes) checkConditions(c *Conditions, path string, unusable hook) {
	v := reflect.ValueOf(c).Elem()
	for _, f := range fieldsOf(v.Type()) {
		switch value := v.FieldByIndex(f.index); {
		case value.IsZero():
		case value.Kind() == reflect.Slice && value.Len() == 0:
			errs.add(path+"."+f.name, emptyMatch)
		case unusable[f.name] != "":
			errs.add(path+"."+f.name, "cannot work in this list, since %s: remove it", unusable[f.name])
		}
	}
}

const emptyMatch = "is empty, which could mean all or nothing: list what to match, or remove the field to match all"
