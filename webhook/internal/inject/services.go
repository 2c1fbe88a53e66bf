package inject

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// maxAdmittedEndpoints bounds what a pod's object carries. The rest reach the pod a moment after it has started.
const maxAdmittedEndpoints = 1000

// fitSocketLB refuses the denies that would not hold, and has $nameservers follow its backends.
func (d *decision) fitSocketLB() error {
	lb := d.namespace.Cluster.SocketLB
	if lb == nil {
		return nil
	}
	for _, source := range d.plan.Sources {
		if err := lb.CheckDenies(source); err != nil {
			if mistake := new(finding.Finding); errors.As(err, mistake) && source.Kind == profile.Annotations {
				return annotation.EgressDeny.At(0).Saying("%s", mistake.Message)
			}
			return err
		}
	}
	switch {
	case !d.usesNameservers():
	case d.plan.DeclinesReconcile():
		d.warn("with reconcile off, the pod loses DNS when the cluster's DNS pods are replaced, since this cluster's firewalls see those and not their Service")
	default:
		d.plan.Reconcile = true
	}
	return nil
}

func (d *decision) usesNameservers() bool {
	return slices.ContainsFunc(d.plan.Sources, func(s profile.Source) bool { return s.Spec.UsesNameservers() })
}

// findServices reads those that the pod's first connections need. The check of a final pod takes what the mutation has
// found, since endpoints change from one moment to the next.
func (d *decision) findServices() error {
	if d.final {
		d.services = d.pod.carriedServices()
		return nil
	}
	names := d.plan.Services()
	dns, err := d.dnsService()
	if dns != "" && !slices.Contains(names, dns) {
		names = append(names, dns)
	}
	if err != nil || len(names) == 0 || d.namespace.Cluster.Services == nil {
		return err
	}
	if d.services, err = d.namespace.Cluster.Services(names); err != nil {
		return err
	}
	room := maxAdmittedEndpoints
	for i, service := range slices.Backward(d.services) { // the DNS is last, and comes first
		switch {
		case service.Unfollowed:
			return errors.Errorf("the Service %s: %s", service.Name, service.Problem)
		case service.Missing:
			d.warn("there is no Service %s: its rule matches nothing until there is", service.Name)
		case service.Problem != "":
			d.warn("the Service %s: %s", service.Name, service.Problem)
		}
		if service.Endpoints() > room {
			service = service.WithoutEndpoints()
		}
		room -= service.Endpoints()
		service.Nameservers = service.Name == dns
		d.services[i] = service
	}
	return nil
}

// dnsService is for a pod that uses $nameservers, or may come to by an edit.
func (d *decision) dnsService() (profile.ServiceName, error) {
	hasProfiles := slices.ContainsFunc(d.plan.Sources, func(s profile.Source) bool { return s.Kind != profile.Annotations })
	if lb := d.namespace.Cluster.SocketLB; lb != nil && !d.plan.DeclinesReconcile() && (d.usesNameservers() || hasProfiles) {
		return lb.DNS()
	}
	return "", nil
}

func (s *podSpec) carriedServices() []payload.Service {
	for _, v := range s.Volumes {
		if v.Name == payload.GateVolume && v.CSI != nil {
			request, _ := payload.NodeRequestFrom(v.CSI.VolumeAttributes) // if it is not one, the pod differs anyway
			return request.Services
		}
	}
	if carried := s.carried(payload.AgentContainer); carried.Sources != nil {
		return carried.Services
	}
	return s.carried(payload.SetupContainer).Services
}

// OwnServiceWarning is for a required profile that names a Service in a namespace which it governs.
func OwnServiceWarning(service profile.ServiceName) string {
	return "the required profile accepts the Service " + string(service) + ", so whoever can edit Services in that namespace, which the profile governs, can lead it anywhere: " +
		"bound the rule with to, or move the Service"
}

// IsUnbounded reports whether some rule accepts a Service wherever that leads.
func IsUnbounded(spec *profile.Spec, service profile.ServiceName) bool {
	return slices.ContainsFunc(spec.Filter.Egress.Rules, func(r profile.FilterRule) bool { return len(r.To) == 0 && slices.Contains(r.Services, service) })
}

func (d *decision) warnOfOwnServices() {
	for _, required := range d.plan.Required() {
		for _, service := range required.Spec.Services() {
			if namespace, _ := service.In(""); namespace == d.namespace.Name && IsUnbounded(required.Spec, service) {
				d.warn("%s", OwnServiceWarning(service))
			}
		}
	}
}
