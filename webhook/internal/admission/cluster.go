package admission

import (
	"context"

	"github.com/podplumb/podplumb/internal/lang/grant"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/webhook/internal/inject"
)

// Nodes is what admission needs of a nodes.Cache.
type Nodes interface {
	OldestKubelet() sysctlkey.Release
	RuntimeHandler(ctx context.Context, class string) (string, error)
}

// cluster answers what a decision in the namespace asks of the cluster.
func (r *Routes) cluster(ctx context.Context, namespace string) inject.Cluster {
	if r.Nodes == nil {
		return inject.Cluster{}
	}
	return inject.Cluster{
		Nameservers: r.Nameservers, Services: r.services(ctx, namespace), SocketLB: r.socketLB(ctx, namespace),
		Release: func() sysctlkey.Release {
			// Without the labels only the wording is lost, since Pod Security itself comes next.
			labels, _ := r.Namespaces.Labels(ctx, namespace, trusted)
			return inject.ReleaseIn(labels, r.Nodes.OldestKubelet())
		},
		Level: func(wanted grant.Level) (grant.Level, error) {
			labels, err := r.Namespaces.Labels(ctx, namespace, func(cached map[string]string) bool { return grant.Of(cached) < wanted })
			if err != nil {
				return grant.Default, unavailable{err}
			}
			return grant.Of(labels), nil
		},
		RuntimeHandler: func(class string) (string, error) {
			handler, err := r.Nodes.RuntimeHandler(ctx, class)
			if err != nil {
				return "", unavailable{err}
			}
			return handler, nil
		},
	}
}
