// Package admission answers each of the webhook's routes: it gathers what a decision needs from the caches, has
// package inject decide, and words the verdict.
package admission

import (
	"context"
	"net/netip"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/inject"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/review"
	"github.com/podplumb/podplumb/webhook/internal/services"
)

// Profiles is what admission needs of a profiles.Store.
type Profiles interface {
	Reader(namespace string) profiles.Reader
}

// Namespaces is what admission needs of a namespaces.Cache.
type Namespaces interface {
	Labels(ctx context.Context, name string, doubtful func(labels map[string]string) bool) (map[string]string, error)
	Labelled(ctx context.Context, key, value string, limit int) ([]string, error)
	Limits(name string) []corev1.LimitRangeItem
}

// Routes has a method for each route.
type Routes struct {
	Policy     *inject.Policy
	Profiles   Profiles
	Namespaces Namespaces
	// Selectors is nil in a server that runs by itself.
	Selectors Selectors
	// Nodes is nil there too.
	Nodes Nodes
	// Pods is nil there too.
	Pods Pods
	// Nameservers are the cluster's, if they are known.
	Nameservers []netip.Addr
	// Services is nil in a server that runs by itself, and Balancer in one that is not in a pod.
	Services *services.Index
	Balancer *services.Balancer
	// Server tells agents where the server is, or returns nil if there is none for them.
	Server func() *payload.Server
	// ServesAgents says that Server returns nil only while something is wrong.
	ServesAgents bool
}

// unavailable marks an error of the API server's, which says nothing against the request.
type unavailable struct{ error }

func (u unavailable) Unwrap() error { return u.error }

// verdictFor admits for nil, and otherwise tells the client whether another try can help.
func verdictFor(err error) review.Verdict {
	switch {
	case err == nil:
		return review.Verdict{}
	case errors.As(err, new(unavailable)), errors.As(err, new(inject.Mismatch)), errors.Is(err, inject.ErrNoServer):
		return review.Retry(err)
	}
	return review.Refuse(err)
}

// namespace describes a namespace, but for what is required there.
func (r *Routes) namespace(ctx context.Context, name string, reader profiles.Reader) inject.Namespace {
	return inject.Namespace{
		Name:   name,
		Server: r.Server(), ServesAgents: r.ServesAgents,
		Limits:  r.Namespaces.Limits(name),
		Cluster: r.cluster(ctx, name),
		Profile: func(kind profile.Kind, profileName string) (inject.Profile, error) {
			key := profiles.KeyOf(kind, name, profileName)
			found, err := reader.Get(ctx, key)
			switch {
			case errors.As(err, new(profiles.NotFoundError)), errors.Is(err, profiles.ErrTooLarge):
				return inject.Profile{}, err
			case err != nil:
				return inject.Profile{}, unavailable{err}
			}
			spec, err := found.Spec()
			return inject.Profile{Spec: spec, Encoded: found.Encoded}, errors.Wrapf(err, "the %s is not valid", key)
		},
	}
}
