//go:build release

package release

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// machineWith returns settings under which these shell scripts stand in for the programs of the same names.
func machineWith(t *testing.T, programs map[string]string) []string {
	t.Helper()
	dir := t.TempDir()
	for name, script := range programs {
		if err := os.Chmod(writeFile(t, dir, name, "#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "PODPLUMB_CACHE=" + dir, "CI=", "BUILDER=", "MAKEFLAGS="}
}

func TestADockerClientWithNoEngineIsNotChosen(t *testing.T) {
	builder := `[ "$1" != info ] || exit $ENGINE; [ "$1" != buildx ] || exit 0; echo "chose ${0##*/}" >&2; exit 1`
	machine := machineWith(t, map[string]string{"docker": builder, "podman": "exit 1", "buildah": builder})
	for engine, want := range map[string]string{"ENGINE=0": "chose docker", "ENGINE=1": "chose buildah"} {
		if _, stderr, _ := try(root, append(machine, engine, "scripts/image")...); !strings.Contains(stderr, want) {
			t.Errorf("with %s: %s", engine, stderr)
		}
	}
}

func TestAFailedPullIsAnErrorThatSaysSo(t *testing.T) {
	machine := machineWith(t, map[string]string{"docker": `[ "$1" = info ] || [ "$1" = buildx ] || { echo "no route to the registry" >&2; exit 1; }`})
	_, stderr, err := try(root, append(machine, "GO_IMAGE=registry.example.com/golang:1", "scripts/image")...)
	if err == nil || !strings.Contains(stderr, "no route to the registry\nimage: docker could not pull registry.example.com/golang:1") {
		t.Errorf("got %v, %s", err, stderr)
	}
}

func TestADockerWithoutBuildxIsToldWhatToInstall(t *testing.T) {
	machine := machineWith(t, map[string]string{"docker": `[ "$1" != buildx ]`})
	if _, stderr, err := try(root, append(machine, "scripts/image")...); err == nil || !strings.Contains(stderr, "install the package docker-buildx") {
		t.Errorf("got %v, %s", err, stderr)
	}
}

// macOS has bash 3.2, no flock or sha256sum, and no long options in its basic programs.
func TestTheImageNeedsNothingOfGNUs(t *testing.T) {
	programs := map[string]string{
		"docker": `[ "$1" != save ] || echo image >"$3"`, "uname": `[ "$1" = -m ] && echo arm64 || echo Darwin`,
		"flock": "exit 127", "sha256sum": "exit 127", "tar": "exit 127", "apt-get": "exit 127",
	}
	for _, name := range []string{"rm", "mv", "mkdir", "mktemp", "sed", "dirname"} {
		programs[name] = `case " $*" in *" --"*) echo "illegal option" >&2; exit 64;; esac; exec ` + must(exec.LookPath(name)) + ` "$@"`
	}
	dist := t.TempDir()
	stdout, stderr, err := try(root, append(machineWith(t, programs), "BASH_COMPAT=32", "DIST="+dist, "scripts/image")...)
	if err != nil || stderr != "" || !strings.Contains(stdout, "Built") || string(must(os.ReadFile(dist+"/podplumb.tar"))) != "image\n" {
		t.Errorf("got %v, %s%s", err, stdout, stderr)
	}
}

func TestWhatCannotBeInstalledIsNamedInOneMessage(t *testing.T) {
	machine := machineWith(t, map[string]string{"apt-get": "exit 1", "micromamba": "exit 1", "kubelet": "echo Kubernetes v1.20.0"})
	_, stderr, err := try(root, append(machine, "K8S_VERSION=1.29.4", "tests/cluster", "deps")...)
	if err == nil || strings.Count(stderr, "Install these") != 1 || !strings.Contains(stderr, "kubernetes-server=1.29.4") {
		t.Errorf("got %v, %s", err, stderr)
	}
}

func TestWithoutRootMakeTestSaysWhatItLeftOutAndCIFails(t *testing.T) {
	machine := machineWith(t, map[string]string{"id": "echo 1000", "go": "true", "etcd": "true", "gcc": "true"})
	stdout := run(t, root, append(machine, "scripts/test", "unit", "kernel", "cluster")...)
	for _, want := range []string{"unit     passed", "LEFT OUT kernel: needs root", "LEFT OUT cluster: needs root"} {
		if !strings.Contains(stdout, want) {
			t.Errorf("want %q in:\n%s", want, stdout)
		}
	}
	if _, stderr, err := try(root, append(machine, "CI=true", "scripts/test", "unit", "kernel")...); err == nil || !strings.Contains(stderr, "kernel: needs root") {
		t.Errorf("in CI: %v, %s", err, stderr)
	}
}

func TestAPartThatFailsFailsMakeTestAndIsRepeatedAtTheEnd(t *testing.T) {
	for _, failure := range []string{"--- FAIL: TestThis", "a compiler error"} {
		machine := machineWith(t, map[string]string{"go": "echo '" + failure + "'; exit 1", "etcd": "true", "gcc": "true"})
		stdout, _, err := try(root, append(machine, "scripts/test", "unit")...)
		if err == nil || !strings.Contains(stdout, "unit begins\n"+failure+"\n== Summary\nunit     FAILED") {
			t.Errorf("got %v, %s", err, stdout)
		}
	}
}
