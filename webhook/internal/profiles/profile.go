// Package profiles keeps the cluster's NetProfiles and ClusterNetProfiles in memory, each encoded once for
// each revision, and tells subscribers of changes.
package profiles

import (
	"errors"
	"fmt"
	"sync"
	"weak"

	"github.com/podplumb/podplumb/internal/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Key names a profile. A ClusterNetProfile has no Namespace.
type Key struct{ Namespace, Name string }

// KeyOf gives the profile that a pod in the namespace means by a kind and a name.
func KeyOf(kind profile.Kind, namespace, name string) Key {
	if kind == profile.ClusterNetProfile {
		return Key{Name: name}
	}
	return Key{namespace, name}
}

// Kind is the kind of the profile that k names.
func (k Key) Kind() profile.Kind {
	if k.Namespace == "" {
		return profile.ClusterNetProfile
	}
	return profile.NetProfile
}

func (k Key) String() string {
	if k.Namespace == "" {
		return fmt.Sprintf("%s %q", k.Kind(), k.Name)
	}
	return fmt.Sprintf("%s %q in the namespace %s", k.Kind(), k.Name, k.Namespace)
}

// Profile is one revision of a profile. It is shared, and never changed.
type Profile struct {
	Revision payload.Revision
	// Invalid is set, in place of Encoded, for a profile that was stored while nothing validated it.
	Invalid error
	Encoded payload.Encoded

	// A parsed spec takes ten times the memory of an encoded one, and few profiles are in use at a time.
	// So it is kept only until the garbage collector next finds it unused.
	mu   sync.Mutex
	spec weak.Pointer[profile.Spec]
}

// Spec returns the parsed spec, or the reason why there is none.
func (p *Profile) Spec() (*profile.Spec, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if spec := p.spec.Value(); spec != nil || p.Invalid != nil {
		return spec, p.Invalid
	}
	source, err := p.Encoded.Decode()
	if err != nil {
		return nil, err
	}
	p.spec = weak.Make(source.Spec)
	return source.Spec, nil
}

// Parse reads and encodes a profile's spec, as the API server gives it.
func Parse(key Key, revision payload.Revision, spec []byte) *Profile {
	parsed, err := profile.ParseSpec(spec)
	p := &Profile{Revision: revision, Invalid: err}
	if err == nil {
		p.Encoded, p.Invalid = payload.Encode(profile.Source{Kind: key.Kind(), Name: key.Name, Spec: parsed}, revision)
	}
	// The lines are those of the API server's JSON, which no user has seen.
	if mistakes, ok := errors.AsType[profile.Errors](p.Invalid); ok {
		for i := range mistakes {
			mistakes[i].Line = 0
		}
	}
	return p
}

// NotFoundError says that there is no such profile.
type NotFoundError struct{ Key Key }

func (e NotFoundError) Error() string {
	if e.Key.Namespace == "" {
		return fmt.Sprintf("there is no %s: create it, or correct the name", e.Key)
	}
	return fmt.Sprintf("there is no %s: create it, correct the name, or write cluster/%s for a ClusterNetProfile", e.Key, e.Key.Name)
}
