//go:build cluster && bench

package e2e

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

const loadAgents = 5000

// connectAgents makes pods on a node that has no kubelet, and plays their agents until the test ends.
func (l loadTarget) connectAgents(t *testing.T, ns *testcluster.Namespace) {
	const node = "simulated"
	l.cluster.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: "+node+"}}").OK()
	var group errgroup.Group
	group.SetLimit(16)
	for i := range loadAgents {
		group.Go(func() error {
			pod := testcluster.AppPod(fmt.Sprint("agent-", i), "podplumb.io/profile", fmt.Sprint("load-", i%loadProfiles), "podplumb.io/reconcile", "true")
			pod.Spec.NodeName = node
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
			pod, err := ns.Create(pod)
			if err != nil {
				return err
			}
			return l.follow(t, pod)
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (l loadTarget) follow(t *testing.T, pod *corev1.Pod) error {
	env := map[string]string{}
	for _, v := range pod.Spec.InitContainers[0].Env {
		env[v.Name] = v.Value
	}
	given, err := payload.FromEnv(func(name string) string { return env[name] })
	if err != nil {
		return err
	}
	token, err := l.cluster.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences:      []string{payload.Audience(given.Server.Host)},
			BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name, UID: pod.UID},
		},
	}, metav1.CreateOptions{})
	key, err2 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := cmp.Or(err, err2); err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	body, err2 := json.Marshal(agentapi.BootstrapRequest{
		APIVersion: agentapi.Version, CAID: given.Server.CAID, Challenge: agentapi.NewChallenge(),
		PublicKeys: map[agentapi.CertificateName][]byte{agentapi.AgentCertificate: public},
	})
	if err := cmp.Or(err, err2); err != nil {
		return err
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: given.Server.Host}
	trust.RootCAs.AppendCertsFromPEM([]byte(given.Server.CABundle))
	answer, err := l.askAgentPort(trust, http.MethodPost, agentapi.BootstrapPath, "Authorization", "Bearer "+token.Status.Token, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	var reply agentapi.BootstrapReply
	if err := json.NewDecoder(answer).Decode(&reply); err != nil {
		return err
	}
	trust = trust.Clone()
	trust.Certificates = []tls.Certificate{{Certificate: [][]byte{reply.Certificates[agentapi.AgentCertificate]}, PrivateKey: key}}
	stream, err := l.askAgentPort(trust, http.MethodGet, agentapi.FollowPath, "Upgrade", agentapi.StreamProtocol, nil)
	if err != nil {
		return err
	}
	t.Cleanup(func() { stream.Close() })
	return json.NewEncoder(stream.(io.Writer)).Encode(agentapi.Report{Profiles: agentapi.ProfilesOf(given.Sources)})
}

func (l loadTarget) askAgentPort(trust *tls.Config, method, path, header, value string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequest(method, "https://"+l.pod.Status.PodIP+":8444"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set(header, value)
	transport := &http.Transport{DialContext: l.cluster.Node.DialContext, TLSClientConfig: trust, DisableKeepAlives: header != "Upgrade"}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		return nil, errors.Errorf("%s got %s", path, response.Status)
	}
	return response.Body, nil
}
