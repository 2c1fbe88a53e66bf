// Package daemon describes the objects of node delivery, and finds out which nodes can serve and which pods depend on them.
package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podplumb/podplumb/installer/internal/deployment"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/installer/internal/options"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/install/objects"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/node"
	"github.com/podplumb/podplumb/webhook"
)

// checksumAnnotation tells the pods of the present template from older ones. It lacks our prefix, since another
// install may serve this namespace, and would refuse a key that it does not know.
const checksumAnnotation = "checksum/template"

// everyTaint is tolerated, since any node may get a pod that depends on the daemon.
var everyTaint = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

func objectMeta(id names.Install) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: id.Of(names.Node), Namespace: id.Namespace, Labels: id.Labels(names.Node)}
}

// Ref returns the DaemonSet with nothing but its name.
func Ref(id names.Install) *unstructured.Unstructured {
	return objects.Of(&appsv1.DaemonSet{ObjectMeta: objectMeta(id)})
}

// ConfigMap returns the ConfigMap in which the server tells the daemons how to reach it. The server writes its data.
func ConfigMap(id names.Install) *unstructured.Unstructured {
	return objects.Of(&corev1.ConfigMap{ObjectMeta: objectMeta(id)})
}

// Driver returns the CSIDriver.
func Driver(id names.Install) *unstructured.Unstructured {
	return objects.Of(&storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: id.Driver(), Labels: id.Labels(names.Node)},
		Spec: storagev1.CSIDriverSpec{
			AttachRequired:       new(false),
			PodInfoOnMount:       new(true),
			VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecycleEphemeral},
			FSGroupPolicy:        new(storagev1.NoneFSGroupPolicy),
		},
	})
}

// Set returns the DaemonSet for nodes that are laid out as layout says.
func Set(o *options.Options, layout node.Settings, nodes []Node) *appsv1.DaemonSet {
	id := o.ID
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: id.Labels(names.Node), Annotations: o.PodAnnotations}, Spec: pod(o, layout)}
	template.Annotations = labels.Merge(template.Annotations, labels.Set{checksumAnnotation: checksum(template)})
	return &appsv1.DaemonSet{ObjectMeta: objectMeta(id), Spec: appsv1.DaemonSetSpec{
		Selector:             &metav1.LabelSelector{MatchLabels: id.Selector(names.Node)},
		RevisionHistoryLimit: new(int32(3)),
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
			Type: appsv1.RollingUpdateDaemonSetStrategyType,
			// The new daemon starts beside the old one, which hands the node over to it.
			RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: new(maxSurge(nodes)), MaxUnavailable: new(intstr.FromInt32(0))},
		},
		Template: template,
	}}
}

// maxSurge lets a rollout take a tenth of the nodes at a time. Kubernetes counts the nodes that cannot serve
// against the limit, so without room for them one dead node would stop it.
func maxSurge(nodes []Node) intstr.IntOrString {
	stuck := len(Failing(nodes)) + len(In(nodes, Down))
	if stuck == 0 {
		return intstr.FromString("10%")
	}
	return intstr.FromInt(stuck + (len(nodes)+9)/10)
}

func checksum(template corev1.PodTemplateSpec) string {
	text, err := json.Marshal(template)
	if err != nil {
		panic(err) // API types always encode
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

func pod(o *options.Options, layout node.Settings) corev1.PodSpec {
	id := o.ID
	spec := objects.Pod(id.Of(names.Node), container(o, layout),
		objects.Placement{PullSecrets: o.Injection.PullSecrets, Tolerations: everyTaint, PriorityClass: "system-node-critical"})
	spec.HostPID = true // a pod's IPC namespace has no path but that of its process
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(0)), RunAsGroup: new(int64(0))}
	c := &spec.Containers[0]
	c.SecurityContext = &corev1.SecurityContext{Privileged: new(true), ReadOnlyRootFilesystem: new(true)}

	for _, mount := range layout.Mounts(id) {
		source := &corev1.HostPathVolumeSource{Path: mount.Path, Type: new(corev1.HostPathDirectory)}
		if mount.Create {
			source.Type = new(corev1.HostPathDirectoryOrCreate)
		}
		at := corev1.VolumeMount{Name: mount.Name, MountPath: mount.Path}
		if mount.FromHost {
			at.MountPropagation = new(corev1.MountPropagationHostToContainer)
		}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{HostPath: source}})
		c.VolumeMounts = append(c.VolumeMounts, at)
	}

	token := &corev1.ServiceAccountTokenProjection{Audience: payload.Audience(id.Host()), ExpirationSeconds: new(int64(payload.TokenSeconds)), Path: payload.TokenFile}
	projected := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: payload.TokenVolume, VolumeSource: corev1.VolumeSource{Projected: projected}})
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: payload.TokenVolume, MountPath: payload.TokenDir, ReadOnly: true})
	return spec
}

func container(o *options.Options, layout node.Settings) corev1.Container {
	// The same under both deliveries, so that a move to containers does not restart the daemons.
	injection := o.Injection
	injection.Delivery = webhook.DeliverByNode
	c := corev1.Container{
		Name:    "node",
		Image:   injection.Image,
		Command: []string{"podplumb"},
		Args:    slices.Concat([]string{"node", "--name=" + o.ID.Name, "--namespace=" + o.ID.Namespace}, injection.Args(), layout.Args()),
		Env: []corev1.EnvVar{
			deployment.FieldEnv(names.NodeNameEnv, "spec.nodeName"),
			deployment.FieldEnv(payload.HostIPsEnv, "status.hostIPs"),
			{Name: payload.MemoryLimitEnv, ValueFrom: &corev1.EnvVarSource{
				ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")},
			}},
		},
		Resources: corev1.ResourceRequirements{Requests: o.DaemonRequests, Limits: o.DaemonLimits},
	}
	deployment.AddMetricsPort(&c, names.MetricsPort)
	return c
}

// Live returns the install's DaemonSet, or nil if it has none.
func Live(ctx context.Context, c *kube.Client) (*appsv1.DaemonSet, error) {
	set, err := c.AppsV1().DaemonSets(c.ID.Namespace).Get(ctx, c.ID.Of(names.Node), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, errors.Wrap(err, "reading the node daemon's DaemonSet")
	case !c.Owns(set):
		return nil, nil
	}
	return set, nil
}

// Retiring reports whether a DaemonSet stays only until its last pod has gone.
func Retiring(set *appsv1.DaemonSet) bool { return set.Annotations[names.RetiringAnnotation] == "true" }

// LayoutOf returns the nodes' settings that a DaemonSet runs with.
func LayoutOf(set *appsv1.DaemonSet) (node.Settings, error) {
	var layout node.Settings
	flags := pflag.NewFlagSet("node", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true // the others
	layout.AddFlags(flags)
	err := flags.Parse(set.Spec.Template.Spec.Containers[0].Args)
	return layout, errors.Wrapf(err, "reading the arguments of daemonset/%s", set.Name)
}
