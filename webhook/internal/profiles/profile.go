// Package profiles follows the cluster's NetProfiles and ClusterNetProfiles, and tells subscribers of changes. It
// keeps those that are in use in memory, encoded, and within a fixed budget.
package profiles

import (
	"fmt"
	"sync"
	"weak"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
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
	// Services are those that it names.
	Services []profile.ServiceName

	// A parsed spec takes ten times the memory of an encoded one, and few profiles are in use at a time.
	// So it is kept only until the garbage collector next finds it unused.
	spec      weak.Pointer[profile.Spec]
	specBytes int
	update    []byte
	// mu guards spec and update.
	mu sync.Mutex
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

// Update returns the line that carries the profile to an agent. The caller must not change it.
func (p *Profile) Update() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.update != nil {
		return p.update, nil
	}
	line, err := agentapi.Line(agentapi.Update{Profile: &p.Encoded})
	if err == nil {
		p.update = line
	}
	return line, err
}

// bytes is the memory that p keeps, with its line for agents.
func (p *Profile) bytes() int {
	const fixed = 500
	return fixed + 2*(len(p.Encoded.Spec)+len(p.Encoded.Packed)) + errorBytes(p.Invalid)
}

// Summary is what is remembered of a profile that is not in use.
type Summary struct {
	// Revision is zero if there is no such profile.
	Revision payload.Revision
	// Invalid is the start of the reason why the profile is not valid, or nil.
	Invalid error
}

func (p *Profile) summary() Summary {
	if p.Invalid == nil {
		return Summary{Revision: p.Revision}
	}
	return Summary{p.Revision, fmt.Errorf("%.1000s", p.Invalid.Error())}
}

func errorBytes(err error) int {
	if err == nil {
		return 0
	}
	return len(err.Error())
}

// NotFoundError says that there is no such profile.
type NotFoundError struct{ Key Key }

func (e NotFoundError) Error() string {
	if e.Key.Namespace == "" {
		return fmt.Sprintf("there is no %s: create it, or correct the name", e.Key)
	}
	return fmt.Sprintf("there is no %s: create it, correct the name, or write cluster/%s for a ClusterNetProfile", e.Key, e.Key.Name)
}
