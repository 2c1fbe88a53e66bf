// Package health holds the one rule by which podplumb judges a pod: it is healthy only if what it should have now
// is in force. The command line, the profiles' status and the metrics all call Judge, which does no I/O.
package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// State is the word for a pod's health.
type State string

// The states. Only the first three are healthy.
const (
	InForce    State = "InForce"
	Ended      State = "Ended"
	NotOptedIn State = "NotOptedIn"

	NotInjected    State = "NotInjected"
	SetupFailed    State = "SetupFailed"
	Held           State = "Held"
	Starting       State = "Starting"
	NoServer       State = "NoServer"
	NoDaemon       State = "NoDaemon"
	Drifted        State = "Drifted"
	ProfileMissing State = "ProfileMissing"
	ProfileInvalid State = "ProfileInvalid"
	Refused        State = "Refused"
	RestartNeeded  State = "RestartNeeded"
	Updating       State = "Updating"
	Unknown        State = "Unknown"
)

// precedence orders the problems of a pod that has several. Each of the first hides or explains those after it.
var precedence = []State{
	NotInjected, SetupFailed, Held, Starting, NoServer, NoDaemon, Drifted, ProfileMissing, ProfileInvalid, Refused, RestartNeeded, Updating, Unknown,
	InForce, Ended, NotOptedIn,
}

// Compare sorts the states that matter most to the front.
func (s State) Compare(other State) int {
	return cmp.Compare(slices.Index(precedence, s), slices.Index(precedence, other))
}

// Wanted is what the cluster asks of the pods of one namespace.
type Wanted struct {
	Required required.Namespace
	// Profiles lacks those of which nothing could be learned.
	Profiles map[agentapi.Ref]Profile
}

// Profile is a profile as it is now.
type Profile struct {
	payload.Revision
	Missing bool `json:"missing,omitempty"`
	Invalid bool `json:"invalid,omitempty"`
	// Outline may be nil unless some Pod.NeedsOutline.
	Outline *Outline `json:"outline,omitempty"`
	// Selects, in a NamespaceReport, says which of the namespace's pods its appliesTo selects.
	Selects *profile.Selector `json:"selects,omitempty"`
}

// Observed is what is known of a pod's agent, or of the daemon that stands in for one.
type Observed struct {
	// Report is the agent's last, or nil.
	Report *Agent
	// NoServer says why the agent is not following its server, which makes Report a thing of the past.
	NoServer string
	// NoDaemon says that a server listens, and the daemon does not report on the pod. That too makes Report outdated.
	NoDaemon bool
	// NodeFault is the entry of NamespaceReport.NodeFaults for the pod's node.
	NodeFault string
}

// A Verdict is the result of the rule.
type Verdict struct {
	Healthy bool  `json:"healthy"`
	State   State `json:"state"`
	// Reason gives the cause and the fix for a pod that is not healthy.
	Reason   string           `json:"reason,omitempty"`
	Profiles []ProfileVerdict `json:"profiles"`
	// Auditing names the filters that deny nothing. That is as they were asked for, and so no fault.
	Auditing []string `json:"auditing,omitempty"`
}

// A ProfileVerdict is about one profile in one pod.
type ProfileVerdict struct {
	agentapi.Ref
	Required bool `json:"required,omitempty"`
	// Wanted and Actual are generations, and absent where there is none or it is not known.
	Wanted int64 `json:"wanted,omitempty"`
	Actual int64 `json:"actual,omitempty"`
	// State is that of the pod, apart from the problems that only its other profiles have.
	State State `json:"state"`
}

// problem is a reason not to be healthy. The zero value is none.
type problem struct {
	state  State
	reason string
}

func problemf(state State, format string, args ...any) problem {
	return problem{state, fmt.Sprintf(format, args...)}
}

// worse picks the problem to report.
func worse(a, b problem) problem {
	if a.state == "" || b.state != "" && b.state.Compare(a.state) < 0 {
		return b
	}
	return a
}

// Judge applies the rule to a pod.
func Judge(pod *Pod, wanted Wanted, agent Observed) Verdict {
	names := pod.Labels.Required(wanted.Required)
	if !pod.OptsIn() && len(names) == 0 {
		return Verdict{Healthy: true, State: NotOptedIn, Profiles: []ProfileVerdict{}}
	}
	uses := pod.Uses(names)
	verdict := Verdict{Profiles: make([]ProfileVerdict, len(uses))}
	each := make([]problem, len(uses))
	var worst problem
	for i, use := range uses {
		actual := use.Admitted
		if pod.TakesEdits() && use.Given && agent.Report != nil {
			actual = agent.Report.revisionOf(use.Ref)
		}
		each[i] = judgeProfile(pod, use, use.Required && slices.Contains(names, use.Name), actual, wanted, agent.Report)
		worst = worse(worst, each[i])
		verdict.Profiles[i] = ProfileVerdict{Ref: use.Ref, Required: use.Required, Wanted: wanted.Profiles[use.Ref].Generation, Actual: actual.Generation}
		if pod.NeedsOutline(use) && each[i].state == "" {
			verdict.Profiles[i].Actual = verdict.Profiles[i].Wanted
		}
	}
	whole := worse(judgeSetup(pod), judgeAgent(pod, agent, each))
	if pod.Gate != nil {
		whole = worse(whole, judgeGate(pod.Gate, agent))
	}
	worst = worse(whole, worst)
	// What has changed since a pod ended is no fault of its own.
	if pod.Ended && (worst.state != NotInjected && worst.state != SetupFailed) {
		worst = problem{state: Ended}
		whole = worst
		clear(each)
	}
	for i := range uses {
		verdict.Profiles[i].State = cmp.Or(worse(whole, each[i]).state, InForce)
		if whole.state == NotInjected || whole.state == Held || whole.state == Starting {
			verdict.Profiles[i].Actual = 0
		}
	}
	verdict.State = cmp.Or(worst.state, InForce)
	verdict.Reason = worst.reason
	if agent.Report != nil {
		verdict.Auditing = agent.Report.Auditing
	}
	verdict.Healthy = verdict.State == InForce || verdict.State == Ended
	return verdict
}

// NameOf names a profile as the annotation does.
func NameOf(ref agentapi.Ref) string { return profile.Source{Kind: ref.Kind, Name: ref.Name}.String() }
