package services

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// emptyCluster has no Service. It tells of each watch when that begins, and when it ends.
func emptyCluster(t *testing.T) (_ *Index, watches <-chan string) {
	told := make(chan string, 8*maxFollowed)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		query := r.URL.Query()
		if query.Get("watch") == "" {
			fmt.Fprint(w, "{}")
			return
		}
		told <- r.URL.Path + " " + query.Get("fieldSelector") + query.Get("labelSelector")
		<-r.Context().Done()
		told <- "ended"
	}))
	t.Cleanup(server.Close)
	index, err := New(&rest.Config{Host: server.URL, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	return index, told
}

func TestOnlyAServiceThatSomePodNamesIsWatched(t *testing.T) {
	index, watches := emptyCluster(t)
	own, other := index.Follow("shop", "db", func() {}), index.Follow("web", "shop/db", func() {})
	got := slices.Sorted(slices.Values([]string{<-watches, <-watches}))
	if want := []string{
		"/api/v1/namespaces/shop/services metadata.name=db", "/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices kubernetes.io/service-name=db",
	}; !slices.Equal(got, want) {
		t.Errorf("the watches are %q", got)
	}
	own.Close()
	if service, err := other.Wait(t.Context()); err != nil || !service.Missing || service.Name != "shop/db" || index.Followed() != 1 {
		t.Errorf("got %+v, %v", service, err)
	}
	other.Close()
	if got := <-watches + <-watches; got != "endedended" || index.Followed() != 0 {
		t.Errorf("after the last pod: %s", got)
	}
}

func TestOneNamespaceCannotTakeAllTheWatches(t *testing.T) {
	index, _ := emptyCluster(t)
	follow := func(namespace string, n int) *Subscription {
		s := index.Follow(namespace, profile.ServiceName(fmt.Sprint("s", n)), func() {})
		t.Cleanup(s.Close)
		return s
	}
	for n := range maxFollowedPerNamespace {
		follow("greedy", n)
	}
	if service, _ := follow("greedy", -1).Get(); !service.Unfollowed || follow("greedy", 0).Refused() || follow("other", 0).Refused() {
		t.Errorf("one more gives %+v, or one that has room was refused", service)
	}
}

func TestAServiceIsJoinedWithItsSlices(t *testing.T) {
	addresses := func(text string) []netip.Addr { return addressesOf(strings.Fields(text)) }
	web := port{"web", profile.TCP, 80}
	rolling := map[string]slice{
		"old": {addresses("10.1.0.1"), []port{{"web", profile.TCP, 8080}, {"admin", profile.TCP, 9000}}},
		"new": {addresses("10.1.0.2"), []port{{"web", profile.TCP, 8081}}},
	}
	huge := map[string]slice{"a": {slices.Repeat(addresses("10.1.0.1"), payload.MaxServiceEndpoints+1), []port{web}}}
	for want, service := range map[string]payload.Service{
		"[10.96.0.5] [{tcp 80 [10.1.0.1:8080 10.1.0.2:8081]}]": frontend{clusterIPs: addresses("10.96.0.5"), ports: []port{web}}.describe(rolling),
		"0 [10.1.0.1:0 10.1.0.2:0]}]":                          frontend{clusterIPs: addresses("None")}.describe(rolling),
		"[{tcp 80 []}]it has more than 5000 endpoints":         frontend{ports: []port{web}}.describe(huge),
		"[] []db.example.com":                                  frontend{externalName: "db.example.com."}.describe(nil),
		"is not a full host name":                              frontend{externalName: "localhost"}.describe(nil),
	} {
		if got := fmt.Sprint(service.ClusterIPs, service.Ports, service.ExternalName, service.Problem); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
