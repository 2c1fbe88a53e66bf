package denials

import (
	"encoding/json"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/atomicfile"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// file lets the next agent carry on, and `netsetup denied` read the record.
type file struct {
	denied.Record
	// Readings keep the next agent from counting a packet again.
	Readings map[string][]reading `json:"readings,omitempty"`
}

type reading struct {
	Address netip.Addr `json:"address,omitzero"`
	Proto   uint8      `json:"proto,omitempty"`
	Port    uint16     `json:"port,omitempty"`
	Packets uint64     `json:"packets"`
}

func fileIn(dir string) string { return filepath.Join(dir, "denied.json") }

// Open carries on from the record in a state directory, if there is one. After an error it begins anew.
func Open(dir string) (*Recorder, error) {
	r := &Recorder{
		path: fileIn(dir), flows: map[denied.Key]denied.Flow{}, readings: map[string]map[ruleset.FlowKey]uint64{}, crowded: map[denied.Filter]bool{},
	}
	data, err := os.ReadFile(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return r, errors.Wrap(err, "read the denied flows")
	}
	var saved file
	if json.Unmarshal(data, &saved) != nil || saved.Version != denied.Version {
		return r, errors.Errorf("%s is damaged, or not of format version %d", r.path, denied.Version)
	}
	r.problem = saved.Problem
	r.totals = saved.Filters
	for _, flow := range saved.Flows {
		r.flows[flow.Key()] = flow
	}
	for set, readings := range saved.Readings {
		r.readings[set] = map[ruleset.FlowKey]uint64{}
		for _, one := range readings {
			r.readings[set][ruleset.FlowKey{Addr: one.Address, Proto: profile.Protocol(one.Proto), Port: one.Port}] = one.Packets
		}
	}
	return r, nil
}

// Save writes the record if it has changed, and says how much it has since the last call.
func (r *Recorder) Save() (Change, error) {
	change := r.change
	r.change = Nothing
	if change == Nothing && len(r.crowded) == 0 {
		return Nothing, nil
	}
	saved := file{Record: *r.Record(), Readings: map[string][]reading{}}
	for set, counts := range r.readings {
		for key, packets := range counts {
			saved.Readings[set] = append(saved.Readings[set], reading{key.Addr, uint8(key.Proto), key.Port, packets})
		}
	}
	data, err := json.Marshal(saved)
	if err == nil {
		err = atomicfile.Write(r.path, data, 0o600)
	}
	return change, errors.Wrap(err, "save the denied flows")
}

// Forget deletes the record in a state directory.
func Forget(dir string) error {
	if err := os.Remove(fileIn(dir)); !errors.Is(err, fs.ErrNotExist) {
		return errors.Wrap(err, "delete the denied flows")
	}
	return nil
}
