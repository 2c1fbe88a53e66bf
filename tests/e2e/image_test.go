//go:build cluster

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestTheImageHasEveryProgramOnItsPathAndNoShell(t *testing.T) {
	t.Parallel()
	manifest := testcluster.AppPod("image")
	// Our image has nothing that would keep a container running, so the app's image lends its probe.
	shared := []corev1.VolumeMount{{Name: "lent", MountPath: "/lent"}}
	manifest.Spec.Volumes = []corev1.Volume{{Name: "lent"}}
	manifest.Spec.InitContainers = []corev1.Container{
		{Name: "lend", Image: testcluster.AppImage, Command: []string{"cp", "/usr/local/bin/probe", "/lent"}, VolumeMounts: shared},
	}
	manifest.Spec.Containers[0] = corev1.Container{
		Name: "app", Image: cluster.Image(t), Command: []string{"/lent/probe", "serve"}, VolumeMounts: shared,
		// The kubelet refuses this for an image whose user is root, or a name.
		SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true)},
	}
	pod := cluster.PlainNamespace(t).Start(manifest)

	pod.Exec("app", "podplumb", "version").OK()
	pod.Exec("app", "netsetup", "--help").OK()
	for _, program := range []string{"iptables", "ip6tables"} {
		for variant, name := range map[string]string{"-nft": "nf_tables", "-legacy": "legacy"} {
			for _, suffix := range []string{"", "-save", "-restore"} {
				if said := pod.Exec("app", program+variant+suffix, "--version").OK(); !strings.Contains(said, name) {
					t.Errorf("%s says %q", program+variant+suffix, said)
				}
			}
		}
	}
	for _, shell := range []string{"sh", "/bin/sh", "/usr/bin/sh", "/bin/bash", "/bin/busybox"} {
		if result := pod.Exec("app", shell, "-c", "true"); result.Code == 0 {
			t.Errorf("the image has %s", shell)
		}
	}
}

func imageCompressedBytes(t *testing.T) int {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	cluster.OnNode(t, "ctr", "-n", "k8s.io", "images", "export", path, cluster.Image(t)).OK()
	return len(testcluster.Run(t, exec.Command("gzip", "--stdout", path)).OK())
}

func TestTheImageIsAtMost30MBCompressed(t *testing.T) {
	t.Parallel()
	compressed := imageCompressedBytes(t)
	t.Logf("the image is %.1f MB compressed", float64(compressed)/1e6)
	if compressed > 30e6 {
		t.Errorf("it is %d bytes", compressed)
	}
}
