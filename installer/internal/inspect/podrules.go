package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// PodRules is what a running pod has in force.
type PodRules struct {
	Sources []profile.Source
	// ProbePorts are the TCP ports that the kubelet probes.
	ProbePorts []uint16
	// Report has the variables, and what has been learned. For a pod with no agent it has only what the pod's object shows.
	Report *podstatus.Report
}

// ReadPodRules reads a pod's sources, each at the revision that is in force, or was when the pod ended.
func ReadPodRules(ctx context.Context, c *kube.Client, namespace, name string) (*PodRules, error) {
	status, err := ReadPod(ctx, c, namespace, name)
	if err != nil {
		return nil, err
	}
	object, err := c.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, errors.Wrapf(err, "namespace %s", namespace)
	}
	if status.Report == nil && status.Pod.Agent && !status.ended {
		return nil, errors.Errorf("nothing is known of what the pod has in force: `podplumb status %s` says why", name)
	}
	rules := &PodRules{Report: cmp.Or(status.Report, status.last), ProbePorts: health.ProbePortsOf(object)}
	if rules.Report == nil {
		rules.Report = &podstatus.Report{Variables: map[string][]string{}}
		for _, ip := range object.Status.PodIPs {
			rules.Report.Variables[string(profile.PodIP)] = append(rules.Report.Variables[string(profile.PodIP)], ip.IP)
		}
		for _, ip := range object.Status.HostIPs {
			rules.Report.Variables[string(profile.HostIP)] = append(rules.Report.Variables[string(profile.HostIP)], ip.IP)
		}
	}
	for _, admitted := range health.SourcesOf(object) {
		source, err := inForce(ctx, c, namespace, admitted, rules.Report.Sources)
		if err != nil {
			return nil, err
		}
		rules.Sources = append(rules.Sources, source)
	}
	return rules, nil
}

// inForce reads a profile from the API server if the pod has taken an edit of it.
func inForce(ctx context.Context, c *kube.Client, namespace string, admitted payload.Encoded, reported []podstatus.Source) (profile.Source, error) {
	source, err := admitted.Decode()
	at := slices.IndexFunc(reported, func(s podstatus.Source) bool { return s.Name == admitted.String() })
	if err != nil || at < 0 || admitted.Revision == (payload.Revision{UID: reported[at].UID, Generation: reported[at].Generation}) {
		return source, err
	}
	if source.Kind == profile.ClusterNetProfile {
		namespace = ""
	}
	object, err := c.Dynamic.Resource(profileResource(namespace)).Namespace(namespace).Get(ctx, source.Name, metav1.GetOptions{})
	if err != nil {
		return source, errors.Wrapf(err, "reading %s, which the pod has in force", reported[at])
	}
	if string(object.GetUID()) != reported[at].UID || object.GetGeneration() != reported[at].Generation {
		return source, errors.Errorf("the pod has %s in force, which an edit has replaced: try again, or see why with `podplumb status`", reported[at])
	}
	text, err := json.Marshal(object.Object["spec"])
	if err == nil {
		source.Spec, err = profile.ParseSpec(text)
	}
	return source, errors.Wrapf(err, "reading %s", source)
}
