package liveedit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

const (
	// reportGap is the least time between reports. What happens meanwhile goes into the next.
	reportGap = 250 * time.Millisecond
	// detailsGap is the time between details while the pod's health stays the same. They cost a full comparison.
	detailsGap = time.Minute
)

// Reporter tells whichever replica is listening what has happened since any was last told.
type Reporter struct {
	agent Agent
	log   logging.Logger
	// heartbeat is the longest time between reports. The server takes a pod for hung once it has missed a few.
	heartbeat  time.Duration
	told       podstatus.Agent
	toldDenied *denied.Record
	sent       time.Time
	// detailed is when details were last sent on this stream.
	detailed time.Time
}

// NewReporter takes the sources and the denied flows that the agent started with as known.
func NewReporter(agent Agent, heartbeat time.Duration, log logging.Logger) Reporter {
	status, _ := agent.Status()
	return Reporter{agent: agent, log: log, heartbeat: heartbeat, told: podstatus.Agent{Sources: status.Sources}, toldDenied: agent.Denied()}
}

// NewStream makes the next report a full one.
func (r *Reporter) NewStream() { r.detailed = time.Time{} }

// OwesDenied reports whether the agent has a record of denied flows that has not been sent.
func (r *Reporter) OwesDenied() bool { return r.agent.Denied() != r.toldDenied }

// Pause is how long a change has to wait for its report.
func (r *Reporter) Pause() time.Duration { return time.Until(r.sent.Add(reportGap)) }

// Report sends one report, and returns a channel that closes when there is more to tell.
func (r *Reporter) Report(ctx context.Context, send func(agentapi.Report) error) (<-chan struct{}, error) {
	// Only this goroutine updates the sources, so they go with the status.
	now, changed := r.agent.Status()
	report := agentapi.Report{
		Profiles:          agentapi.ProfilesOf(r.agent.Sources()),
		Services:          r.agent.Services(),
		NeedsRestart:      len(now.NeedsRestart) > 0,
		Failing:           now.UpdateError != "" || now.Drift() != "",
		Restart:           cut(now.Restart()),
		Refusal:           cut(now.UpdateError),
		Drift:             cut(now.Drift()),
		NextWithinSeconds: uint16(r.heartbeat.Seconds()),
		News:              now.Changes != r.told.Changes,
		Auditing:          now.Auditing,
		Repairs:           uint32(now.Repairs - r.told.Repairs),
		Events:            eventsBetween(r.told, now),
	}
	record := r.agent.Denied()
	// With the details it is sent again, since a busy server may have passed it over.
	if record != nil && (record != r.toldDenied || time.Since(r.detailed) >= detailsGap) {
		addDenied(&report, cmp.Or(r.toldDenied, new(denied.Record)), record)
		report.DeniedNews = report.DeniedNews || r.detailed.IsZero()
	}
	if !sameHealth(r.told, now) || time.Since(r.detailed) >= detailsGap {
		report.Details = r.details(ctx)
		r.detailed = time.Now()
	}
	if err := send(report); err != nil {
		return nil, err
	}
	r.told = now
	r.toldDenied = record
	r.sent = time.Now()
	return changed, nil
}

func sameHealth(a, b podstatus.Agent) bool {
	return slices.Equal(a.Sources, b.Sources) && a.Changes == b.Changes &&
		a.Restart() == b.Restart() && a.UpdateError == b.UpdateError && a.Drift() == b.Drift()
}

// details returns nothing if the namespace cannot be read. The repairs then fail too, and the report says that.
func (r *Reporter) details(ctx context.Context) []byte {
	snapshot, err := r.agent.Snapshot(ctx)
	if err != nil {
		r.log.Debugf("reporting without details: %v", err)
		return nil
	}
	return snapshot.EncodeWithin(agentapi.MaxDetailsBytes)
}

func cut(text string) string { return text[:min(len(text), agentapi.MaxEventBytes)] }

func eventsBetween(before, now podstatus.Agent) (events []agentapi.Event) {
	add := func(reason agentapi.Reason, was, is string) {
		if is != "" && is != was {
			events = append(events, agentapi.Event{Reason: reason, Message: cut(is)})
		}
	}
	var applied []string
	for _, source := range now.Sources {
		if !slices.Contains(before.Sources, source) {
			applied = append(applied, fmt.Sprintf("generation %d of %s is in force", source.Generation, source.Name))
		}
	}
	add(agentapi.ProfileApplied, "", strings.Join(applied, "; "))
	add(agentapi.ProfileRefused, before.UpdateError, now.UpdateError)
	add(agentapi.RestartNeeded, before.Restart(), now.Restart())
	add(agentapi.DriftPersists, before.Drift(), now.Drift())
	if now.Repairs > before.Repairs && now.LastRepair != nil {
		add(agentapi.DriftRepaired, "", now.LastRepair.What)
	}
	return events
}
