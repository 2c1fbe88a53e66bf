//go:build cluster && bench

package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/bench"
)

const (
	loadProfiles = 5000
	// An API server lets 200 writes be in flight by default, which is what a large rollout reaches.
	loadClients = 10 * 200
	loadEach    = 5
)

// TestBenchLoad sends reviews straight to a replica with the default limits, which must answer or shed each of them.
func TestBenchLoad(t *testing.T) {
	// Thousands of profiles would weigh on the other rows, and take long to delete.
	cluster := testcluster.Private(t)
	install := cluster.Default(t)
	ns := cluster.Namespace(t)
	createLoadProfiles(t, cluster, ns)
	// A new replica also shows what it takes to read them all at once.
	install.Scale(t, 0)
	install.Scale(t, 1)
	replica := newLoadTarget(t, cluster, install, ns)
	replica.reportMemory(t, "A replica's peak memory, with 5,000 profiles")
	testcluster.Eventually(t, "the Service to lead to the replica", func() error {
		_, _, err := ns.DryRun(optedInPod("first"))
		return err
	})
	replica.connectAgents(t, ns)
	replica.reportMemory(t, "The same with 5,000 agents too")

	for _, burst := range []struct {
		what                   string
		clients, each, podSize int
	}{
		{"200 at once, pods of 6 KB", loadClients / 10, loadEach * 5, 6_000},
		{"2,000 at once, pods of 6 KB", loadClients, loadEach, 6_000},
		{"2,000 at once, pods of 60 KB", loadClients, loadEach / 2, 60_000},
		{"200 at once, pods of 3 MB", loadClients / 10, 1, 3_000_000},
	} {
		times := replica.burst(t, burst.clients, burst.each, burst.podSize)
		times.report(t, burst.what)
	}
	after := replica.burst(t, 1, 100, 6_000)
	if after.report(t, "one at a time, afterwards"); len(after.shed) > 0 {
		t.Error("the replica did not recover")
	}
	replica.reportMemory(t, "The same after those bursts")
	if now := install.Replicas(t)[0]; now.UID != replica.pod.UID || now.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("the replica did not survive: %+v", now.Status.ContainerStatuses)
	}
}

// TestBenchLargeProfiles gives one tenant far more profiles of the most addresses than a replica's cache holds.
func TestBenchLargeProfiles(t *testing.T) {
	cluster := testcluster.Private(t)
	install := cluster.Default(t)
	noisy := cluster.Namespace(t)
	made := 0
	for _, profiles := range []int{120, 360} {
		createLargeProfiles(t, cluster, noisy, made, profiles)
		made = profiles
		replica := loadTarget{cluster: cluster, pod: outlastLargeProfiles(t, cluster, install, noisy, profiles, 100)}
		replica.reportMemory(t, fmt.Sprintf("A new replica's peak memory, with %d profiles of 50,000 addresses and 100 of their pods at once", profiles))
	}
}

