package daemonset

import (
	"context"
	"slices"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/required"
)

const (
	retirePeriod = 2 * time.Second
	// idleTime is the API server's default --request-timeout. A pod that was admitted that long ago has been stored, or
	// never will be. It also lets the kubelet remove the volume of a pod that has finished, or was deleted by force.
	idleTime = time.Minute
	// podsPerPage is small because a pod can have 1.5 MiB.
	podsPerPage = 25
)

// retire deletes a retiring DaemonSet once, for idleTime, no pod has needed it and no replica could admit one that does.
func (k *Keeper) retire(ctx context.Context, now time.Time) error {
	before := k.retiring()
	if before == nil || !k.config.Leads() || !k.config.Pods.Synced() {
		k.idleSince = time.Time{}
		return nil
	}
	due := !k.idleSince.IsZero() && now.Sub(k.idleSince) >= idleTime
	user, err := k.findUser(ctx, due)
	if err != nil || user != "" {
		k.keepFor(user)
		return err
	}
	if k.idleSince.IsZero() {
		k.idleSince = now
	}
	if !due {
		return nil
	}
	// The version is from before the search, so an install that has since gone back to node delivery keeps its daemons.
	unchanged := &metav1.Preconditions{UID: &before.UID, ResourceVersion: &before.ResourceVersion}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = k.apps.DaemonSets(k.name.Namespace).Delete(ctx, k.name.Name, metav1.DeleteOptions{Preconditions: unchanged})
	if err != nil && !apierrors.IsNotFound(err) {
		return errors.Wrapf(err, "deleting the DaemonSet %s", k.name.Name)
	}
	glog.Infof("Deleted the retiring DaemonSet %s, which no pod needs any more", k.name.Name)
	k.idleSince = time.Time{}
	return nil
}

// retiring gives the DaemonSet if the installer has marked it, and otherwise nil.
func (k *Keeper) retiring() *appsv1.DaemonSet {
	daemonSet, exists := k.daemonSet.Get(k.name)
	if !exists || daemonSet.Annotations[names.RetiringAnnotation] != "true" || daemonSet.DeletionTimestamp != nil {
		return nil
	}
	return daemonSet
}

func (k *Keeper) keepFor(user string) {
	k.idleSince = time.Time{}
	if user != "" && user != k.waitsFor {
		glog.Infof("Keeping the retiring DaemonSet %s for %s", k.name.Name, user)
		k.waitsFor = user
	}
}

// findUser names something that still needs the daemons, or nothing. The index may be behind, and leaves out a pod that
// has stopped but still has its volume. So a thorough search reads each pod from the API server.
func (k *Keeper) findUser(ctx context.Context, thorough bool) (string, error) {
	driver := k.config.Install.Driver()
	for pod := range k.config.Pods.OptedIn(func(string) required.Namespace { return required.Namespace{} }) {
		if pod.Gate != nil && pod.Gate.Driver == driver {
			return "the pods that have its volume", nil
		}
	}
	replicas := labels.Set(k.config.Install.Selector(names.Webhook)).String()
	replica, err := k.findPod(ctx, k.name.Namespace, replicas, deliversByNode)
	if replica != "" {
		return "the replica " + replica + ", which still gives pods its volume", nil
	}
	if err != nil || !thorough {
		return "", err
	}
	pod, err := k.findPod(ctx, metav1.NamespaceAll, "", func(pod *corev1.Pod) bool { return needsDriver(pod, driver) })
	if pod != "" {
		return "the pod " + pod, nil
	}
	return "", err
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func deliversByNode(replica *corev1.Pod) bool {
	return !finished(replica) && slices.ContainsFunc(replica.Spec.Containers, func(c corev1.Container) bool {
		return slices.Contains(c.Args, "--delivery="+string(delivery.Node))
	})
}

// needsDriver is false for a pod that has run to its end. Its volume has been removed, and a Job may keep it for good.
// One that was deleted while it ran stays until the daemon has removed the volume.
func needsDriver(pod *corev1.Pod, driver string) bool {
	hasVolume := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.CSI != nil && v.CSI.Driver == driver })
	return hasVolume && (!finished(pod) || pod.DeletionTimestamp != nil)
}

// findPod names the first pod that matches, or none.
func (k *Keeper) findPod(ctx context.Context, namespace, selector string, matches func(*corev1.Pod) bool) (string, error) {
	options := metav1.ListOptions{LabelSelector: selector, Limit: podsPerPage}
	for {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := k.core.Pods(namespace).List(limited, options)
		cancel()
		if err != nil {
			return "", errors.Wrap(err, "listing pods")
		}
		for i := range page.Items {
			if pod := &page.Items[i]; matches(pod) {
				return pod.Namespace + "/" + pod.Name, nil
			}
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return "", nil
		}
	}
}
