//go:build linux

package pods

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/node/internal/budget"
	"github.com/podplumb/podplumb/node/internal/gate"
)

// Publish checks a pod's request, and makes its volume a gate that is shut. The kubelet calls it before the pod has a
// sandbox, and again after it has restarted itself.
func (s *Set) Publish(ctx context.Context, id agentapi.PodID, attributes map[string]string, volume string) error {
	p := s.find(id)
	if p == nil {
		var err error
		if p, err = s.add(ctx, id, attributes); err != nil {
			s.send(agentapi.NodeReport{Pod: id, Failure: clip(err)})
			return err
		}
	}
	return p.gate.Publish(volume)
}

// Knows reports whether the pod's request was accepted.
func (s *Set) Knows(id agentapi.PodID) bool { return s.find(id) != nil }

func (s *Set) find(id agentapi.PodID) *pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findLocked(id)
}

func (s *Set) findLocked(id agentapi.PodID) *pod {
	if p := s.byUID[id.UID]; p != nil && p.request.Pod == id {
		return p
	}
	return nil
}

func (s *Set) add(ctx context.Context, id agentapi.PodID, attributes map[string]string) (*pod, error) {
	asked, err := payload.NodeRequestFrom(attributes)
	if err != nil {
		return nil, errors.Wrap(err, "the volume is not one that podplumb's webhook wrote")
	}
	r := request{Pod: id, Services: asked.Services, ProbePorts: asked.ProbePorts, Mode: asked.Mode, Reconcile: asked.Reconcile, RawSockets: !asked.NoRawSockets}
	err = s.Budget.Do(ctx, budget.IsLarge(asked.Sources), func() error {
		admitted, err := s.Policy.Admit(ctx, id.Namespace, asked.Sources)
		if err != nil {
			return err
		}
		r.Reconcile = r.Reconcile || admitted.Plan.NeedsAgent()
		r.Sources = admitted.Sources
		r.Level = admitted.Level
		r.MustMatch = admitted.MustMatch
		r.Tun = slices.ContainsFunc(admitted.Plan.Links, func(l profile.Link) bool { return l.Type == profile.LinkTun })
		return nil
	})
	if err != nil {
		return nil, err
	}
	p := s.newPod(r)
	for _, dir := range []string{p.gate.Dir, p.savedDir} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	if err := r.save(p.gate.Dir); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byUID[id.UID] = p
	return p, nil
}

// Unpublish removes all that the node has of a pod. Its containers have stopped.
func (s *Set) Unpublish(ctx context.Context, uid, volume string) error {
	if p := s.stopPod(uid); p != nil {
		if p.worker != nil {
			select {
			case <-p.worker.ended:
			case <-ctx.Done():
				return errors.WithStack(context.Cause(ctx))
			}
		}
		s.send(agentapi.NodeReport{Pod: p.request.Pod, Gone: true})
		logging.To(p.logger).Debugf("gone")
	}
	for _, dir := range []string{s.StateDir, s.SavedDir} {
		if err := os.RemoveAll(filepath.Join(dir, uid)); err != nil {
			return errors.WithStack(err)
		}
	}
	return gate.Unpublish(volume)
}

// stopPod takes a pod out of the set, after which its worker no longer changes.
func (s *Set) stopPod(uid string) *pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.byUID[uid]
	delete(s.byUID, uid)
	if p != nil && p.worker != nil {
		p.worker.stop(errSandboxStopped)
	}
	return p
}
