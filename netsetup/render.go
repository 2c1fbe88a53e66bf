package netsetup

import (
	"cmp"
	"net/netip"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/internal/compile"
	"github.com/podplumb/podplumb/netsetup/internal/facts"
	"github.com/podplumb/podplumb/netsetup/internal/firewall"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Variables stand in for what only a pod knows, in Render and Trace, which
// need no pod, no Linux and no root. Each list may hold both families.
type Variables struct {
	PodIP, HostIP, Gateway []netip.Addr
	Subnet, Nameservers    []netip.Prefix
	Uplink                 profile.Interface
	// ProbePorts are the ports of the pod's probes, which pass from HostIP and Gateway.
	ProbePorts []uint16
	// ClusterDomain is cluster.local if left out.
	ClusterDomain string
	// Services and Learned are those of a [Report]. A Service that is left out leads nowhere.
	Services []Service
	Learned  []Learned
}

type (
	// Service is where a Service leads.
	Service = payload.Service
	// Learned is the addresses that look-ups of one name have given.
	Learned = podstatus.Learned
)

// MissingVariableError says that Render or Trace needs a variable that was not given.
type MissingVariableError struct {
	// Name is the variable as a profile writes it, such as $podIP.
	Name string
	// Rule is a rule that uses it.
	Rule string
}

func (e *MissingVariableError) Error() string {
	return e.Rule + " needs " + e.Name + ", which only the pod knows"
}

// Render gives the firewall rules of the sources as input for `nft -f`, or in
// an iptables mode as one input for both iptables-restore and ip6tables-restore.
// Left empty, the mode is the sources' own; auto renders as nftables.
func Render(mode profile.FirewallMode, variables Variables, sources ...profile.Source) (string, error) {
	plan, err := planOf(sources)
	if err != nil {
		return "", err
	}
	if mode == "" {
		mode = plan.FirewallMode
	} else if err := mode.UnmarshalText([]byte(mode)); err != nil {
		return "", err
	}
	rules, err := compile.Compile(plan, variables.facts())
	if err != nil {
		return "", missingVariable(err)
	}
	var notes string
	for _, name := range plan.Services() {
		if _, known := payload.FindService(variables.Services, name); !known {
			notes += "# The rules for the Service " + string(name) + " are left out, since only a cluster knows where it leads.\n"
		}
	}
	return notes + firewall.Render(rules, mode), nil
}

func (v Variables) facts() facts.Facts {
	var resolvers []netip.Addr
	for _, prefix := range v.Nameservers {
		if prefix.IsSingleIP() {
			resolvers = append(resolvers, prefix.Addr())
		}
	}
	return facts.Facts{
		Resolvers: resolvers, Services: v.Services, ClusterDomain: cmp.Or(v.ClusterDomain, payload.DefaultClusterDomain),
		IPv6: true, PodIP: v.PodIP, HostIP: v.HostIP, Gateway: v.Gateway, Subnet: v.Subnet, Nameservers: v.Nameservers,
		Uplink: facts.Uplink{IPv4: string(v.Uplink)}, ProbePorts: v.ProbePorts,
	}
}

func missingVariable(err error) error {
	var empty *compile.EmptyVariable
	if errors.As(err, &empty) {
		return &MissingVariableError{Name: empty.Variable, Rule: empty.Rule.String()}
	}
	return err
}

// planOf validates sources, which a program may have built by hand, and merges them.
func planOf(sources []profile.Source) (*profile.Plan, error) {
	for i, source := range sources {
		if source.Spec == nil {
			return nil, errors.Errorf("source %d (%s) has no Spec", i+1, source)
		}
		if err := source.Spec.Validate(); err != nil {
			return nil, errors.Wrapf(err, "source %d (%s)", i+1, source)
		}
	}
	return profile.Merge(sources...)
}
