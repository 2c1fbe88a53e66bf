// Package annotation reads a pod's podplumb.io/ annotations, which are
// shorthand for a profile's fields, into a profile.Spec.
package annotation

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/suggest"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Prefix starts each of our keys. Any annotation with it opts a pod in.
const Prefix = "podplumb.io/"

// Key is one of our annotations.
type Key string

// The annotations.
const (
	Sysctls         Key = Prefix + "sysctls"
	Forwarding      Key = Prefix + "forwarding"
	Masquerade      Key = Prefix + "masquerade"
	EgressDeny      Key = Prefix + "egress-deny"
	EgressAllow     Key = Prefix + "egress-allow"
	EgressMode      Key = Prefix + "egress-mode"
	Lookups         Key = Prefix + "lookups"
	Routes          Key = Prefix + "routes"
	NetAdmin        Key = Prefix + "net-admin"
	FirewallMode    Key = Prefix + "firewall-mode"
	FirewallModeEnv Key = Prefix + "firewall-mode-env"
	Reconcile       Key = Prefix + "reconcile"
	Profile         Key = Prefix + "profile"
	Delivery        Key = Prefix + "delivery"
)

// readers is in the order of reading: a deny goes ahead of an allow, and
// masquerade looks at what forwarding said.
var readers = []struct {
	key  Key
	read func(*reader, string)
}{
	{Sysctls, (*reader).sysctls},
	{Forwarding, (*reader).forwarding},
	{Masquerade, (*reader).masquerade},
	{EgressDeny, (*reader).egressDeny},
	{EgressAllow, (*reader).egressAllow},
	{EgressMode, (*reader).egressMode},
	{Lookups, (*reader).lookups},
	{Routes, (*reader).routes},
	{NetAdmin, (*reader).netAdmin},
	{FirewallMode, (*reader).firewallMode},
	{FirewallModeEnv, (*reader).firewallModeEnv},
	{Reconcile, (*reader).reconcile},
	{Profile, (*reader).profiles},
	{Delivery, (*reader).chooseDelivery},
}

// Request is what a pod's annotations ask for.
type Request struct {
	// Spec is valid. It is nil if the annotations set no field.
	Spec *profile.Spec
	// Profiles are the ones that the pod names, in order, each with a nil Spec.
	Profiles []profile.Source
	// Delivery is empty if the pod leaves it to the install.
	Delivery delivery.Kind
}

// Source gives the request's Spec, which must not be nil, as a source to merge.
func (r Request) Source() profile.Source {
	return profile.Source{Kind: profile.Annotations, Spec: r.Spec}
}

// At is the place of a finding in the annotation. The line counts within its value, and is 0 for the key.
func (k Key) At(line int) finding.Finding { return finding.Finding{Annotation: string(k), Line: line} }

// OptsIn reports whether a pod with these annotations asks for podplumb.
func OptsIn(annotations map[string]string) bool {
	for key := range annotations {
		if isOurs(key) {
			return true
		}
	}
	return false
}

// isOurs ignores the prefix's case, as the API server's validation does, so
// that Podplumb.io/egress-deny is refused and not passed over.
func isOurs(key string) bool {
	return len(key) >= len(Prefix) && strings.EqualFold(key[:len(Prefix)], Prefix)
}

// Parse reads the annotations that are ours, and reports all their mistakes at once, as a finding.List.
func Parse(annotations map[string]string) (Request, error) {
	r := reader{origins: map[string]finding.Finding{"spec.reconcile": Reconcile.At(1)}}
	known := make([]Key, len(readers))
	for i, entry := range readers {
		known[i] = entry.key
		r.key = entry.key
		value, given := annotations[string(entry.key)]
		if given && isEmpty(value) {
			r.fail(1, "the value is empty: fill it in, or remove the annotation")
		} else if hidden := foldedEntry(value); hidden != "" {
			r.fail(1, "the comment runs to the end of the value, and hides %s: put each entry on a line of its own, in a YAML block that starts with |", hidden)
		} else if given {
			entry.read(&r, value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		r.key = Key(key)
		if isOurs(key) && !slices.Contains(known, r.key) {
			nearest, _ := suggest.Nearest(key, known)
			r.fail(0, "there is no such annotation: the nearest is %s", nearest)
		}
	}
	r.judgeForwarded()
	r.validate()
	if len(r.errs) > 0 {
		return Request{}, r.errs
	}
	request := Request{Profiles: r.named, Delivery: r.delivery}
	if !reflect.ValueOf(r.spec).IsZero() {
		request.Spec = &r.spec
	}
	return request, nil
}

// reader gathers a Spec and the mistakes in it.
type reader struct {
	key      Key // the annotation being read
	spec     profile.Spec
	named    []profile.Source
	delivery delivery.Kind
	errs     finding.List
	// origins leads from an entry's path in the Spec back to its annotation and line.
	origins map[string]finding.Finding
}

// maxErrors keeps the answer to a long, wholly wrong list readable.
const maxErrors = 20

func (r *reader) fail(line int, format string, args ...any) {
	switch {
	case len(r.errs) < maxErrors:
		r.errs = append(r.errs, r.key.At(line).Saying(format, args...))
	case len(r.errs) == maxErrors:
		r.errs = append(r.errs, r.key.At(line).Saying("more mistakes follow: fix these %d first", maxErrors))
	}
}

// note records that the next entry of the Spec's list comes from line.
func (r *reader) note(list string, length, line int) {
	r.origins[fmt.Sprintf("spec.%s[%d", list, length)] = r.key.At(line)
}

// validate holds the Spec to a profile's rules, and words its mistakes as the annotations'.
func (r *reader) validate() {
	for _, mistake := range finding.Of(r.spec.Validate()) {
		entry, _, _ := strings.Cut(mistake.Path, "]")
		origin := r.origins[entry]
		r.key = cmp.Or(Key(origin.Annotation), Prefix+"*")
		r.fail(origin.Line, "%s", mistake.Message)
	}
}
