// Package denials keeps a namespace's record of denied flows. The kernel counts each packet in a bounded set, whether
// or not any process runs, and a Recorder adds the sets' counts up from time to time.
package denials

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// Kernel has the sets.
type Kernel interface {
	Read(ruleset.FlowSet) (map[ruleset.FlowKey]uint64, error)
	Delete(ruleset.FlowSet, []ruleset.FlowKey) error
}

// Change is how much a record has gained.
type Change int

// The changes, from the least.
const (
	Nothing Change = iota
	Counts
	News
)

// Recorder is not safe for concurrent use.
type Recorder struct {
	path    string
	problem string
	totals  []denied.Total
	flows   map[denied.Key]denied.Flow
	// readings has each set's counts as they were last read, by the set's name.
	readings map[string]map[ruleset.FlowKey]uint64

	sets []ruleset.FlowSet
	// crowded marks the filters with a set that is filling up.
	crowded map[denied.Filter]bool
	change  Change
}

// Follow takes the sets of the rules in force, and the filters that list look-ups. It forgets any other filter's flows.
func (r *Recorder) Follow(sets []ruleset.FlowSet, lookups ruleset.Lookups, problem string, now time.Time) {
	r.sets = sets
	var filters []denied.Filter
	names := map[string]bool{}
	for _, set := range sets {
		filters = append(filters, set.Filter)
		names[set.Name()] = true
	}
	for _, listed := range lookups.Filters {
		filters = append(filters, listed.Filter())
	}
	before := slices.Clone(r.totals)
	r.totals = slices.DeleteFunc(r.totals, func(t denied.Total) bool { return !slices.Contains(filters, t.Filter) })
	for _, filter := range filters {
		if r.total(filter) == nil {
			r.totals = append(r.totals, denied.Total{Filter: filter, Since: now.UTC().Truncate(time.Second)})
		}
	}
	maps.DeleteFunc(r.flows, func(key denied.Key, _ denied.Flow) bool { return r.total(key.Filter) == nil })
	maps.DeleteFunc(r.readings, func(name string, _ map[ruleset.FlowKey]uint64) bool { return !names[name] })
	if !slices.Equal(before, r.totals) || problem != r.problem {
		r.change = News
	}
	r.problem = problem
}

// Active reports whether there is anything to collect.
func (r *Recorder) Active() bool { return len(r.totals) > 0 || r.change != Nothing }

func (r *Recorder) total(filter denied.Filter) *denied.Total {
	if at := slices.IndexFunc(r.totals, func(t denied.Total) bool { return t.Filter == filter }); at >= 0 {
		return &r.totals[at]
	}
	return nil
}

// Read gives the flows that have had packets since the last call. The totals come first, and a packet is counted in
// them last, so a packet that is under way cannot pass for overflow.
func (r *Recorder) Read(kernel Kernel) (flows []denied.Flow, _ error) {
	busy := r.crowded
	r.crowded = map[denied.Filter]bool{}
	for _, set := range r.sets {
		if !set.Total {
			continue
		}
		risen, err := r.read(kernel, set)
		if err != nil {
			return nil, err
		}
		for _, packets := range risen {
			r.total(set.Filter).Packets += packets
			r.change = max(r.change, Counts)
			busy[set.Filter] = true
		}
	}
	for _, set := range r.sets {
		if set.Total || !busy[set.Filter] {
			continue
		}
		risen, err := r.read(kernel, set)
		for key, packets := range risen {
			flows = append(flows, flowOf(set, key, packets))
		}
		if err == nil {
			err = r.trim(kernel, set, risen)
		}
		if err != nil {
			return flows, err
		}
	}
	return flows, nil
}

// read gives how far each member of a set has risen.
func (r *Recorder) read(kernel Kernel, set ruleset.FlowSet) (map[ruleset.FlowKey]uint64, error) {
	name := set.Name()
	counts, err := kernel.Read(set)
	if err != nil && !errors.Is(err, syscall.ENOENT) { // a repair is about to make it anew
		return nil, errors.Wrap(err, "reading the denied flows")
	}
	risen := map[ruleset.FlowKey]uint64{}
	for key, count := range counts {
		if before := r.readings[name][key]; count > before {
			risen[key] = count - before
		} else if count < before && count > 0 { // it was flushed, and has begun again
			risen[key] = count
		}
	}
	r.readings[name] = counts
	return risen, nil
}

