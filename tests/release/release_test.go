//go:build release

package release

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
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
	run(t, dist, name+"/netsetup", "--help")
}

// The working tree is served as a release from a directory, and its libraries from the module cache.
func TestGoInstallWorksFromOutsideTheCheckoutAndKnowsItsVersion(t *testing.T) {
	t.Parallel()
	const version = "v1.2.3"
	dir := t.TempDir()
	versions := filepath.Join(dir, "proxy", module, "@v")
	if err := os.MkdirAll(versions, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{
		"list":            []byte(version),
		version + ".info": []byte(`{"Version": "` + version + `"}`),
		version + ".mod":  must(os.ReadFile(root + "/go.mod")),
		version + ".zip":  moduleZip(t, module+"@"+version),
	} {
		if err := os.WriteFile(filepath.Join(versions, name), content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	settings := strings.Fields(run(t, root, "go", "env", "GOMODCACHE", "GOPROXY"))
	run(t, dir, "GOPROXY=file://"+dir+"/proxy,file://"+settings[0]+"/cache/download,"+settings[1], "GOSUMDB=off",
		"GOMODCACHE="+dir+"/modules", "GOBIN="+dir, "CGO_ENABLED=0",
		"go", "install", "-trimpath", "-modcacherw", "-ldflags=-s", module+"/cmd/podplumb@"+version)
	if said := run(t, dir, "./podplumb", "version"); !strings.HasPrefix(said, "podplumb "+version+" ") {
		t.Errorf("podplumb version says %q", said)
	}
}

// moduleZip leaves out what a module proxy would: nested modules, and files that are not checked in.
func moduleZip(t *testing.T, prefix string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := os.Stat(filepath.Join(root, path, "go.mod")); err == nil || slices.Contains([]string{".git", "bin", "dist"}, path) {
				return fs.SkipDir
			}
		} else if entry.Type().IsRegular() {
			_, err = must(archive.Create(prefix + "/" + path)).Write(must(os.ReadFile(filepath.Join(root, path))))
		}
		return err
	})
	if err != nil || archive.Close() != nil {
		t.Fatalf("packing the module: %v", err)
	}
	return data.Bytes()
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	if diff := cmp.Diff(string(must(os.ReadFile(root+"/docs/commands.md"))), run(t, root, "scripts/command-reference")); diff != "" {
		t.Errorf("docs/commands.md is not what --help says: run make generate\n%s", diff)
	}
}
