// Package agentapi is the protocol between the agent in a pod and the server, which README.md describes.
//
// Pods outlive releases, so a server speaks every version there has been. Within a version fields may be added, and
// both sides ignore those that they do not know.
package agentapi

import "github.com/podplumb/podplumb/internal/wire/payload"

// Version is the version that this release's agents speak.
const Version = "podplumb.io/v1"

// The routes of the agent port.
const (
	// BootstrapPath takes a POST of a BootstrapRequest, with the pod's token as a bearer token.
	BootstrapPath = "/bootstrap"
	// FollowPath takes a GET with a client certificate, and upgrades the connection to a stream.
	FollowPath = "/follow"
)

// A CertificateName says what a certificate is for.
type CertificateName string

// AgentCertificate is the client certificate for FollowPath.
const AgentCertificate CertificateName = "agent"

// BootstrapRequest asks for the pod's identity.
type BootstrapRequest struct {
	APIVersion string `json:"apiVersion"`
	// PublicKeys holds PKIX public keys, in DER.
	PublicKeys map[CertificateName][]byte `json:"publicKeys"`
	// CAID is the CA that the agent expects. Any generation of the server's will do.
	CAID      string    `json:"caID"`
	Challenge Challenge `json:"challenge"`
	// Profiles are the revisions in force. One that is left out is taken to be as it was at admission.
	Profiles []Applied `json:"profiles,omitempty"`
}

// BootstrapReply is the pod's identity and its current configuration.
type BootstrapReply struct {
	APIVersion string `json:"apiVersion"`
	// Certificates holds a certificate, in DER, for each public key.
	Certificates map[CertificateName][]byte `json:"certificates"`
	// RenewAfterSeconds is relative, so that the node's clock does not matter.
	RenewAfterSeconds int `json:"renewAfterSeconds"`
	// CAID names the CA that signed, and CABundle is the PEM to trust from now on.
	CAID     string `json:"caID"`
	CABundle string `json:"caBundle"`
	// Profiles are the pod's profiles as they are now, without any that is deleted or older than the agent's.
	Profiles []payload.Encoded `json:"profiles,omitempty"`
}
