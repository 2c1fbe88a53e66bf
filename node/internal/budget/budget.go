// Package budget bounds the memory and the time that pods can cost the daemon, which all of a node's tenants share.
package budget

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/wire/payload"
)

const (
	// smallBytes is the most JSON that counts as small. A packed spec is always large.
	smallBytes = 8 << 10
	// smallAtOnce pods with small sources are worked on at a time, beside one with large sources.
	smallAtOnce = 4
	// settleTime is the quiet after some work, at the end of which its memory goes back to the node.
	settleTime = 2 * time.Second
)

// Budget is the daemon's.
type Budget struct {
	limit        int64
	small, large chan struct{}
	settle       *time.Timer

	mu sync.Mutex
	// Required profiles have memory of their own, or a tenant who used it up could hold back their edits.
	required, tenants int64
	byNamespace       map[string]int64
}

// New shares out a memory limit in bytes. With 0 it refuses nothing.
func New(limit int64) *Budget {
	return &Budget{
		limit: limit, small: make(chan struct{}, smallAtOnce), large: make(chan struct{}, 1),
		settle: time.AfterFunc(settleTime, debug.FreeOSMemory), byNamespace: map[string]int64{},
	}
}

// IsLarge reports whether work on these sources can take much memory or time.
func IsLarge(sources []payload.Encoded) bool {
	size := 0
	for _, source := range sources {
		if source.Packed != "" {
			return true
		}
		size += len(source.Spec)
	}
	return size > smallBytes
}

// AreLarge is IsLarge for Services.
func AreLarge(services []payload.Service) bool {
	size := payload.SizeOfServices(services)
	return size.Addresses+size.Rules > smallBytes/16
}

// Do runs work in its turn. Large work has a queue of its own, so that it keeps no small pod waiting.
func (b *Budget) Do(ctx context.Context, large bool, work func() error) error {
	slots := b.small
	if large {
		slots = b.large
	}
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return errors.Wrap(context.Cause(ctx), "waiting for the daemon's work on other pods")
	}
	defer func() {
		<-slots
		b.settle.Reset(settleTime)
	}()
	return work()
}
