package admission

import (
	"context"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
)

func (r *Routes) services(ctx context.Context, namespace string) func([]profile.ServiceName) ([]payload.Service, error) {
	if r.Services == nil {
		return nil
	}
	return func(names []profile.ServiceName) ([]payload.Service, error) {
		services, err := r.Services.Read(ctx, namespace, names)
		return services, orUnavailable(err)
	}
}

func orUnavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailable{err}
}

func (r *Routes) socketLB(ctx context.Context, namespace string) *inject.SocketLB {
	if r.Balancer == nil || !r.Balancer.OnSockets() {
		return nil
	}
	return &inject.SocketLB{
		DNS: func() (profile.ServiceName, error) {
			name, err := r.Balancer.DNS(ctx)
			return name, orUnavailable(err)
		},
		CheckDenies: func(source profile.Source) error {
			if !lint.HasAddressDenies(source.Spec) {
				return nil
			}
			translations, err := r.Balancer.Translations(ctx, namespace, source.Spec)
			if err != nil {
				return unavailable{err}
			}
			return lint.BypassedDeny(source, translations)
		},
	}
}

// checkNames refuses the mistakes about hosts and Services that only the stored spec or the cluster shows.
func (r *Routes) checkNames(ctx context.Context, source profile.Source, namespace string, stored []byte) error {
	if len(lint.HostsAsNames(source.Spec, nil)) > 0 {
		before, _ := profile.ParseSpec(stored) // if there is none that is valid, every rule is new
		if mistakes := lint.HostsAsNames(source.Spec, before); len(mistakes) > 0 {
			return mistakes
		}
	}
	if lb := r.socketLB(ctx, namespace); lb != nil {
		return lb.CheckDenies(source)
	}
	return nil
}

// checkRequiredServices looks at a ClusterNetProfile's Services, if it is required somewhere. Whoever edits one of
// them chooses where it leads.
func (r *Routes) checkRequiredServices(ctx context.Context, source profile.Source, selection *required.Selection) (warnings []string, _ error) {
	named := source.Spec.Services()
	if source.Kind != profile.ClusterNetProfile || len(named) == 0 {
		return nil, nil
	}
	requiring, err := r.Namespaces.Labelled(ctx, annotation.RequireLabel, source.Name, 1)
	if err != nil || len(requiring) == 0 && selection == nil {
		return nil, orUnavailable(err)
	}
	for _, service := range named {
		if !strings.Contains(string(service), "/") { // which is not valid beside appliesTo
			return nil, errors.Errorf("spec: the namespace %s requires this profile, so each tenant would choose where the Service %s leads: write NAMESPACE/%[2]s", requiring[0], service)
		}
		namespace, _ := service.In("")
		labels, _ := r.Namespaces.Labels(ctx, namespace, trusted) // without them only a warning is lost
		governed := labels[annotation.RequireLabel] == source.Name || selection != nil && labels != nil && selection.Namespaces.Matches(profile.LabelMap(labels))
		if governed && inject.IsUnbounded(source.Spec, service) {
			warnings = append(warnings, inject.OwnServiceWarning(service))
		}
	}
	return warnings, nil
}
