//go:build cluster

package e2e

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

func TestTheWebhookHealsItsCertificates(t *testing.T) {
	t.Parallel()
	in := plannedInstall(t)
	ns := in.Namespace(t)
	secrets := cluster.Client.CoreV1().Secrets(in.SystemNamespace)
	differs := func(old *x509.Certificate) func(*x509.Certificate) bool {
		return func(c *x509.Certificate) bool { return !c.Equal(old) }
	}
	rolledFrom := func(suffix string, old *x509.Certificate) (ca *x509.Certificate) {
		testcluster.Eventually(t, "the rollover of "+suffix, func() error {
			trusted := in.stored(suffix, "ca.crt")
			if ca = trusted[0]; len(trusted) > 1 || ca.Equal(old) {
				return errors.New("the old CA is still trusted")
			}
			return nil
		})
		return ca
	}

	in.install("--cert-lifetime", "1m", "--ca-lifetime", "1m").OK()
	in.Scale(t, 0)
	ca, agentCA := in.stored("-ca", "ca.crt"), in.stored("-agent-ca", "ca.crt")
	testcluster.Eventually(t, "everything to expire", func() error {
		for _, cert := range append(ca, agentCA...) {
			if time.Now().Before(cert.NotAfter.Add(time.Second)) {
				return errors.New("a CA is still valid")
			}
		}
		return nil
	})
	in.says(in.finding("certificate"), "problem: ", "expired")

	t.Log("a replica that starts after everything has expired")
	in.Scale(t, 1)
	in.injects(ns)
	healed := rolledFrom("-ca", ca[0])
	rolledFrom("-agent-ca", agentCA[0])

	t.Log("a CA that grows old, whose successor gets the default lifetime")
	stop := in.keepCreating(ns, 200*time.Millisecond)
	defer stop()
	in.install().OK()
	young := rolledFrom("-ca", healed)
	for time.Until(young.NotAfter) < time.Hour { // it was made before the new lifetime was
		young = rolledFrom("-ca", young)
	}
	in.trustsOnly(young)

	t.Log("Secrets that are deleted")
	for _, suffix := range []string{"-ca", "-agent-ca", "-tls"} {
		leaf := in.leaf()
		in.must(secrets.Delete(t.Context(), in.Name+suffix, metav1.DeleteOptions{}))
		testcluster.Eventually(t, "secret "+suffix+" to come back", func() error { _, err := in.secret(suffix); return err })
		if suffix == "-tls" {
			in.serves("a new certificate", differs(leaf))
		}
	}
	if !in.stored("-ca", "ca.crt")[0].Equal(young) {
		t.Error("the deleted CA was replaced, and not restored")
	}

	t.Log("a pair that is bad")
	leaf := in.leaf()
	_, err := secrets.Patch(t.Context(), in.Name+"-tls", types.MergePatchType, []byte(`{"stringData":{"tls.key":"junk"}}`), metav1.PatchOptions{})
	in.must(err)
	in.serves("a new certificate", differs(leaf))
	stop()

	t.Log("a caBundle that is wrong")
	in.editMutating(func(w *admissionv1.MutatingWebhook) { w.ClientConfig.CABundle = newOutsideCA(t).PEM })
	in.trustsOnly(young)
	in.injects(ns)

	t.Log("the same with no replica to repair it")
	metrics := in.kubectl("get", "--raw", "/api/v1/namespaces/"+in.SystemNamespace+"/services/"+in.Name+"-service:metrics/proxy/metrics").OK()
	if n := strings.Count(metrics, "\npodplumb_certificate_expiry_timestamp_seconds{"); n != 3 {
		t.Errorf("the metrics have %d expiry times, want 3", n)
	}
	in.Scale(t, 0)
	in.editMutating(func(w *admissionv1.MutatingWebhook) { w.ClientConfig.CABundle = newOutsideCA(t).PEM })
	in.says(in.finding("bundle"), "problem: the caBundle of "+in.Name+"-mutating-config", "podplumb install")
}
