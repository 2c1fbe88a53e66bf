package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podplumb/podplumb/installer/internal/deployment"
	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/node"
)

// State says whether a node can serve.
type State string

// The states. A node that is Down gets no new pods, so nothing waits for its daemon.
const (
	Serving            State = "Serving"
	Down               State = "Down"
	UnsupportedRuntime State = "UnsupportedRuntime"
	DaemonMissing      State = "DaemonMissing"
	DaemonNotReady     State = "DaemonNotReady"
)

// Node is one Linux node. Cordons and taints do not count: a pod may tolerate them, and the daemon does.
type Node struct {
	Name  string
	State State
	// Cause says why it cannot serve. It is empty if that is not known, or may only take time.
	Cause string
	// Refused says that Cause is the daemon's own answer.
	Refused bool
	// Outdated says that its daemon is yet to be replaced by a rollout.
	Outdated bool

	// platform is the same for nodes on which the same should work.
	platform string
	// pod is its daemon, if that is not ready.
	pod *corev1.Pod
}

// Nodes lists the Linux nodes, and judges them without a look at their daemons.
func Nodes(ctx context.Context, c *kube.Client, layout node.Settings) ([]Node, error) {
	var nodes []Node
	list := func(page metav1.ListOptions) (runtime.Object, error) { return c.CoreV1().Nodes().List(ctx, page) }
	err := kube.Each(ctx, list, metav1.ListOptions{LabelSelector: corev1.LabelOSStable + "=linux"}, func(object *corev1.Node) {
		nodes = append(nodes, nodeOf(object, layout))
	})
	return nodes, errors.Wrap(err, "listing the nodes")
}

func nodeOf(object *corev1.Node, layout node.Settings) Node {
	info := object.Status.NodeInfo
	n := Node{
		Name: object.Name, State: Serving,
		platform: strings.Join([]string{info.ContainerRuntimeVersion, info.OSImage, info.KernelVersion, info.Architecture}, "\n"),
	}
	ready := slices.ContainsFunc(object.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	// While its runtime does not answer, a kubelet reports the version Unknown.
	unreported := info.ContainerRuntimeVersion == "" || strings.HasSuffix(info.ContainerRuntimeVersion, "://Unknown")
	err := layout.CheckRuntime(info.ContainerRuntimeVersion)
	switch {
	case err != nil && (ready || !unreported):
		n.State = UnsupportedRuntime
		n.Cause = err.Error()
	case !ready:
		n.State = Down
	}
	return n
}

// Survey is Nodes, with a look at each one's pod of a DaemonSet.
func Survey(ctx context.Context, c *kube.Client, set *appsv1.DaemonSet) ([]Node, error) {
	layout, err := LayoutOf(set)
	if err != nil {
		return nil, err
	}
	nodes, err := Nodes(ctx, c, layout)
	if err != nil {
		return nil, err
	}
	awaited := map[string]*Node{}
	for i := range nodes {
		if n := &nodes[i]; n.State == Serving {
			n.State = DaemonMissing
			awaited[n.Name] = n
		}
	}
	return nodes, eachDaemon(ctx, c, func(pod *corev1.Pod) {
		n := awaited[nodeNameOf(pod)]
		if n == nil || pod.DeletionTimestamp != nil || !metav1.IsControlledBy(pod, set) {
			return
		}
		outdated := pod.Annotations[checksumAnnotation] != set.Spec.Template.Annotations[checksumAnnotation]
		if outdated && n.State != DaemonMissing { // in a rollout a node has two, and the new one counts
			return
		}
		n.Outdated = outdated
		n.pod = nil
		n.State = Serving
		if !deployment.Ready(pod) {
			n.State = DaemonNotReady
			n.pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID}, Status: pod.Status}
		}
	})
}

func eachDaemon(ctx context.Context, c *kube.Client, visit func(*corev1.Pod)) error {
	return errors.Wrap(c.EachPod(ctx, c.ID.Namespace, c.Select(names.Node), visit), "listing the node daemon's pods")
}

// nodeNameOf also knows the node of a DaemonSet's pod that is not scheduled yet, which its affinity names.
func nodeNameOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// Running reports whether any pod of the daemon may still run.
func Running(ctx context.Context, c *kube.Client) (bool, error) {
	var running bool
	err := eachDaemon(ctx, c, func(pod *corev1.Pod) { running = running || deployment.Alive(*pod) })
	return running, err
}

// In returns the nodes that are in one of these states.
func In(nodes []Node, states ...State) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !slices.Contains(states, n.State) })
}

// Failing returns the nodes that would hold an opted-in pod back.
func Failing(nodes []Node) []Node {
	return In(nodes, UnsupportedRuntime, DaemonMissing, DaemonNotReady)
}

// Names returns the nodes' names.
func Names(nodes []Node) []string {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Name)
	}
	return all
}

// Reason says why a node is not Serving.
func (n Node) Reason() string {
	var reason string
	switch n.State {
	case UnsupportedRuntime:
		return n.Cause
	case Down:
		return "Kubernetes reports it as not ready"
	case DaemonMissing:
		reason = "it has no daemon"
	default:
		reason = "its daemon is not ready"
	}
	if n.Cause != "" {
		reason += ": " + n.Cause
	}
	return reason
}

// Fix says what to do about a node that is not Serving.
func (n Node) Fix(id names.Install) string {
	switch {
	case n.State == Down:
		return "bring it back or delete it"
	case n.State == UnsupportedRuntime:
		return "replace its runtime or remove the node, or install with --delivery containers"
	case n.State == DaemonMissing && strings.Contains(n.Cause, "violates PodSecurity"):
		return "let the daemon's namespace have privileged pods: " + LabelCommand(id)
	case n.Cause != "":
		return "remove that cause, or install with --delivery containers"
	}
	return fmt.Sprintf("if this lasts, see why with kubectl describe -n %s daemonset,pods -l app=%s,%s=%s", id.Namespace, id.Name, names.ComponentLabel, names.Node)
}

// Group joins the nodes that fail for the same reason, in the order of their first ones.
func Group(nodes []Node) [][]Node { return groupBy(nodes, Node.Reason) }

func groupBy(nodes []Node, key func(Node) string) [][]Node {
	var groups [][]Node
	index := map[string]int{}
	for _, n := range nodes {
		at, known := index[key(n)]
		if !known {
			at = len(groups)
			index[key(n)] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], n)
	}
	return groups
}

// Refusal names nodes that cannot serve, with the reason and the fix for each.
func Refusal(id names.Install, nodes []Node) string {
	const most = 10
	groups := Group(nodes)
	var text string
	for _, group := range groups[:min(most, len(groups))] {
		text += fmt.Sprintf("\n  %s: %s", kube.Some(Names(group)), group[0].Reason())
		if group[0].State != UnsupportedRuntime { // whose reason has its fix
			text += "\n    fix: " + group[0].Fix(id)
		}
	}
	if len(groups) > most {
		text += fmt.Sprintf("\n  and %d more", len(slices.Concat(groups[most:]...)))
	}
	return text
}
