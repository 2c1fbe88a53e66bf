package ruleset

import (
	"cmp"
	"net/netip"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Host answers what the routing table would.
type Host interface {
	// IsLocal reports whether the address is one of the host's own.
	IsLocal(netip.Addr) bool
	// Route names the interface by which a packet to another host leaves. It is lo if a local route takes the packet.
	Route(Packet) string
	// Address gives an interface's address, or the zero Addr if it is unknown.
	Address(device string, family Family) netip.Addr
}

// StoppingHost is a Host that has routes which stop packets.
type StoppingHost interface {
	// Stop gives a rule, with the verb Drop or Reject, that stands for such a route.
	Stop(Packet) (Rule, bool)
}

// Routes is the stage of a StoppingHost's rules. A Ruleset has no section for it.
const Routes Stage = "routes"

// Journey is what happened to one packet.
type Journey struct {
	// Steps holds each rule that the packet met, in order.
	Steps []Step
	// Verdict is Pass, Drop or Reject. The last step gave it, unless it is Pass.
	Verdict Verb
	// Packet is the packet as it ended, after NAT and marks.
	Packet Packet
}

// Step is a packet's meeting with a rule.
type Step struct {
	Stage   Stage
	Rule    Rule
	Matched bool
}

const loopback = "lo"

// Send walks a packet that the host sends. Like the kernel, it shows the
// stages of the output hook the interface that was chosen before marks and DNAT.
func (r *Ruleset) Send(host Host, p Packet) Journey {
	w := r.start(host, p)
	w.route()
	if w.through(ConntrackOut, MarkOut, GuardOut, EgressOriginal, DNATOut, Egress) {
		w.route()
		w.through(EgressLink, GuardSNAT, MSS, GuardSource, SNAT)
	}
	return w.Journey
}

// Receive walks a packet that arrives by the interface p.In, to be delivered or forwarded.
func (r *Ruleset) Receive(host Host, p Packet) Journey {
	w := r.start(host, p)
	if !w.through(ConntrackIn, MarkIn, GuardIn, TProxy, DNATIn) {
		return w.Journey
	}
	switch {
	case w.Packet.ToLocal || host.Route(w.Packet) == loopback:
		w.through(Ingress)
	case w.Packet.Proxy.Port() != 0: // the kernel forwards no packet that has a socket
		w.Steps = append(w.Steps, Step{Routes, Rule{Origin: Origin{Path: "no local route for the proxy"}, Action: Action{Verb: Drop}}, true})
		w.Verdict = Drop
	default:
		w.route()
		w.through(Forward, GuardSNAT, MSS, GuardSource, SNAT)
	}
	return w.Journey
}

type walk struct {
	Journey
	rules *Ruleset
	host  Host
}

func (r *Ruleset) start(host Host, p Packet) *walk {
	p.FromLocal = host.IsLocal(p.From.Addr())
	p.Original = cmp.Or(p.Original, p.To)
	w := &walk{rules: r, host: host, Journey: Journey{Verdict: Pass, Packet: p}}
	w.locate()
	return w
}

func (w *walk) locate() { w.Packet.ToLocal = w.host.IsLocal(w.Packet.To.Addr()) }

func (w *walk) route() {
	w.Packet.Out = loopback
	if w.Packet.ToLocal {
		return
	}
	w.Packet.Out = w.host.Route(w.Packet)
	if host, ok := w.host.(StoppingHost); ok {
		if rule, stops := host.Stop(w.Packet); stops {
			w.Steps = append(w.Steps, Step{Routes, rule, true})
			w.Verdict = rule.Action.Verb
		}
	}
}

// through reports whether the packet came out of the stages.
func (w *walk) through(stages ...Stage) bool {
	if w.Verdict != Pass {
		return false
	}
	for _, stage := range stages {
		// Conntrack translates a reply by its connection, and nothing that it does not track.
		if (stage == DNATIn || stage == DNATOut || stage == SNAT) && (w.Packet.Reply || !w.Packet.tracked()) {
			continue
		}
		section := w.rules.Section(stage)
		w.branch(section, Branch{Head: section.Head, Lists: section.Lists})
		if w.Verdict != Pass {
			return false
		}
	}
	return true
}

func (w *walk) branch(section Section, branch Branch) {
	action, ended := w.list(section.Stage, branch.Head)
	if action.Verb == Divert {
		w.branch(section, section.Branch(action.Branch))
	}
	if ended {
		return
	}
	for _, list := range branch.Lists {
		w.list(section.Stage, list)
		if w.Verdict != Pass {
			return
		}
	}
}

// list gives the action of the rule that ended it, if one did.
func (w *walk) list(stage Stage, rules []Rule) (action Action, ended bool) {
	for _, rule := range rules {
		if !rule.Family.Covers(FamilyOf(w.Packet.To.Addr())) {
			continue
		}
		matched := rule.Matches(w.Packet)
		w.Steps = append(w.Steps, Step{stage, rule, matched})
		if !matched {
			continue
		}
		w.act(stage, rule.Action)
		if !rule.Action.Continues() {
			return rule.Action, true
		}
	}
	return Action{}, false
}

func (w *walk) act(stage Stage, action Action) {
	p := &w.Packet
	family := FamilyOf(p.To.Addr())
	switch action.Verb {
	case Drop, Reject:
		w.Verdict = action.Verb
	case SetMark:
		p.mark(action)
	case Proxy:
		p.mark(action)
		p.Socket = true
		p.Proxy = netip.AddrPortFrom(cmp.Or(action.Addr, w.host.Address(p.In, family)), action.Port)
	case SetZone:
		p.Zone = action.Zone
	case Untrack:
		p.State = profile.StateUntracked
		p.Reply = false
		p.Confirmed = false
	case MapSource:
		p.From = translated(p.From, action.Mapped(p.From.Addr()), 0)
	case MapDest:
		w.setDestination(Action{Addr: action.Mapped(p.To.Addr())})
	case SetConnMark:
		p.ConnMark = p.ConnMark&^action.Mark.Mask | action.Mark.Value
	case Masquerade:
		p.From = translated(p.From, w.host.Address(p.Out, family), 0)
	case SetSource:
		p.From = translated(p.From, action.Addr, action.Port)
	case Redirect:
		action.Addr = family.Loopback()
		if stage == DNATIn {
			action.Addr = w.host.Address(p.In, family)
		}
		w.setDestination(action)
		p.ToLocal = true
	case SetDest:
		w.setDestination(action)
	case Pass, Divert, ClampMSS, Queue, QueueOrPass:
	}
}

func (p *Packet) mark(action Action) {
	if p.tracked() {
		p.Mark = p.Mark&^action.Restore | p.ConnMark&action.Restore
	}
	p.Mark = p.Mark&^action.Mark.Mask | action.Mark.Value
	if p.tracked() {
		p.ConnMark = p.ConnMark&^action.Save | p.Mark&action.Save
	}
}

func (w *walk) setDestination(action Action) {
	before := w.Packet.To
	w.Packet.To = translated(before, action.Addr, action.Port)
	w.Packet.DNATed = w.Packet.To != before
	w.locate()
}

func translated(was netip.AddrPort, addr netip.Addr, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(cmp.Or(addr, was.Addr()), cmp.Or(port, was.Port()))
}

// Loopback gives the address to which an outbound redirect sends the family's packets.
func (f Family) Loopback() netip.Addr {
	if f == IPv6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
