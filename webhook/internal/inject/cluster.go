package inject

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Cluster is what a decision can ask of the pod's cluster. Few pods need the answers, so they are functions. Whatever
// is nil is not known.
type Cluster struct {
	// Release gives the release of Kubernetes whose safe sysctls the pod may have.
	Release func() sysctlkey.Release
	// RuntimeHandler gives the handler of a RuntimeClass, or "" if there is no such class.
	RuntimeHandler func(class string) (string, error)
	// Level gives the namespace's grant. It makes sure of an answer that is lower than wanted.
	Level func(wanted grant.Level) (grant.Level, error)
	// Nameservers are those of a pod that uses the cluster's DNS.
	Nameservers []netip.Addr
	// Services gives where some Services lead now.
	Services func([]profile.ServiceName) ([]payload.Service, error)
	// SocketLB is set if the cluster translates its Services' addresses before a pod's firewall sees them.
	SocketLB *SocketLB
}

// SocketLB is what a decision can ask of such a cluster.
type SocketLB struct {
	// DNS names the nameservers' Service, if they have one.
	DNS func() (profile.ServiceName, error)
	// CheckDenies refuses a source whose deny of a Service's address would stop nothing.
	CheckDenies func(profile.Source) error
}

// ReleaseIn lowers the kubelets' release to the one that a namespace with these labels holds Pod Security to.
func ReleaseIn(labels map[string]string, kubelets sysctlkey.Release) sysctlkey.Release {
	pinned, err := sysctlkey.ParseRelease(labels[podsecurity.EnforceVersionLabel])
	if err != nil || labels[podsecurity.EnforceLevelLabel] == string(podsecurity.LevelPrivileged) {
		return kubelets // also for the version "latest"
	}
	return min(kubelets, pinned)
}

func (c Cluster) release() sysctlkey.Release {
	if c.Release == nil {
		return sysctlkey.Oldest
	}
	return c.Release()
}

func (c Cluster) level(wanted grant.Level) (grant.Level, error) {
	if c.Level == nil || wanted == grant.Default {
		return grant.Default, nil
	}
	return c.Level(wanted)
}

// whyOlder says where a release comes from that is too old for some sysctl.
func (c Cluster) whyOlder() string {
	if c.Release == nil {
		return "the cluster's version is not known: give it with --kubernetes-version"
	}
	return "the oldest kubelet, or the namespace's Pod Security version, is " + c.Release().String()
}

func (c Cluster) isSafe(key profile.SysctlName) bool {
	return sysctlkey.SafeIn(key, sysctlkey.Oldest) || sysctlkey.Safe(key) && sysctlkey.SafeIn(key, c.release())
}

// nameservers lists those of the pod, as far as they are known.
func (d *decision) nameservers() []netip.Addr {
	var servers []netip.Addr
	if d.pod.DNSPolicy != corev1.DNSNone {
		servers = slices.Clone(d.namespace.Cluster.Nameservers)
	}
	for _, text := range d.pod.DNSConfig.Nameservers {
		if addr, err := netip.ParseAddr(text); err == nil { // the API server refuses any other
			servers = append(servers, addr)
		}
	}
	return servers
}
