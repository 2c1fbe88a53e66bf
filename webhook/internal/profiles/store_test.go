package profiles_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

func netProfile(name string, generation int, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"podplumb.io/v1","kind":"NetProfile","spec":%s,`+
		`"metadata":{"namespace":"team","name":%[2]q,"uid":%[2]q,"generation":%d,"resourceVersion":"%[3]d"}}`, spec, name, generation)
}

// apiServer plays what a real one cannot be made to on cue: a watch that lags, and one that breaks.
type apiServer struct {
	lists, events chan string
	gets          atomic.Int32
}

func (a *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query, cluster := r.URL.Query(), strings.HasSuffix(r.URL.Path, "/clusternetprofiles")
	const list = `{"apiVersion":"podplumb.io/v1","kind":"%sList","metadata":{"resourceVersion":"1"},"items":[%s]}`
	switch {
	case strings.HasSuffix(r.URL.Path, "/team/netprofiles/fresh"):
		a.gets.Add(1)
		fmt.Fprint(w, netProfile("fresh", 1, "{}"))
	case strings.Contains(r.URL.Path, "profiles/"), query.Has("sendInitialEvents"):
		http.NotFound(w, r)
	case cluster && query.Has("watch"):
		<-r.Context().Done()
	case cluster:
		fmt.Fprintf(w, list, "ClusterNetProfile", "")
	case query.Has("watch"):
		for {
			select {
			case event := <-a.events:
				fmt.Fprintln(w, event)
				_ = http.NewResponseController(w).Flush()
			case <-r.Context().Done():
				return
			}
		}
	default:
		select {
		case items := <-a.lists:
			fmt.Fprintf(w, list, "NetProfile", items)
		case <-r.Context().Done():
		}
	}
}

func start(t *testing.T) (*profiles.Store, *apiServer, chan string) {
	api := &apiServer{lists: make(chan string), events: make(chan string)}
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	store, err := profiles.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	changes := make(chan string, 10)
	store.Subscribe(func(key profiles.Key, p *profiles.Profile) {
		switch {
		case store.Cached(key) != p:
			changes <- "a change that the store does not show"
		case p == nil:
			changes <- key.Name + " deleted"
		case p.Invalid != nil:
			changes <- key.Name + " " + p.Invalid.Error()
		default:
			changes <- fmt.Sprint(key.Name, " ", p.Encoded.Generation)
		}
	})
	go store.Run(t.Context())
	return store, api, changes
}

func TestSubscribersHearOfEachRevisionOnce(t *testing.T) {
	store, api, changes := start(t)
	expect := func(want string) {
		t.Helper()
		if got := <-changes; !strings.HasPrefix(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	send := func(kind, object string) { api.events <- fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object) }
	if store.Synced() {
		t.Error("the store is synced before it has read a list")
	}
	api.lists <- netProfile("a", 1, "{}") + "," + netProfile("b", 1, "{}") + "," + netProfile("c", 1, "{}")
	expect("a 1")
	expect("b 1")
	expect("c 1")

	send("MODIFIED", netProfile("a", 1, "{}")) // as for its status
	send("MODIFIED", netProfile("a", 2, `{"reconcile":true}`))
	expect("a 2")
	send("ADDED", netProfile("d", 1, `{"reconcil":true}`))
	expect("d spec.reconcil: ")
	send("DELETED", netProfile("d", 1, "{}"))
	expect("d deleted")

	send("ERROR", `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`)
	api.lists <- netProfile("a", 2, `{"reconcile":true}`) + "," + netProfile("c", 2, "{}")
	expect("c 2")
	expect("b deleted")
}

func TestAMissAsksTheAPIServerAndKeepsNothing(t *testing.T) {
	store, api, changes := start(t)
	api.lists <- netProfile("cached", 1, "{}")
	<-changes
	for _, name := range []string{"cached", "fresh", "fresh"} {
		if p, err := store.Get(t.Context(), profiles.Key{Namespace: "team", Name: name}); err != nil || p.Encoded.Name != name {
			t.Errorf("%s: got %+v, %v", name, p, err)
		}
	}
	if got := api.gets.Load(); got != 2 {
		t.Errorf("the API server was asked %d times, want 2", got)
	}
	if _, err := store.Get(t.Context(), profiles.Key{Name: "fresh"}); !errors.As(err, new(profiles.NotFoundError)) {
		t.Errorf("got %v, want no such ClusterNetProfile", err)
	}
}
