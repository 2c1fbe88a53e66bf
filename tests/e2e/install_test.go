//go:build cluster

package e2e

import (
	"crypto/ecdsa"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

const installedKinds = "secrets,configmaps,services,deployments,poddisruptionbudgets,jobs,serviceaccounts,roles,rolebindings," +
	"clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations,certificatesigningrequests"

// versions lists the install's objects, each with its resource version.
func (in installed) versions() []string {
	in.t.Helper()
	return strings.Fields(in.kubectl("get", installedKinds, "-l", "app="+in.Name, "-o", `jsonpath={range .items[*]}{.kind}/{.metadata.name}@{.metadata.resourceVersion} {end}`).OK())
}

// may asks whether a user has a right, written "VERB GROUP/RESOURCE[/SUBRESOURCE] [NAME]".
func (in installed) may(user, namespace, right string) bool {
	in.t.Helper()
	words := append(strings.Fields(right), "")
	path := append(strings.Split(words[1], "/"), "")
	review, err := cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(in.t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: words[0], Group: path[0], Resource: path[1], Subresource: path[2], Name: words[2],
		}},
	}, metav1.CreateOptions{})
	in.must(err)
	return review.Status.Allowed
}

func (in installed) account(component string) string {
	return "system:serviceaccount:" + in.SystemNamespace + ":" + in.Name + "-" + component
}

