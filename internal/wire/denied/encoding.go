package denied

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Encode gives a pod's record as JSON of at most MaxBytes. The oldest flows go into the overflow if need be. It gives
// nil if even that is not enough.
func (r Record) Encode() []byte {
	for {
		text, err := json.Marshal(r)
		if err == nil && len(text) <= MaxBytes {
			return text
		}
		if err != nil || len(r.Flows) == 0 {
			return nil
		}
		kept := len(r.Flows) * 3 / 4
		for _, flow := range r.Flows[kept:] {
			r.Overflow += flow.Packets
		}
		r.Flows = r.Flows[:kept]
	}
}

// Pause is how long after a record of some bytes the pod's next may be sent, so that a scan cannot flood the API server.
func Pause(bytes int) time.Duration { return time.Duration(bytes) * time.Second / PauseBytes }

// PauseBytes of a record make a second of Pause.
const PauseBytes = 16 << 10

// Decode reads a record, which may be anyone's. All of its text is then printable ASCII.
func Decode(data []byte) (*Record, error) {
	var r Record
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, errors.Wrap(err, "this is not what `podplumb denied -o json` prints")
	}
	if r.Version != Version {
		return nil, errors.Errorf("the record has version %d, and this program reads version %d, as `podplumb denied -o json` prints it", r.Version, Version)
	}
	escape(&r.Problem)
	for i := range r.Filters {
		escape(&r.Filters[i].Direction, &r.Filters[i].Source)
	}
	for i := range r.Flows {
		f := &r.Flows[i]
		if new(profile.Filters).Of(f.Direction) == nil {
			return nil, errors.Errorf("flows[%d].direction: %q is not egress, ingress or forward", i, f.Direction)
		}
		f.Address = f.Address.WithZone("")
		escape(&f.Direction, &f.Source, &f.Proto, &f.Name, &f.Service, &f.Rule, &f.Verdict)
		for j := range f.Aliases {
			escape(&f.Aliases[j])
		}
	}
	return &r, nil
}

// escape writes any other byte as a zone file does.
func escape(texts ...*string) {
	for _, text := range texts {
		var safe []byte
		for _, b := range []byte(*text) {
			if b < ' ' || b > '~' {
				safe = append(append(safe, '\\'), strconv.Itoa(1000 + int(b))[1:]...)
			} else {
				safe = append(safe, b)
			}
		}
		*text = string(safe)
	}
}
