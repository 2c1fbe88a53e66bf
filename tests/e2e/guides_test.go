//go:build cluster

package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// A fenced block, and the file name that ends the line before it, if any, as in "Save this as `app.yaml`:".
var pageBlock = regexp.MustCompile("(?s)(?:`([\\w.-]+)`:\n\n)?```(\\w*)\n(.*?)```\n")

// reader does what the manual's pages say. A web server of its own stands in for the sites that they name.
type reader struct {
	cluster  *testcluster.Cluster
	standIns *strings.Replacer
}

func newReader(t *testing.T, c *testcluster.Cluster) reader {
	host := c.Host(t, 443)
	err := host.Do(func() error {
		listener, err := net.Listen("tcp", ":80")
		if err == nil {
			t.Cleanup(func() { listener.Close() })
			go func() { _ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})) }()
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	standIns := []string{"busybox", testcluster.AppImage, "$IMAGE", c.Image(t)}
	for _, site := range []string{"example.com", "example.org", "github.com"} {
		c.Zone(t).Set(site+".test", host.IPv4.String())
		standIns = append(standIns, site, site+".test")
	}
	return reader{c, strings.NewReplacer(standIns...)}
}

// follow saves a page's files, and runs its commands. Those that build the project are left to other tests.
func (r reader) follow(t *testing.T, page string) {
	dir := t.TempDir()
	for _, block := range pageBlock.FindAllStringSubmatch(r.standIns.Replace(manualPage(t, page)), -1) {
		switch name, language, body := block[1], block[2], block[3]; {
		case name != "":
			if err := os.WriteFile(filepath.Join(dir, name), []byte(body), 0o600); err != nil {
				t.Fatal(err)
			}
		case language == "sh" && !strings.HasPrefix(body, "make "):
			r.run(t, dir, body).OK()
		case language == "console":
			for _, session := range strings.Split("\n"+body, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(session, "\n")
				testcluster.Eventually(t, "what "+page+" shows", func() error { return shows(r.run(t, dir, command), shown) })
			}
		}
	}
}

func (r reader) run(t *testing.T, dir, commands string) testcluster.Result {
	return testcluster.Run(t, r.cluster.Command(t, "bash", "-euo", "pipefail", "-c", `cd "$0"; `+commands, dir))
}

// shows requires these lines in the output, in order. Space is not compared, and … stands for any text.
func shows(result testcluster.Result, lines string) error {
	rest := result.Stdout + result.Stderr
	for line := range strings.Lines(lines) {
		pattern := strings.NewReplacer(" ", " +", "…", ".*").Replace(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")))
		found := regexp.MustCompile(`(?m)^ *` + pattern + ` *$`).FindStringIndex(rest)
		if found == nil {
			return errors.Errorf("%q is not in %s", line, result)
		}
		rest = rest[found[1]:]
	}
	return nil
}

func followTheREADME(t *testing.T, r reader) {
	r.cluster.Kubectl(t, "label", "namespace", "default", enforceRestricted).OK()
	r.follow(t, "../README.md")
	pod := r.cluster.Existing(t, "default").Ready("app")
	pod.Shell("probe connect github.com.test 443 | grep connected")
	pod.Exec("app", "wget", "http://github.com.test").Fails("Connection refused")
	pod.Exec("app", "wget", "http://example.com.test").Fails("bad address")
	r.cluster.Kubectl(t, "delete", "pod/app", "--now").OK()
	r.cluster.Kubectl(t, "label", "namespace", "default", "pod-security.kubernetes.io/enforce-").OK()
}
