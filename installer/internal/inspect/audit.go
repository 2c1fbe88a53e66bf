package inspect

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/annotation"
	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook"
)

var ourContainers = []string{payload.SysctlContainer, payload.SetupContainer, payload.AgentContainer}

// An audit tells whether running pods have what they asked for.
type audit struct {
	client   *kube.Client
	settings webhook.Settings
	specs    map[string]*profile.Spec
}

func newAudit(c *kube.Client, settings webhook.Settings) *audit {
	return &audit{client: c, settings: settings, specs: map[string]*profile.Spec{}}
}

// missing says what a pod lacks, or nothing. required is the profile that its namespace requires, if any.
func (a *audit) missing(ctx context.Context, pod *corev1.Pod, required string) (string, error) {
	if given := sources(pod); len(given) > 0 {
		if required != "" && !slices.ContainsFunc(given, func(s payload.Encoded) bool { return s.Required && s.Name == required }) {
			return "it lacks the required profile " + required, nil
		}
		return "", nil
	}
	// A pod may need none of our containers, so only the webhook's own decision can tell.
	request, err := annotation.Parse(pod.Annotations)
	if err != nil {
		return "it was not injected, and its annotations are wrong: " + err.Error(), nil //nolint:nilerr // a finding, not a failure
	}
	wanted := request.Profiles
	if required != "" {
		wanted = append([]profile.Source{{Kind: profile.ClusterNetProfile, Name: required, Required: true}}, wanted...)
	}
	var found []profile.Source
	for _, source := range wanted {
		if source.Spec, err = a.spec(ctx, source, pod.Namespace); err != nil {
			return "", err
		}
		if source.Spec == nil {
			return "it has none of podplumb's containers, and its profile " + source.String() + " is missing or invalid", nil
		}
		found = append(found, source)
	}
	text, err := json.Marshal(pod)
	if err != nil {
		return "", errors.WithStack(err)
	}
	// The default mode and the namespaces that are allowed may have changed since the pod was admitted.
	settings := a.settings
	settings.FirewallMode, settings.AllowNamespaces = modeOf(pod, settings.FirewallMode), nil
	if result, err := settings.Inject(text, pod.Namespace, found); err != nil || result.Patch != nil {
		return "it was not injected", nil //nolint:nilerr // the webhook would have refused it, so it never saw it
	}
	return "", nil
}

// spec returns nil for a profile that does not exist or does not parse.
func (a *audit) spec(ctx context.Context, source profile.Source, namespace string) (*profile.Spec, error) {
	resource := schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: "netprofiles"}
	if source.Kind == profile.ClusterNetProfile {
		resource.Resource, namespace = "clusternetprofiles", ""
	}
	key := namespace + "/" + source.Name
	if spec, ok := a.specs[key]; ok {
		return spec, nil
	}
	object, err := a.client.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, source.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, errors.Wrapf(err, "reading profile %s", source)
	}
	a.specs[key] = nil
	if err == nil {
		if text, err := json.Marshal(object.Object["spec"]); err == nil {
			if spec, err := profile.ParseSpec(text); err == nil {
				a.specs[key] = spec
			}
		}
	}
	return a.specs[key], nil
}

// sources returns what the pod's podplumb containers were told to apply.
func sources(pod *corev1.Pod) []payload.Encoded {
	for _, name := range slices.Backward(ourContainers) {
		if container := initContainer(pod, name); container != nil {
			if given, err := payload.FromEnv(func(name string) string { return env(container, name) }); err == nil {
				return given.Sources
			}
		}
	}
	return nil
}

func modeOf(pod *corev1.Pod, fallback profile.FirewallMode) profile.FirewallMode {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if mode := env(&container, payload.ModeEnv); mode != "" {
			return profile.FirewallMode(mode)
		}
	}
	return fallback
}

func env(container *corev1.Container, name string) string {
	for _, variable := range container.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}
