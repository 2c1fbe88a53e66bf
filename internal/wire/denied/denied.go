// Package denied defines the record of what a pod's filters have denied, or would have. An agent keeps it, the server
// stores it in the pod's PodReport, and `podplumb denied` and `podplumb learn` read it.
package denied

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

const (
	// Version is that of the JSON form. New fields do not change it.
	Version = 1
	// MaxFlows, MaxAliases and MaxBytes bound one pod's record.
	MaxFlows   = 500
	MaxAliases = 16
	MaxBytes   = 128 << 10
	// Lookup is the Proto of a refused look-up.
	Lookup = "dns"
)

// Record is that of one pod, or of several together.
type Record struct {
	Version int `json:"version"`
	// Overflow counts the denied packets that no flow accounts for.
	Overflow uint64 `json:"overflow"`
	// Problem says why the pod records nothing.
	Problem string  `json:"problem,omitempty"`
	Filters []Total `json:"filters,omitempty"`
	// Flows has the latest first.
	Flows []Flow `json:"flows"`
}

// Filter is one source's filter for one direction, in one mode.
type Filter struct {
	// Direction is egress, ingress or forward.
	Direction string `json:"direction"`
	Source    string `json:"source"`
	Audit     bool   `json:"audit"`
}

func (f Filter) String() string { return f.Source + " filter." + f.Direction }

// Total is all that a filter has denied since its record began.
type Total struct {
	Filter
	Since   time.Time `json:"since"`
	Packets uint64    `json:"packets"`
}

// Flow is the packets that one rule has denied, to one port of a name or an address.
type Flow struct {
	Filter
	Proto string `json:"proto"`
	// Address is the destination, or on ingress the source. Of a name with several it is the latest.
	Address netip.Addr `json:"address,omitzero"`
	Port    uint16     `json:"port,omitempty"`
	// Name is the last that the app asked for and got the address, and Aliases are the others.
	Name    string   `json:"name,omitempty"`
	Aliases []string `json:"aliases,omitempty"`
	// Service is NAMESPACE/NAME.
	Service string `json:"service,omitempty"`
	// ServicePort is set if Address and Port are an endpoint's.
	ServicePort uint16 `json:"servicePort,omitempty"`
	// Nameserver marks a query to one of $nameservers.
	Nameserver bool `json:"nameserver,omitempty"`
	// SearchMiss marks a look-up of a listed name with a search domain after it.
	SearchMiss bool      `json:"searchMiss,omitempty"`
	Rule       string    `json:"rule"`
	Verdict    string    `json:"verdict"`
	Packets    uint64    `json:"packets"`
	First      time.Time `json:"first,omitzero"`
	Last       time.Time `json:"last,omitzero"`
}

// Key is what the packets of one flow share.
type Key struct {
	Filter
	proto, name, rule, verdict string
	address                    netip.AddrPort
}

// Key gives the flow's.
func (f Flow) Key() Key {
	if f.Name != "" {
		f.Address = netip.Addr{}
	}
	return Key{f.Filter, f.Proto, f.Name, f.Rule, f.Verdict, netip.AddrPortFrom(f.Address, f.Port)}
}

// Plus adds more packets of the same flow.
func (f Flow) Plus(more Flow) Flow {
	if more.Last.Before(f.Last) {
		f, more = more, f
	}
	more.Packets += f.Packets
	more.Address = cmp.Or(more.Address, f.Address)
	if !f.First.IsZero() && f.First.Before(more.First) {
		more.First = f.First
	}
	aliases := slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Aliases, more.Aliases))))
	more.Aliases = aliases[:min(len(aliases), MaxAliases)]
	return more
}

// LatestFirst orders flows as a Record has them.
func LatestFirst(a, b Flow) int {
	return cmp.Or(b.Last.Compare(a.Last), cmp.Compare(b.Packets, a.Packets), cmp.Compare(a.Name, b.Name), a.Address.Compare(b.Address),
		cmp.Compare(a.Port, b.Port), cmp.Compare(a.Proto, b.Proto), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Rule, b.Rule))
}

// Merge adds up the records of several pods. A filter's Since is the earliest.
func Merge(records ...*Record) *Record {
	all := &Record{Version: Version, Flows: []Flow{}}
	places := map[Key]int{}
	for _, r := range records {
		all.Overflow += r.Overflow
		all.Problem = cmp.Or(all.Problem, r.Problem)
		for _, total := range r.Filters {
			all.addTotal(total)
		}
		for _, flow := range r.Flows {
			if at, known := places[flow.Key()]; known {
				all.Flows[at] = all.Flows[at].Plus(flow)
			} else {
				places[flow.Key()] = len(all.Flows)
				all.Flows = append(all.Flows, flow)
			}
		}
	}
	slices.SortFunc(all.Flows, LatestFirst)
	return all
}

func (r *Record) addTotal(total Total) {
	at := slices.IndexFunc(r.Filters, func(t Total) bool { return t.Filter == total.Filter })
	if at < 0 {
		r.Filters = append(r.Filters, total)
		return
	}
	r.Filters[at].Packets += total.Packets
	if total.Since.Before(r.Filters[at].Since) {
		r.Filters[at].Since = total.Since
	}
}