func createLoadProfiles(t *testing.T, cluster *testcluster.Cluster, ns *testcluster.Namespace) {
	profiles := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: "netprofiles"}).Namespace(ns.Name)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range loadProfiles {
		group.Go(func() error {
			var rules []string
			for rule := range 10 {
				rules = append(rules, fmt.Sprintf("{action: accept, to: [10.%[1]d.0.0/16, 'fd00:%[1]d::/32'], proto: [tcp], ports: [%d]}", rule, i+1))
			}
			var object unstructured.Unstructured
			manifest := profileManifest("NetProfile", fmt.Sprint("load-", i), "{filter: {egress: {default: reject, rules: ["+strings.Join(rules, ",")+"]}}}")
			if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
				return err
			}
			_, err := profiles.Create(t.Context(), &object, metav1.CreateOptions{})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

type loadTarget struct {
	cluster   *testcluster.Cluster
	pod       corev1.Pod
	namespace string
	tls       *tls.Config
}

func newLoadTarget(t *testing.T, cluster *testcluster.Cluster, install *testcluster.Install, ns *testcluster.Namespace) loadTarget {
	config, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(t.Context(), install.Name+"-mutating-config", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: install.Name + "-service." + install.SystemNamespace + ".svc"}
	trust.RootCAs.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle)
	return loadTarget{cluster, install.Replicas(t)[0], ns.Name, trust}
}

func (l loadTarget) reportMemory(t *testing.T, what string) {
	bench.Row{What: what, Unit: "MiB", Ours: bench.One("", peakMebibytes(t, l.cluster, l.pod)), Target: bench.Below(200)}.Report(t)
}

// loadTimes holds each request's time in milliseconds.
type loadTimes struct{ answered, shed []float64 }

func (l loadTimes) report(t *testing.T, what string) {
	for i, times := range [][]float64{l.answered, l.shed} {
		if name := fmt.Sprint(len(times), []string{" answered", " shed"}[i]); len(times) > 0 {
			bench.Row{What: "Admissions over TLS, " + what, Unit: "ms", Ours: bench.Sample{Name: name, Readings: times}}.Report(t)
		}
	}
}

// burst sends reviews from many clients at once. They connect beforehand, a few at a time, and again whenever the
// replica closes their connection.
func (l loadTarget) burst(t *testing.T, clients, each, podSize int) loadTimes {
	spec := loadSpec(podSize)
	var (
		group errgroup.Group
		mu    sync.Mutex
		times loadTimes
	)
	connected := make([]*http.Client, clients)
	group.SetLimit(32)
	for c := range connected {
		connected[c] = &http.Client{Transport: &http.Transport{DialContext: l.cluster.Node.DialContext, TLSClientConfig: l.tls}}
		defer connected[c].CloseIdleConnections()
		group.Go(func() error {
			_, err := l.ask(connected[c], c, loadSpec(0))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatalf("connecting %d clients: %v", clients, err)
	}
	group.SetLimit(-1)
	for c, client := range connected {
		group.Go(func() error {
			for i := range each {
				start := time.Now()
				shed, err := l.ask(client, (c*each+i)%loadProfiles, spec)
				if err != nil {
					return err
				}
				mu.Lock()
				if took := time.Since(start).Seconds() * 1000; shed {
					times.shed = append(times.shed, took)
				} else {
					times.answered = append(times.answered, took)
				}
				mu.Unlock()
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Errorf("%d at once: %v", clients, err)
	}
	return times
}

// loadSpec is the end of a review, from the pod's spec on.
func loadSpec(size int) []byte {
	const variable = `{"name":"SETTING","value":"https://service.team.svc:8443"},`
	return []byte(`,"spec":{"containers":[{"name":"app","env":[` + strings.Repeat(variable, size/len(variable)) + `{"name":"LAST"}]}]}}}}`)
}

// ask requires either the patch with that very profile, or the status that makes a client try again.
func (l loadTarget) ask(client *http.Client, profile int, spec []byte) (shed bool, err error) {
	head := fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","request":{"uid":"%d","kind":{"kind":"Pod"},"operation":"CREATE","namespace":%q,`+
		`"object":{"metadata":{"annotations":{"podplumb.io/profile":"load-%[1]d"}}`, profile, l.namespace)
	request, err := http.NewRequest(http.MethodPost, "https://"+l.pod.Status.PodIP+":8443/mutate", io.MultiReader(strings.NewReader(head), bytes.NewReader(spec)))
	if err != nil {
		return false, err
	}
	request.ContentLength = int64(len(head) + len(spec))
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	review := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	body, err := io.ReadAll(response.Body)
	switch answer := review.Response; {
	case err != nil || json.Unmarshal(body, &review) != nil || string(answer.UID) != fmt.Sprint(profile):
	case answer.Allowed && bytes.Contains(answer.Patch, fmt.Appendf(nil, `\"ports\":[\"%d\"]`, profile+1)):
		return false, nil
	case !answer.Allowed && answer.Result.Code == http.StatusTooManyRequests:
		return true, nil
	}
	return false, errors.Errorf("the profile load-%d got %s: %.300s %.1500s (%v)", profile, response.Status, body, review.Response.Patch, err)
}
