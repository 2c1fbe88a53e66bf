package profilestatus

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
	"github.com/podplumb/podplumb/webhook/internal/reports"
)

// A count is the verdicts on all pods at one moment, added up. It never changes once it is published.
type count struct {
	namespaces map[string]namespace
	// profiles has those that a pod uses, that a namespace requires, or that have appliesTo.
	profiles map[profiles.Key]*usage
	// publication is nil while the install has no registration. It then writes nothing.
	publication *reports.Publication

	// The metrics are about this install's own pods and namespaces.
	pods                          map[series]int
	agentsFailing, agentsOutdated int
	closed                        []string
	held                          []heldPod
	// faults has each node with a daemon, or with a pod that needs one.
	faults map[string]fault
}

type namespace struct {
	served bool
	health.Confinement
}

type series struct {
	namespace string
	state     health.State
}

// usage is how far one revision of a profile has come.
type usage struct {
	revision payload.Revision
	// states counts its pods.
	states map[health.State]int
	// example is the first by name of the pods that do not have it in force, and closed the first of the namespaces
	// that require it and can have no pod, with the reason.
	example, closed string
	// unregistered says that the API server does not yet send the pods that it selects.
	unregistered bool
}

var errEdited = errors.New("a profile was edited meanwhile")

// counter is the state of one count.
type counter struct {
	*count
	ctx      context.Context
	outlines *outlines
	wanted   map[string]*health.Wanted
	// read makes all pods meet the same revision of a profile.
	read map[profiles.Key]health.Profile
}

// count judges each pod, given the install's living replicas.
func (t *Writer) count(ctx context.Context, alive []string) (*count, error) {
	now := time.Now()
	selectorsBefore := t.config.Selectors.State()
	scope := t.registration.scope.Load()
	c := counter{
		count: &count{
			namespaces: map[string]namespace{}, profiles: map[profiles.Key]*usage{}, pods: map[series]int{}, faults: t.daemonFaults(alive),
			publication: &reports.Publication{
				Time: now, Replicas: alive, Delivery: t.config.Delivery,
				ClusterProfiles: map[string]map[string]health.Profile{}, NodeFaults: map[string]map[string]string{},
			},
		},
		ctx: ctx, outlines: t.outlines, wanted: map[string]*health.Wanted{}, read: map[profiles.Key]health.Profile{},
	}
	others := t.namespaces.OfOthers()
	for object := range t.config.Namespaces.All {
		served := scope.serves(object.Labels)
		by := t.config.Delivery
		if !served {
			by = health.DeliveryOf(others[object.Name])
		}
		if err := c.addNamespace(object, t.config.Selectors.In(object.Name, object.Labels), served, by); err != nil {
			return nil, err
		}
	}
	if err := c.addSelections(t.config.Selectors.State().Selections, t.registrar.Waiting); err != nil {
		return nil, err
	}
	install := t.config.Install
	for pod := range t.config.Pods.OptedIn(c.requiredIn) {
		own := c.owns(pod, install)
		ours := health.NamespaceReport{Replicas: alive, Expires: now.Add(period)}
		servers := others[pod.Namespace]
		if pod.Gate != nil && own {
			ours.NodeFaults = c.addNode(pod)
			servers = []*health.NamespaceReport{&ours}
		} else if pod.Gate == nil {
			servers = append([]*health.NamespaceReport{&ours}, servers...)
		}
		agent := health.Observe(pod, t.Agents.Get(pod.Namespace, pod.Name), servers, now)
		if err := c.addPod(pod, agent, own); err != nil {
			return nil, err
		}
	}
	// A new generation must not be called active by the selectors of the one before.
	if !t.config.Selectors.Settled() || !reflect.DeepEqual(selectorsBefore, t.config.Selectors.State()) {
		return nil, errEdited
	}
	if scope == nil {
		c.publication = nil
	} else {
		c.publication.Owner = scope.owner
	}
	return c.count, nil
}

// owns reports whether a pod is the install's own: one that it follows, or else one of a namespace that it serves.
func (c *counter) owns(pod *health.Pod, install names.Install) bool {
	switch {
	case pod.Gate != nil:
		return pod.Gate.Driver == install.Driver()
	case pod.Server != "":
		return pod.Server == install.Host()
	}
	return c.namespaces[pod.Namespace].served
}

