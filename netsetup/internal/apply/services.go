//go:build linux

package apply

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/socketlb"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// withServices gives the Services that a plan needs, each as the news has it or else as it was known.
func withServices(known facts.Facts, plan *profile.Plan, news []payload.Service) (services []payload.Service) {
	names := plan.Services()
	for _, service := range known.Services {
		if service.Nameservers && !slices.Contains(names, service.Name) {
			names = append(names, service.Name)
		}
	}
	for _, name := range names {
		before, had := payload.FindService(known.Services, name)
		service, found := payload.FindService(news, name)
		service.Nameservers = before.Nameservers
		switch {
		case found && had && service.Unfollowed:
			before.Unfollowed = true
			before.Problem = service.Problem
			services = append(services, before)
		case found:
			services = append(services, service)
		case had:
			services = append(services, before)
		}
	}
	return services
}

// Services lists those that the last apply needs, each with the version that it had.
func (n *Namespace) Services() (followed []agentapi.ServiceVersion) {
	if n.wanted == nil {
		return nil
	}
	known := n.state.Facts.Services
	for _, service := range known {
		followed = append(followed, agentapi.ServiceVersion{Name: service.Name, Digest: service.Digest()})
	}
	for _, name := range n.wanted.services {
		if _, found := payload.FindService(known, name); !found {
			followed = append(followed, agentapi.ServiceVersion{Name: name})
		}
	}
	return followed
}

// ServiceProblem says why the server has left out some of a Service that the last apply needs, or is empty.
func (n *Namespace) ServiceProblem() string {
	for _, service := range n.state.Facts.Services {
		if service.Problem != "" {
			return fmt.Sprintf("the Service %s: %s", service.Name, service.Problem)
		}
	}
	return ""
}

// addServices adds to a report the Services that the rules name.
func addServices(w *wanted, known *facts.Facts, report *podstatus.Report) {
	for _, name := range w.services {
		item := podstatus.Item{Kind: podstatus.Service, Name: string(name), State: podstatus.InForce}
		service, found := payload.FindService(known.Services, name)
		switch {
		case !found:
			item.State = podstatus.Waiting
			item.Detail = "the server has not told of it yet"
		case service.Missing:
			item.State = podstatus.Waiting
			item.Detail = "there is no such Service"
		case service.Problem != "":
			item.State = podstatus.Changed
			item.Detail = service.Problem
		default:
			item.Detail = cmp.Or(string(service.ExternalName), strings.Join(append(words(service.ClusterIPs), fmt.Sprint(service.Endpoints(), " endpoints")), ", "))
		}
		report.Items = append(report.Items, item)
		if found {
			report.Services = append(report.Services, service)
		}
	}
}

// dependsOnTranslations is true of a source that uses $nameservers, or may deny a Service's address.
func dependsOnTranslations(source profile.Source) bool {
	return source.Spec.UsesNameservers() || lint.HasAddressDenies(source.Spec)
}

// findTranslations asks the kernel where queries for the resolvers really go. It leaves out what the server has told of.
func findTranslations(known facts.Facts) (translated []facts.Translation) {
	known.Translated = nil
	told := known.DNSBackends()
	for _, resolver := range known.Resolvers {
		for _, backend := range socketlb.Backends(netip.AddrPortFrom(resolver, facts.DNSPort)) {
			if !slices.Contains(told, backend) {
				translated = append(translated, facts.Translation{Resolver: resolver, Backend: backend})
			}
		}
	}
	return translated
}

// TranslationsChanged reports whether the resolvers' backends, which only the kernel has told of, are others by now.
func (n *Namespace) TranslationsChanged() bool {
	if !n.HasTranslations() {
		return false
	}
	now := findTranslations(*n.state.Facts)
	return len(now) > 0 && !slices.Equal(now, n.state.Facts.Translated)
}

// HasTranslations reports whether the rules depend on such backends.
func (n *Namespace) HasTranslations() bool {
	return n.state.Facts != nil && len(n.state.Facts.Translated) > 0
}

// checkDenies refuses a new deny that a load balancer on sockets takes traffic past. What is in force stays so.
func (n *Namespace) checkDenies(goal Goal, known facts.Facts) error {
	var translations []lint.Translation
	for _, t := range known.Translated[:min(len(known.Translated), 4)] {
		translations = append(translations, lint.Translation{Service: "the cluster's DNS", Frontend: t.Resolver, Backend: t.Backend.Addr()})
	}
	if len(translations) == 0 {
		return nil
	}
	for _, encoded := range goal.Sources {
		if n.state.Facts != nil && slices.ContainsFunc(n.state.Sources, func(s payload.Encoded) bool { return reflect.DeepEqual(s, encoded) }) {
			continue
		}
		source, err := encoded.Decode()
		if err == nil {
			err = lint.BypassedDeny(source, translations)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
