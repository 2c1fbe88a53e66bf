package agentapi

import (
	"bufio"
	"encoding/json"
	"net"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// StreamProtocol is the Upgrade header of a request for FollowPath. After the 101 each side sends lines of JSON:
// the agent Reports, the first at once, and the server Updates.
const StreamProtocol = "podplumb/v1"

// The longest line in each direction. A request for BootstrapPath has the limit of a Report.
const (
	MaxReportBytes = 256 << 10
	MaxUpdateBytes = 8 << 20
)

// KeepAlive finds a dead peer within a minute. Its probes also keep the connection alive in NAT tables on the way.
var KeepAlive = net.KeepAliveConfig{Enable: true, Idle: 25 * time.Second, Interval: 10 * time.Second, Count: 3}

// Update is a message from the server. It has one of its fields.
type Update struct {
	// Profile is a later revision of one of the pod's profiles.
	Profile *payload.Encoded `json:"profile,omitempty"`
	// Services are where some Services lead now: those of the agent's last report, or of a profile that comes next.
	Services []payload.Service `json:"services,omitempty"`
	// RenewWithinSeconds asks the agent to bootstrap again, at a random moment, because the CA has changed.
	RenewWithinSeconds int `json:"renewWithinSeconds,omitempty"`
}

// Report is a message from the agent.
type Report struct {
	// Profiles are the revisions in force.
	Profiles []Applied `json:"profiles"`
	// Services are those that the pod needs, each at the version in force.
	Services []ServiceVersion `json:"services,omitempty"`
	// NeedsRestart says that some edit cannot take effect in a running pod, and Failing that an edit or a repair fails.
	NeedsRestart bool `json:"needsRestart,omitempty"`
	Failing      bool `json:"failing,omitempty"`
	// Restart, Refusal and Drift give the reasons for those two. Agents of the first release leave them out.
	Restart string `json:"restart,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Drift   string `json:"drift,omitempty"`
	// NextWithinSeconds promises another report, so that the server can tell a hung agent from an idle one.
	NextWithinSeconds uint16 `json:"nextWithinSeconds,omitempty"`
	// Details is a podstatus.Report of at most MaxDetailsBytes. Only some reports have it.
	Details json.RawMessage `json:"details,omitempty"`
	// News says that Details tell of more than counters that have risen, such as a name that was learned.
	News bool `json:"news,omitempty"`
	// Auditing names the filters that deny nothing.
	Auditing []string `json:"auditing,omitempty"`
	// Denied is a denied.Record. Only some reports have it, and DeniedNews says that more than its counts have changed.
	Denied     json.RawMessage `json:"denied,omitempty"`
	DeniedNews bool            `json:"deniedNews,omitempty"`
	// Denials, Repairs and Events are those since the last report, so a replica need not know what another has heard.
	Denials []denied.Total `json:"denials,omitempty"`
	Repairs uint32         `json:"repairs,omitempty"`
	Events  []Event        `json:"events,omitempty"`
}

// ServiceVersion is a Service as a pod has it. Its Digest is empty if the pod knows nothing of it yet.
type ServiceVersion struct {
	Name   profile.ServiceName `json:"name"`
	Digest string              `json:"digest,omitempty"`
}

// Ref names a profile as a pod sees it: a NetProfile is the one in the pod's namespace.
type Ref struct {
	Kind profile.Kind `json:"kind"`
	Name string       `json:"name"`
}

// Applied is a profile at the revision that a pod has.
type Applied struct {
	Ref
	payload.Revision
}

// RefOf names a source.
func RefOf(source payload.Encoded) Ref { return Ref{source.Kind, source.Name} }

// ProfilesOf lists the profiles among sources.
func ProfilesOf(sources []payload.Encoded) []Applied {
	applied := []Applied{}
	for _, source := range sources {
		if source.Kind != profile.Annotations {
			applied = append(applied, Applied{RefOf(source), source.Revision})
		}
	}
	return applied
}

// Event is something that the pod's owner should see in `kubectl describe pod`.
type Event struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// Reason is the reason of a Kubernetes Event.
type Reason string

// The reasons that a server passes on.
const (
	ProfileApplied Reason = "ProfileApplied"
	ProfileRefused Reason = "ProfileRefused"
	RestartNeeded  Reason = "RestartNeeded"
	DriftRepaired  Reason = "DriftRepaired"
	DriftPersists  Reason = "DriftPersists"
	Denied         Reason = "Denied"
	WouldDeny      Reason = "WouldDeny"
)

// MaxEventBytes is where an Event's message is cut, and so is each reason in a Report.
const MaxEventBytes = 1000

// MaxDetailsBytes bounds a Report's Details, which the server stores.
const MaxDetailsBytes = 16 << 10

// Line encodes a message of the stream.
func Line[M Update | Report | NodeUpdate | NodeReport](message M) ([]byte, error) {
	line, err := json.Marshal(message)
	return append(line, '\n'), errors.Wrap(err, "encoding a message")
}

// Read decodes the next message of a stream.
func Read[M Update | Report | NodeUpdate | NodeReport](r *bufio.Reader, maxBytes int) (message M, err error) {
	line, err := ReadLine(r, maxBytes)
	if err != nil {
		return message, err
	}
	err = json.Unmarshal(line, &message)
	return message, errors.Wrap(err, "decoding a message")
}

// ReadLine gives the text of the next message. It keeps no buffer, so one large message does not stay in memory.
func ReadLine(r *bufio.Reader, maxBytes int) (line []byte, _ error) {
	for more := true; more; {
		part, err := r.ReadSlice('\n')
		more = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !more {
			return nil, errors.WithStack(err)
		}
		line = append(line, part...)
		if len(line) > maxBytes {
			return nil, errors.Errorf("a message is past the limit of %d KiB", maxBytes>>10)
		}
	}
	return line, nil
}
