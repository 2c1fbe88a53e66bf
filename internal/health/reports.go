package health

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// The server publishes what a tenant cannot otherwise read in two kinds of object, which only it may write. They
// hold facts and no verdict, so each reader applies the rule to the profiles as they are at that moment.
var (
	PodReports       = schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: "podreports"}
	NamespaceReports = schema.GroupVersionResource{Group: "podplumb.io", Version: "v1", Resource: "namespacereports"}
)

// A PodReport is the last word of a pod's agent, or of its node's daemon about it. It has the pod's name, and goes with
// the pod. A daemon's own pod has one too.
type PodReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// PodUID tells the pod from an earlier one of its name.
	PodUID types.UID `json:"podUID"`
	// Replica is the server process that holds the agent's connection, since Connected. It is empty after that.
	Replica   string    `json:"replica"`
	Connected time.Time `json:"connected"`
	Agent     Agent     `json:"agent"`
	Details   *Details  `json:"details,omitempty"`
	// Denied is a denied.Record.
	Denied *json.RawMessage `json:"denied,omitempty"`
}

// Agent is what an agent says of its pod.
type Agent struct {
	// Profiles are the revisions in force.
	Profiles []agentapi.Applied `json:"profiles,omitempty"`
	// Drift says what it cannot repair, Refusal why an edit is not in force, and Restart what takes a new pod.
	Drift   string `json:"drift,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Restart string `json:"restart,omitempty"`
	// Auditing names the filters that deny nothing.
	Auditing []string `json:"auditing,omitempty"`
	// Failing stands for Drift or Refusal, from an agent of the first release, which does not say which.
	Failing bool `json:"failing,omitempty"`
	// Failure says why a daemon cannot set the pod up.
	Failure string `json:"failure,omitempty"`
	// Problem says, in the report of a daemon's own pod, why it can set up no pod.
	Problem string `json:"problem,omitempty"`
}

// Equal reports whether two say the same.
func (a Agent) Equal(b Agent) bool {
	return slices.Equal(a.Profiles, b.Profiles) && a.Drift == b.Drift && a.Refusal == b.Refusal && a.Restart == b.Restart &&
		a.Failing == b.Failing && a.Failure == b.Failure && a.Problem == b.Problem && slices.Equal(a.Auditing, b.Auditing)
}

func (a *Agent) revisionOf(ref agentapi.Ref) payload.Revision {
	for _, applied := range a.Profiles {
		if applied.Ref == ref {
			return applied.Revision
		}
	}
	return payload.Revision{}
}

// Details are the items and counters of `netsetup status`, as they were at one time. No verdict rests on them.
type Details struct {
	Time time.Time `json:"time"`
	// Report is a podstatus.Report.
	Report json.RawMessage `json:"report"`
}

// A NamespaceReport is an install's sign of life in one namespace, and has the install's name.
type NamespaceReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Expires is when the rest stops being true, unless a replica has renewed it.
	Expires time.Time `json:"expires"`
	// Replicas are the server processes that are alive.
	Replicas []string `json:"replicas,omitempty"`
	// ClusterProfiles are those that the namespace or its pods use, by name.
	ClusterProfiles map[string]Profile `json:"clusterProfiles,omitempty"`
	// Delivery is how the install's new pods get their settings.
	Delivery delivery.Kind `json:"delivery,omitempty"`
	// NodeFaults says what is wrong with the daemon on the nodes of the namespace's pods, by node. Each text goes on
	// from "the daemon", as in "is not ready".
	NodeFaults map[string]string `json:"nodeFaults,omitempty"`
}

// Current reports whether a replica stands behind the report.
func (r *NamespaceReport) Current(now time.Time) bool {
	return len(r.Replicas) > 0 && now.Before(r.Expires)
}

const replicaDead = "the replica that it last reported to shows no sign of life; podplumb doctor says why"

// Observe says what a PodReport, which may be nil, tells of a pod now. It counts only while a current one of the
// namespace's reports lists the replica that wrote it.
func Observe(pod *Pod, report *PodReport, servers []*NamespaceReport, now time.Time) Observed {
	if report != nil && report.PodUID != pod.UID {
		report = nil
	}
	if pod.Gate != nil {
		return observeDaemon(pod.Gate, report, servers, now)
	}
	if report == nil {
		return Observed{}
	}
	observed := Observed{Report: &report.Agent}
	alive := func(r *NamespaceReport) bool { return r.Current(now) && slices.Contains(r.Replicas, report.Replica) }
	if report.Replica == "" {
		observed.NoServer = "its connection has ended, or it has gone silent; its log says why"
	} else if !slices.ContainsFunc(servers, alive) {
		observed.NoServer = replicaDead
	}
	return observed
}

// ObserveDirectly is Observe for a report that `netsetup status` has just given in the pod. Only the server can know
// that it has stopped listening, so its word on that, in published, still counts.
func ObserveDirectly(pod *Pod, report *podstatus.Report, published Observed) Observed {
	if report.Agent == nil {
		return Observed{NoServer: "it is not running", Report: &Agent{Drift: drifted(report)}}
	}
	agent := &Agent{Drift: cmp.Or(drifted(report), report.Agent.Drift()), Refusal: report.Agent.UpdateError, Restart: report.Agent.Restart()}
	agent.Auditing = report.Agent.Auditing
	for _, use := range pod.Profiles {
		at := slices.IndexFunc(report.Agent.Sources, func(s podstatus.Source) bool { return s.Name == NameOf(use.Ref) })
		if at >= 0 {
			source := report.Agent.Sources[at]
			agent.Profiles = append(agent.Profiles, agentapi.Applied{Ref: use.Ref, Revision: payload.Revision{UID: source.UID, Generation: source.Generation}})
		}
	}
	return Observed{Report: agent, NoServer: cmp.Or(report.Agent.ServerError, published.NoServer)}
}

func drifted(report *podstatus.Report) string {
	if at := slices.IndexFunc(report.Items, podstatus.Item.Drifted); at >= 0 {
		return report.Items[at].String()
	}
	return ""
}
