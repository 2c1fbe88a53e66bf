package ruleset

import (
	"cmp"
	"slices"

	"go4.org/netipx"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Field is a property of a packet that a Test asks about.
type Field string

// The fields, grouped by the member of Test that holds their values.
const (
	From Field = "from" // Addresses
	To   Field = "to"
	// OriginalTo and OriginalPort are the connection's destination before DNAT.
	OriginalTo Field = "originalTo"
	// TranslatedFrom is the connection's source after SNAT.
	TranslatedFrom Field = "translatedFrom"

	Learned Field = "hosts" // Set, which must hold the destination

	In  Field = "in" // Interfaces
	Out Field = "out"

	Proto Field = "proto" // Protocols
	SYN   Field = "syn"   // a TCP segment with SYN and without RST
	RST   Field = "rst"

	Port         Field = "ports" // Protocols and Spans
	SourcePort   Field = "sourcePorts"
	OriginalPort Field = "originalPort"
	ICMPType     Field = "icmpType"

	UID Field = "uid" // Spans; they fail for a packet that no socket sent
	GID Field = "gid"

	Mark     Field = "mark"     // Marks
	ConnMark Field = "connMark" // it fails for a packet that is not tracked

	State Field = "state" // States

	Reply     Field = "reply"   // no values
	Request   Field = "request" // a tracked packet that is not a reply
	First     Field = "first"   // the one packet of a connection that meets the NAT rules
	Confirmed Field = "open"    // a later one
	DNATed    Field = "dnated"
	SNATed    Field = "snated"
	FromLocal Field = "fromLocal"
	ToLocal   Field = "toLocal"
	Socket    Field = "socket" // a packet of a transparent socket
	IPsecIn   Field = "ipsecIn"
	IPsecOut  Field = "ipsecOut"
)

// Test holds when the packet's field has one of the values, and the packet is
// of one of the Protocols, if there are any. Not turns that whole answer round.
type Test struct {
	Field      Field              `json:"field"`
	Not        bool               `json:"not,omitempty"`
	Protocols  []profile.Protocol `json:"protocols,omitempty"`
	Addresses  []netipx.IPRange   `json:"addresses,omitempty"`  // sorted, with gaps between them
	Spans      []Span             `json:"spans,omitempty"`      // the same
	Interfaces []string           `json:"interfaces,omitempty"` // a final * matches any ending
	Marks      []profile.Mark     `json:"marks,omitempty"`
	States     []profile.State    `json:"states,omitempty"`
	Set        *HostSet           `json:"-"`
}

// Span is the numbers from From to To, both included.
type Span struct {
	From uint32 `json:"from"`
	To   uint32 `json:"to"`
}

// Merged sorts spans, and joins those that overlap or touch.
func Merged(spans []Span) []Span {
	var merged []Span
	for _, span := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.From, b.From) }) {
		if last := len(merged) - 1; last >= 0 && uint64(span.From) <= uint64(merged[last].To)+1 {
			merged[last].To = max(merged[last].To, span.To)
			continue
		}
		merged = append(merged, span)
	}
	return merged
}

// Without gives the numbers of spans that are in none of holes. Both are merged.
func Without(spans, holes []Span) []Span {
	var rest []Span
	for _, span := range spans {
		next := uint64(span.From)
		for len(holes) > 0 && holes[0].From <= span.To {
			hole := holes[0]
			if uint64(hole.From) > next {
				rest = append(rest, Span{uint32(next), hole.From - 1})
			}
			next = max(next, uint64(hole.To)+1)
			if hole.To > span.To {
				break // it may reach into the next span too
			}
			holes = holes[1:]
		}
		if next <= uint64(span.To) {
			rest = append(rest, Span{uint32(next), span.To})
		}
	}
	return rest
}
