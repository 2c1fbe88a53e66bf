//go:build linux

package pods

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/atomicfile"
	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	requestFile    = "request.json"
	requestVersion = 1
)

// request is what a pod has asked for and was allowed. It is kept for the next daemon, since the kubelet hands over a
// volume only once.
type request struct {
	Version    int                  `json:"version"`
	Pod        agentapi.PodID       `json:"pod"`
	Sources    []payload.Encoded    `json:"sources"`
	Services   []payload.Service    `json:"services,omitempty"`
	ProbePorts []uint16             `json:"probePorts,omitempty"`
	Mode       profile.FirewallMode `json:"mode"`
	Reconcile  bool                 `json:"reconcile"`
	RawSockets bool                 `json:"rawSockets"`
	// Tun says that its containers get /dev/net/tun.
	Tun bool `json:"tun"`
	// Level is the namespace's, as of the last time that it mattered.
	Level grant.Level `json:"level"`
	// MustMatch is as in policy.Admitted.
	MustMatch map[string]profile.Selector `json:"mustMatch,omitempty"`
}

func (r request) save(dir string) error {
	r.Version = requestVersion
	data, err := json.Marshal(r)
	if err == nil {
		err = atomicfile.Write(filepath.Join(dir, requestFile), data, 0o600)
	}
	return errors.Wrap(err, "saving the pod's request")
}

func loadRequest(dir string) (r request, _ error) {
	path := filepath.Join(dir, requestFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return r, errors.WithStack(err)
	}
	if json.Unmarshal(data, &r) != nil || r.Version != requestVersion || r.Pod.UID != filepath.Base(dir) {
		return r, errors.Errorf("%s is damaged, or not of format version %d", path, requestVersion)
	}
	return r, nil
}

// checkLabels refuses a sandbox that a profile does not select, and whose volume was written to get it all the same.
func (r request) checkLabels(labels profile.LabelMap) error {
	for name, selector := range r.MustMatch {
		if !selector.Matches(labels) {
			return errors.Errorf("the profile %s asks for more than this namespace may, and does not select the pod: create the pod again, and let the webhook write its volume", name)
		}
	}
	return nil
}
