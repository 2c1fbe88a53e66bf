//go:build linux

package pods

import (
	"slices"
	"sync"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

// inbox holds the latest of each profile and Service, until the worker has time for it.
type inbox struct {
	mu       sync.Mutex
	offers   []payload.Encoded
	services []payload.Service
	arrived  chan struct{}
}

func (in *inbox) put(offer payload.Encoded) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.offers = slices.DeleteFunc(in.offers, func(older payload.Encoded) bool { return agentapi.RefOf(older) == agentapi.RefOf(offer) })
	in.offers = append(in.offers, offer)
	in.signal()
}

func (in *inbox) putServices(news []payload.Service) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.services = payload.WithNews(in.services, news)
	in.signal()
}

func (in *inbox) signal() {
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

func (in *inbox) take() ([]payload.Service, []payload.Encoded) {
	in.mu.Lock()
	defer in.mu.Unlock()
	services := in.services
	offers := in.offers
	in.services = nil
	in.offers = nil
	return services, offers
}
