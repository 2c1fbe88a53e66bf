package deployments

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/podplumb/podplumb/internal/install/names"
)

// The API groups that the rights name.
const (
	core         = ""
	admission    = "admissionregistration.k8s.io"
	certificates = "certificates.k8s.io"
	profiles     = "podplumb.io"
)

// manage are the verbs with which the installer applies and removes an object.
const manage = "get create patch delete"

// serverRights is all that `podplumb webhook` may do. Each line is a group, resources, verbs and,
// wherever Kubernetes can check them, the objects' names. A server-side apply carries a name,
// so unlike a plain create it can be limited to one.
func (in Install) serverRights() rights {
	id := in.id()
	var r rights

	// Admission.
	r.inCluster(core, "namespaces", "get list watch")
	r.inCluster(core, "limitranges", "list watch")
	r.inCluster(core, "nodes", "list watch") // the kubelets' versions, which decide what sysctls are safe
	r.inCluster("node.k8s.io", "runtimeclasses", "get")
	r.inCluster(profiles, "netprofiles clusternetprofiles", "get list watch")

	// Following the Services that pods name.
	r.inCluster(core, "services", "list watch")
	r.inCluster("discovery.k8s.io", "endpointslices", "list watch")

	// Serving agents.
	r.inCluster("authentication.k8s.io", "tokenreviews", "create")
	r.inCluster(core, "pods", "get list watch")
	r.inCluster(core, "nodes", "get") // the boot ID, to tell that a pod's memory volume was lost
	r.inCluster(core, "events", "create patch")
	r.inNamespace("coordination.k8s.io", "leases", "get list watch create update delete")

	// Serving node daemons. These stay after a move to containers, for as long as pods need the daemon.
	r.inNamespace(core, "configmaps", "list watch update", id.Of(names.Node))
	r.inNamespace("apps", "daemonsets", "list watch delete", id.Of(names.Node))

	// Publishing the pods' health.
	r.inCluster(profiles, "netprofiles/status clusternetprofiles/status", "patch")
	r.inCluster(profiles, "podreports namespacereports", "list watch create patch delete")

	// Keeping the certificates.
	r.inCluster(admission, "mutatingwebhookconfigurations", "get watch patch", id.Mutating())
	r.inCluster(admission, "validatingwebhookconfigurations", "get watch patch", id.Validating())
	r.inNamespace(core, "configmaps", "get watch", id.Record())
	r.inNamespace(core, "configmaps", "get create patch", id.Replicas())
	in.certificateRights(&r, "get watch")
	return r
}

// jobRights is all that `podplumb install` and `uninstall` may do with --skip-prerequisites, but for node delivery.
func (in Install) jobRights() rights {
	id := in.id()
	var r rights
	r.inCluster(admission, "mutatingwebhookconfigurations", manage, id.Mutating(), id.Probe())
	r.inCluster(admission, "validatingwebhookconfigurations", manage, id.Validating())
	r.inNamespace("apps", "deployments", manage, id.Of(names.Webhook))
	r.inNamespace("policy", "poddisruptionbudgets", manage, id.Of(names.Webhook))
	r.inNamespace(core, "services", manage, id.Service())
	r.inNamespace(core, "configmaps", manage, id.Record(), id.Replicas())
	r.inNamespace(core, "secrets", "get delete", id.TLS(), id.CA(), id.AgentCA(), id.TrustStore())
	r.inNamespace(core, "pods", "create list") // the probe is a dry run, which needs the same right
	r.inNamespace("batch", "jobs", "list delete")
	r.inNamespace(core, "serviceaccounts", "get", id.Of(names.Installer)) // for JobAnnotation

	r.inCluster(core, "namespaces", "get list")                                // its own, which owns the registration, and those that require a profile
	r.inCluster(rbacv1.GroupName, "clusterroles", "get", id.Of(names.Webhook)) // the registration's other owner
	r.inCluster(core, "pods", "list")                                          // for a deleted Service's addresses, and the node daemon's volume
	in.certificateRights(&r, "get")
	return r
}

// certificateRights adds what the chosen source of certificates needs, and nothing for the others.
func (in Install) certificateRights(r *rights, read string) {
	id := in.id()
	write := read + " create patch"
	r.inNamespace(core, "secrets", write, id.AgentCA())
	if in.TLSSecret != "" {
		r.inNamespace(core, "secrets", read, in.TLSSecret)
		return
	}
	r.inNamespace(core, "secrets", write, id.TLS())
	r.inCluster(certificates, "certificatesigningrequests", "create get list delete")
	if in.Approve {
		r.inCluster(certificates, "certificatesigningrequests/approval", "update")
		r.inCluster(certificates, "signers", "approve", in.Signer)
	}
	if issuer, ok := namespacedIssuer(in.Signer); ok {
		r.inCluster("cert-manager.io", "signers", "reference", issuer)
	}
	if in.Signer == names.Signer {
		r.inNamespace(core, "secrets", write, id.CA())
		r.inCluster(certificates, "certificatesigningrequests/status", "update")
		r.inCluster(certificates, "signers", "sign", in.Signer)
	}
	if in.ClusterCA {
		r.inNamespace(core, "configmaps", "get", names.ClusterCA)
	}
	if in.TrustStore {
		r.inNamespace(core, "secrets", "get", id.TrustStore())
	}
}

// namespacedIssuer returns the name of the cert-manager Issuer in a signer such as issuers.cert-manager.io/NAMESPACE.NAME.
// cert-manager signs with one only for a requester who may reference it: https://cert-manager.io/docs/usage/kube-csr/
// The right is cluster-wide, so that an install has no object in another's namespace. A request for an Issuer of that
// name elsewhere would still need an approval that podplumb cannot give.
func namespacedIssuer(signer string) (name string, ok bool) {
	path, ok := strings.CutPrefix(signer, "issuers.cert-manager.io/")
	if !ok {
		return "", false
	}
	_, name, ok = strings.Cut(path, ".")
	return name, ok
}
