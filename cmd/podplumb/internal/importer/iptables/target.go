package iptables

import (
	"cmp"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// setting takes one of the target's options, under any of its names.
func (r *reader) setting(names ...string) (value string, given bool) {
	for _, name := range names {
		value, given = r.settings[name]
		if given {
			delete(r.settings, name)
			break
		}
	}
	return value, given
}

func (r *reader) readTarget() error {
	r.jump = r.byName[chainName{r.chain.family, r.chain.table, r.target}]
	switch table := r.chain.table; {
	case r.jump != nil && r.jump.builtIn:
		return errors.New("iptables would refuse it: no rule can jump to a built-in chain")
	case r.jump != nil:
	case r.target == "RETURN":
		r.returns = true
	case r.target == "ACCEPT":
		r.action = accepting(table)
	case r.target == "DROP" && table == "filter":
		r.action.verdict = profile.Drop
	case r.target == "REJECT" && table == "filter":
		r.action.verdict = profile.Reject
		r.readRejection()
	case table == "nat" && slices.Contains([]string{"MASQUERADE", "SNAT", "DNAT", "REDIRECT", "NETMAP"}, r.target):
		return r.readNAT()
	case r.target == "MARK":
		return r.readMark()
	case r.target == "CONNMARK":
		return r.readConnMark()
	case r.target == "TPROXY" && table == "mangle":
		return r.readTProxy()
	case (r.target == "CT" || r.target == "NOTRACK") && table == "raw":
		return r.readTracking()
	case r.target == "TCPMSS":
		size, given := r.setting("--set-mss")
		if _, pmtu := r.setting("--clamp-mss-to-pmtu"); pmtu && !given {
			size = "pmtu"
		}
		return r.action.clamp.UnmarshalText([]byte(size))
	default:
		return errors.Errorf("a profile has nothing like the target %s in the %s table, and the input makes no chain of that name", r.target, table)
	}
	return nil
}

func (r *reader) readRejection() {
	with, _ := r.setting("--reject-with")
	tcp := matchset.Of(profile.Match{Conditions: profile.Conditions{Proto: []profile.Protocol{profile.TCP}}}, r.chain.family)
	switch {
	case strings.HasPrefix(with, "tcp-"):
	case with != "" && !strings.Contains(with, "port-unreach"):
		r.differs = append(r.differs, "a profile rejects with a TCP reset or \"port unreachable\", not with "+with)
	case len(matchset.Intersect(r.boxes, tcp)) > 0:
		r.differs = append(r.differs, "TCP is now rejected with a reset, and not with an ICMP error")
	}
}

func accepting(table string) action {
	if table == "nat" {
		return action{nat: profile.NATSkip}
	}
	return action{verdict: profile.Accept}
}

func (r *reader) readNAT() error {
	r.action.nat = profile.NATAction(strings.ToLower(r.target))
	for _, name := range []string{"--random", "--random-fully", "--persistent"} {
		if _, given := r.setting(name); given {
			r.differs = append(r.differs, name+" is not carried over: the kernel picks ports in its usual way")
		}
	}
	if r.action.nat == profile.NATMasquerade {
		return nil
	}
	target, given := r.setting("--to", "--to-ports")
	if !given && r.action.nat == profile.NATRedirect && len(r.ports) == 1 && r.ports[0].From == r.ports[0].To {
		target = r.ports[0].String()
	}
	target = r.withoutIdleRange(target)
	if target == "" || strings.Contains(target, "-") || strings.HasPrefix(target, ":") && !strings.HasPrefix(target, "::") {
		return errors.New("a profile's NAT target is one address, with one port or none, and a redirect's is one port")
	}
	if strings.HasSuffix(target, "]") {
		target = strings.Trim(target, "[]")
	}
	if err := r.action.target.UnmarshalText([]byte(target)); err != nil {
		return err
	}
	return r.checkFamily(r.action.target.Address)
}

func (r *reader) readMark() error {
	for _, name := range []string{"--set-mark", "--set-xmark", "--or-mark", "--and-mark"} {
		text, given := r.setting(name)
		if !given {
			continue
		}
		mark, err := parseMark(text)
		switch name {
		case "--set-mark":
			mark.Mask |= mark.Value
		case "--or-mark":
			mark.Mask = mark.Value
		case "--and-mark":
			mark = profile.Mark{Mask: ^mark.Value}
		}
		r.action.mark = mark
		if err != nil || mark.Mask != 0 && mark.Value&^mark.Mask == 0 {
			return err
		}
	}
	return errFlips
}

var errFlips = errors.New("a profile sets a mark's bits, and cannot flip them")

var targetWithRange = regexp.MustCompile(`^(.+):(\d+)-(\d+)$`)

// withoutIdleRange takes from a DNAT target a range that has every port of the rule, which the kernel then keeps.
func (r *reader) withoutIdleRange(target string) string {
	m := targetWithRange.FindStringSubmatch(target)
	var to profile.PortRange
	if m == nil || r.action.nat != profile.NATDestination || to.UnmarshalText([]byte(m[2]+"-"+m[3])) != nil {
		return target
	}
	if len(matchset.Intersect(r.boxes, matchset.Of(profile.Match{Not: &profile.Conditions{Ports: []profile.PortRange{to}}}, r.chain.family))) > 0 {
		return target
	}
	return m[1]
}

func (r *reader) readConnMark() error {
	_, saves := r.setting("--save-mark")
	_, restores := r.setting("--restore-mark")
	if !saves && !restores {
		err := r.readMark()
		r.action.save = profile.MarkBits(r.action.mark.Mask)
		r.differs = append(r.differs, "the packet now gets the mark too, and not only its connection")
		return err
	}
	masks := [2]profile.MarkBits{math.MaxUint32, math.MaxUint32}
	both, _ := r.setting("--mask")
	for i, name := range []string{"--nfmask", "--ctmask"} {
		if text, _ := r.setting(name); cmp.Or(text, both) != "" {
			if err := masks[i].UnmarshalText([]byte(cmp.Or(text, both))); err != nil {
				return err
			}
		}
	}
	switch {
	case masks[0] != masks[1] || masks[0] == 0:
		return errors.New("a profile copies the same bits that it replaces: give --nfmask and --ctmask one value")
	case saves:
		r.action.save = masks[0]
	default:
		r.action.restore = masks[0]
	}
	return nil
}

func (r *reader) readTProxy() error {
	r.action.nat = profile.NATTProxy
	if text, given := r.setting("--tproxy-mark"); given {
		mark, err := parseMark(text)
		if err != nil || mark.Value&^mark.Mask != 0 {
			return cmp.Or(err, errFlips)
		}
		if mark != (profile.Mark{Mask: math.MaxUint32}) && mark.Mask != 0 {
			r.action.mark = mark
		}
	}
	target, _ := r.setting("--on-port")
	if address, _ := r.setting("--on-ip"); address != "" && address != "0.0.0.0" && address != "::" {
		target = net.JoinHostPort(address, target)
	}
	if err := r.action.target.UnmarshalText([]byte(target)); err != nil {
		return err
	}
	return r.checkFamily(r.action.target.Address)
}

func (r *reader) readTracking() error {
	if _, given := r.setting("--notrack"); given || r.target == "NOTRACK" {
		r.action.tracking.untracked = true
		return nil
	}
	text, _ := r.setting("--zone")
	zone, err := strconv.ParseUint(text, 0, 16)
	if err != nil {
		return errors.New("of the target CT, a profile has only --notrack, and --zone with a number")
	}
	r.action.tracking = tracking{inZone: true, zone: uint16(zone)}
	return nil
}
