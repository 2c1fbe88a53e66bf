//go:build linux

package apply

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/internal/routing"
	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Status holds the namespace against a goal, as the last apply would resolve it. It writes nothing.
func (n *Namespace) Status(ctx context.Context, goal Goal) (*podstatus.Report, error) {
	report := &podstatus.Report{Version: podstatus.Version, Sources: Describe(goal.Sources), Items: []podstatus.Item{}}
	err := n.withRouter(func(router *routing.Router) error {
		known := n.state.Facts
		if known == nil {
			found, err := n.Given.facts(router, nil)
			if err != nil {
				return err
			}
			known = &found
		}
		report.Variables = variables(known)
		options := n.Options
		options.WaitForLinks = n.state.WaitForLinks
		w, err := options.decide(goal.Plan, *known)
		if err != nil {
			return err
		}
		for _, s := range w.sysctls {
			report.Items = append(report.Items, n.state.Sysctls.Compare(sysctl.Proc, s))
		}
		items, err := router.Compare(w.routing)
		if err != nil {
			return err
		}
		report.Items = append(report.Items, items...)
		addServices(w, known, report)
		if err := n.addHosts(w, report); err != nil {
			return err
		}
		return errors.Wrap(n.compareRules(ctx, w, report), "read the firewall")
	})
	report.InSync = !slices.ContainsFunc(report.Items, podstatus.Item.Drifted)
	return report, err
}

func (n *Namespace) compareRules(ctx context.Context, w *wanted, report *podstatus.Report) error {
	mode := n.state.Backend
	if mode == "" {
		if w.rules.Empty() {
			return nil
		}
		mode = w.mode
	}
	filter, err := firewall.Open(ctx, n.firewallOptions(mode))
	if err != nil {
		return err
	}
	defer filter.Close()
	return n.addRules(ctx, filter, w, report)
}

// addRules adds the firewall's items and counters to a report.
func (n *Namespace) addRules(ctx context.Context, filter *firewall.Firewall, w *wanted, report *podstatus.Report) error {
	comparison, err := filter.Compare(ctx, w.rules)
	if err != nil {
		return err
	}
	report.Backend, _ = filter.Backend()
	if len(comparison.Drift) == 0 {
		report.Items = append(report.Items, podstatus.Item{Kind: podstatus.Firewall, Name: rulesItem, State: podstatus.InForce})
	}
	report.Items = append(report.Items, firewallDrift(comparison.Drift)...)
	report.Items = append(report.Items, unenforced(w.rules)...)
	addAuditing(w, report)
	for _, c := range comparison.Counters {
		report.Counters = append(report.Counters, n.counter(w, c))
	}
	return nil
}

const rulesItem = "ruleset"

func firewallDrift(differences []string) []podstatus.Item {
	items := make([]podstatus.Item, len(differences))
	for i, difference := range differences {
		items[i] = podstatus.Item{Kind: podstatus.Firewall, Name: rulesItem, State: podstatus.Changed, Detail: difference}
	}
	return items
}

// Describe names sources and their revisions.
func Describe(sources []payload.Encoded) []podstatus.Source {
	described := make([]podstatus.Source, len(sources))
	for i, s := range sources {
		described[i] = podstatus.Source{Name: s.String(), UID: s.UID, Generation: s.Generation}
	}
	return described
}

func variables(known *facts.Facts) map[string][]string {
	return map[string][]string{
		string(profile.PodIP):       words(known.PodIP),
		string(profile.Subnet):      words(known.Subnet),
		string(profile.HostIP):      words(known.HostIP),
		string(profile.Gateway):     words(known.Gateway),
		string(profile.Nameservers): words(known.Prefixes(profile.Nameservers)),
		string(profile.Uplink):      append([]string{}, known.Uplink.All()...),
	}
}

func words[T netip.Addr | netip.Prefix](values []T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return texts
}
