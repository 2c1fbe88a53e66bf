// Package profiles keeps the cluster's NetProfiles and ClusterNetProfiles in memory, each parsed and encoded once for
// each revision, and tells subscribers of changes.
package profiles

import (
	"errors"
	"fmt"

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
	// Invalid is set, in place of Spec and Encoded, for a profile that was stored while nothing validated it.
	Invalid error
	Spec    *profile.Spec
	Encoded payload.Encoded
}

// Parse reads and encodes a profile's spec, as the API server gives it.
func Parse(key Key, revision payload.Revision, spec []byte) *Profile {
	p := &Profile{Revision: revision}
	if p.Spec, p.Invalid = profile.ParseSpec(spec); p.Invalid == nil {
		p.Encoded, p.Invalid = payload.Encode(profile.Source{Kind: key.Kind(), Name: key.Name, Spec: p.Spec}, revision)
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
