package agentapi

import "github.com/podplumb/podplumb/internal/wire/payload"

// NodePath takes a GET from a node daemon, with its own pod's token as a bearer token, and upgrades the connection to
// a stream for all of that node's pods. After the 101 the daemon sends NodeReports, and the server NodeUpdates.
const NodePath = "/node"

// ServerKey is the key of the ConfigMap NAME-node under which the server keeps a payload.Server for the daemons, as JSON.
const ServerKey = "server.json"

// NodeReport is a message from a node daemon. A stream begins with one for each pod that is set up.
//
// One without a Pod is about the daemon. It comes first, whenever Problem changes, and at least every 20 seconds.
type NodeReport struct {
	Pod PodID `json:"pod,omitzero"`
	// Report is what the pod's own agent would say.
	Report *Report `json:"report,omitempty"`
	// Failure, in place of a Report, says why the pod cannot be set up, and so is held. It stands until the next Report
	// or Gone, and is sent again about once a minute. The server shows it in `podplumb pods`, and as an Event.
	Failure string `json:"failure,omitempty"`
	// Gone says that the pod's sandbox has stopped. A new sandbox begins with a Report again.
	Gone bool `json:"gone,omitempty"`
	// Problem says why the daemon cannot set up new pods.
	Problem string `json:"problem,omitempty"`
}

// PodID names a pod as its kubelet does.
type PodID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// NodeUpdate is a message to a node daemon.
type NodeUpdate struct {
	// Pods are the UIDs of the pods that have an earlier revision of Profile, or another version of Services.
	Pods []string `json:"pods"`
	// Namespace is that of a NetProfile, and empty for a ClusterNetProfile.
	Namespace string          `json:"namespace,omitempty"`
	Profile   payload.Encoded `json:"profile,omitzero"`
	// Services are as in an Update.
	Services []payload.Service `json:"services,omitempty"`
}
