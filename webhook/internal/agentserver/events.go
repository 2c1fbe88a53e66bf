package agentserver

import (
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/events"
)

// eventTypes is the allow-list of reasons.
var eventTypes = map[agentapi.Reason]string{
	agentapi.ProfileApplied: corev1.EventTypeNormal,
	agentapi.ProfileRefused: corev1.EventTypeWarning,
	agentapi.RestartNeeded:  corev1.EventTypeWarning,
	agentapi.DriftRepaired:  corev1.EventTypeWarning,
	agentapi.DriftPersists:  corev1.EventTypeWarning,
	agentapi.Denied:         corev1.EventTypeWarning,
	agentapi.WouldDeny:      corev1.EventTypeNormal,
}

// record takes at most one event of each reason, which is all that a report needs.
func (r *podReporter) record(reported []agentapi.Event) {
	for _, event := range reported[:min(len(reported), len(eventTypes))] {
		if kind, ok := eventTypes[event.Reason]; ok && r.denials.allows(event.Reason) {
			r.server.events.OnPod(r.pod.Namespace, r.pod.Name, r.pod.UID,
				events.Event{Type: kind, Reason: string(event.Reason), From: r.from, Message: printable(event.Message)})
		}
	}
}

// printable makes a pod's words safe for a terminal.
func printable(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, message[:min(len(message), agentapi.MaxEventBytes)])
}
