package payload

import (
	"bytes"
	"encoding/json"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// maxReadableBytes is the largest spec that stays plain JSON, for `kubectl describe`.
const maxReadableBytes = 4 << 10

// Revision tells the versions of a profile apart. It is zero for a source that
// did not come from the API server.
type Revision struct {
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Encoded is a source in the form that travels: in a pod's environment, to a
// running agent, and into its state. Encoding is the costly step, so the server
// does it once for each revision.
type Encoded struct {
	Kind     profile.Kind `json:"kind"`
	Name     string       `json:"name,omitempty"`
	Required bool         `json:"required,omitempty"`
	Revision
	// The spec is in one of these two.
	Spec   json.RawMessage `json:"spec,omitempty"`
	Packed string          `json:"packed,omitempty"`
}

// Encode encodes a valid source. The same source always gives the same bytes.
func Encode(source profile.Source, revision Revision) (Encoded, error) {
	e := Encoded{Kind: source.Kind, Name: source.Name, Required: source.Required, Revision: revision}
	spec := *source.Spec
	spec.AppliesTo = nil // it has done its work at admission, and an edit of it is none of a running pod's business
	text, err := json.Marshal(&spec)
	if err == nil && len(text) > maxReadableBytes {
		e.Packed, err = pack(text)
	} else {
		e.Spec = text
	}
	return e, errors.Wrapf(err, "encoding %s", source)
}

// Decode gives the source back, validated. Long address lists come back sorted.
func (e Encoded) Decode() (profile.Source, error) {
	source := e.source()
	source.Spec = new(profile.Spec)
	var err error
	if e.Packed != "" {
		err = unpack(e.Packed, source.Spec)
	} else {
		err = decodeStrictly(e.Spec, source.Spec)
	}
	if err == nil {
		err = source.Spec.Validate()
	}
	return source, errors.Wrapf(err, "reading %s", source)
}

func (e Encoded) source() profile.Source {
	return profile.Source{Kind: e.Kind, Name: e.Name, Required: e.Required}
}

// String names the source as profile.Source does.
func (e Encoded) String() string { return e.source().String() }

// decodeStrictly refuses unknown fields: to ignore one that a newer release
// wrote could turn a narrow rule into one that matches everything.
func decodeStrictly[T any](text []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
