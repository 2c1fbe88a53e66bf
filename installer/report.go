package installer

import (
	"context"
	"io"

	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer/internal/inspect"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/names"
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

// PodStatus compares what a pod's agent finds with what it should. For a pod with no agent it says what the pod was given.
func PodStatus(ctx context.Context, cluster *rest.Config, namespace, pod string) (Report, error) {
	client, err := kube.New(cluster, names.Install{})
	if err != nil {
		return nil, err
	}
	return inspect.ReadPod(ctx, client, namespace, pod)
}
