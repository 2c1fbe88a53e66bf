// Package liveedit is one pod's side of a stream to the server, whether its agent or its node's daemon holds the
// stream: it puts edits of the pod's profiles in force, and reports how the pod fares.
package liveedit

import (
	"context"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// Agent is what keeps the pod's rules.
type Agent interface {
	// Sources are those in force. Update replaces them all, or fails and leaves them.
	Sources() []payload.Encoded
	Update(context.Context, []payload.Encoded) error
	// Services are those that the sources need. SetServices takes news of them, and of those that an Update is about to need.
	Services() []agentapi.ServiceVersion
	SetServices(context.Context, []payload.Service)
	// Status comes with a channel that closes when it changes.
	Status() (podstatus.Agent, <-chan struct{})
	// Snapshot compares the network namespace with the sources in force.
	Snapshot(context.Context) (*podstatus.Report, error)
	// Denied gives the record of denied flows, or nil if there is none. The status changes with it.
	Denied() *denied.Record
	// FlushDenied brings that record up to date if it has new flows, and reports whether it had.
	FlushDenied(context.Context) bool
	SetUpdateError(string)
}
