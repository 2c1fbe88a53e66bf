//go:build cluster

package e2e

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// installed is an install as the installer's tests look at it: from outside, as its admin would.
type installed struct {
	*testcluster.Install
	t *testing.T
}

func plannedInstall(t *testing.T) installed { return installed{cluster.PlanInstall(t), t} }

func (in installed) in(t *testing.T) installed { return installed{in.Install, t} }

func (in installed) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatal(err)
	}
}

func (in installed) installArgs(flags ...string) []string {
	return append([]string{"install", "--replicas", "1"}, in.Flags(in.t, flags...)...)
}

func (in installed) install(flags ...string) testcluster.Result {
	in.t.Helper()
	return cluster.Podplumb(in.t, in.installArgs(flags...)...)
}

func (in installed) run(args ...string) testcluster.Result {
	in.t.Helper()
	return cluster.Podplumb(in.t, in.Args(args...)...)
}

// signalAt runs podplumb to its end, and signals it at the first line of progress that stop picks.
// It returns all of stderr, and whether there was such a line. Without one, the run must succeed.
func (in installed) signalAt(signal os.Signal, args []string, stop func(line string) bool) (said string, signalled bool) {
	in.t.Helper()
	cmd := cluster.Command(in.t, "podplumb", args...)
	progress, err := cmd.StderrPipe()
	in.must(err)
	in.must(cmd.Start())
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if said += lines.Text() + "\n"; !signalled && stop(lines.Text()) {
			signalled = true
			in.must(cmd.Process.Signal(signal))
		}
	}
	if err := cmd.Wait(); !signalled {
		in.must(errors.Wrap(err, said))
	}
	return said, signalled
}

// killAt is signalAt with a signal that leaves no time to clean up.
func (in installed) killAt(args []string, stop func(line string) bool) bool {
	in.t.Helper()
	_, killed := in.signalAt(os.Kill, args, stop)
	return killed
}

func (in installed) kubectl(args ...string) testcluster.Result {
	in.t.Helper()
	return cluster.Kubectl(in.t, append([]string{"--namespace", in.SystemNamespace}, args...)...)
}

func (in installed) host() string { return in.Name + "-service." + in.SystemNamespace + ".svc" }

func (in installed) secret(suffix string) (*corev1.Secret, error) {
	return cluster.Client.CoreV1().Secrets(in.SystemNamespace).Get(in.t.Context(), in.Name+suffix, metav1.GetOptions{})
}

// stored returns the certificates under one key of one of the install's Secrets.
func (in installed) stored(suffix, key string) []*x509.Certificate {
	in.t.Helper()
	secret, err := in.secret(suffix)
	in.must(err)
	return in.parse(secret.Data[key])
}

func (in installed) leaf() *x509.Certificate { return in.stored("-tls", "tls.crt")[0] }

func (in installed) parse(text []byte) (certs []*x509.Certificate) {
	in.t.Helper()
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		in.must(err)
		certs = append(certs, cert)
	}
	return certs
}

func (in installed) mutating() *admissionv1.MutatingWebhookConfiguration {
	in.t.Helper()
	config, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(in.t.Context(), in.Name+"-mutating-config", metav1.GetOptions{})
	in.must(err)
	return config
}

func (in installed) editMutating(edit func(*admissionv1.MutatingWebhook)) {
	in.t.Helper()
	config := in.mutating()
	edit(&config.Webhooks[0])
	_, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Update(in.t.Context(), config, metav1.UpdateOptions{})
	in.must(err)
}

func (in installed) bundle() []*x509.Certificate {
	return in.parse(in.mutating().Webhooks[0].ClientConfig.CABundle)
}

// trustsOnly waits until the caBundle is exactly one CA.
func (in installed) trustsOnly(ca *x509.Certificate) {
	in.t.Helper()
	testcluster.Eventually(in.t, "a caBundle of "+ca.Subject.CommonName+" alone", func() error {
		if bundle := in.bundle(); len(bundle) != 1 || !bundle[0].Equal(ca) {
			return errors.Errorf("it holds %d certificates", len(bundle))
		}
		return nil
	})
}

