// Package podstatus defines the report of `netsetup status`: what a network
// namespace should have, against what it has. `podplumb status POD` reads it
// from the pod as JSON, and prints it the same way.
package podstatus

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Version is the version of the JSON form. New fields do not change it.
const Version = 1

// Report compares one network namespace with the profiles that it should follow.
type Report struct {
	Version int `json:"version"`
	// InSync is false if any item has drifted.
	InSync  bool     `json:"inSync"`
	Sources []Source `json:"sources"`
	// Backend holds the firewall's rules. It is empty if there are none.
	Backend profile.FirewallMode `json:"backend,omitempty"`
	// Variables holds the values of each variable, such as $podIP.
	Variables map[string][]string `json:"variables"`
	Items     []Item              `json:"items"`
	Counters  []Counter           `json:"counters,omitempty"`
	Hosts     Hosts               `json:"hosts,omitzero"`
	// ClusterDomain passes listed look-ups. It is set only where there are such.
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// Services are where those that the rules name lead.
	Services []payload.Service `json:"services,omitempty"`
	// Omitted counts the entries of those lists that were left out, to keep a stored report small.
	Omitted int `json:"omitted,omitempty"`
	// Agent is nil if none is running.
	Agent *Agent `json:"agent,omitempty"`
}

// Source is a profile, or the pod's annotations, at one version.
type Source struct {
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Item is one thing that is wanted, or that is ours and no longer wanted.
type Item struct {
	Kind  Kind   `json:"kind"`
	Name  string `json:"name"`
	State State  `json:"state"`
	// Detail says what is there instead, or what the item waits for.
	Detail string `json:"detail,omitempty"`
}

// Kind says what an Item is.
type Kind string

// The kinds of Item.
const (
	Sysctl    Kind = "sysctl"
	Link      Kind = "link"
	Address   Kind = "address"
	Route     Kind = "route"
	RouteRule Kind = "routeRule"
	Firewall  Kind = "firewall"
	Service   Kind = "service"
	Lookups   Kind = "lookups"
)

// State says how an Item compares.
type State string

// The states of an Item. The last four are drift.
const (
	InForce    State = "ok"
	Waiting    State = "waiting"  // for a link or a Service that is not there yet
	Skipped    State = "skipped"  // an optional sysctl that could not be set
	Auditing   State = "auditing" // a filter that denies nothing
	Missing    State = "missing"
	Changed    State = "changed"
	Stale      State = "stale"      // ours, and no longer wanted
	Unenforced State = "unenforced" // in force, but other software in the pod takes traffic past it
)

// Drifted reports whether the item is not as it should be.
func (i Item) Drifted() bool {
	return i.State == Missing || i.State == Changed || i.State == Stale || i.State == Unenforced
}

func (i Item) String() string {
	text := string(i.Kind) + " " + i.Name + " is " + string(i.State)
	if i.Detail != "" {
		text += ": " + i.Detail
	}
	return text
}

// Counter is the traffic that a rule or a default has matched.
type Counter struct {
	// Rule is the rule's name, if it has one.
	Rule    string `json:"rule"`
	Source  string `json:"source"`
	Path    string `json:"path"` // such as filter.egress.rules[0]
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

// Hosts is what has been learned from DNS answers.
type Hosts struct {
	// Learned has the name that was looked up last first.
	Learned []Learned `json:"learned,omitempty"`
	// Evicted counts the addresses that were forgotten, or never kept, for want of room.
	Evicted uint64 `json:"evicted,omitempty"`
}

// Learned is the addresses of one name.
type Learned struct {
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Draining have expired, and pass only the connections that are open.
	Draining []netip.Addr `json:"draining,omitempty"`
}

// Agent is what a running agent says of itself.
type Agent struct {
	Started time.Time `json:"started"`
	// Sources are those in force.
	Sources []Source `json:"sources"`
	// Repairs counts the times that it has found drift and undone it, since Started.
	Repairs    uint64  `json:"repairs"`
	LastRepair *Repair `json:"lastRepair,omitempty"`
	// Fighting is set while it backs off because another program keeps undoing its work.
	Fighting bool `json:"fighting,omitempty"`
	// NeedsRestart lists the edits of a profile that only a new pod can have.
	NeedsRestart []string `json:"needsRestart,omitempty"`
	// UpdateError says why the newest sources are not in force.
	UpdateError string `json:"updateError,omitempty"`
	// ServerError says why it gets no updates from its server.
	ServerError string `json:"serverError,omitempty"`
	// ServiceError says why the newest addresses of the Services are not in force.
	ServiceError string `json:"serviceError,omitempty"`
	// Changes rises, some seconds apart, while names are learned, and when a Service changes.
	Changes uint64 `json:"changes,omitempty"`
	// Denials rises with each new version of its record of denied flows.
	Denials uint64 `json:"denials,omitempty"`
	// Auditing names the filters that deny nothing.
	Auditing []string `json:"auditing,omitempty"`
	// RepairError says which drift it could not undo.
	RepairError string `json:"repairError,omitempty"`
}

// Restart words NeedsRestart, or is empty.
func (a Agent) Restart() string {
	if len(a.NeedsRestart) == 0 {
		return ""
	}
	return "this takes a new pod: " + strings.Join(a.NeedsRestart, "; ")
}

// Drift says what the agent cannot keep repaired, or is empty.
func (a Agent) Drift() string {
	if a.RepairError == "" && a.Fighting {
		return "backing off, since another program keeps undoing the repairs: stop it from changing what is not its own"
	}
	return cmp.Or(a.RepairError, a.ServiceError)
}

// Repair is one round of drift that the agent undid.
type Repair struct {
	Time time.Time `json:"time"`
	What string    `json:"what"`
}
