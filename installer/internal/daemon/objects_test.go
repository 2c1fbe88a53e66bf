package daemon

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/install/names"
)

func TestOnlyTheDaemonsOwnFlagsRestartIt(t *testing.T) {
	checksumOf := func(flags ...string) string {
		o := parsed(t, flags...)
		return Set(o, o.Node, nil).Spec.Template.Annotations[checksumAnnotation]
	}
	for flag, restarts := range map[string]bool{
		"--delivery=containers": false, "--replicas=3": false, "--node-selector=pool=system": false, "--toleration=a": false,
		"--image=podplumb:2": true, "--kubelet-dir=/data/kubelet": true, "--allow-namespaces=a": true, "--daemon-limits=memory=2Gi": true, "--pod-annotation=a=b": true,
	} {
		if got := checksumOf("--delivery=node") != checksumOf("--delivery=node", flag); got != restarts {
			t.Errorf("%s restarts it: %t", flag, got)
		}
	}
}

func TestADaemonSetGivesItsLayoutBack(t *testing.T) {
	o := parsed(t, "--kubelet-dir=/data/kubelet", "--allow-runtimes=cri-o://1.34", "--bootstrap-challenge", "--allow-namespaces=a,b")
	layout, err := LayoutOf(Set(o, o.Node, nil))
	if diff := cmp.Diff(o.Node, layout); err != nil || diff != "" {
		t.Errorf("%v: %s", err, diff)
	}
}

func TestNodesThatCannotServeDoNotStopARollout(t *testing.T) {
	nodes := slices.Repeat([]Node{{State: Serving}}, 28)
	if got := maxSurge(nodes); got.String() != "10%" {
		t.Errorf("got %s", &got)
	}
	if got := maxSurge(append(nodes, Node{State: Down}, Node{State: DaemonNotReady})); got.String() != "5" {
		t.Errorf("got %s, want a tenth of 30 and the two", &got)
	}
}

func TestPodSecurityIsLoweredOnlyWhereNobodyElseIsAffected(t *testing.T) {
	for name, c := range map[string]struct {
		absent    bool
		level     string
		podLabels map[string]string
		want      bool
		refusal   string
	}{
		"a namespace to be made": {absent: true, want: true},
		"only our pods":          {podLabels: names.Install{Name: "other"}.Labels(names.Webhook), want: true},
		"somebody else's pod":    {podLabels: map[string]string{"app": "shop"}},
		"privileged already":     {level: "privileged"},
		"an admin's level":       {level: "baseline", refusal: "kubectl label --overwrite namespace podplumb-system " + PrivilegedLabel},
	} {
		f, client := newCluster(t)
		if !c.absent {
			f.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.DefaultNamespace}}
		}
		if c.level != "" {
			f.namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": c.level}
		}
		if c.podLabels != nil {
			f.pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: names.DefaultNamespace, Labels: c.podLabels}}}
		}
		got, err := NeedsLabel(t.Context(), client)
		if c.refusal != "" {
			wantError(t, err, c.refusal)
		} else if err != nil || got != c.want {
			t.Errorf("%s: got %t, %v", name, got, err)
		}
	}
}
