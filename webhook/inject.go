package webhook

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// Injection is what a pod gets.
type Injection struct {
	// Patch is a JSON patch (RFC 6902) for the pod. It is nil if the pod asks for nothing or has it all already.
	Patch []byte
	// Warnings tell of what is legal but likely wrong.
	Warnings []string
	// Findings are the same warnings, each with its place apart from its message.
	Findings profile.Errors
	// Needs says which annotation or profile needs what, of the things that only Pod Security's level privileged
	// allows. If it is empty, the patch does not change the level that the pod passes.
	Needs []string
	// Grant is the namespace label, with its value, under which the node's daemon would do all that Needs lists.
	// It is empty if there is none.
	Grant string
	// NeedsServer says that the pod names Services, which its agent cannot follow unless the webhook injects it.
	NeedsServer bool
}

// Cluster is what a decision would otherwise ask the API server. Each field may be left out.
type Cluster struct {
	// Version is that of the oldest kubelet, such as 1.34. Left out, only the sysctls that are safe in every
	// supported release count as safe.
	Version string
	// NamespaceLabels are those of the pod's namespace.
	NamespaceLabels map[string]string
	// Limits are the entries of the namespace's LimitRanges.
	Limits []corev1.LimitRangeItem
	// RuntimeHandlers gives the handler of each RuntimeClass.
	RuntimeHandlers map[string]string
}

func (c Cluster) parse() (inject.Cluster, error) {
	parsed := inject.Cluster{RuntimeHandler: func(class string) (string, error) { return c.RuntimeHandlers[class], nil }}
	parsed.Level = func(grant.Level) (grant.Level, error) { return grant.Of(c.NamespaceLabels), nil }
	if c.Version == "" {
		return parsed, nil
	}
	release, err := sysctlkey.ParseRelease(c.Version)
	parsed.Release = func() sysctlkey.Release { return inject.ReleaseIn(c.NamespaceLabels, release) }
	return parsed, err
}

// Inject makes the webhook's decision, with no I/O. The pod is the JSON of a Pod or of a workload's pod template.
// Sources are the valid NetProfiles of its namespace and the ClusterNetProfiles: it gets those that it names, and
// those that are Required. An error is the reason for which the webhook would refuse the pod.
func (s Settings) Inject(pod []byte, namespace string, sources []profile.Source) (Injection, error) {
	return s.InjectIn(Cluster{}, pod, namespace, sources)
}

// InjectIn is [Settings.Inject] for a cluster of which more is known.
func (s Settings) InjectIn(cluster Cluster, pod []byte, namespace string, sources []profile.Source) (Injection, error) {
	policy, err := s.policy()
	if err != nil {
		return Injection{}, err
	}
	view, err := inject.ReadPod(pod)
	if err != nil {
		return Injection{}, err
	}
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	known := inject.Namespace{Name: namespace, Limits: cluster.Limits, Profile: func(kind profile.Kind, name string) (inject.Profile, error) {
		i := slices.IndexFunc(sources, func(s profile.Source) bool { return s.Kind == kind && s.Name == name })
		if i < 0 {
			return inject.Profile{}, profiles.NotFoundError{Key: profiles.KeyOf(kind, namespace, name)}
		}
		encoded, err := payload.Encode(sources[i], payload.Revision{})
		return inject.Profile{Spec: sources[i].Spec, Encoded: encoded}, err
	}}
	if known.Cluster, err = cluster.parse(); err != nil {
		return Injection{}, err
	}
	for _, source := range sources {
		if source.Required {
			known.Required = append(known.Required, source.Name)
		}
	}
	result, err := policy.Decide(view, known)
	return Injection{Patch: result.Patch, Warnings: result.Warnings.Lines(), Findings: result.Warnings, Needs: result.Needs, NeedsServer: result.NeedsServer}, err
}
