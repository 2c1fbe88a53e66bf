//go:build release

package release

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	module = "github.com/podplumb/podplumb"
	root   = "../.."
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run returns a command's stdout. Leading KEY=VALUE words set its environment.
func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	stdout, stderr, err := try(dir, words...)
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", words, err, stdout, stderr)
	}
	return stdout
}

func try(dir string, words ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	cmd := exec.Command("env", words...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &errs
	err = cmd.Run()
	return out.String(), errs.String(), err
}

func TestAnArchiveMatchesItsChecksumAndKnowsItsVersion(t *testing.T) {
	t.Parallel()
	dist, name := t.TempDir(), "podplumb_v1.2.3_linux_"+runtime.GOARCH
	run(t, root, "make", "dist", "VERSION=v1.2.3", "PLATFORMS=linux/"+runtime.GOARCH, "DIST="+dist)
	if checked := run(t, dist, "sha256sum", "--check", "SHA256SUMS"); checked != name+".tar.gz: OK\n" {
		t.Errorf("sha256sum says %q", checked)
	}
	run(t, dist, "tar", "-xf", name+".tar.gz")
	if said := run(t, dist, name+"/podplumb", "version"); !strings.HasPrefix(said, "podplumb v1.2.3 ") {
		t.Errorf("podplumb version says %q", said)
	}
	expectInjects(t, dist, name+"/podplumb")
	status := run(t, dist, "unshare", "--map-root-user", "--net", "sh", "-ec", `$0 apply -f lock.yaml --state-dir "$PWD"; $0 status --state-dir "$PWD"`, name+"/netsetup")
	if !strings.Contains(status, "in sync") || !strings.Contains(status, "blocked") {
		t.Errorf("netsetup status says %s", status)
	}
}

// expectInjects has a program outside the checkout inject a pod, whose file it leaves in dir as lock.yaml.
func expectInjects(t *testing.T, dir, program string) {
	t.Helper()
	writeFile(t, dir, "lock.yaml", string(must(os.ReadFile(root+"/deployments/examples/block-destination.yaml"))))
	if pod := run(t, dir, program, "inject", "-f", "lock.yaml", "--image", image); !strings.Contains(pod, "name: podplumb-setup") {
		t.Errorf("podplumb inject prints %s", pod)
	}
	if manifests := run(t, dir, program, "manifests", "--image", image); !strings.Contains(manifests, "kind: CustomResourceDefinition") {
		t.Errorf("podplumb manifests prints %.500s", manifests)
	}
}

// The working tree becomes a tagged repository that stands in for the public one. Its libraries come from the module cache.
func TestGoInstallWorksFromAGitRepositoryAndKnowsItsVersion(t *testing.T) {
	t.Parallel()
	const version = "v1.2.3"
	dir := t.TempDir()
	repository := dir + "/podplumb.git"
	run(t, dir, "git", "init", "--quiet", "--bare", repository)
	for _, command := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", version}, {"tag", version}} {
		run(t, root, append([]string{"git", "--git-dir", repository, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com"}, command...)...)
	}
	config := writeFile(t, dir, "gitconfig", "[url \"file://"+repository+"\"]\ninsteadOf = https://"+module+"\n")
	settings := strings.Fields(run(t, root, "go", "env", "GOMODCACHE", "GOPROXY"))
	run(t, dir, "GIT_CONFIG_GLOBAL="+config, "GOPRIVATE="+module, "GOPROXY=file://"+settings[0]+"/cache/download,"+settings[1], "GOSUMDB=off",
		"GOMODCACHE="+dir+"/modules", "GOBIN="+dir, "CGO_ENABLED=0",
		"go", "install", "-trimpath", "-modcacherw", "-ldflags=-s", module+"/cmd/podplumb@"+version)
	if said := run(t, dir, "./podplumb", "version"); !strings.HasPrefix(said, "podplumb "+version+" ") {
		t.Errorf("podplumb version says %q", said)
	}
	expectInjects(t, dir, "./podplumb")
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	if diff := cmp.Diff(string(must(os.ReadFile(root+"/docs/commands.md"))), run(t, root, "scripts/command-reference")); diff != "" {
		t.Errorf("docs/commands.md is not what --help says: run make generate\n%s", diff)
	}
}
