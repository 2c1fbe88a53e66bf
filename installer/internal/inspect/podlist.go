package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
)

// PodList is the verdict on each of some pods.
type PodList struct {
	Version int `json:"version"`
	// Healthy is false if a pod is not, or there are Problems.
	Healthy bool      `json:"healthy"`
	Pods    []PodLine `json:"pods"`
	// Problems are those that keep pods from being created.
	Problems []string `json:"problems,omitempty"`

	allNamespaces bool
	// hidden counts the healthy pods that were left out, and unheard says that a verdict may be about to improve.
	hidden  int
	unheard bool
}

// A PodLine is one pod of a PodList.
type PodLine struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Delivery  Delivery `json:"delivery"`
	Agent     bool     `json:"agent"`
	health.Verdict
}

// Delivery is how a pod got its settings.
type Delivery string

// The deliveries. A pod that was not injected has none, and nor has one that needs only fields of its own spec.
const (
	ByContainers Delivery = "containers"
	ByNode       Delivery = "node"
	NoDelivery   Delivery = "none"
)

func deliveryOf(pod *health.Pod) Delivery {
	switch {
	case pod.Gate != nil:
		return ByNode
	case len(pod.Steps) > 0:
		return ByContainers
	}
	return NoDelivery
}

// ListPods judges the opted-in pods of a namespace, or with "" of all.
func ListPods(ctx context.Context, c *kube.Client, namespace string, onlyStale bool) (*PodList, error) {
	list, err := settled(ctx, func() (*PodList, bool, error) {
		s, err := newSurvey(ctx, c, namespace, "")
		if err != nil {
			return nil, false, err
		}
		list := &PodList{Version: reportVersion, Pods: []PodLine{}, allNamespaces: namespace == ""}
		if err := eachPod(ctx, c, namespace, unfinished, func(pod *corev1.Pod) error { return list.add(ctx, s, pod, false) }); err != nil {
			return nil, false, err
		}
		// A whole cluster always has some pod that is starting, and takes long to read.
		return list, list.unheard && namespace != "", list.finish(ctx, s)
	})
	if err == nil && onlyStale {
		all := len(list.Pods)
		list.Pods = slices.DeleteFunc(list.Pods, func(line PodLine) bool { return line.Healthy })
		list.hidden = all - len(list.Pods)
	}
	return list, err
}

func (l *PodList) add(ctx context.Context, s *survey, object *corev1.Pod, evenIfEnded bool) error {
	pod := health.PodOf(object)
	if pod.Ended && !evenIfEnded {
		return nil
	}
	verdict, err := s.judge(ctx, pod, s.observe(pod))
	if err != nil || verdict.State == health.NotOptedIn {
		return err
	}
	line := PodLine{Namespace: pod.Namespace, Name: pod.Name, Delivery: deliveryOf(pod), Agent: pod.HasAgent(), Verdict: verdict}
	l.Pods = append(l.Pods, line)
	l.unheard = l.unheard || s.unheard(object, verdict.State)
	return nil
}

// finish adds the namespaces' own problems, and sums up.
func (l *PodList) finish(ctx context.Context, s *survey) error {
	for _, name := range slices.Sorted(maps.Keys(s.namespaces)) {
		closed, err := s.closed(ctx, s.namespaces[name])
		if err != nil {
			return err
		}
		if closed.reason != "" && s.namespaces[name].DeletionTimestamp == nil {
			l.Problems = append(l.Problems, fmt.Sprintf("%s can be created in the namespace %s: %s", closed.pods, name, closed.reason))
		}
	}
	l.Healthy = len(l.Problems) == 0 && !slices.ContainsFunc(l.Pods, func(line PodLine) bool { return !line.Healthy })
	return nil
}

// OK is false if some pod does not have in force what it should have now, or cannot be created.
func (l *PodList) OK() bool { return l.Healthy }

// WriteText prints the list for a person.
func (l *PodList) WriteText(w io.Writer) error {
	w = printable{w}
	rows := [][]string{{"NAMESPACE", "POD", "DELIVERY", "AGENT", "IN FORCE/WANTED", "STATE", "REASON"}}
	for _, line := range l.Pods {
		agent := "no"
		if line.Agent {
			agent = "yes"
		}
		rows = append(rows, []string{
			line.Namespace, line.Name, string(line.Delivery), agent, cmp.Or(generations(line.Profiles), "-"), string(line.State), cmp.Or(strings.Trim(oneLine(line.Reason)+"; "+auditing(line.Verdict), "; "), "-"),
		})
	}
	if !l.allNamespaces {
		for i := range rows {
			rows[i] = rows[i][1:]
		}
	}
	switch {
	case len(l.Pods) > 0:
	case l.hidden > 0:
		rows = [][]string{{fmt.Sprintf("No pod is stale, of %d that opted in.", l.hidden)}}
	default:
		rows = [][]string{{"No pod has opted in."}}
	}
	if err := table(w, rows); err != nil {
		return err
	}
	for _, problem := range l.Problems {
		if _, err := fmt.Fprintln(w, "Problem: "+oneLine(problem)); err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}
