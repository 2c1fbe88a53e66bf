package admission

import (
	"context"
	"fmt"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// Pods is what admission needs of a pods.Index.
type Pods interface {
	Synced() bool
	WithoutAgent(key profiles.Key, in func(namespace string) required.Namespace) int
	Get(namespace, name string) (pod *health.Pod, exists bool)
}

// agentlessWarnings tells whoever edits a profile of the pods that the edit will not reach.
func (r *Routes) agentlessWarnings(ctx context.Context, key profiles.Key) []string {
	if r.Pods == nil {
		return nil
	}
	if !r.Pods.Synced() {
		return []string{"podplumb has not yet read the cluster's pods: `podplumb pods --stale` lists any that this edit does not reach"}
	}
	seen := map[string]required.Namespace{}
	count := r.Pods.WithoutAgent(key, func(namespace string) required.Namespace {
		if _, known := seen[namespace]; !known {
			// Without the labels, only the pods that are older than the requirement go uncounted.
			seen[namespace] = r.cachedRequired(ctx, namespace)
		}
		return seen[namespace]
	})
	switch count {
	case 0:
		return nil
	case 1:
		return []string{"1 pod uses this profile without an agent, so the edit does not reach it: create it again"}
	}
	return []string{fmt.Sprintf("%d pods use this profile without an agent, so the edit does not reach them: create them again", count)}
}
