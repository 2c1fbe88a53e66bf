//go:build cluster

package e2e

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestNoPodFailsThroughRenewalsARolloverAnUpgradeAndALostReplica(t *testing.T) {
	t.Parallel()
	in := plannedInstall(t)
	flags := []string{"--replicas", "2", "--cert-lifetime", "1m"}
	in.RunJob(t, flags...)
	ns := in.Namespace(t)
	defer in.keepCreating(ns, 50*time.Millisecond)()

	loseAReplica := func() {
		for _, pod := range in.Replicas(t) {
			if pod.DeletionTimestamp == nil {
				in.must(cluster.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
				return
			}
		}
	}
	renewed := func(before *x509.Certificate) (after *x509.Certificate) {
		testcluster.Eventually(t, "a renewal", func() error {
			if after = in.leaf(); after.Equal(before) {
				return errors.New("the certificate is the same")
			}
			return nil
		})
		if age := after.NotBefore.Sub(before.NotBefore); age < 39*time.Second {
			t.Errorf("a certificate of one minute was renewed after %s", age)
		}
		return after
	}

	first := in.leaf()
	next := cluster.ImageAs(t, "localhost/podplumb:"+in.Name)
	in.RunJob(t, append(flags, "--image", next)...)
	for _, pod := range in.Replicas(t) {
		if pod.DeletionTimestamp == nil && pod.Spec.Containers[0].Image != next {
			t.Errorf("%s was not upgraded", pod.Name)
		}
	}
	third := renewed(renewed(first))
	in.serves("the renewed certificate", func(c *x509.Certificate) bool { return !c.NotBefore.Before(third.NotBefore) })

	// The rollover is interrupted after its first step, and loses a replica on its way.
	oldCA, oldAgentCA := in.stored("-ca", "ca.crt")[0], in.stored("-agent-ca", "ca.crt")[0]
	if !in.killAt(in.Args("rotate-ca"), func(line string) bool { return strings.Contains(line, "trusting the new CA") }) {
		t.Fatal("rotate-ca began no rollover")
	}
	loseAReplica()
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
