//go:build linux

package apply

import (
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/hosts"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// openHosts takes the queue before any rule sends a packet to it.
func (n *Namespace) openHosts(w *wanted) (err error) {
	if n.hosts != nil || n.Hosts == nil || !w.rules.Queues() {
		return nil
	}
	if n.state.Facts == nil { // what is there was learned in an earlier namespace
		if err := hosts.Forget(n.store.Dir); err != nil {
			return err
		}
	}
	config := *n.Hosts
	config.Dir = n.store.Dir
	config.Log = n.Log
	n.hosts, err = hosts.Open(config, w.lookups)
	return err
}

func (n *Namespace) fillSets(backend profile.FirewallMode, sets []ruleset.HostSet) error {
	if n.hosts == nil {
		return nil
	}
	return n.hosts.Fill(backend, sets)
}

// settleHosts follows the rules that are in force after an apply, whether or not it has failed.
func (n *Namespace) settleHosts() {
	switch {
	case n.hosts == nil:
	case n.wanted == nil: // the journal stays, for the rules of an earlier process
		n.closeHosts()
	case n.wanted.rules.Queues():
		n.hosts.Settle(n.wanted.lookups)
	default:
		n.closeHosts()
		if n.Hosts.Queue != nil {
			n.Hosts.Queue.Store(nil)
		}
		if err := hosts.Forget(n.store.Dir); err != nil {
			n.Log.Warningf("%v", err)
		}
	}
}

func (n *Namespace) closeHosts() {
	if n.hosts != nil {
		n.hosts.Close()
		n.hosts = nil
	}
}

func (n *Namespace) hostsErr() error {
	if n.hosts == nil {
		return nil
	}
	return n.hosts.Err()
}

// addHosts adds to a report what has been learned, and which look-ups may leave.
func (n *Namespace) addHosts(w *wanted, report *podstatus.Report) (err error) {
	if !w.rules.Queues() {
		return nil
	}
	item := podstatus.Item{Kind: podstatus.Lookups, Name: string(profile.AnyLookups), State: podstatus.InForce}
	if filters := slices.DeleteFunc(slices.Clone(w.lookups.Filters), func(f ruleset.Listed) bool { return f.Audit }); len(filters) > 0 {
		report.ClusterDomain = w.lookups.ClusterDomain
		item.Name = fmt.Sprintf("%s by %s", profile.ListedLookups, filters[0].Source)
	}
	if !hosts.HasReader() {
		item.State = podstatus.Missing
		item.Detail = "no agent reads the pod's DNS"
	}
	report.Items = append(report.Items, item)
	if n.hosts != nil {
		report.Hosts = n.hosts.Report()
		return nil
	}
	report.Hosts, err = hosts.Report(n.store.Dir, w.rules.HostSets())
	return err
}
