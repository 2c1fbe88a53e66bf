package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/wire/denied"
)

// Subject is a pod, or with a Kind a workload.
type Subject struct{ Namespace, Kind, Name string }

func (s Subject) String() string {
	if s.Kind == "" {
		return "pod/" + s.Name
	}
	return s.Kind + "/" + s.Name
}

// Denials are the records of a Subject's pods, added up.
type Denials struct {
	*denied.Record
	// Pods are those whose records these are, the newest last.
	Pods []string
	// Gaps say which pods are left out or out of date, and why.
	Gaps []string
	// Now is by the API server's clock.
	Now time.Time
}

// ReadDenied takes the view role in the subject's namespace. It fails if none of the pods has a record.
func ReadDenied(ctx context.Context, c *kube.Client, subject Subject) (*Denials, error) {
	pods, err := podsOf(ctx, c, subject)
	if err != nil {
		return nil, err
	}
	only := ""
	if len(pods) == 1 {
		only = pods[0].Name
	}
	reports := map[types.UID]*health.PodReport{}
	if err := eachReport(ctx, c, health.PodReports, subject.Namespace, only, func(r *health.PodReport) { reports[r.PodUID] = r }); err != nil {
		return nil, err
	}
	all := new(Denials)
	var records []*denied.Record
	for _, object := range pods {
		report := reports[object.UID]
		if gap := gapIn(health.PodOf(object), report); gap != "" {
			all.Gaps = append(all.Gaps, fmt.Sprintf("the pod %s %s", object.Name, gap))
		}
		if report != nil && report.Denied != nil {
			record, err := denied.Decode(*report.Denied)
			if err != nil {
				return nil, errors.Wrapf(err, "the pod %s", object.Name)
			}
			records = append(records, record)
			all.Pods = append(all.Pods, object.Name)
		}
	}
	if len(records) == 0 {
		return nil, errors.New(append(all.Gaps, fmt.Sprintf("%s has no pod", subject))[0])
	}
	all.Record = denied.Merge(records...)
	if all.Now, err = c.Now(ctx); err != nil {
		return nil, err
	}
	return all, nameServices(ctx, c, subject.Namespace, all.Flows)
}

func gapIn(pod *health.Pod, report *health.PodReport) string {
	switch {
	case !pod.HasAgent():
		return fmt.Sprintf("has no agent and no node's daemon keeps it, so nothing records what is denied: create it again with the annotation %s: \"true\", "+
			"or with %s: audit to see all that it reaches", annotation.Reconcile, annotation.EgressMode)
	case report == nil:
		return "has not reported yet: if this lasts, podplumb status says why"
	case report.Denied == nil:
		return "has sent no record: if this lasts, its agent or the CRD podreports is of an earlier release"
	case report.Replica == "" && !pod.Ended:
		return "has stopped reporting, so its record is not current: podplumb status says why"
	}
	return ""
}

func podsOf(ctx context.Context, c *kube.Client, subject Subject) (pods []*corev1.Pod, _ error) {
	if subject.Kind == "" {
		pod, err := c.CoreV1().Pods(subject.Namespace).Get(ctx, subject.Name, metav1.GetOptions{})
		return []*corev1.Pod{pod}, errors.Wrapf(needsView(err, subject.Namespace), "namespace %s", subject.Namespace)
	}
	kind, known := kindOf(subject.Kind)
	if !known {
		return nil, errors.Errorf("%s is no kind of workload: use deploy, sts, ds, rs, job, cronjob or rc", subject.Kind)
	}
	_, owners, err := kind.read(ctx, c, subject.Namespace, subject.Name)
	if err != nil {
		return nil, errors.Wrapf(needsView(err, subject.Namespace), "namespace %s", subject.Namespace)
	}
	err = eachPod(ctx, c, subject.Namespace, "", func(pod *corev1.Pod) error {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owners[owner.UID] {
			pods = append(pods, pod)
		}
		return nil
	})
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods, err
}

// AwaitReport returns when some PodReport of a namespace may have changed, or ctx ends. It calls watching once any
// later change is sure to be seen.
func AwaitReport(ctx context.Context, c *kube.Client, namespace string, watching func() error) error {
	client := c.Dynamic.Resource(health.PodReports).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return needsView(err, namespace)
	}
	watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	if err != nil {
		return needsView(err, namespace)
	}
	defer watcher.Stop()
	if err := watching(); err != nil {
		return err
	}
	<-watcher.ResultChan()
	return nil
}
