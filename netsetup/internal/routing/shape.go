//go:build linux

package routing

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Shape limits or delays what leaves by a link.
type Shape struct {
	Rate          profile.Rate // profile.MaxRate for no limit
	Delay, Jitter profile.Duration
	Except        []netip.Prefix // sorted
}

func (s *Shape) String() string {
	words := appendIf([]string{"shape"}, s.Rate != profile.MaxRate, "rate", s.Rate.String())
	words = appendIf(words, s.Delay != 0, "delay", s.Delay.String())
	words = appendIf(words, s.Jitter != 0, "jitter", s.Jitter.String())
	if len(s.Except) == 1 {
		words = append(words, "except", s.Except[0].String())
	}
	return strings.Join(appendIf(words, len(s.Except) > 1, fmt.Sprintf("except %d CIDRs", len(s.Except))), " ")
}

// A shaped link has an htb qdisc with one class, which has the rate and takes every packet but those of the exceptions.
// A delay is a netem qdisc in that class. `tc` shows the handles in hexadecimal.
const (
	shapeRoot  = 0x157 << 16
	shapeClass = shapeRoot | 1
	shapeDelay = 0x158 << 16
)

// shaping keeps a link's Shape.
type shaping struct{}

func (shaping) recorded(ledger *Ledger, link string) bool { return ledger.Shaped[link] }

// shaped is a link's qdiscs as the kernel has them.
type shaped struct {
	Shape
	// root is nil on a link that has the kernel's default.
	root, netem netlink.Qdisc
	filters     []exception
}

func (s shaped) isOurs() bool {
	htb, ok := s.root.(*netlink.Htb)
	return ok && htb.Handle == shapeRoot && htb.Defcls == shapeClass&0xffff
}

func (r *Router) readShape(link netlink.Link) (s shaped, _ error) {
	qdiscs, err := r.handle.QdiscList(link)
	for _, qdisc := range qdiscs {
		if attrs := qdisc.Attrs(); attrs.Parent == netlink.HANDLE_ROOT && attrs.Handle != 0 {
			s.root = qdisc
		} else if netem, ok := qdisc.(*netlink.Netem); ok && attrs.Parent == shapeClass {
			s.netem = qdisc
			s.Delay = fromTicks(netem.Latency)
			s.Jitter = fromTicks(netem.Jitter)
		}
	}
	if err != nil || !s.isOurs() {
		return s, errors.Wrap(err, "list its qdiscs")
	}
	classes, err := r.handle.ClassList(link, shapeRoot)
	if err != nil {
		return s, errors.Wrap(err, "list its classes")
	}
	for _, class := range classes {
		if htb, ok := class.(*netlink.HtbClass); ok && htb.Handle == shapeClass {
			s.Rate = profile.Rate(8 * max(htb.Rate, htb.Ceil))
		}
	}
	s.filters, err = r.readExceptions(link)
	for _, filter := range s.filters {
		s.Except = append(s.Except, filter.to)
	}
	slices.SortFunc(s.Except, netip.Prefix.Compare)
	return s, err
}

func fromTicks(ticks uint32) profile.Duration {
	return profile.Duration(math.Round(float64(ticks)/netlink.TickInUsec())) * profile.Duration(time.Microsecond)
}

func (shaping) read(r *Router, _ *snapshot, link netlink.Link, l *Link) {
	if actual, err := r.readShape(link); err == nil && actual.Rate != 0 { // the change that follows reports the same error
		l.Shape = &actual.Shape
	}
}

func (shaping) differs(r *Router, _ *snapshot, link netlink.Link, l Link) (string, error) {
	if l.Shape == nil {
		return "", nil
	}
	actual, err := r.readShape(link)
	switch want := l.Shape; {
	case err != nil:
		return "", err
	case actual.Rate == 0:
		return "it is not shaped", nil
	case actual.Rate != want.Rate || actual.Delay != want.Delay || actual.Jitter != want.Jitter || !slices.Equal(actual.Except, want.Except):
		return "it has the " + actual.String(), nil
	}
	return "", nil
}

