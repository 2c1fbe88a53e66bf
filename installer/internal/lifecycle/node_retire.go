package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podsecurity "k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/deployments"
	"github.com/podplumb/podplumb/installer/internal/daemon"
	"github.com/podplumb/podplumb/installer/internal/deployment"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/installer/internal/registration"
	"github.com/podplumb/podplumb/internal/install/names"
)

// liveDaemon returns the DaemonSet, or nil if there is none. The Job has the right to read it only from node delivery
// until it has removed the daemon. Without that right it looks for the daemon's pods.
func (r Run) liveDaemon(ctx context.Context) (*appsv1.DaemonSet, error) {
	set, err := daemon.Live(ctx, r.Client)
	if !r.SkipPrerequisites || !apierrors.IsForbidden(err) {
		return set, err
	}
	running, err := daemon.Running(ctx, r.Client)
	if err != nil || !running {
		return nil, err
	}
	id := r.Client.ID
	return nil, errors.Errorf("the node daemon runs, but the roles %s and %s are gone, as after pruning: run podplumb install --reuse-flags as a cluster admin, "+
		"or apply the manifests of --delivery node again, and then these without pruning", id.Of(names.Node), id.NodeInstaller())
}

// retireDaemon comes after the server's rollout, when no new pod gets the daemon's volume. It removes all that node
// delivery added, unless pods still need the daemon.
func (in installation) retireDaemon(ctx context.Context) error {
	if in.options.NodeDelivery() {
		return nil
	}
	set, err := in.liveDaemon(ctx)
	if err != nil {
		return err
	}
	if set != nil {
		needed, err := in.daemonNeeded(ctx)
		if err != nil {
			return err
		}
		if needed != "" {
			return in.keepRetiring(ctx, in.options, needed)
		}
	}
	if err := in.removeDaemon(ctx); err != nil {
		return err
	}
	// A Job that has come since this one started may be about to use the rights.
	jobs, err := in.Client.BatchV1().Jobs(in.Client.ID.Namespace).List(ctx, in.Client.Select(names.Installer))
	if err != nil || len(jobs.Items) > 1 {
		return errors.Wrap(err, "listing the installer's Jobs")
	}
	return in.removeNodeRBAC(ctx)
}

// daemonNeeded says what needs the daemon, or nothing.
func (r Run) daemonNeeded(ctx context.Context) (string, error) {
	// The replicas first: once none gives out the volume, the list of pods is complete.
	replicas, err := deployment.Pods(ctx, r.Client)
	if err != nil {
		return "", err
	}
	giving := slices.ContainsFunc(replicas, func(pod corev1.Pod) bool {
		return deployment.Alive(pod) && slices.Contains(pod.Spec.Containers[0].Args, "--delivery=node")
	})
	if giving {
		return "a replica still gives pods its volume", nil
	}
	pods, err := daemon.Dependents(ctx, r.Client)
	if err != nil || len(pods) == 0 {
		return "", err
	}
	return "these pods have its volume: " + kube.Some(daemon.Strings(pods)), nil
}

// keepRetiring upgrades the daemon along with the install, and marks it for the server to delete. It does not wait for
// the rollout: a node that cannot serve is a likely reason for the move to containers.
func (in installation) keepRetiring(ctx context.Context, o *options.Options, needed string) error {
	layout := o.Node
	// Whoever goes back to containers drops these flags, but the nodes are laid out as before.
	if len(layout.Args()) == 0 && in.daemonBefore != nil {
		var err error
		if layout, err = daemon.LayoutOf(in.daemonBefore); err != nil {
			return err
		}
	}
	if !in.SkipPrerequisites {
		if err := in.apply(ctx, deployments.NodeRBAC(o.Deployment())...); err != nil {
			return err
		}
	}
	set, err := in.unattendedSet(ctx, o, layout)
	if err != nil {
		return err
	}
	set.SetAnnotations(map[string]string{names.RetiringAnnotation: "true"})
	if err := in.apply(ctx, set); err != nil {
		return err
	}
	in.Progress(fmt.Sprintf("%s stays until its last pod has gone, since %s", kube.Ref(set), needed))
	return nil
}

// removeDaemon removes what node delivery added, but for its RBAC.
func (r Run) removeDaemon(ctx context.Context) error {
	id := r.Client.ID
	err := r.remove(ctx, daemon.Ref(id))
	if r.SkipPrerequisites && apierrors.IsForbidden(err) { // the Job has no rights, as the install has had no daemon
		return nil
	}
	if err != nil {
		return err
	}
	if err := r.awaitDaemonsGone(ctx); err != nil {
		return err
	}
	if err := r.remove(ctx, daemon.Driver(id), daemon.ConfigMap(id)); err != nil {
		return err
	}
	unlabelled, err := daemon.Unlabel(ctx, r.Client)
	if err == nil && unlabelled {
		r.Progress(fmt.Sprintf("namespace/%s is no longer labelled %s", id.Namespace, daemon.PrivilegedLabel))
	}
	return err
}

func (r Run) awaitDaemonsGone(ctx context.Context) error {
	return kube.Wait(ctx, r.Progress, func() (string, error) {
		running, err := daemon.Running(ctx, r.Client)
		if running {
			return "the node daemon's pods to stop", nil
		}
		return "", err
	})
}

// previewRetirement is retireDaemon for a dry run.
func (in installation) previewRetirement(ctx context.Context) error {
	set, err := in.liveDaemon(ctx)
	if err != nil || set == nil {
		return err
	}
	pods, err := daemon.Dependents(ctx, in.Client)
	if err != nil {
		return err
	}
	fate := "would be deleted, with the CSIDriver and the daemon's rights"
	if len(pods) > 0 {
		fate = "would stay until these pods have gone: " + kube.Some(daemon.Strings(pods))
	}
	in.Progress(kube.Ref(daemon.Ref(in.Client.ID)) + " " + fate)
	return nil
}

// warnOfConfined names the namespaces that have used the daemon, and whose Pod Security level forbids our containers.
// It is no refusal, since the move to containers is also the way out when nodes cannot serve.
func (in installation) warnOfConfined(ctx context.Context) error {
	selector := fmt.Sprintf("%s in (%s, %s)", podsecurity.EnforceLevelLabel, podsecurity.LevelBaseline, podsecurity.LevelRestricted)
	confined, err := in.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: selector, FieldSelector: "status.phase=Active"})
	if err != nil || len(confined.Items) == 0 {
		return errors.Wrap(err, "listing the namespaces that enforce Pod Security")
	}
	live, err := registration.Live(ctx, in.Client)
	if err != nil {
		return err
	}
	using, err := registration.RequiredNamespaces(ctx, in.Client, append(live, registration.Wanted(in.options, nil, nil)...))
	if err != nil {
		return err
	}
	pods, err := daemon.Dependents(ctx, in.Client)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		using = append(using, pod.Namespace)
	}
	var affected []string
	for _, namespace := range confined.Items {
		if slices.Contains(using, namespace.Name) {
			affected = append(affected, namespace.Name)
		}
	}
	if len(affected) > 0 {
		in.Progress(fmt.Sprintf("warning: Pod Security forbids podplumb's containers in these namespaces, so it will refuse new pods that need them: %s\n"+
			"  Label them %s, or stay with --delivery node.", kube.Some(affected), daemon.PrivilegedLabel))
	}
	return nil
}
