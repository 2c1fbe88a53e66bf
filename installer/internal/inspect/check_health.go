package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// required looks for namespaces that their required profile has closed to new pods.
func (d *doctor) required(ctx context.Context) (Finding, error) {
	s, err := d.surveyed(ctx)
	if err != nil {
		return Finding{}, err
	}
	var requiring int
	var closed, lowered, open []string
	var fix string
	for _, name := range slices.Sorted(maps.Keys(s.namespaces)) {
		namespace := s.namespaces[name]
		in := s.required(name)
		if _, labelled := namespace.Labels[annotation.RequireLabel]; !labelled && len(in.Selecting) == 0 || !serves(d.options, namespace) || namespace.DeletionTimestamp != nil {
			continue
		}
		requiring++
		if namespace.Labels[podsecurity.EnforceLevelLabel] == string(podsecurity.LevelPrivileged) {
			lowered = append(lowered, name)
		}
		// Only the pods that a profile selects are held to baseline by the webhook.
		holdsAll := in.Labelled != "" || slices.ContainsFunc(slices.Collect(maps.Values(in.Selecting)), profile.Selector.IsEmpty)
		if !holdsAll && health.ConfinementOf(namespace.Labels, s.delivery).Level == "" {
			open = append(open, name)
		}
		found, err := s.closed(ctx, namespace)
		if err != nil {
			return Finding{}, err
		}
		if found.reason != "" {
			closed = append(closed, name)
			fix = fmt.Sprintf("for %s, %s", name, found.reason)
		}
	}
	if len(closed) > 1 {
		fix += "; podplumb pods -A gives the reason for each"
	}
	if len(closed) > 0 {
		return problem("their required profile lets no pod be created in these namespaces: "+kube.Some(closed), fix), nil
	}
	if len(open) > 0 {
		return warning("pods that no profile selects have no Pod Security in these namespaces, so a privileged one can undo the rules of the rest: "+kube.Some(open),
			"enforce Pod Security baseline there, which takes --delivery node, or select all of their pods"), nil
	}
	detail := fmt.Sprintf("%d namespaces require a profile, and can have it", requiring)
	// It is no warning, since a namespace may be privileged for other reasons.
	if d.options.NodeDelivery() && len(lowered) > 0 {
		detail += "; node delivery does not need these to be Pod Security privileged: " + kube.Some(lowered)
	}
	return fine("%s", detail), nil
}

// surveyed reads the cluster once for all checks.
func (d *doctor) surveyed(ctx context.Context) (*survey, error) {
	if d.survey != nil {
		return d.survey, nil
	}
	s, err := newSurvey(ctx, d.client, "", "")
	if err == nil {
		s.delivery = d.options.Injection.Delivery
		s.own = d.options.ID.Namespace
		d.survey = s
	}
	return s, err
}

// pods applies the rule to each opted-in pod, but for those that another install serves.
func (d *doctor) pods(ctx context.Context) (Finding, error) {
	others, err := d.otherInstalls(ctx)
	if err != nil {
		return Finding{}, err
	}
	s, err := d.surveyed(ctx)
	if err != nil {
		return Finding{}, err
	}
	var served, unserved PodList
	if err := eachPod(ctx, d.client, "", unfinished, func(pod *corev1.Pod) error {
		switch namespace := s.namespaces[pod.Namespace]; {
		case namespace == nil:
			return nil
		case serves(d.options, namespace):
			return served.add(ctx, s, pod, false)
		case len(others(namespace)) == 0:
			return unserved.add(ctx, s, pod, false)
		}
		return nil
	}); err != nil {
		return Finding{}, err
	}
	if names, worst := unhealthy(served.Pods); len(names) > 0 {
		fix := fmt.Sprintf("for %s/%s, %s", worst.Namespace, worst.Name, oneLine(worst.Reason))
		if worst.State == health.NotInjected {
			fix = "create them again, as with kubectl rollout restart: those NotInjected date from before the install or their opt-in, or from an outage under --failure-policy Ignore"
		}
		return problem(fmt.Sprintf("%d of %d opted-in pods do not have in force what they should: %s", len(names), len(served.Pods), kube.Some(names)),
			fix+"; podplumb pods -A --stale gives the reason for each"), nil
	}
	if names, _ := unhealthy(unserved.Pods); len(names) > 0 {
		return problem("these pods opted in, but no install serves their namespace: "+kube.Some(names), "widen --namespace-selector, and create them again"), nil
	}
	var audited []string
	for _, line := range served.Pods {
		if len(line.Auditing) > 0 {
			audited = append(audited, line.Namespace+"/"+line.Name)
		}
	}
	if len(audited) > 0 {
		return warning(fmt.Sprintf("%d of %d opted-in pods have a filter that is only auditing, and denies nothing: %s", len(audited), len(served.Pods), kube.Some(audited)),
			"when podplumb denied shows nothing that the app needs, remove mode: audit; podplumb learn prints the profile"), nil
	}
	return fine("%d opted in, and each has in force what it should", len(served.Pods)), nil
}

// unhealthy names the pods that are not healthy, the worst first, and returns that one too.
func unhealthy(pods []PodLine) (names []string, worst PodLine) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(line PodLine) bool { return line.Healthy })
	slices.SortStableFunc(pods, func(a, b PodLine) int { return a.State.Compare(b.State) })
	for _, line := range pods {
		names = append(names, fmt.Sprintf("%s/%s (%s)", line.Namespace, line.Name, line.State))
	}
	if len(pods) > 0 {
		worst = pods[0]
	}
	return names, worst
}
