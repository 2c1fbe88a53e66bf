package trace

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Way is a packet's way through the pod: "egress", "ingress" or "forward".
type Way string

const (
	egress  Way = "egress"
	ingress Way = "ingress"
	forward Way = "forward"
)

// UnmarshalText reads a way, in any case.
func (w *Way) UnmarshalText(text []byte) error {
	*w = Way(strings.ToLower(strings.TrimSpace(string(text))))
	return w.check()
}

func (w Way) check() error {
	if w != egress && w != ingress && w != forward {
		return bad("%q is not a packet's way: use egress, ingress or forward", w)
	}
	return nil
}

// Packet is a packet as it is before the pod's rules.
type Packet struct {
	Way   Way
	Proto profile.Protocol
	// From and To are its ends. The pod's own address may be left out, and so may all of From.
	From, To netip.AddrPort
	// Host or Service names an egress packet's destination, of which To then needs only the port.
	Host    profile.Host
	Service profile.ServiceName
	// ICMPType is echo-request if left out.
	ICMPType profile.ICMPType
	// In and Out are the interfaces. Left out, they follow from the profiles' links and routes.
	In, Out profile.Interface
	// UID and GID own the socket of an egress packet, and Mark is that socket's mark.
	UID, GID, Mark uint32
	// ConnMark is the mark that its connection has.
	ConnMark uint32
	// Socket says that it arrives for a transparent socket that is open already.
	Socket bool
	// State is new if left out, or established in a Reply.
	State profile.State
	// Reply says that the other end opened the connection.
	Reply bool
	// IPsec says that it came out of, or will go into, an IPsec tunnel.
	IPsec bool
}

// BadPacketError describes a packet that cannot exist.
type BadPacketError struct{ error }

func bad(format string, args ...any) error { return BadPacketError{errors.Errorf(format, args...)} }

func (p Packet) check() error {
	to := p.To.Addr()
	switch {
	case p.Way.check() != nil:
		return p.Way.check()
	case p.Proto == 0:
		return bad("the packet has no protocol")
	case p.isByName() && p.Way != egress:
		return bad("only an egress packet goes to a name or a Service: give an address")
	case p.Host.IsWildcard():
		return bad("%s is many names: give one", p.Host)
	case !to.IsValid() && p.Way != ingress && !p.isByName():
		return bad("the packet has no destination address: give one, such as 203.0.113.9")
	case p.Proto.HasPorts() && p.To.Port() == 0:
		return bad("a %s packet needs a destination port, as in 203.0.113.9:443 or [2001:db8::9]:443", p.Proto)
	case !p.Proto.HasPorts() && (p.To.Port() != 0 || p.From.Port() != 0):
		return bad("%s has no ports: leave them out", p.Proto)
	case p.ICMPType != "" && p.Proto != profile.ICMP && p.Proto != profile.ICMPv6:
		return bad("%s has no ICMP type: leave it out", p.Proto)
	case p.Way != egress && p.UID|p.GID|p.Mark != 0:
		return bad("only an egress packet has a socket, with a uid, gid and mark: leave them out")
	case p.Way == egress && p.Socket:
		return bad("only a packet that arrives is matched by its socket: leave it out")
	case (p.Way == egress && p.In != "") || (p.Way == ingress && p.Out != ""):
		return bad("an egress packet has no interface in, and an ingress packet none out: leave it out")
	}
	return nil
}

func (p Packet) family() ruleset.Family {
	if addr := cmp.Or(p.To.Addr(), p.From.Addr()); addr.IsValid() {
		return ruleset.FamilyOf(addr)
	}
	return ruleset.IPv4
}

// Ends that nobody gave are made up from the ranges that are kept for documentation.
var (
	madeUpPod  = map[ruleset.Family]netip.Addr{ruleset.IPv4: netip.MustParseAddr("192.0.2.2"), ruleset.IPv6: netip.MustParseAddr("2001:db8:2::2")}
	madeUpPeer = map[ruleset.Family]netip.Addr{ruleset.IPv4: netip.MustParseAddr("198.51.100.7"), ruleset.IPv6: netip.MustParseAddr("2001:db8:100::7")}
)

const madeUpPort = 49152

// complete gives the packet as the first rule sees it.
func (p Packet) complete(pod *pod) (ruleset.Packet, error) {
	family := p.family()
	full := ruleset.Packet{
		Proto: p.Proto, From: p.From, To: p.To, Mark: p.Mark, ConnMark: p.ConnMark, Socket: p.Socket, Reply: p.Reply,
		State: cmp.Or(p.State, profile.StateNew), IPsecIn: p.IPsec && p.Way != egress, IPsecOut: p.IPsec && p.Way == egress,
	}
	if p.Reply && p.State == "" {
		full.State = profile.StateEstablished
	}
	full.Confirmed = full.State == profile.StateEstablished
	if from := p.From.Addr(); from.IsValid() && ruleset.FamilyOf(from) != family {
		return full, bad("%s and %s are of different families: use one", from, p.To.Addr())
	}
	full.SYN = p.Proto == profile.TCP && full.State == profile.StateNew
	if p.Proto == profile.ICMP || p.Proto == profile.ICMPv6 {
		var exists bool
		full.Proto = family.ICMP()
		full.ICMPType, exists = cmp.Or(p.ICMPType, "echo-request").Number(full.Proto)
		if !exists {
			return full, bad("IPv%d has no ICMP type %s", family, p.ICMPType)
		}
	}
	from := madeUpPeer[family]
	fromPort := p.From.Port()
	if p.Proto.HasPorts() {
		fromPort = cmp.Or(fromPort, madeUpPort)
	}
	full.To = netip.AddrPortFrom(cmp.Or(p.To.Addr(), pod.Address(pod.uplink(), family)), p.To.Port())
	if p.Way == egress {
		full.Owner = &ruleset.Owner{UID: p.UID, GID: p.GID}
		from = full.To.Addr()
		if !pod.IsLocal(from) {
			from = pod.Address(pod.Route(full), family)
		}
	}
	full.From = netip.AddrPortFrom(cmp.Or(p.From.Addr(), from), fromPort)
	if p.Way != egress {
		full.In = cmp.Or(pod.name(p.In), pod.lookUp(full.From.Addr()), pod.uplink())
	}
	return full, nil
}
