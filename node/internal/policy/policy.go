// Package policy decides whether the daemon does what a pod asks. A tenant can write the pod's volume by hand, and can
// edit the profiles that it follows, so nothing that the webhook checked is taken on trust.
package policy

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Cluster is what a decision may ask of the API server. Most pods need neither answer.
type Cluster interface {
	Labels(ctx context.Context, namespace string) (map[string]string, error)
	// ClusterProfile gives a source with no Spec if there is no such profile.
	ClusterProfile(ctx context.Context, name string) (profile.Source, payload.Revision, error)
}

// Policy is the install's.
type Policy struct {
	allowlist.Lists
	// OwnNamespace passes the lists of namespaces, for the installer's probe.
	OwnNamespace string
	Cluster      Cluster
}

// Admitted is a request that has passed.
type Admitted struct {
	// Sources are encoded anew from what was checked.
	Sources []payload.Encoded
	Plan    *profile.Plan
	// Level is the namespace's, if the decision had to look.
	Level grant.Level
	// MustMatch has the podSelector of each profile that gives the pod more than it may ask for. The kubelet does not
	// say a volume's pod's labels, so the sandbox's are held to these.
	MustMatch map[string]profile.Selector
}

// Admit checks the sources of a new pod.
func (p *Policy) Admit(ctx context.Context, namespace string, requested []payload.Encoded) (Admitted, error) {
	if err := checkIdentities(requested); err != nil {
		return Admitted{}, err
	}
	if err := payload.CheckBounds(requested); err != nil {
		return Admitted{}, err
	}
	review := review{Policy: p, namespace: namespace, selecting: map[string]stored{}, mustMatch: map[string]profile.Selector{}}
	var sources []profile.Source
	var encoded []payload.Encoded
	for _, request := range requested {
		source, revision, err := review.admit(ctx, request)
		if err != nil {
			return Admitted{}, err
		}
		canonical, err := payload.Encode(source, revision)
		if err != nil {
			return Admitted{}, err
		}
		sources = append(sources, source)
		encoded = append(encoded, canonical)
	}
	plan, err := profile.Merge(sources...)
	return Admitted{Sources: encoded, Plan: plan, Level: grant.Of(review.labels), MustMatch: review.mustMatch}, err
}

// CheckEdit checks new revisions of a pod's profiles, as the server sent them, against the namespace as it is now.
// It returns the namespace's level if it had to look, and otherwise known.
func (p *Policy) CheckEdit(ctx context.Context, namespace string, pod profile.LabelMap, known grant.Level, edited []payload.Encoded) (grant.Level, error) {
	if err := payload.CheckBounds(edited); err != nil {
		return known, err
	}
	review := review{Policy: p, namespace: namespace, selecting: map[string]stored{}, mustMatch: map[string]profile.Selector{}}
	for _, encoded := range edited {
		source, err := encoded.Decode()
		if err != nil {
			return known, err
		}
		exempt, err := review.check(ctx, source)
		if err != nil {
			return known, err
		}
		if selecting, ok := review.selecting[source.Name]; ok && exempt && !selecting.source.Spec.AppliesTo.PodSelector.Matches(pod) {
			return known, errors.Errorf("%s asks for more than this namespace may, and does not select the pod: create the pod again", source)
		}
	}
	if !review.hasLabels {
		return known, nil
	}
	return grant.Of(review.labels), nil
}

// checkIdentities holds the kinds and names, which reach logs and the API server, to what the webhook writes.
func checkIdentities(sources []payload.Encoded) error {
	if len(sources) == 0 {
		return errors.New("the volume asks for nothing: remove it")
	}
	seen := map[agentapi.Ref]bool{}
	for i, source := range sources {
		named := (source.Kind == profile.NetProfile || source.Kind == profile.ClusterNetProfile) && len(validation.IsDNS1123Subdomain(source.Name)) == 0
		switch {
		case !named && (source.Kind != profile.Annotations || source.Name != ""), len(source.UID) > validation.DNS1123LabelMaxLength:
			return errors.Errorf("source %d is neither a profile nor the pod's annotations: let the webhook write the volume", i+1)
		case seen[agentapi.RefOf(source)]:
			return errors.Errorf("%s is there twice: let the webhook write the volume", source)
		case source.Required && (i > 0 && !sources[i-1].Required || source.Kind != profile.ClusterNetProfile):
			return errors.Errorf("%s cannot be the required profile: let the webhook write the volume", source)
		}
		seen[agentapi.RefOf(source)] = true
	}
	return nil
}

