//go:build cluster

package e2e

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// startOwnServer runs a user's own pod, whose server takes its certificate from the installer in an init container.
func (in installed) startOwnServer(image string, flags []string) corev1.Pod {
	account := in.Name + "-installer"
	for _, kind := range []string{"role", "clusterrole"} {
		in.kubectl("patch", kind+"binding", in.Name+"-webhook", "--type=json",
			"-p", `[{"op": "add", "path": "/subjects/-", "value": {"kind": "ServiceAccount", "name": "`+account+`", "namespace": "`+in.SystemNamespace+`"}}]`).OK()
	}
	container := func(args ...string) []corev1.Container {
		return []corev1.Container{{
			Name: args[0], Image: image, Command: []string{"podplumb"}, Args: append(args, "--cert-dir", "/certs"),
			VolumeMounts: []corev1.VolumeMount{{Name: "certs", MountPath: "/certs"}},
		}}
	}
	pods := cluster.Client.CoreV1().Pods(in.SystemNamespace)
	pod, err := pods.Create(in.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "own-server"}, Spec: corev1.PodSpec{
		ServiceAccountName: account,
		InitContainers:     container(append(in.installArgs(flags...), "--skip-prerequisites")...),
		Containers:         container(in.Args("webhook", "--image", image)...),
		Volumes:            []corev1.Volume{{Name: "certs"}},
	}}, metav1.CreateOptions{})
	in.must(err)
	testcluster.Eventually(in.t, "the user's own server", func() error {
		if pod, err = pods.Get(in.t.Context(), "own-server", metav1.GetOptions{}); err == nil && pod.Status.Phase != corev1.PodRunning {
			return errors.Errorf("it is %s", pod.Status.Phase)
		}
		return err
	})
	return *pod
}

func TestNoPodFailsThroughRenewalsARolloverAnUpgradeAndALostReplica(t *testing.T) {
	t.Parallel()
	in := plannedInstall(t)
	flags := []string{"--replicas", "2", "--cert-lifetime", "1m"}
	in.RunJob(t, flags...)
	ns := in.Namespace(t)
	defer in.keepCreating(ns, 50*time.Millisecond)()
	// These also pass the step that checks the final pod, which may be on another replica, or release, than the first.
	required := in.Namespace(t, "podplumb.io/require="+newClusterProfile(t, "{filter: {ingress: {default: drop}}}"))
	in.injects(required)
	defer in.keepCreating(required, 100*time.Millisecond)()

	renewed := func(before *x509.Certificate) (after *x509.Certificate) {
		testcluster.Eventually(t, "a renewal", func() error {
			if after = in.leaf(); after.Equal(before) {
				return errors.New("the certificate is the same")
			}
			return nil
		})
		age := after.NotBefore.Sub(before.NotBefore)
		if t.Logf("a certificate of one minute was renewed after %s", age); age < 39*time.Second {
			t.Error("that is before two thirds of its life")
		}
		return after
	}

	first := in.leaf()
	next := cluster.ImageAs(t, "localhost/podplumb:"+in.Name)
	in.RunJob(t, append(flags, "--image", next)...)
	for _, pod := range in.staying() {
		if pod.Spec.Containers[0].Image != next {
			t.Errorf("%s was not upgraded", pod.Name)
		}
	}
	own := in.startOwnServer(next, append(flags, "--image", next))
	third := renewed(renewed(first))
	in.serves("the renewed certificate", func(c *x509.Certificate) bool { return !c.NotBefore.Before(third.NotBefore) }, own)
	in.kubectl("delete", "pod", own.Name, "--wait=false").OK()

	// The rollover is interrupted after its first step, and loses a replica on its way.
	oldCA, oldAgentCA := in.stored("-ca", "ca.crt")[0], in.stored("-agent-ca", "ca.crt")[0]
	if !in.killAt(in.Args("rotate-ca"), func(line string) bool { return strings.Contains(line, "trusting the new CA") }) {
		t.Fatal("rotate-ca began no rollover")
	}
	in.must(cluster.Client.CoreV1().Pods(in.SystemNamespace).Delete(t.Context(), in.replica().Name, metav1.DeleteOptions{}))
	in.run("rotate-ca").OK()
	newCA, newAgentCA := in.stored("-ca", "ca.crt"), in.stored("-agent-ca", "ca.crt")
	if len(newCA) != 1 || newCA[0].Equal(oldCA) || len(newAgentCA) != 1 || newAgentCA[0].Equal(oldAgentCA) {
		t.Fatalf("after the rollover %d and %d CAs are trusted, or an old one", len(newCA), len(newAgentCA))
	}
	in.trustsOnly(newCA[0])
	in.Scale(t, 2)
	in.serves("a certificate from the new CA", func(c *x509.Certificate) bool { return c.CheckSignatureFrom(newCA[0]) == nil })

	for _, pod := range in.Replicas(t) {
		if restarts := pod.Status.ContainerStatuses[0].RestartCount; restarts > 0 {
			t.Errorf("%s restarted %d times", pod.Name, restarts)
		}
	}
	testcluster.Eventually(t, "the old requests to be cleared away", func() error {
		if n := len(in.requests()); n > 1 {
			return errors.Errorf("there are %d", n)
		}
		return nil
	})
}
