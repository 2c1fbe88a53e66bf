package installer_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer"
)

func TestAClusterOlderThan129IsRefusedBeforeAnyChange(t *testing.T) {
	for release, refused := range map[string]bool{"v1.28.15-eks-113cf36": true, "v1.9.0": true, "v1.29.0-gke.1381000": false, "v1.100.0+k3s1": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/version" {
				http.Error(w, "past the version check", http.StatusForbidden)
				return
			}
			fmt.Fprintf(w, `{"gitVersion": %q}`, release)
		}))
		defer server.Close()
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		options := installer.NewOptions(flags)
		if err := flags.Parse([]string{"--image", "podplumb:1"}); err != nil {
			t.Fatal(err)
		}
		want := "past the version check"
		if refused {
			want = "Kubernetes " + release + " is too old: podplumb needs 1.29 or later"
		}
		if _, err := options.Install(t.Context(), &rest.Config{Host: server.URL}, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