// trim makes room in a set that is half full, by the members that had no packet this time.
func (r *Recorder) trim(kernel Kernel, set ruleset.FlowSet, risen map[ruleset.FlowKey]uint64) error {
	counts := r.readings[set.Name()]
	if len(counts) < int(set.Size)/2 {
		return nil
	}
	r.crowded[set.Filter] = true
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(counts)), func(key ruleset.FlowKey) bool { return risen[key] > 0 })
	if err := kernel.Delete(set, idle); err != nil {
		return errors.Wrap(err, "making room for denied flows")
	}
	for _, key := range idle {
		delete(counts, key)
	}
	return nil
}

func flowOf(set ruleset.FlowSet, key ruleset.FlowKey, packets uint64) denied.Flow {
	flow := denied.Flow{Filter: set.Filter, Proto: key.Proto.String(), Address: key.Addr, Rule: set.Path, Verdict: string(set.Verdict), Packets: packets}
	if key.Proto.HasPorts() {
		flow.Port = key.Port
	}
	return flow
}

// CountLookups adds refused queries to a filter's total. No set has counted them.
func (r *Recorder) CountLookups(filter denied.Filter, queries uint64) {
	if total := r.total(filter); total != nil {
		total.Packets += queries
		r.change = max(r.change, Counts)
	}
}

// Resolved is an address that a look-up of a name has given.
type Resolved struct {
	Name string
	Addr netip.Addr
}

// Add puts flows in the record, with their names. resolved has the latest look-up last.
func (r *Recorder) Add(flows []denied.Flow, resolved []Resolved, known *facts.Facts, now time.Time) {
	names := map[netip.Addr][]string{}
	addresses := map[string]netip.Addr{}
	for _, pair := range resolved {
		names[pair.Addr] = append(names[pair.Addr], pair.Name)
		addresses[pair.Name] = pair.Addr
	}
	for _, flow := range flows {
		if r.total(flow.Filter) == nil {
			continue
		}
		if flow.Direction == ruleset.Egress.Direction() && flow.Proto != denied.Lookup {
			describe(&flow, names[flow.Address], known)
		}
		flow.First = now.UTC().Truncate(time.Millisecond)
		flow.Last = flow.First
		before, had := r.flows[flow.Key()]
		r.flows[flow.Key()] = before.Plus(flow)
		r.change = max(r.change, Counts)
		if !had || len(r.flows[flow.Key()].Aliases) > len(before.Aliases) {
			r.change = News
		}
	}
	for key, flow := range r.flows { // an audited query's answer can come after it was collected
		if flow.Proto == denied.Lookup && !flow.Address.IsValid() && addresses[flow.Name].IsValid() {
			flow.Address = addresses[flow.Name]
			r.flows[key] = flow
			r.change = News
		}
	}
	if len(r.flows) > denied.MaxFlows {
		for _, flow := range r.sorted()[denied.MaxFlows:] {
			delete(r.flows, flow.Key())
		}
	}
}

// describe names an egress flow's destination.
func describe(flow *denied.Flow, names []string, known *facts.Facts) {
	server := netip.AddrPortFrom(flow.Address, flow.Port)
	isNameserver := slices.ContainsFunc(known.Nameservers, func(p netip.Prefix) bool { return p.Contains(flow.Address) })
	flow.Nameserver = isNameserver && flow.Port == facts.DNSPort || slices.Contains(known.DNSBackends(), server)
	if len(names) == 0 || flow.Nameserver {
		return
	}
	flow.Name = names[len(names)-1]
	flow.Aliases = names[max(0, len(names)-1-denied.MaxAliases) : len(names)-1]
	for _, name := range names {
		// A Service is NAME.NAMESPACE.svc.DOMAIN, and an endpoint of a headless one has a label more.
		own, inCluster := strings.CutSuffix(name, ".svc."+known.ClusterDomain)
		if labels := strings.Split(own, "."); inCluster && len(labels) >= 2 {
			flow.Name = name
			flow.Aliases = nil
			flow.Service = labels[len(labels)-1] + "/" + labels[len(labels)-2]
		}
	}
}

func (r *Recorder) sorted() []denied.Flow {
	return append([]denied.Flow{}, slices.SortedFunc(maps.Values(r.flows), denied.LatestFirst)...)
}

// Record gives the record as it is now.
func (r *Recorder) Record() *denied.Record {
	record := &denied.Record{Version: denied.Version, Problem: r.problem, Filters: slices.Clone(r.totals), Flows: r.sorted()}
	recorded := map[denied.Filter]uint64{}
	for _, flow := range record.Flows {
		recorded[flow.Filter] += flow.Packets
	}
	for _, total := range r.totals {
		record.Overflow += total.Packets - min(total.Packets, recorded[total.Filter])
	}
	return record
}