// staying returns the replicas that are not stopping. One that has stopped stays listed for a moment.
func (in installed) staying() []corev1.Pod {
	in.t.Helper()
	return slices.DeleteFunc(in.Replicas(in.t), func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// replica returns one of those.
func (in installed) replica() corev1.Pod {
	in.t.Helper()
	pods := in.staying()
	if len(pods) == 0 {
		in.t.Fatal("there is no replica")
	}
	return pods[0]
}

func (in installed) requests() []certificatesv1.CertificateSigningRequest {
	in.t.Helper()
	list, err := cluster.Client.CertificatesV1().CertificateSigningRequests().List(in.t.Context(), metav1.ListOptions{LabelSelector: "app=" + in.Name})
	in.must(err)
	return list.Items
}

// serves waits until every replica that is not stopping, and each of more, answers with a certificate
// that the caBundle verifies and that want accepts.
func (in installed) serves(what string, want func(*x509.Certificate) bool, more ...corev1.Pod) {
	in.t.Helper()
	testcluster.Eventually(in.t, "every replica to serve "+what, func() error {
		config := &tls.Config{ServerName: in.host(), RootCAs: x509.NewCertPool()}
		for _, ca := range in.bundle() {
			config.RootCAs.AddCert(ca)
		}
		pods := in.staying()
		if len(pods) == 0 {
			return errors.New("there is none")
		}
		for _, pod := range append(pods, more...) {
			conn, err := cluster.Node.DialContext(in.t.Context(), "tcp", net.JoinHostPort(pod.Status.PodIP, "8443"))
			if err != nil {
				return err
			}
			client := tls.Client(conn, config)
			err = client.HandshakeContext(in.t.Context())
			client.Close()
			if err != nil {
				return err
			}
			if got := client.ConnectionState().PeerCertificates[0]; !want(got) {
				return errors.Errorf("%s serves serial %s from %s", pod.Name, got.SerialNumber, got.Issuer)
			}
		}
		return nil
	})
}

// finding runs doctor, and returns one check's verdict, detail and fix as a line.
func (in installed) finding(check string) string {
	in.t.Helper()
	result := in.run("doctor", "-o", "json")
	var diagnosis struct {
		Healthy  bool
		Findings []struct{ Check, Verdict, Detail, Fix string }
	}
	in.must(errors.Wrap(json.Unmarshal([]byte(result.Stdout), &diagnosis), result.String()))
	if diagnosis.Healthy != (result.Code == 0) {
		in.t.Errorf("the exit status disagrees with the report: %s", result)
	}
	for _, f := range diagnosis.Findings {
		if f.Check == check {
			return fmt.Sprintf("%s: %s; fix: %s", f.Verdict, f.Detail, f.Fix)
		}
	}
	in.t.Fatalf("there is no check %s: %s", check, result)
	return ""
}

func (in installed) says(text string, phrases ...string) {
	in.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			in.t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func optedInPod(name string) *corev1.Pod {
	return testcluster.AppPod(name, "podplumb.io/egress-deny", "203.0.113.9")
}

func isInjected(pod *corev1.Pod) bool {
	return len(pod.Spec.InitContainers) == 1 && pod.Spec.InitContainers[0].Name == "podplumb-setup"
}

// injects waits until an annotated pod is injected.
func (in installed) injects(ns *testcluster.Namespace) {
	in.t.Helper()
	testcluster.Eventually(in.t, "an annotated pod to be injected", func() error {
		pod, _, err := ns.DryRun(optedInPod("probe"))
		if err == nil && !isInjected(pod) {
			return errors.New("it was admitted as it was")
		}
		return err
	})
}

// keepCreating submits an annotated pod at each interval until the function that it returns is called.
// None may fail, or be admitted uninjected. Every tenth is stored, held back from the node; the rest are dry runs,
// which take the same way through admission.
func (in installed) keepCreating(ns *testcluster.Namespace, interval time.Duration) (stop func()) {
	pods := cluster.Client.CoreV1().Pods(ns.Name)
	done := make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for n := 0; ; n++ {
			pod, options := optedInPod(fmt.Sprint("steady-", n)), metav1.CreateOptions{}
			pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "podplumb.test/never"}}
			if n%10 != 0 {
				options.DryRun = []string{metav1.DryRunAll}
			}
			admitted, err := pods.Create(in.t.Context(), pod, options)
			if err == nil && !isInjected(admitted) {
				err = errors.New("it was admitted uninjected")
			}
			if err == nil && options.DryRun == nil {
				err = pods.Delete(in.t.Context(), pod.Name, metav1.DeleteOptions{})
			}
			if err != nil {
				in.t.Errorf("%s, pod %d: %v", time.Now().Format(time.StampMilli), n, err)
				return
			}
			select {
			case <-done:
				in.t.Logf("%d annotated pods were submitted, and all were injected", n+1)
				return
			case <-tick.C:
			}
		}
	})
	return sync.OnceFunc(func() { close(done); loop.Wait() })
}