// ensure changes each part in place, so the link is never without a limit.
func (shaping) ensure(r *Router, _ *snapshot, link netlink.Link, l Link) error {
	actual, err := r.readShape(link)
	if err != nil {
		return err
	}
	if !actual.isOurs() {
		if err := r.addShapeRoot(link, actual.root); err != nil {
			return err
		}
	}
	keepFirst(&r.ledger.Shaped, l.Name, true)
	index := link.Attrs().Index
	rate := uint64(l.Shape.Rate)
	// The burst is a millisecond's worth and a packet, so that the rate holds on a busy CPU.
	burst := uint32(rate/8/1000) + uint32(link.Attrs().MTU)
	class := netlink.NewHtbClass(netlink.ClassAttrs{LinkIndex: index, Parent: shapeRoot, Handle: shapeClass},
		netlink.HtbClassAttrs{Rate: rate, Buffer: burst, Cbuffer: burst, Quantum: 64 << 10})
	if err := r.handle.ClassReplace(class); err != nil {
		return errors.Wrap(err, "set its rate")
	}
	if err := r.ensureDelay(index, actual.netem, l.Shape); err != nil {
		return err
	}
	return r.ensureExceptions(index, actual.filters, l.Shape.Except)
}

// addShapeRoot replaces another qdisc only on a link that we have shaped before.
func (r *Router) addShapeRoot(link netlink.Link, other netlink.Qdisc) error {
	if other != nil {
		if !r.ledger.Shaped[link.Attrs().Name] {
			return errors.Errorf("another owner has given it a %s qdisc: remove that, or the shape", other.Type())
		}
		if err := r.handle.QdiscDel(other); err != nil {
			return errors.Wrapf(err, "delete its %s qdisc", other.Type())
		}
	}
	root := netlink.NewHtb(netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_ROOT, Handle: shapeRoot})
	root.Defcls = shapeClass & 0xffff
	return lacksModule(r.handle.QdiscReplace(root), "limit a rate", "sch_htb")
}

func (r *Router) ensureDelay(index int, actual netlink.Qdisc, shape *Shape) error {
	if shape.Delay == 0 && actual != nil {
		return errors.Wrap(r.handle.QdiscDel(actual), "remove its delay")
	}
	if shape.Delay == 0 {
		return nil
	}
	// netem drops what its queue has no room for, and the queue holds each packet for the whole delay.
	const leastPackets, mostPackets, packetBits = 1000, 10_000, 8 * 1500
	inFlight := float64(shape.Rate) * time.Duration(shape.Delay+shape.Jitter).Seconds() / packetBits
	netem := netlink.NewNetem(netlink.QdiscAttrs{LinkIndex: index, Parent: shapeClass, Handle: shapeDelay}, netlink.NetemQdiscAttrs{
		Latency: uint32(time.Duration(shape.Delay).Microseconds()), Jitter: uint32(time.Duration(shape.Jitter).Microseconds()),
		Limit: uint32(min(leastPackets+inFlight, mostPackets)),
	})
	return lacksModule(r.handle.QdiscReplace(netem), "delay packets", "sch_netem")
}

func lacksModule(err error, purpose, module string) error {
	if errors.Is(err, unix.ENOENT) {
		return errors.Errorf("this kernel cannot %s: load the module %s on the node", purpose, module)
	}
	return errors.Wrap(err, purpose)
}

func (shaping) release(r *Router, _ *snapshot, link netlink.Link, l Link) error {
	if l.Shape != nil {
		return nil
	}
	actual, err := r.readShape(link)
	if err == nil && actual.isOurs() {
		err = errors.Wrap(r.handle.QdiscDel(actual.root), "remove its shape")
	}
	if err == nil {
		delete(r.ledger.Shaped, link.Attrs().Name)
	}
	return err
}
