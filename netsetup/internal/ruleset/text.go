package ruleset

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func (o Origin) String() string {
	text := o.Path
	if o.Source != "" {
		text = o.Source + " " + text
	}
	if o.Name != "" {
		text += " (" + o.Name + ")"
	}
	return text
}

// String says what the rule does, and to which packets.
func (r Rule) String() string {
	parts := []string{r.Action.String()}
	for _, test := range r.Tests {
		parts = append(parts, test.String())
	}
	return strings.Join(parts, " ")
}

func (a Action) String() string {
	if a.Audit != "" {
		return "would " + string(a.Audit)
	}
	switch a.Verb {
	case SetSource, SetDest, Redirect:
		return string(a.Verb) + " " + a.Target()
	case MapSource, MapDest:
		return "netmap " + a.Range.String()
	case Proxy:
		return strings.TrimSpace("tproxy " + a.Target() + " " + a.marking())
	case SetZone:
		return fmt.Sprint("zone ", a.Zone)
	case SetMark:
		return a.marking()
	case SetConnMark:
		return string(a.Verb) + " " + a.Mark.String()
	case ClampMSS:
		if a.Size == 0 {
			return "clamp pmtu"
		}
		return fmt.Sprint("clamp ", a.Size)
	default:
		return string(a.Verb)
	}
}

func (a Action) marking() string {
	var steps []string
	if a.Restore != 0 {
		steps = append(steps, "restore "+profile.MarkBits(a.Restore).String())
	}
	if a.Mark.Mask != 0 {
		steps = append(steps, "mark "+a.Mark.String())
	}
	if a.Save != 0 {
		steps = append(steps, "save "+profile.MarkBits(a.Save).String())
	}
	return strings.ReplaceAll(strings.Join(steps, " "), " true", "")
}

// Target writes a NAT target as PORT, ADDRESS, ADDRESS:PORT or [IPV6]:PORT.
func (a Action) Target() string {
	switch {
	case !a.Addr.IsValid() && a.Verb == SetDest:
		return ":" + strconv.Itoa(int(a.Port))
	case !a.Addr.IsValid():
		return strconv.Itoa(int(a.Port))
	case a.Port == 0:
		return a.Addr.String()
	}
	return netip.AddrPortFrom(a.Addr, a.Port).String()
}

// String abridges long lists of values.
func (t Test) String() string {
	text := string(t.Field)
	values := abridge(t.Addresses, RangeText) + abridge(t.Spans, Span.String) +
		abridge(t.Interfaces, plain) + abridge(t.Marks, plain) + abridge(t.States, plain)
	switch {
	case t.Field == Learned:
		values = abridge(t.Set.Names, plain)
	case t.Field == Proto:
		values = abridge(t.Protocols, plain)
	case len(t.Protocols) > 0:
		text = abridge(t.Protocols, plain) + " " + text
	}
	if t.Not {
		text = "not " + text
	}
	return strings.TrimSpace(text + " " + values)
}

func (s Span) String() string {
	if s.From == s.To {
		return strconv.FormatUint(uint64(s.From), 10)
	}
	return fmt.Sprintf("%d-%d", s.From, s.To)
}

// RangeText writes a range as an address, a CIDR or FIRST-LAST.
func RangeText(r netipx.IPRange) string {
	if r.From() == r.To() {
		return r.From().String()
	}
	if prefix, ok := r.Prefix(); ok {
		return prefix.String()
	}
	return r.String()
}

func plain[V any](value V) string { return fmt.Sprint(value) }

func abridge[V any](values []V, text func(V) string) string {
	const most = 4
	var words []string
	for _, value := range values[:min(len(values), most)] {
		words = append(words, text(value))
	}
	if len(values) > most {
		words = append(words, fmt.Sprintf("…(%d more)", len(values)-most))
	}
	return strings.Join(words, ",")
}
