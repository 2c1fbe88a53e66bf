package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// MaxAdded bounds all that is added to one pod, which etcd and each watcher of pods have to carry.
const MaxAdded = 256 << 10

// Namespace is what a decision needs to know of the pod's namespace.
type Namespace struct {
	Name string
	// Required names the ClusterNetProfiles that the pod must have.
	Required []string
	// Limits is what its LimitRanges ask of a container and of a pod.
	Limits []corev1.LimitRangeItem
	// Server is where its agents find the server. Without it they repair drift, but follow no profile.
	Server *payload.Server
	// ServesAgents says that there ought to be a Server.
	ServesAgents bool
	Cluster      Cluster
	// Profile finds one of its NetProfiles, or a ClusterNetProfile.
	Profile func(kind profile.Kind, name string) (Profile, error)
}

// Profile is a valid spec, together with the form in which it travels to a pod.
type Profile struct {
	Spec    *profile.Spec
	Encoded payload.Encoded
}

// Result is what a pod gets.
type Result struct {
	// Patch is a JSON patch, or nil if the pod has it all already.
	Patch    []byte
	Warnings finding.List
	// Needs says which annotation or profile needs what, of the things that Pod Security's baseline forbids.
	Needs []string
	// Grant is the namespace's label, with its value, that would do away with Needs. It is empty if none would.
	Grant string
	// NeedsServer says that its agent has Services to follow, and no server.
	NeedsServer bool
}

// decision is the state of one pass over one pod. Its methods work out what the pod should have, and a deliverer how.
type decision struct {
	policy      *Policy
	namespace   Namespace
	annotations map[string]string
	pod         *podSpec
	// final marks the check of a pod that is past all mutation.
	final bool

	plan     *profile.Plan
	sources  []payload.Encoded // as plan.Sources
	services []payload.Service
	// asked is the delivery that the pod names, if any.
	asked   delivery.Kind
	mode    profile.FirewallMode
	modeEnv []corev1.EnvVar

	patch patch
	Result
}

// Decide returns what the pod gets, or the reason to refuse it.
func (p *Policy) Decide(pod *Pod, namespace Namespace) (Result, error) {
	if len(namespace.Required) == 0 && !annotation.OptsIn(pod.Metadata.Annotations) {
		return Result{}, nil
	}
	d := decision{policy: p, namespace: namespace, annotations: pod.Metadata.Annotations, pod: &pod.Spec}
	if err := d.run(); err != nil {
		return Result{}, err
	}
	return d.Result, nil
}

func (d *decision) run() error {
	if err := d.merge(); err != nil {
		return err
	}
	if err := d.checkPod(); err != nil {
		return err
	}
	if err := d.fitSocketLB(); err != nil {
		return err
	}
	if err := d.findServices(); err != nil {
		return err
	}
	via, err := d.chooseDelivery()
	if err != nil {
		return err
	}
	return d.deliver(via)
}

// merge gathers the pod's sources into its plan.
func (d *decision) merge() error {
	request, err := annotation.Parse(d.annotations)
	if err != nil {
		return err
	}
	if annotation.OptsIn(d.annotations) && !d.policy.Namespaces.Match(d.namespace.Name) {
		return errors.Errorf("the namespace %s may not use podplumb: remove the %s annotations, or ask an admin to add it to --allow-namespaces",
			d.namespace.Name, annotation.Prefix)
	}
	d.asked = request.Delivery
	sources := request.Profiles
	for _, name := range slices.Backward(d.namespace.Required) {
		sources = slices.Insert(sources, 0, profile.Source{Kind: profile.ClusterNetProfile, Name: name, Required: true})
	}
	encoded := map[string]payload.Encoded{}
	for i, source := range sources {
		found, err := d.namespace.Profile(source.Kind, source.Name)
		if err != nil && source.Required {
			return errors.Wrapf(err, "the pod must have a profile, by the label %s of its namespace or by that profile's appliesTo", annotation.RequireLabel)
		} else if err != nil {
			return annotation.Profile.At(d.lineOf(annotation.Profile, source.String())).Wrap(err)
		}
		sources[i].Spec = found.Spec
		encoded[source.String()] = found.Encoded
	}
	if source := request.Source(); request.Spec != nil {
		sources = append(sources, source)
		if encoded[source.String()], err = payload.Encode(source, payload.Revision{}); err != nil {
			return err
		}
	}
	if d.plan, err = profile.Merge(sources...); err != nil {
		return err
	}
	for _, source := range d.plan.Sources {
		e := encoded[source.String()]
		e.Required = source.Required
		d.sources = append(d.sources, e)
	}
	d.mode = cmp.Or(d.plan.FirewallMode, d.policy.FirewallMode)
	for _, overruled := range d.plan.Overruled {
		d.warn("%s", overruled)
	}
	// A profile's own rules were looked at when it was applied, which would take too long for each pod.
	d.Warnings = append(d.Warnings, lint.Plan(d.plan)...)
	d.warnOfTunnel()
	d.warnOfOwnServices()
	if request.Spec != nil {
		d.lintAnnotations(request.Source())
	}
	return nil
}

