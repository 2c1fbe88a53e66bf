package agentserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// gatherPods lets the reports with which a stream begins collect, so that pods that are behind share an update.
const gatherPods = 100 * time.Millisecond

// followers are the pods of one node that take edits, by profile.
type followers struct {
	mu        sync.Mutex
	byProfile map[profiles.Key]map[*follower]bool
}

// A follower is one profile of one pod.
type follower struct {
	pod      string
	services *podServices
	// offered is the revision that it had, or was last sent. It belongs to the one goroutine that is sending.
	offered payload.Revision
}

func (f *followers) add(key profiles.Key, one *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byProfile == nil {
		f.byProfile = map[profiles.Key]map[*follower]bool{}
	}
	if f.byProfile[key] == nil {
		f.byProfile[key] = map[*follower]bool{}
	}
	f.byProfile[key][one] = true
}

func (f *followers) remove(key profiles.Key, one *follower) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byProfile[key], one)
	if len(f.byProfile[key]) == 0 {
		delete(f.byProfile, key)
	}
}

func (f *followers) of(key profiles.Key) []*follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.byProfile[key]))
}

func (f *followers) has(key profiles.Key) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.byProfile[key]) > 0
}

// keys has the ClusterNetProfiles first, so that a required profile's edit does not wait for a tenant's.
func (f *followers) keys() []profiles.Key {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.SortedFunc(maps.Keys(f.byProfile), func(a, b profiles.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// follow has a pod sent what is later than the revisions in force, which go with its profiles.
func (n *nodeSession) follow(p *nodePod, inForce []agentapi.Applied) {
	for i, key := range p.profiles {
		p.following = append(p.following, &follower{pod: string(p.pod.UID), services: &p.services, offered: inForce[i].Revision})
		n.followers.add(key, p.following[i])
	}
	time.AfterFunc(gatherPods, n.wake)
}

func (n *nodeSession) unfollow(p *nodePod) {
	for i, one := range p.following {
		n.followers.remove(p.profiles[i], one)
	}
	p.following = nil
}

// catchUp sends each profile of which some pod has an earlier revision. One that cannot be read holds up no other.
func (n *nodeSession) catchUp() error {
	if err := n.sendServiceNews(); err != nil {
		return err
	}
	var unread error
	for _, key := range n.followers.keys() {
		err := n.deliver(key)
		if errors.As(err, new(sendError)) {
			return err
		}
		unread = cmp.Or(unread, err)
	}
	if unread != nil && n.ctx.Err() == nil {
		glog.Warningf("Reading a profile for the node %s, which will be tried again: %v", n.node, unread)
		n.retry.Store(true)
	}
	return nil
}

// A sendError ends the stream.
type sendError struct{ error }

// deliver sends a profile once, for all the pods that have an earlier revision.
func (n *nodeSession) deliver(key profiles.Key) error {
	ctx, cancel := context.WithTimeout(n.ctx, requestTimeout)
	defer cancel()
	current, err := n.server.config.Profiles.Revision(ctx, key)
	behind := slices.DeleteFunc(n.followers.of(key), func(f *follower) bool { return f.offered == current })
	if err != nil || len(behind) == 0 {
		return err
	}
	release, err := n.server.daemonWork.Acquire(ctx, n.node)
	if err != nil {
		return err
	}
	defer release()
	p, err := n.server.config.Profiles.Current(ctx, key)
	if err != nil {
		return err
	}
	var receivers []*follower
	update := agentapi.NodeUpdate{Namespace: key.Namespace}
	for _, f := range behind {
		ok, err := n.server.revisions.isNotBefore(ctx, key, p, f.offered)
		if err != nil {
			return err
		}
		if ok && p.Revision != f.offered {
			receivers = append(receivers, f)
			update.Pods = append(update.Pods, f.pod)
		}
	}
	if len(receivers) == 0 {
		return nil
	}
	ahead := map[string][]payload.Service{}
	for _, f := range receivers {
		ahead[f.pod] = f.services.ahead(ctx, p.Services)
	}
	if err := n.sendServices(ahead); err != nil {
		return sendError{err}
	}
	update.Profile = p.Encoded
	slices.Sort(update.Pods)
	if err := n.send(agentapi.Line(update)); err != nil {
		return sendError{err}
	}
	for _, f := range receivers {
		f.offered = p.Revision
	}
	n.server.metrics.updates.Add(float64(len(receivers)))
	return nil
}
