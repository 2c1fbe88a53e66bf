package pods

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

func heapBytes() int {
	runtime.GC()
	runtime.GC() // the second empties the encoders' pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The server here is one that cannot stream a list, as before Kubernetes 1.32.
func TestLargePodsAreReadInPagesAndOnlySummariesStay(t *testing.T) {
	const pods, bulkBytes = 200, 64 << 10
	var largestPage atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		w.Header().Set("Content-Type", "application/json")
		if query.Has("sendInitialEvents") {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return
		}
		if query.Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		to := pods
		page := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
		if limit > 0 && from+limit < pods {
			to = from + limit
			page.Continue = strconv.Itoa(to)
		}
		largestPage.Store(max(largestPage.Load(), int64(to-from)))
		for i := from; i < to; i++ {
			bulk := strings.Repeat(" ", bulkBytes)
			pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i))}}
			pod.Spec.Containers = []corev1.Container{{Name: "app", Env: []corev1.EnvVar{{Name: "BULK", Value: bulk}}}}
			if i%2 == 0 {
				pod.Annotations = map[string]string{"podplumb.io/profile": "lock" + bulk}
			}
			page.Items = append(page.Items, pod)
		}
		_ = json.NewEncoder(w).Encode(page)
	}))
	t.Cleanup(func() { api.CloseClientConnections(); api.Close() })

	index, err := New(&rest.Config{Host: api.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	before := heapBytes()
	go index.Run(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), index.Synced)
	if kept := heapBytes() - before; kept > pods*bulkBytes/8 || largestPage.Load() > pods/4 {
		t.Errorf("%d KiB stay, and a page had %d pods", kept>>10, largestPage.Load())
	}

	nothing := func(string) required.Namespace { return required.Namespace{} }
	base := func(string) required.Namespace { return required.Namespace{Labelled: "base"} }
	if got := index.WithoutAgent(profiles.Key{Namespace: "apps", Name: "lock"}, nothing); got != pods/2 {
		t.Errorf("%d pods name the profile", got)
	}
	if got := index.WithoutAgent(profiles.Key{Name: "base"}, base); got != pods {
		t.Errorf("%d pods are under the required profile", got)
	}
	if !index.Has("apps", "0", "0") || index.Has("apps", "0", "earlier") {
		t.Error("a pod is not told from an earlier one of its name")
	}
}