type stored struct {
	source   profile.Source
	revision payload.Revision
}

// review is one decision. It reads the namespace at most once.
type review struct {
	*Policy
	namespace string
	labels    map[string]string
	hasLabels bool
	// selecting has the profiles that were read and select the namespace.
	selecting map[string]stored
	mustMatch map[string]profile.Selector
}

func (r *review) readLabels(ctx context.Context) (err error) {
	if !r.hasLabels {
		r.labels, err = r.Cluster.Labels(ctx, r.namespace)
		r.hasLabels = err == nil
	}
	return err
}

// requires reports whether a source that says it is required may be: by the namespace's label, or by a selector.
func (r *review) requires(ctx context.Context, source profile.Source) (bool, error) {
	if !source.Required {
		return false, nil
	}
	if err := r.readLabels(ctx); err != nil {
		return false, err
	}
	if _, known := r.selecting[source.Name]; known || r.labels[annotation.RequireLabel] == source.Name {
		return true, nil
	}
	found, revision, err := r.Cluster.ClusterProfile(ctx, source.Name)
	selection := required.SelectionOf(found.Spec)
	if err != nil || selection == nil || !selection.Namespaces.Matches(profile.LabelMap(r.labels)) {
		return false, err
	}
	found.Required = true
	r.selecting[source.Name] = stored{found, revision}
	return true, nil
}

func (r *review) admit(ctx context.Context, request payload.Encoded) (profile.Source, payload.Revision, error) {
	source, err := request.Decode()
	if err != nil {
		return source, request.Revision, err
	}
	// A required profile has memory of its own, and may do without the guard against forged sources. So one that the
	// cluster does not require here, or no longer does, counts as the tenant's.
	if source.Required, err = r.requires(ctx, source); err != nil {
		return source, request.Revision, err
	}
	// The volume has only a required profile's name to show for what it holds.
	if selecting, ok := r.selecting[source.Name]; ok && source.Required {
		exempt, err := r.check(ctx, selecting.source)
		if exempt {
			r.mustMatch[source.Name] = selecting.source.Spec.AppliesTo.PodSelector
		}
		return selecting.source, selecting.revision, err
	}
	exempt, err := r.check(ctx, source)
	if !exempt {
		return source, request.Revision, err
	}
	source, revision, err := r.Cluster.ClusterProfile(ctx, source.Name)
	if err == nil && source.Spec == nil {
		err = errors.Errorf("the required profile %s does not exist: ask an admin to create it", source.Name)
	}
	source.Required = true
	return source, revision, err
}

// check refuses a source that the namespace may not have. exempt says that it asks for more than any pod may, and
// passes as a required profile.
func (r *review) check(ctx context.Context, source profile.Source) (exempt bool, _ error) {
	if err := r.checkNodeSysctls(source); err != nil {
		return false, err
	}
	need := grant.NeedOf(source)
	refusal := r.checkLists(source)
	if refusal == nil && need.Level == grant.Default {
		return false, nil
	}
	if err := r.readLabels(ctx); err != nil {
		return false, err
	}
	if exempt, err := r.requires(ctx, source); exempt || err != nil {
		return exempt, err
	}
	if refusal == nil && need.Level > grant.Of(r.labels) {
		refusal = errors.Errorf("%s: remove it, or ask an admin to label the namespace %s", need, r.namespace)
	}
	return false, refusal
}

func (r *review) checkNodeSysctls(source profile.Source) error {
	for _, s := range source.Spec.Sysctls {
		if sysctlkey.NodeWide(s.Name) && !slices.Contains(r.NodeSysctls, s.Name) {
			return errors.Errorf("%s sets %s, which is node-wide: remove it, or ask an admin about --allow-node-sysctls", source, s.Name)
		}
	}
	return nil
}

func (r *review) checkLists(source profile.Source) error {
	if r.namespace == r.OwnNamespace {
		return nil
	}
	if !r.Namespaces.Match(r.namespace) {
		return errors.Errorf("the namespace %s may not use podplumb: ask an admin to add it to --allow-namespaces", r.namespace)
	}
	unsafe := func(s profile.Sysctl) bool { return !sysctlkey.Safe(s.Name) }
	if !r.PrivilegedNamespaces.Match(r.namespace) && (len(source.Spec.Forwarding) > 0 || slices.ContainsFunc(source.Spec.Sysctls, unsafe)) {
		return errors.Errorf("%s sets a sysctl that takes privilege, which the namespace %s may not use: remove it, or ask an admin about --allow-privileged-namespaces",
			source, r.namespace)
	}
	return nil
}
