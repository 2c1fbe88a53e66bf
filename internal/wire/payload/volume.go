package payload

import (
	"strconv"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Under node delivery a pod has one inline CSI volume of ours, the gate. It carries the request, and no container that
// mounts it can be created until the request is in force.
const (
	// GateVolume is all that the kubelet says of a pod that the gate holds, so it explains itself.
	GateVolume = "waiting-for-podplumb-node-daemon"
	// GateDir is where each container mounts it. /dev is writable in every container, and hides nothing of the image.
	GateDir = "/dev/.podplumb"
	// TunGateDir takes its place in a container that needs the daemon to add /dev/net/tun. The daemon removes the
	// mount, and runc refuses any under /proc, so a container that the daemon has not seen cannot start.
	TunGateDir = "/proc/.podplumb"
)

const (
	reconcileAttribute    = "PODPLUMB_RECONCILE"
	noRawSocketsAttribute = "PODPLUMB_NO_RAW_SOCKETS"
)

// NodeRequest is what a pod asks of its node's daemon. A tenant can write one by hand, so it holds nothing that only
// an admin may say.
type NodeRequest struct {
	Sources []Encoded
	// ProbePorts are the TCP ports that the kubelet probes.
	ProbePorts []uint16
	// Services are as in a Payload. They can open only filters that name them.
	Services []Service
	// Mode is the firewall mode, unless the sources name one.
	Mode profile.FirewallMode
	// Reconcile asks for repairs and live edits.
	Reconcile bool
	// NoRawSockets says that every container drops NET_RAW, so that an edit can add an egress filter that holds.
	NoRawSockets bool
}

// Attributes gives the volumeAttributes that carry r. They have the names and the format of a container's variables.
func (r NodeRequest) Attributes() (map[string]string, error) {
	variables, err := Payload{Sources: r.Sources, ProbePorts: r.ProbePorts, Services: r.Services}.Env()
	attributes := map[string]string{ModeEnv: string(r.Mode), reconcileAttribute: strconv.FormatBool(r.Reconcile)}
	if r.NoRawSockets {
		attributes[noRawSocketsAttribute] = "true"
	}
	for _, v := range variables {
		attributes[v.Name] = v.Value
	}
	return attributes, err
}

// NodeRequestFrom is the inverse of Attributes. It leaves the sources encoded.
func NodeRequestFrom(attributes map[string]string) (NodeRequest, error) {
	p, err := FromEnv(func(name string) string { return attributes[name] })
	if err != nil {
		return NodeRequest{}, err
	}
	r := NodeRequest{Sources: p.Sources, ProbePorts: p.ProbePorts, Services: p.Services, NoRawSockets: attributes[noRawSocketsAttribute] == "true"}
	if err := r.Mode.UnmarshalText([]byte(attributes[ModeEnv])); err != nil {
		return NodeRequest{}, errors.Wrap(err, ModeEnv)
	}
	if r.Reconcile, err = strconv.ParseBool(attributes[reconcileAttribute]); err != nil {
		return NodeRequest{}, errors.Errorf("%s is %q: write true or false", reconcileAttribute, attributes[reconcileAttribute])
	}
	return r, CheckServices(r.Services)
}
