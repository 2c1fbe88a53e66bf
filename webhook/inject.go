package webhook

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/payload"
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
	// Needs says which annotation or profile needs what, of the things that only Pod Security's level privileged
	// allows. If it is empty, the patch does not change the level that the pod passes.
	Needs []string
}

// Inject makes the webhook's decision, with no I/O. The pod is the JSON of a Pod or of a workload's pod template.
// Sources are the valid NetProfiles of its namespace and the ClusterNetProfiles: it gets those that it names, and
// one that is Required. An error is the reason for which the webhook would refuse the pod.
func (s Settings) Inject(pod []byte, namespace string, sources []profile.Source) (Injection, error) {
	policy, err := s.policy()
	if err != nil {
		return Injection{}, err
	}
	view, err := inject.ReadPod(pod)
	if err != nil {
		return Injection{}, err
	}
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	known := inject.Namespace{Name: namespace, Profile: func(kind profile.Kind, name string) (inject.Profile, error) {
		i := slices.IndexFunc(sources, func(s profile.Source) bool { return s.Kind == kind && s.Name == name })
		if i < 0 {
			return inject.Profile{}, profiles.NotFoundError{Key: profiles.KeyOf(kind, namespace, name)}
		}
		encoded, err := payload.Encode(sources[i], payload.Revision{})
		return inject.Profile{Spec: sources[i].Spec, Encoded: encoded}, err
	}}
	if i := slices.IndexFunc(sources, func(s profile.Source) bool { return s.Required }); i >= 0 {
		known.Required = sources[i].Name
	}
	result, err := policy.Decide(view, known)
	return Injection(result), err
}
