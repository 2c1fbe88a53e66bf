package daemonset

import (
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

var install = names.Install{Name: "p", Namespace: "system"}

// cluster is an API server whose objects never change, and a replica's index of pods. It starts with a retiring
// DaemonSet that nothing needs.
type cluster struct {
	daemonSet      appsv1.DaemonSet
	configMap      corev1.ConfigMap
	replicas, pods []corev1.Pod
	indexed        []*health.Pod
	follower       bool
	address        *payload.Server

	mu sync.Mutex
	// writes has the method and the body of each.
	writes []string
}

func newCluster() *cluster {
	meta := metav1.ObjectMeta{Namespace: "system", Name: "p-node", UID: "the-uid", ResourceVersion: "7"}
	c := &cluster{daemonSet: appsv1.DaemonSet{ObjectMeta: meta}, configMap: corev1.ConfigMap{ObjectMeta: meta}}
	c.daemonSet.Annotations = map[string]string{names.RetiringAnnotation: "true"}
	return c
}

func (c *cluster) Synced() bool { return true }

func (c *cluster) OptedIn(func(string) required.Namespace) iter.Seq[*health.Pod] {
	return slices.Values(c.indexed)
}

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var answer any
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity) // the client then lists
	case query.Has("watch"):
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case r.Method != http.MethodGet:
		body, _ := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.writes = append(c.writes, r.Method+" "+string(body))
		answer = c.configMap
	case strings.HasSuffix(r.URL.Path, "/daemonsets"):
		answer = appsv1.DaemonSetList{Items: []appsv1.DaemonSet{c.daemonSet}}
	case strings.HasSuffix(r.URL.Path, "/configmaps"):
		answer = corev1.ConfigMapList{Items: []corev1.ConfigMap{c.configMap}}
	case query.Has("labelSelector"):
		answer = corev1.PodList{Items: c.replicas}
	case !query.Has("continue"):
		answer = corev1.PodList{ListMeta: metav1.ListMeta{Continue: "second-page"}}
	default:
		answer = corev1.PodList{Items: c.pods}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (c *cluster) written() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.writes, "")
}

// keeper returns a Keeper whose caches are filled, and whose steps the test takes itself.
func (c *cluster) keeper(t *testing.T) *Keeper {
	api := httptest.NewServer(c)
	t.Cleanup(func() { api.CloseClientConnections(); api.Close() })
	k, err := New(Config{
		Cluster: &rest.Config{Host: api.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}},
		Install: install, Pods: c, Leads: func() bool { return !c.follower }, Address: func() *payload.Server { return c.address },
	})
	if err != nil {
		t.Fatal(err)
	}
	go k.configMap.Run(t.Context())
	go k.daemonSet.Run(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), k.configMap.Synced, k.daemonSet.Synced)
	return k
}

func gated(driver string, phase corev1.PodPhase, deleted *metav1.Time) []corev1.Pod {
	return []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "app", DeletionTimestamp: deleted},
		Spec:       corev1.PodSpec{Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: driver}}}}},
		Status:     corev1.PodStatus{Phase: phase},
	}}
}

func replica(args ...string) []corev1.Pod {
	return []corev1.Pod{{Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: args}}}}}
}

func retireAt(t *testing.T, k *Keeper, times ...time.Duration) {
	t.Helper()
	for _, after := range times {
		if err := k.retire(t.Context(), time.Unix(1e9, 0).Add(after)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestARetiringDaemonSetGoesOnlyOnceNothingNeedsIt(t *testing.T) {
	t.Parallel()
	ours := install.Driver()
	for name, test := range map[string]struct {
		change func(*cluster)
		goes   bool
	}{
		"nothing needs it":          {func(c *cluster) { c.replicas = replica("--image=i") }, true},
		"a pod of another install":  {func(c *cluster) { c.pods = gated("other.node.podplumb.io", corev1.PodRunning, nil) }, true},
		"a pod that has finished":   {func(c *cluster) { c.pods = gated(ours, corev1.PodSucceeded, nil) }, true},
		"it is not retiring":        {func(c *cluster) { c.daemonSet.Annotations = nil }, false},
		"another replica leads":     {func(c *cluster) { c.follower = true }, false},
		"a pod in the index":        {func(c *cluster) { c.indexed = []*health.Pod{{Gate: &health.Gate{Driver: ours}}} }, false},
		"one that the index lacks":  {func(c *cluster) { c.pods = gated(ours, corev1.PodPending, nil) }, false},
		"one that is being deleted": {func(c *cluster) { c.pods = gated(ours, corev1.PodFailed, new(metav1.Now())) }, false},
		"an old replica":            {func(c *cluster) { c.replicas = replica("--delivery=node") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster()
			test.change(c)
			retireAt(t, c.keeper(t), 0, idleTime)
			got := c.written()
			deleted := strings.HasPrefix(got, "DELETE") && strings.Contains(got, `"preconditions":{"uid":"the-uid","resourceVersion":"7"}`)
			if deleted != test.goes || !deleted && got != "" {
				t.Errorf("it wrote %q", got)
			}
		})
	}
}

func TestEachPodStartsTheIdleTimeAgain(t *testing.T) {
	t.Parallel()
	c := newCluster()
	k := c.keeper(t)
	retireAt(t, k, 0)
	c.indexed = []*health.Pod{{Gate: &health.Gate{Driver: install.Driver()}}}
	retireAt(t, k, time.Second)
	c.indexed = nil
	retireAt(t, k, 2*time.Second, idleTime+time.Second)
	if got := c.written(); got != "" {
		t.Fatalf("too early, it wrote %q", got)
	}
	retireAt(t, k, idleTime+2*time.Second)
	if c.written() == "" {
		t.Error("the DaemonSet stays")
	}
}

func TestTheLeaderWritesTheServersAddressWhenItDiffers(t *testing.T) {
	t.Parallel()
	const text = `{"host":"h","addresses":null,"port":1,"caID":"","caBundle":""}`
	for name, test := range map[string]struct {
		change func(*cluster)
		writes bool
	}{
		"it is missing":         {func(*cluster) {}, true},
		"it is an earlier one":  {func(c *cluster) { c.configMap.Data = map[string]string{agentapi.ServerKey: "{}"} }, true},
		"it is there":           {func(c *cluster) { c.configMap.Data = map[string]string{agentapi.ServerKey: text} }, false},
		"it is not known yet":   {func(c *cluster) { c.address = nil }, false},
		"another replica leads": {func(c *cluster) { c.follower = true }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster()
			c.address = &payload.Server{Host: "h", Port: 1}
			test.change(c)
			if err := c.keeper(t).publishAddress(t.Context()); err != nil {
				t.Fatal(err)
			}
			var stored corev1.ConfigMap
			body, wrote := strings.CutPrefix(c.written(), "PUT ")
			_ = json.Unmarshal([]byte(body), &stored)
			if wrote != test.writes || wrote && stored.Data[agentapi.ServerKey] != text {
				t.Errorf("it wrote %q", c.written())
			}
		})
	}
}
