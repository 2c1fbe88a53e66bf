//go:build cluster

package e2e

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// outsideCA stands for a company's CA, or cert-manager's.
type outsideCA struct {
	Cert *x509.Certificate
	PEM  []byte
	key  *ecdsa.PrivateKey
	t    *testing.T
}

func newOutsideCA(t *testing.T) *outsideCA {
	ca := &outsideCA{t: t, Cert: &x509.Certificate{Subject: pkix.Name{CommonName: "outside " + rand.Text()}, IsCA: true, BasicConstraintsValid: true}}
	ca.key, _ = ca.newKey()
	ca.PEM = ca.sign(ca.Cert, ca.key.Public())
	ca.Cert = installed{t: t}.parse(ca.PEM)[0]
	return ca
}

func (ca *outsideCA) newKey() (*ecdsa.PrivateKey, []byte) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	installed{t: ca.t}.must(err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	installed{t: ca.t}.must(err)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func (ca *outsideCA) sign(template *x509.Certificate, public crypto.PublicKey) []byte {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Cert, public, ca.key)
	if err != nil {
		ca.t.Error(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (ca *outsideCA) issued(c *x509.Certificate) bool { return c.CheckSignatureFrom(ca.Cert) == nil }

// keep writes a Secret as cert-manager does.
func (ca *outsideCA) keep(in installed, name, host string) {
	key, keyPEM := ca.newKey()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeTLS, Data: map[string][]byte{
		"tls.crt": ca.sign(&x509.Certificate{DNSNames: []string{host}}, key.Public()), "tls.key": keyPEM, "ca.crt": ca.PEM,
	}}
	secrets := cluster.Client.CoreV1().Secrets(in.SystemNamespace)
	if _, err := secrets.Create(in.t.Context(), secret, metav1.CreateOptions{}); err != nil {
		_, err = secrets.Update(in.t.Context(), secret, metav1.UpdateOptions{})
		in.must(err)
	}
}

// answer plays the install's outside signers, each of which behaves as its name says, until the test ends.
// A write that loses a race is made again on the next event.
func (ca *outsideCA) answer(in installed) {
	api := cluster.Client.CertificatesV1().CertificateSigningRequests()
	events, err := api.Watch(context.Background(), metav1.ListOptions{LabelSelector: "app=" + in.Name, ResourceVersion: "0"})
	in.must(err)
	var loop sync.WaitGroup
	in.t.Cleanup(func() { events.Stop(); loop.Wait() })
	loop.Go(func() {
		for event := range events.ResultChan() {
			csr, ok := event.Object.(*certificatesv1.CertificateSigningRequest)
			if !ok {
				return
			}
			mark := func(as certificatesv1.RequestConditionType) {
				csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{Type: as, Status: corev1.ConditionTrue, Reason: "Policy", Message: "the test says so"})
				_, _ = api.UpdateApproval(context.Background(), csr.Name, csr, metav1.UpdateOptions{})
			}
			switch signer, marks := csr.Spec.SignerName, len(csr.Status.Conditions); {
			case signer == "podplumb.test/denies" && marks == 0:
				mark(certificatesv1.CertificateDenied)
			case signer == "podplumb.test/fails" && marks == 1:
				mark(certificatesv1.CertificateFailed)
			case signer == "podplumb.test/signs" && marks == 0:
				mark(certificatesv1.CertificateApproved)
			case signer == "podplumb.test/signs" && csr.Status.Certificate == nil:
				block, _ := pem.Decode(csr.Spec.Request)
				if request, err := x509.ParseCertificateRequest(block.Bytes); err == nil {
					csr.Status.Certificate = ca.sign(&x509.Certificate{Subject: request.Subject, DNSNames: request.DNSNames}, request.PublicKey)
					_, _ = api.UpdateStatus(context.Background(), csr, metav1.UpdateOptions{})
				}
			}
		}
	})
}

func TestAnInstallChangesItsSignerWithoutFailingAPod(t *testing.T) {
	t.Parallel()
	in := plannedInstall(t)
	ns := in.Namespace(t)
	company := newOutsideCA(t)
	company.answer(in)
	in.install("--signer", "podplumb.test/fails").Fails("signer podplumb.test/fails", "Failed", "leave out --signer")
	in.install().OK()
	defer in.keepCreating(ns, 200*time.Millisecond)()

	// Deleting the Secret shows that the server's rights in this mode are enough to renew.
	renews := func(in installed) {
		leaf := in.leaf()
		in.must(cluster.Client.CoreV1().Secrets(in.SystemNamespace).Delete(in.t.Context(), in.Name+"-tls", metav1.DeleteOptions{}))
		in.serves("a renewed certificate", func(c *x509.Certificate) bool { return !c.Equal(leaf) })
	}
	mayNot := func(in installed, rights ...string) {
		for _, right := range rights {
			if in.may(in.account("webhook"), in.SystemNamespace, right) || in.may(in.account("installer"), in.SystemNamespace, right) {
				in.t.Errorf("this mode has the right to %s", right)
			}
		}
	}

	t.Run("a signer that does not deliver is named, and the install stays as it was", func(t *testing.T) {
		in := in.in(t)
		const undone = "the previous options are back in force"
		leaf := in.leaf()
		in.install("--signer", "podplumb.test/denies", "--approve=false").Fails("signer podplumb.test/denies", "Denied", "the test says so", "leave out --signer", undone)
		in.install("--signer", "podplumb.test/signs", "--approve=false").Fails("signer podplumb.test/signs", "unknown authority", "--ca-bundle", undone)
		in.install("--signer", "podplumb.test/silent").Fails("signer podplumb.test/silent has issued nothing", "leave out --signer", undone)
		in.install("--tls-secret", "absent").Fails("--tls-secret absent", "no such Secret")
		if status := in.run("status", "-o", "json").OK(); !in.leaf().Equal(leaf) {
			t.Errorf("the certificate has changed: %s", status)
		} else {
			in.says(status, `"signer": "podplumb.io/serving"`)
		}
	})

	t.Run("kubelet-serving, with an RSA key and the cluster's CA", func(t *testing.T) {
		in := in.in(t)
		in.RunJob(t, "--replicas", "1", "--signer", "kubernetes.io/kubelet-serving", "--key-algorithm", "rsa")
		text, err := os.ReadFile(filepath.Join(cluster.Dir(), "pki/ca.crt"))
		in.must(err)
		in.trustsOnly(in.parse(text)[0])
		renews(in)
		if key, ok := in.leaf().PublicKey.(*rsa.PublicKey); !ok || key.N.BitLen() != 3072 {
			t.Errorf("the key is a %T", in.leaf().PublicKey)
		}
		mayNot(in, "patch /secrets "+in.Name+"-ca", "update certificates.k8s.io/certificatesigningrequests/status any")
	})

	t.Run("an outside signer, with its bundle and its own approval", func(t *testing.T) {
		in := in.in(t)
		bundle := filepath.Join(t.TempDir(), "ca.pem")
		in.must(os.WriteFile(bundle, company.PEM, 0o600))
		in.RunJob(t, "--replicas", "1", "--signer", "podplumb.test/signs", "--approve=false", "--ca-bundle", bundle)
		in.trustsOnly(company.Cert)
		renews(in)
		in.says(in.run("rotate-ca").Stderr, "only the agents' CA")
		mayNot(in, "update certificates.k8s.io/certificatesigningrequests/approval any")
	})

	t.Run("a Secret that the user keeps, and gives another CA", func(t *testing.T) {
		in := in.in(t)
		company.keep(in, "kept", in.host())
		in.RunJob(t, "--replicas", "1", "--tls-secret", "kept")
		mayNot(in, "create certificates.k8s.io/certificatesigningrequests", "patch /secrets kept")

		company.keep(in, "kept", "another.example.com")
		testcluster.Eventually(t, "the replica to refuse the new pair", func() error {
			log, err := cluster.Client.CoreV1().Pods(in.SystemNamespace).GetLogs(in.replica().Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
			if err == nil && !bytes.Contains(log, []byte("valid for another.example.com")) {
				return errors.New("its log does not say so")
			}
			return err
		})
		in.serves("the last good pair", company.issued)
		in.says(in.finding("certificate"), "problem: ", "into secret/kept")

		successor := newOutsideCA(t)
		successor.keep(in, "kept", in.host())
		in.serves("a certificate from the new CA", successor.issued)
		in.trustsOnly(successor.Cert)
	})
	t.Cleanup(func() {
		_ = cluster.Client.CoreV1().Secrets(in.SystemNamespace).Delete(context.Background(), "kept", metav1.DeleteOptions{})
	})
}
