package check

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/podplumb/podplumb/internal/cli/workload"
	"github.com/podplumb/podplumb/webhook"
)

var evaluator = sync.OnceValue(func() policy.Evaluator {
	e, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(err) // the checks are the library's own
	}
	return e
})

func decodePod(data []byte) (pod corev1.PodTemplateSpec, err error) {
	return pod, errors.WithStack(json.Unmarshal(data, &pod))
}

// strictestLevel gives the strictest level that a pod passes, and what keeps it from the next.
func strictestLevel(pod corev1.PodTemplateSpec) (api.Level, string) {
	passed := api.LevelPrivileged
	for _, level := range []api.Level{api.LevelBaseline, api.LevelRestricted} {
		results := evaluator().EvaluatePod(api.LevelVersion{Level: level, Version: api.LatestVersion()}, &pod.ObjectMeta, &pod.Spec)
		if result := policy.AggregateCheckResults(results); !result.Allowed {
			return passed, result.ForbiddenReason()
		}
		passed = level
	}
	return passed, ""
}

// podSecurity says which Pod Security level an injected pod needs, and why.
func (r *review) podSecurity(o workload.Object, injected []byte, injection webhook.Injection) {
	needs := injection.Needs
	line := firstAnnotation(o)
	pod, err := decodePod(injected)
	if err != nil {
		r.report(Warning, o, o.Template.Line, "", "the Pod Security level is unknown, since a field has a type that Kubernetes refuses: %v", err)
		return
	}
	level, why := strictestLevel(pod)
	r.Workloads = append(r.Workloads, Workload{o.File, o.Node.Line, o.String(), level})
	if len(needs) > 0 {
		why = strings.Join(needs, "; ")
	}
	enforced, _ := api.ParseLevel(cmp.Or(r.namespaceLabel(o, api.EnforceLevelLabel), string(r.enforced))) // as in a cluster, a bad one is restricted
	switch known := r.enforced != "" || r.namespaceLabel(o, api.EnforceLevelLabel) != ""; {
	case known && api.CompareLevels(level, enforced) < 0:
		r.report(Error, o, line, "", "%s needs the Pod Security level %s, and its namespace enforces %s (%s): label the namespace %s, or do without",
			o, level, enforced, why, cmp.Or(injection.Grant, api.EnforceLevelLabel+"="+string(level)))
	case known:
	case len(needs) > 0:
		r.report(Warning, o, line, "", "%s needs the Pod Security level %s (%s): if its namespace allows that, say so with --pod-security %[2]s", o, level, why)
	case level == api.LevelRestricted:
		r.report(Note, o, line, "", "%s passes the Pod Security level %s", o, level)
	default:
		r.report(Note, o, line, "", "%s needs the Pod Security level %s, with or without podplumb", o, level)
	}
	if len(r.manifests.Required(o)) == 0 {
		return
	}
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return slices.Contains(ourContainers, c.Name) })
	if level, why := strictestLevel(pod); level == api.LevelPrivileged {
		r.report(Warning, o, line, "", "%s does not pass the Pod Security level baseline (%s): a profile is required of it, so it is refused unless that profile or the admin grants this", o, why)
	}
}