// checkPod refuses a pod in which what it asks for cannot be done.
func (d *decision) checkPod() error {
	switch {
	case len(d.pod.Containers) == 0:
		return inField("spec.containers").Saying("the pod has none")
	case len(d.plan.Sysctls)+len(d.plan.NetAdmin) == 0 && !d.configuresNetwork():
		return nil
	case d.pod.HostNetwork:
		return inField("spec.hostNetwork").Saying("the pod's settings would change the node's own network: remove hostNetwork, or %s", d.wayOut())
	case d.pod.runsOnWindows():
		return errors.Errorf("the pod runs on Windows, and podplumb works only on Linux: %s", d.wayOut())
	case d.isStatic():
		return errors.Errorf("this is a static pod, which the kubelet runs without admission: use `podplumb inject` on its file, and %s", d.wayOut())
	}
	return nil
}

func (d *decision) isStatic() bool {
	_, static := d.annotations[corev1.MirrorPodAnnotationKey]
	return static
}

func (d *decision) underRequired() bool { return len(d.namespace.Required) > 0 }

func (d *decision) wayOut() string {
	if d.underRequired() {
		return "run it where no profile is required of it"
	}
	return "remove the " + annotation.Prefix + " annotations"
}

// configuresNetwork reports whether the pod needs the setup container or the agent.
func (d *decision) configuresNetwork() bool { return d.plan.Reconcile || d.hasRulesOrRoutes() }

func (d *decision) hasRulesOrRoutes() bool {
	return d.plan.HasRules() || len(d.plan.Links)+len(d.plan.Routes)+len(d.plan.RouteRules) > 0
}

func (d *decision) encode(uncounted int) (err error) {
	d.Patch, err = d.patch.encode()
	if size := len(d.Patch) - uncounted; size > MaxAdded {
		return errors.Errorf("podplumb would add %d KiB to the pod, and its limit is %d KiB: use fewer addresses or rules, such as by joining CIDRs",
			(size+1023)>>10, MaxAdded>>10)
	}
	return err
}

// need records that source needs something that Pod Security's baseline forbids. If the source is the annotations,
// each of keys that the pod has is named.
func (d *decision) need(source profile.Source, what string, keys ...annotation.Key) {
	if source.Kind != profile.Annotations {
		d.Needs = append(d.Needs, fmt.Sprintf("%s %q needs %s", source.Kind, source.Name, what))
		return
	}
	for _, key := range keys {
		if _, ok := d.annotations[string(key)]; ok {
			d.Needs = append(d.Needs, fmt.Sprintf("%s needs %s", key, what))
		}
	}
}

// blame words a mistake that shows only beside the pod. In the annotation key it points at the line with word.
func (d *decision) blame(source profile.Source, key annotation.Key, word, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if source.Kind != profile.Annotations {
		return errors.Errorf("%s %q: %s", source.Kind, source.Name, message)
	}
	return key.At(d.lineOf(key, word)).Saying("%s", message)
}

// lineOf finds the line of an annotation that has the word. A sysctl's key may be written with dots or slashes.
func (d *decision) lineOf(key annotation.Key, word string) int {
	dotted := func(w string) string { return strings.ReplaceAll(w, "/", ".") }
	for i, line := range strings.Split(d.annotations[string(key)], "\n") {
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r,=", r) })
		if slices.ContainsFunc(words, func(w string) bool {
			return strings.EqualFold(dotted(w), dotted(word))
		}) {
			return i + 1
		}
	}
	return 1
}