// addNode notes that a pod depends on its node's daemon, and returns the faults that its namespace is told of so far.
func (c *counter) addNode(pod *health.Pod) map[string]string {
	node := pod.Gate.Node
	if _, known := c.faults[node]; !known && node != "" {
		c.faults[node] = noDaemon
	}
	published := c.publication.NodeFaults
	if text := c.faults[node].text; text != "" {
		if published[pod.Namespace] == nil {
			published[pod.Namespace] = map[string]string{}
		}
		published[pod.Namespace][node] = text
	}
	return published[pod.Namespace]
}

// want reads a profile for a namespace's pods. If publish is set, a ClusterNetProfile goes into the namespace's report.
func (c *counter) want(namespace string, ref agentapi.Ref, outlined, publish bool) (now health.Profile, err error) {
	key := profiles.KeyOf(ref.Kind, namespace, ref.Name)
	now, read := c.read[key]
	if !read || outlined && now.Outline == nil && !now.Missing && !now.Invalid {
		earlier := now
		if now, err = c.outlines.profile(c.ctx, key, outlined); err != nil {
			return now, err
		}
		if read && now.Revision != earlier.Revision {
			return now, errEdited
		}
		c.read[key] = now
	}
	wanted := c.wanted[namespace].Profiles
	// A namespace learns an outline only if it has a use for it.
	if !outlined {
		now.Outline = wanted[ref].Outline
	}
	if selects, selecting := c.wanted[namespace].Required.Selecting[ref.Name]; selecting && ref.Kind == profile.ClusterNetProfile {
		now.Selects = &selects
	}
	wanted[ref] = now
	if publish && ref.Kind == profile.ClusterNetProfile {
		c.report(namespace)[ref.Name] = now
	}
	return now, nil
}

// report makes sure that a namespace gets a report, and returns its ClusterProfiles.
func (c *counter) report(namespace string) map[string]health.Profile {
	if c.publication.ClusterProfiles[namespace] == nil {
		c.publication.ClusterProfiles[namespace] = map[string]health.Profile{}
	}
	return c.publication.ClusterProfiles[namespace]
}

func (c *counter) usage(key profiles.Key) *usage {
	if c.profiles[key] == nil {
		c.profiles[key] = &usage{revision: c.read[key].Revision, states: map[health.State]int{}}
	}
	return c.profiles[key]
}

func (c *counter) addPod(pod *health.Pod, agent health.Observed, own bool) error {
	if c.wanted[pod.Namespace] == nil {
		c.wanted[pod.Namespace] = &health.Wanted{Profiles: map[agentapi.Ref]health.Profile{}}
	}
	wanted := c.wanted[pod.Namespace]
	for _, use := range pod.Uses(pod.Labels.Required(wanted.Required)) {
		if _, err := c.want(pod.Namespace, use.Ref, pod.NeedsOutline(use), own); err != nil {
			return err
		}
	}
	verdict := health.Judge(pod, *wanted, agent)
	for _, p := range verdict.Profiles {
		u := c.usage(profiles.KeyOf(p.Kind, pod.Namespace, p.Name))
		u.states[p.State]++
		if p.State != health.InForce {
			u.example = first(u.example, pod.Namespace+"/"+pod.Name)
		}
	}
	if !own {
		return nil
	}
	c.pods[series{pod.Namespace, verdict.State}]++
	if pod.Server != "" || pod.Gate != nil {
		c.report(pod.Namespace)
	}
	if verdict.State == health.Held {
		c.held = append(c.held, heldPod{pod, verdict.Reason})
	}
	switch {
	case !pod.HasAgent():
	case slices.Contains(failing, verdict.State):
		c.agentsFailing++
	case verdict.State == health.RestartNeeded:
		c.agentsOutdated++
	}
	return nil
}

// failing are the states in which an agent, or the daemon in its place, is not doing its job.
var failing = []health.State{health.SetupFailed, health.Held, health.NoServer, health.NoDaemon, health.Drifted, health.Refused}

// first picks the same one of many texts in each count, whatever their order, so that a status is not written in vain.
func first(a, b string) string {
	if a == "" {
		return b
	}
	return min(a, b)
}
