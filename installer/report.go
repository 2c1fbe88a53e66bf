package installer

import (
	"context"
	"io"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer/internal/inspect"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/install/names"
)

// A Report can be printed for a person, or encoded with encoding/json for a program.
type Report interface {
	WriteText(w io.Writer) error
	// OK is false if the report tells of something that is wrong.
	OK() bool
}

// Status says what is installed.
func (t Target) Status(ctx context.Context, cluster *rest.Config) (Report, error) {
	client, err := t.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return inspect.ReadStatus(ctx, client)
}

// Doctor looks for whatever would stop the install from working, and gives the fix for each finding.
func (t Target) Doctor(ctx context.Context, cluster *rest.Config) (Report, error) {
	client, err := t.connect(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return inspect.Diagnose(ctx, client), nil
}

// PodStatus says whether what a pod should have now is in force, with its agent's report if it has one.
func PodStatus(ctx context.Context, cluster *rest.Config, namespace, pod string) (Report, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ReadPod(ctx, client, namespace, pod)
}

// PodRules is what a running pod has in force.
type PodRules = inspect.PodRules

// ReadPodRules reads a pod's sources at the revisions in force, and its agent's report.
func ReadPodRules(ctx context.Context, cluster *rest.Config, namespace, pod string) (*PodRules, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ReadPodRules(ctx, client, namespace, pod)
}

type (
	// Subject is a pod, or with a Kind a workload.
	Subject = inspect.Subject
	// Denials are what the filters of a Subject's pods have denied, or would have.
	Denials = inspect.Denials
)

// ReadDenied adds up the records of a pod's, or a workload's, denied flows.
func ReadDenied(ctx context.Context, cluster *rest.Config, subject Subject) (*Denials, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ReadDenied(ctx, client, subject)
}

// AwaitReport calls read, and returns once some pod of a namespace has reported since that call began, or ctx has ended.
func AwaitReport(ctx context.Context, cluster *rest.Config, namespace string, read func() error) error {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return err
	}
	return inspect.AwaitReport(ctx, client, namespace, read)
}

// Pods says the same of each opted-in pod of a namespace, or with "" of all. onlyStale leaves out the healthy ones.
func Pods(ctx context.Context, cluster *rest.Config, namespace string, onlyStale bool) (Report, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ListPods(ctx, client, namespace, onlyStale)
}

// IsWorkloadKind reports whether a word is one of kubectl's for a kind that makes pods, such as deploy.
func IsWorkloadKind(word string) bool {
	_, known := WorkloadResource(word)
	return known
}

// WorkloadResource returns the resource that such a word stands for.
func WorkloadResource(word string) (schema.GroupVersionResource, bool) {
	return inspect.WorkloadResource(word)
}

// WorkloadStatus is Pods for one workload, and also says whether that has the pods that it should.
func WorkloadStatus(ctx context.Context, cluster *rest.Config, namespace, kind, name string) (Report, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ReadWorkload(ctx, client, namespace, kind, name)
}
