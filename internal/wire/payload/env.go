package payload

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

const version = 1

// The kernel takes at most 128 KiB for one variable, name included.
const maxPartBytes = 127 << 10

// Payload is all that the program in a pod is told.
type Payload struct {
	Sources []Encoded `json:"sources"`
	// ProbePorts are the TCP ports that the kubelet probes.
	ProbePorts []uint16 `json:"probePorts,omitempty"`
	// ProbeSources are the CIDRs from which the admin says that probes come.
	ProbeSources []netip.Prefix `json:"probeSources,omitempty"`
	// Nameservers are the CIDRs that the admin adds to $nameservers.
	Nameservers []netip.Prefix `json:"nameservers,omitempty"`
	// NodeSysctls are the node-wide keys that the admin allows to be raised.
	NodeSysctls []profile.SysctlName `json:"nodeSysctls,omitempty"`
	// ClusterDomain is DefaultClusterDomain if left out.
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// Services are those that the sources name, and on some clusters that of the DNS, as they were at admission.
	Services []Service `json:"services,omitempty"`
	// Server is where the agent gets live updates. Without one it keeps the sources as they are.
	Server *Server `json:"server,omitempty"`
}

// Var is an environment variable.
type Var struct{ Name, Value string }

// header is the content of SpecEnv.
type header struct {
	Version int `json:"version"`
	Payload
	// Parts says, for each source, how many numbered variables hold its packed spec.
	Parts []int `json:"parts,omitempty"`
}

// The kubelet expands $(NAME) and $$ in a value. JSON's own escape hides them
// from it, and leaves $podIP and its like readable.
var hideFromKubelet = strings.NewReplacer("$$", `\u0024\u0024`, "$(", `\u0024(`)

// Env gives the variables that carry p. It copies no packed spec, so its cost
// does not grow with a profile.
func (p Payload) Env() ([]Var, error) {
	h := header{Version: version, Payload: p}
	h.Sources = slices.Clone(p.Sources)
	vars := []Var{{Name: SpecEnv}}
	parts := make([]int, len(p.Sources))
	for i, source := range p.Sources {
		for rest := source.Packed; rest != ""; parts[i]++ {
			n := min(len(rest), maxPartBytes)
			vars = append(vars, Var{partName(len(vars)), rest[:n]})
			rest = rest[n:]
			h.Parts = parts
		}
		h.Sources[i].Packed = ""
	}
	text, err := json.Marshal(h)
	if err != nil {
		return nil, errors.Wrap(err, "encoding the payload")
	}
	vars[0].Value = hideFromKubelet.Replace(string(text))
	if len(vars[0].Value) > maxPartBytes {
		return nil, errors.Errorf("the pod's %d sources are past the limit of %d KiB for %s: join some profiles", len(p.Sources), maxPartBytes>>10, SpecEnv)
	}
	return vars, nil
}

// ErrAbsent says that the environment holds no payload.
var ErrAbsent = errors.New(SpecEnv + " is not set")

// FromEnv is the inverse of Env. It leaves the sources encoded, so it is cheap
// for a caller that wants only their names and revisions.
func FromEnv(getenv func(string) string) (Payload, error) {
	text := getenv(SpecEnv)
	if text == "" {
		return Payload{}, ErrAbsent
	}
	var stamp struct{ Version int }
	if err := json.Unmarshal([]byte(text), &stamp); err == nil && stamp.Version != version {
		return Payload{}, errors.Errorf("%s has format version %d, and this release reads version %d: use the image that the webhook runs", SpecEnv, stamp.Version, version)
	}
	var h header
	if err := decodeStrictly([]byte(text), &h); err != nil {
		return Payload{}, errors.Wrapf(err, "reading %s", SpecEnv)
	}
	if len(h.Parts) > len(h.Sources) {
		return Payload{}, errors.Errorf("%s lists parts of sources that it does not have: create the pod again", SpecEnv)
	}
	next := 1
	for i, count := range h.Parts {
		for range count {
			part := getenv(partName(next))
			if part == "" {
				return Payload{}, errors.Errorf("%s is missing, and with it a part of %s: create the pod again", partName(next), h.Sources[i])
			}
			h.Sources[i].Packed += part
			next++
		}
	}
	return h.Payload, nil
}

// Plan decodes, validates and merges the sources.
func Plan(encoded []Encoded) (*profile.Plan, error) {
	sources := make([]profile.Source, len(encoded))
	for i, e := range encoded {
		var err error
		if sources[i], err = e.Decode(); err != nil {
			return nil, err
		}
	}
	return profile.Merge(sources...)
}

func partName(n int) string { return SpecEnv + "_" + strconv.Itoa(n) }
