// Package names derives the names and labels of an install's Kubernetes objects.
package names

import (
	"maps"
	"strings"
)

// The defaults of --name and --namespace.
const (
	DefaultName      = "podplumb"
	DefaultNamespace = "podplumb-system"
)

// The labels that tell our objects, installs and components apart.
const (
	ProductLabel   = "app.kubernetes.io/name"
	InstanceLabel  = "app.kubernetes.io/instance"
	ComponentLabel = "app.kubernetes.io/component"
	Product        = "podplumb"
)

// ProbeLabel is on the dry-run pod with which the installer tries the webhook.
const ProbeLabel = "podplumb.io/probe"

// RetiringAnnotation is "true" on a node daemon's DaemonSet that stays only for the pods that have its volume.
// The server deletes it once they have gone.
const RetiringAnnotation = "podplumb.io/retiring"

// The Service's ports. They stay the same whichever ports the server listens on.
const (
	AdmissionPort = 443
	AgentPort     = 8444
	MetricsPort   = 8080
)

// Signer is the signer that podplumb itself signs for.
const Signer = "podplumb.io/serving"

// ClusterCA is the ConfigMap in which Kubernetes publishes its own CA to every namespace.
const ClusterCA = "kube-root-ca.crt"

// PodNameEnv holds a server replica's pod name, which under hostNetwork is not its host name.
const PodNameEnv = "PODPLUMB_POD_NAME"

// NodeNameEnv holds the name of a node daemon's node.
const NodeNameEnv = "PODPLUMB_NODE_NAME"

// A Component is the part of an install that an object belongs to.
type Component string

// The components of an install.
const (
	Webhook   Component = "webhook"
	Installer Component = "installer"
	Profiles  Component = "profiles"
	Agent     Component = "agent"
	Node      Component = "node"
	NodeProbe Component = "node-probe"
)

// Install identifies one install in a cluster.
type Install struct {
	Name      string
	Namespace string
}

// Of names a component's ServiceAccount, roles and bindings, the webhook's Deployment and budget, and the
// node daemon's DaemonSet and ConfigMap.
func (i Install) Of(c Component) string { return i.Name + "-" + string(c) }

// driverSuffix ends the name of every install's CSI driver.
const driverSuffix = "node.podplumb.io"

// Driver names the CSI driver of the node daemon.
func (i Install) Driver() string {
	if i.Name == DefaultName {
		return driverSuffix
	}
	return i.Name + "." + driverSuffix
}

// IsDriver reports whether a CSI driver is that of some install.
func IsDriver(name string) bool {
	return name == driverSuffix || strings.HasSuffix(name, "."+driverSuffix)
}

// NodeInstaller names the roles and bindings with which the installer's Job manages the node daemon.
func (i Install) NodeInstaller() string { return i.Of(Installer) + ":" + string(Node) }

// Service names the server's Service.
func (i Install) Service() string { return i.Name + "-service" }

// Host is the DNS name that the API server and the agents expect in the server's certificates.
func (i Install) Host() string { return i.Service() + "." + i.Namespace + ".svc" }

// TLS names the Secret with the serving certificate.
func (i Install) TLS() string { return i.Name + "-tls" }

// CA names the Secret with the CA of the serving certificate.
func (i Install) CA() string { return i.Name + "-ca" }

// AgentCA names the Secret with the CA of the agents' certificates.
func (i Install) AgentCA() string { return i.Name + "-agent-ca" }

// TrustStore names the Secret with the trust store's credentials.
func (i Install) TrustStore() string { return i.Name + "-trust-store" }

// Record names the ConfigMap with the options of the last install.
func (i Install) Record() string { return i.Name + "-install" }

// Replicas names the ConfigMap in which each replica says which certificates it holds.
func (i Install) Replicas() string { return i.Name + "-replicas" }

// Mutating names the MutatingWebhookConfiguration.
func (i Install) Mutating() string { return i.Name + "-mutating-config" }

// Validating names the ValidatingWebhookConfiguration.
func (i Install) Validating() string { return i.Name + "-validating-config" }

// Probe names the temporary MutatingWebhookConfiguration that selects only the probe.
func (i Install) Probe() string { return i.Name + "-probe" }

// CSRPrefix starts the name of each CertificateSigningRequest.
func (i Install) CSRPrefix() string { return i.Name + "-csr-" }

// Selector selects one component's objects, and so never both the server's pods and the Job's.
func (i Install) Selector(c Component) map[string]string {
	return map[string]string{"app": i.Name, ProductLabel: Product, InstanceLabel: i.Name, ComponentLabel: string(c)}
}

// Labels are all the labels of one component's objects.
func (i Install) Labels(c Component) map[string]string {
	labels := map[string]string{"app.kubernetes.io/part-of": Product, "app.kubernetes.io/managed-by": Product}
	maps.Copy(labels, i.Selector(c))
	return labels
}

// SelectedSuffix ends the name of each webhook entry that the server keeps for the profiles with appliesTo.
const SelectedSuffix = ".selected.podplumb.io"