func TestTheJobInstallsThroughACertificateRequest(t *testing.T) {
	t.Parallel()
	in := installed{cluster.Default(t), t}

	leaf := in.leaf()
	if key, ok := leaf.PublicKey.(*ecdsa.PublicKey); !ok || key.Params().Name != "P-256" || leaf.VerifyHostname(in.host()) != nil {
		t.Errorf("the certificate has a %T for %v", leaf.PublicKey, leaf.DNSNames)
	}
	in.serves("the Secret's certificate", leaf.Equal)
	requests := in.requests()
	if len(requests) != 1 || requests[0].Spec.SignerName != "podplumb.io/serving" || requests[0].Status.Conditions[0].Type != certificatesv1.CertificateApproved ||
		!in.parse(requests[0].Status.Certificate)[0].Equal(leaf) {
		t.Errorf("want one approved request with the serving certificate, got %v", requests)
	}
	in.says(strings.Join(in.versions(), " "), "Secret/podplumb-tls@", "Secret/podplumb-ca@", "Secret/podplumb-agent-ca@", "Service/podplumb-service@",
		"Deployment/podplumb-webhook@", "PodDisruptionBudget/podplumb-webhook@", "Job/podplumb-installer-", "MutatingWebhookConfiguration/podplumb-mutating-config@")
	if entry := in.mutating().Webhooks[0]; *entry.FailurePolicy != admissionv1.Fail || *entry.SideEffects != admissionv1.SideEffectClassNone ||
		*entry.ReinvocationPolicy != admissionv1.IfNeededReinvocationPolicy {
		t.Errorf("the registration is %v", entry)
	}
	if selected := in.kubectl("get", "endpointslices", "-l", "kubernetes.io/service-name=podplumb-service", "-o", "jsonpath={..targetRef.name}").OK(); strings.Contains(selected, "installer") {
		t.Errorf("the Service selects the Job's pod: %s", selected)
	}

	if log := in.run("status", "-v", "6").Stderr; !regexp.MustCompile(`(?m)^I\d{4} .*\] client-go: .*/version`).MatchString(log) {
		t.Errorf("client-go's log does not go through glog:\n%s", log)
	}

	t.Run("its pods pass Pod Security restricted", func(t *testing.T) {
		ns := cluster.PlainNamespace(t, "pod-security.kubernetes.io/enforce=restricted")
		pods, err := cluster.Client.CoreV1().Pods(in.SystemNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=podplumb"})
		if err != nil || len(pods.Items) < 3 {
			t.Fatalf("want the Job's pod and two replicas: %v", err)
		}
		for _, pod := range pods.Items {
			pod.ObjectMeta = metav1.ObjectMeta{Name: pod.Name}
			pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
			if _, _, err := ns.DryRun(&pod); err != nil {
				t.Error(err)
			}
		}
	})

	t.Run("its rights end at its own objects", func(t *testing.T) {
		in := in.in(t)
		for _, component := range []string{"installer", "webhook"} {
			if !in.may(in.account(component), in.SystemNamespace, "get /secrets podplumb-tls") {
				t.Errorf("the %s cannot read its own Secret", component)
			}
			for right, namespace := range map[string]string{
				"get /secrets other": in.SystemNamespace, "list /secrets": in.SystemNamespace, "create /secrets": in.SystemNamespace,
				"create apps/deployments": in.SystemNamespace, "create rbac.authorization.k8s.io/rolebindings": in.SystemNamespace,
				"get /secrets podplumb-tls": "default", "create /pods": "default", "patch /pods other": "default",
				"create /namespaces": "", "create apiextensions.k8s.io/customresourcedefinitions": "",
				"create admissionregistration.k8s.io/mutatingwebhookconfigurations":       "",
				"patch admissionregistration.k8s.io/mutatingwebhookconfigurations other":  "",
				"approve certificates.k8s.io/signers kubernetes.io/kube-apiserver-client": "",
				"approve certificates.k8s.io/signers kubernetes.io/kubelet-serving":       "",
			} {
				if in.may(in.account(component), namespace, right) {
					t.Errorf("the %s may %s in %q", component, right, namespace)
				}
			}
		}
	})

	t.Run("others' objects are not taken over", func(t *testing.T) {
		image := cluster.Image(t)
		cluster.Podplumb(t, "install", "--image", image, "--namespace", "elsewhere").Fails("is in namespace podplumb-system", "another --name")
		cluster.Podplumb(t, "uninstall", "--namespace", "elsewhere").Fails("pass --namespace podplumb-system")
		ns := cluster.PlainNamespace(t)
		ns.Kubectl("create", "service", "clusterip", "shop-service", "--tcp=80").OK()
		cluster.Podplumb(t, "install", "--image", image, "--name", "shop", "--namespace", ns.Name).Fails("service/shop-service exists and is not podplumb's")
		ns.Kubectl("create", "secret", "generic", "shop-tls", "--from-literal=tls.key=theirs").OK()
		cluster.Podplumb(t, "install", "--image", image, "--name", "shop", "--namespace", ns.Name).Fails("secret/shop-tls exists and is not podplumb's")
		cluster.Podplumb(t, "uninstall", "--name", "shop", "--namespace", ns.Name).OK()
		ns.Kubectl("get", "service/shop-service", "secret/shop-tls").OK()
	})
}

func TestRacingInstallersAndAControlPlaneThatCannotReachThem(t *testing.T) {
	t.Parallel()
	in := plannedInstall(t)
	ns := in.Namespace(t)

	// The node's firewall stands for a cloud's: it closes one port of the pod network.
	table := strings.ReplaceAll(in.Name, "-", "_")
	cluster.Node.Run(t, "nft", "add table inet "+table+"; add chain inet "+table+" out { type filter hook output priority 10; }; "+
		"add rule inet "+table+" out ip daddr 10.244.0.0/16 tcp dport 19443 reject with tcp reset").OK()
	defer func() { cluster.Node.Run(t, "nft", "delete table inet "+table).OK() }()

	// Three at once, each killed by a user who has seen enough.
	unreachable := func(line string) bool { return strings.Contains(line, "to reach the webhook") }
	results := make([]string, 3)
	var racing sync.WaitGroup
	for i := range results {
		racing.Go(func() { results[i], _ = in.signalAt(os.Kill, in.installArgs("--port", "19443"), unreachable) })
	}
	racing.Wait()
	said := strings.Join(results, "")
	if strings.Count(said, in.Name+"-ca created") != 1 || strings.Count(said, "has a new certificate") != 1 {
		t.Errorf("want one CA and one certificate to win:\n%s", said)
	}
	in.must(in.leaf().CheckSignatureFrom(in.stored("-ca", "ca.crt")[0]))

	// Until kube-proxy has learnt of the Service, a probe times out instead.
	testcluster.Eventually(t, "a probe that the firewall refuses", func() error {
		if said, _ = in.signalAt(os.Interrupt, in.installArgs("--port", "19443"), unreachable); !strings.Contains(said, "connection refused") {
			return errors.New(said)
		}
		return nil
	})
	in.says(said, "podplumb: the probe failed", "port 19443", "--port", "--host-network")
	if _, _, err := ns.DryRun(optedInPod("unharmed")); err != nil || slices.ContainsFunc(in.versions(), func(v string) bool { return strings.Contains(v, "WebhookConfiguration") }) {
		t.Fatalf("the failed install left a registration: %v %v", err, in.versions())
	}

	// A Job that is still trying other flags must not outlast the run that mends them.
	cluster.Apply(t, cluster.Podplumb(t, append([]string{"manifests"}, in.Flags(t, "--image", "localhost/absent:1")...)...).OK()).OK()
	reachable := []string{"--port", "19443", "--agent-port", "19444", "--metrics-port", "19080", "--host-network"}
	in.install(reachable...).OK()
	in.injects(ns)
	if jobs, policy := in.kubectl("get", "jobs", "-o", "name").OK(), in.replica().Spec.DNSPolicy; jobs != "" || policy != "ClusterFirstWithHostNet" {
		t.Errorf("the Jobs are %q, and the DNS policy is %s", jobs, policy)
	}

	// An upgrade to where the control plane cannot reach is undone.
	in.install("--port", "19443").Fails("the probe failed", "the previous options are back in force")
	in.injects(ns)

	// A Job that is stopped in its probe goes back too, and the run that replaces it waits for that.
	cluster.Apply(t, cluster.Podplumb(t, append([]string{"manifests"}, in.Flags(t, "--replicas", "1", "--port", "19443")...)...).OK()).OK()
	testcluster.Eventually(t, "the Job's probe", func() error {
		if log := in.kubectl("logs", "-l", "job-name", "--tail=-1"); !unreachable(log.Stdout) {
			return errors.New(log.String())
		}
		return nil
	})
	in.install(append(reachable, "--failure-policy", "Ignore")...).OK()
	if pods := in.kubectl("get", "pods", "-l", "job-name", "--field-selector", "status.phase=Running", "-o", "name").OK(); pods != "" {
		t.Errorf("the Job's pod has outlasted the run: %s", pods)
	}
	in.says(in.run("status", "-o", "json").OK(), "--failure-policy=Ignore", "--host-network")

	// Helm removes an install with the Job's rights.
	asJob := filepath.Join(t.TempDir(), "kubeconfig")
	in.must(os.WriteFile(asJob, []byte(in.kubectl("config", "view", "--raw").OK()), 0o600))
	user := in.kubectl("config", "view", "-o", "jsonpath={.users[0].name}").OK()
	in.kubectl("config", "--kubeconfig", asJob, "set", "users."+user+".act-as", in.account("installer")).OK()
	in.says(in.run("doctor", "--kubeconfig", asJob).Stdout, "could not be checked", "forbidden")
	in.run("uninstall", "--kubeconfig", asJob, "--skip-prerequisites").OK()
	for _, left := range in.versions() {
		if !strings.Contains(left, "Role") && !strings.HasPrefix(left, "ServiceAccount") {
			t.Errorf("%s is left", left)
		}
	}
}
