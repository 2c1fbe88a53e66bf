//go:build linux

package follow

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/agentapi"
	"github.com/podplumb/podplumb/internal/podstatus"
)

// reporter tells whichever replica is listening what has happened since any was last told.
type reporter struct {
	agent Agent
	told  podstatus.Agent
	sent  time.Time
}

// newReporter takes the sources that the agent started with as known.
func newReporter(agent Agent) reporter {
	status, _ := agent.Status()
	return reporter{agent: agent, told: podstatus.Agent{Sources: status.Sources}}
}

// report sends one report, and returns a channel that closes when there is more to tell.
func (r *reporter) report(to io.Writer) (<-chan struct{}, error) {
	now, changed := r.agent.Status()
	line, err := agentapi.Line(agentapi.Report{
		Profiles:     agentapi.ProfilesOf(r.agent.Sources()),
		NeedsRestart: len(now.NeedsRestart) > 0,
		Failing:      now.UpdateError != "" || persisting(now) != "",
		Repairs:      uint32(now.Repairs - r.told.Repairs),
		Events:       eventsBetween(r.told, now),
	})
	if err != nil {
		return nil, err
	}
	if _, err := to.Write(line); err != nil {
		return nil, errors.WithStack(err)
	}
	r.told, r.sent = now, time.Now()
	return changed, nil
}

func eventsBetween(before, now podstatus.Agent) (events []agentapi.Event) {
	add := func(reason agentapi.Reason, was, is string) {
		if is != "" && is != was {
			events = append(events, agentapi.Event{Reason: reason, Message: is[:min(len(is), agentapi.MaxEventBytes)]})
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
	add(agentapi.RestartNeeded, restart(before), restart(now))
	add(agentapi.DriftPersists, persisting(before), persisting(now))
	if now.Repairs > before.Repairs && now.LastRepair != nil {
		add(agentapi.DriftRepaired, "", now.LastRepair.What)
	}
	return events
}

func restart(status podstatus.Agent) string {
	if len(status.NeedsRestart) == 0 {
		return ""
	}
	return "this takes a new pod: " + strings.Join(status.NeedsRestart, "; ")
}

func persisting(status podstatus.Agent) string {
	if status.RepairError == "" && status.Fighting {
		return "backing off, since another program keeps undoing the repairs: stop it from changing what is not its own"
	}
	return status.RepairError
}
