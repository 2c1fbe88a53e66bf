package liveedit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
)

// A revision that could not be applied is tried again, since the cause may pass, after a wait that doubles.
const (
	firstRetry = 5 * time.Second
	lastRetry  = 5 * time.Minute
)

// Updater puts the revisions that the server offers in force.
type Updater struct {
	Agent Agent
	Log   logging.Logger
	// waiting holds the latest offer of each profile, until it is in force. Those of required profiles are first.
	waiting []payload.Encoded
	// Retry fires when Settle is due. It is nil while nothing waits.
	Retry <-chan time.Time
	// failures counts the attempts in a row that left something waiting.
	failures int
}

// Forget drops what waits. It must not go in force behind the back of a server that has just been told what the agent
// has, and that server offers it again.
func (u *Updater) Forget() {
	u.waiting = nil
	u.Retry = nil
}

// Offer takes the revisions that are news, and of profiles that the pod was admitted with.
func (u *Updater) Offer(ctx context.Context, offered ...payload.Encoded) {
	inForce := u.Agent.Sources()
	news := false
	for _, next := range offered {
		at := indexOf(inForce, next)
		if at < 0 || next.UID == "" || next.UID == inForce[at].UID && next.Generation <= inForce[at].Generation {
			continue
		}
		// Whether a profile is required was settled at admission.
		next.Required = inForce[at].Required
		news = true
		if earlier := indexOf(u.waiting, next); earlier >= 0 {
			u.waiting[earlier] = next
		} else if next.Required {
			u.waiting = slices.Insert(u.waiting, 0, next)
		} else {
			u.waiting = append(u.waiting, next)
		}
	}
	if news {
		u.failures = 0
		u.Settle(ctx)
	}
}

// Settle tries all that waits together, since two edits may fit only each other. Failing that it tries each alone, so
// that one bad profile, above all a tenant's, does not hold back the rest.
func (u *Updater) Settle(ctx context.Context) {
	if len(u.waiting) > 1 && u.Agent.Update(ctx, replaced(u.Agent.Sources(), u.waiting...)) == nil {
		u.waiting = nil
	}
	var failures []string
	u.waiting = slices.DeleteFunc(u.waiting, func(next payload.Encoded) bool {
		err := u.apply(ctx, next)
		if err != nil {
			failures = append(failures, fmt.Sprintf("generation %d of %s is not in force, and the earlier rules stay: %v", next.Generation, next, err))
		}
		return err == nil
	})
	u.Retry = nil
	if ctx.Err() != nil {
		return
	}
	text := strings.Join(failures, "; ")
	if text != "" {
		if u.failures == 0 {
			u.Log.Errorf("%s", text)
		}
		u.failures++
		u.Retry = time.After(backoff.Exponential{First: firstRetry, Max: lastRetry}.Delay(u.failures))
	}
	u.Agent.SetUpdateError(text)
}

func (u *Updater) apply(ctx context.Context, next payload.Encoded) error {
	sources := replaced(u.Agent.Sources(), next)
	if next.Required {
		for i, source := range sources {
			var err error
			if sources[i], err = deferring(source); err != nil {
				return err
			}
		}
	}
	return u.Agent.Update(ctx, sources)
}

// deferring takes out of a tenant's source the settings that it was allowed only because they repeated the required
// profile's. Left in, they would veto a change of that profile.
func deferring(encoded payload.Encoded) (payload.Encoded, error) {
	if encoded.Required {
		return encoded, nil
	}
	source, err := encoded.Decode()
	if err != nil || source.Spec.FirewallMode == "" && source.Spec.Reconcile == nil {
		return encoded, err
	}
	source.Spec.FirewallMode = ""
	source.Spec.Reconcile = nil
	return payload.Encode(source, encoded.Revision)
}

func replaced(sources []payload.Encoded, newer ...payload.Encoded) []payload.Encoded {
	sources = slices.Clone(sources)
	for i, source := range sources {
		if at := indexOf(newer, source); at >= 0 {
			sources[i] = newer[at]
			sources[i].Required = source.Required
		}
	}
	return sources
}

func indexOf(sources []payload.Encoded, like payload.Encoded) int {
	return slices.IndexFunc(sources, func(s payload.Encoded) bool { return agentapi.RefOf(s) == agentapi.RefOf(like) })
}
