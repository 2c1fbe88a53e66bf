//go:build linux

package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// changeGap is the least time between reports that only tell of learned names or of Services. Each costs a full
// comparison, and the server a write.
const changeGap = 3 * time.Second

// Services lists those that the sources in force need. The caller must not change them.
func (a *Agent) Services() []agentapi.ServiceVersion {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.services
}

// SetServices puts news of Services in force, and keeps those that no rule names for the next update. The status tells of a failure.
func (a *Agent) SetServices(ctx context.Context, news []payload.Service) {
	_ = a.do(ctx, func(ctx context.Context, l *loop) error { // which fails only as the agent stops
		l.setServices(ctx, news)
		return nil
	})
}

// setServices tries all the news together, and then each alone, so that one Service that is too large holds back no other.
func (l *loop) setServices(ctx context.Context, news []payload.Service) {
	together := l.applyServices(ctx, news)
	for i, service := range news {
		err := together
		if err != nil && len(news) > 1 {
			err = l.applyServices(ctx, news[i:i+1])
		}
		delete(l.refusedServices, service.Name)
		if err != nil && ctx.Err() == nil {
			l.namespace.Log.Errorf("cannot follow the Service %s: %v", service.Name, err)
			l.refusedServices[service.Name] = err
		}
	}
	l.agent.edit(func(status *podstatus.Agent) { status.ServiceError = l.serviceError() })
}

// serviceError says why the pod does not have all of some Service, or is empty.
func (l *loop) serviceError() string {
	for _, service := range l.namespace.Services() {
		if err := l.refusedServices[service.Name]; err != nil {
			return fmt.Sprintf("the Service %s has changed, and its earlier addresses stay: %v", service.Name, err)
		}
	}
	return l.namespace.ServiceProblem()
}

func (l *loop) applyServices(ctx context.Context, news []payload.Service) error {
	before := l.services
	l.services = payload.WithNews(before, news)
	outdated := slices.ContainsFunc(l.agent.Services(), func(has agentapi.ServiceVersion) bool {
		service, found := payload.FindService(news, has.Name)
		return found && service.Digest() != has.Digest
	})
	if !outdated {
		return nil
	}
	if err := l.applySources(ctx, l.agent.Sources()); err != nil {
		l.services = before
		return err
	}
	l.noteChange()
	return nil
}

// noteChange has the next report bring details, now or after changeGap.
func (l *loop) noteChange() {
	if l.changeDue != nil {
		return
	}
	l.changeDue = time.After(time.Until(l.lastChange.Add(changeGap)))
}

func (l *loop) publishChange() {
	l.changeDue = nil
	l.lastChange = time.Now()
	l.agent.edit(func(status *podstatus.Agent) { status.Changes++ })
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
