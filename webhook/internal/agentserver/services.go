package agentserver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/services"
)

// aheadTimeout bounds how long an edit waits for the Services that it names. They follow once the pod asks for them.
const aheadTimeout = 3 * time.Second

// podServices are the Services that one pod follows. Each report says which they are, and what the pod has of them.
type podServices struct {
	index     *services.Index
	namespace string
	wake      func()

	mu     sync.Mutex
	byName map[profile.ServiceName]*podService
}

type podService struct {
	*services.Subscription
	// has is the digest that the pod reported, or was sent since.
	has string
}

// set takes the list of a report. An empty one ends every subscription.
func (p *podServices) set(reported []agentapi.ServiceVersion) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(reported)+len(p.byName) == 0 {
		return
	}
	before := p.byName
	p.byName = map[profile.ServiceName]*podService{}
	for _, version := range reported[:min(len(reported), payload.MaxFollowedServices)] {
		if version.Name == "" || p.byName[version.Name] != nil {
			continue
		}
		s := before[version.Name]
		if s == nil || s.Refused() {
			s = &podService{Subscription: p.index.Follow(p.namespace, version.Name, p.wake)}
		}
		delete(before, version.Name)
		s.has = version.Digest[:min(len(version.Digest), maxUIDBytes)]
		p.byName[version.Name] = s
		if _, digest := s.Get(); digest != s.has {
			p.wake()
		}
	}
	for _, s := range before {
		s.Close()
	}
}

// takeNews gives the Services of which the pod has another version, and counts them as sent.
func (p *podServices) takeNews() (news []payload.Service) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.byName {
		if service, digest := s.Get(); digest != "" && digest != s.has {
			news = append(news, service)
			s.has = digest
		}
	}
	return news
}

// ahead reads the Services that an edit adds. Sent first, they go in force with it, so that an edit which puts a
// Service in the place of its address breaks no connection.
func (p *podServices) ahead(ctx context.Context, named []profile.ServiceName) []payload.Service {
	p.mu.Lock()
	named = slices.DeleteFunc(slices.Clone(named), func(name profile.ServiceName) bool { return p.byName[name] != nil })
	p.mu.Unlock()
	if len(named) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, aheadTimeout)
	defer cancel()
	read, _ := p.index.Read(ctx, p.namespace, named)
	return read
}

// inMessages divides Services so that each part fits in a line of the stream.
func inMessages(all []payload.Service) [][]payload.Service {
	const perMessage = 16
	return slices.Collect(slices.Chunk(all, perMessage))
}
