package reports

import (
	"context"
	"encoding/json"
	"hash/maphash"
	"sync"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/webhook/internal/watchcache"
)

// These bound what one replica writes, whatever its agents send.
const (
	podWritesPerSecond = 100
	// gather lets an agent's first reports collect, and podGap is the least time between two writes for one pod.
	gather = 200 * time.Millisecond
	podGap = time.Second
	// New details alone, such as counters that have risen, are worth less than a change of health.
	detailWritesPerSecond = 5
	detailGap             = 45 * time.Second
	// Those with news, such as a learned name, need no gap, and wait this long for their turn.
	maxDetailDelay        = 30 * time.Second
	maxWaitingDetailBytes = 4 << 20
)

// Pods writes a PodReport for each agent that is connected to this replica, and for each such daemon and its pods.
type Pods struct {
	client  dynamic.NamespaceableResourceInterface
	labels  map[string]string
	self    string
	alive   func(replica string) bool
	stored  *watchcache.Mirror[*health.PodReport]
	queue   *watchcache.Queue[cache.ObjectName]
	details *rate.Limiter
	denials *rate.Limiter
	seed    maphash.Seed

	mu          sync.Mutex
	connections map[cache.ObjectName]*Connection
	denialsIn   map[string]*rate.Limiter
	// waitingBytes is the size of all details and records that have yet to be written.
	waitingBytes int
}

// A Connection is one stream of one agent, or one pod's part in a daemon's.
type Connection struct {
	pods  *Pods
	name  cache.ObjectName
	uid   types.UID
	since time.Time

	// The lock of pods guards these. details is nil once it has been written.
	agent       *health.Agent
	details     *health.Details
	detailsHash uint64
	denied      pendingDenied
	written     time.Time
}

// NewPods returns the Pods of the replica self. alive says whether another one is.
func NewPods(config *rest.Config, install names.Install, self string, alive func(replica string) bool) (*Pods, error) {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, errors.Wrap(err, "making a client for PodReports")
	}
	p := &Pods{
		client: client.Resource(health.PodReports), labels: install.Labels(names.Agent), self: self, alive: alive,
		queue:   watchcache.NewQueue[cache.ObjectName]("the PodReport", podWritesPerSecond),
		details: rate.NewLimiter(detailWritesPerSecond, 10*detailWritesPerSecond), seed: maphash.MakeSeed(),
		denials: rate.NewLimiter(deniedWritesPerSecond, deniedBurst), denialsIn: map[string]*rate.Limiter{},
		connections: map[cache.ObjectName]*Connection{},
	}
	p.stored, err = follow[health.PodReport](p.client, p.touch)
	return p, err
}

// Run writes until ctx ends.
func (p *Pods) Run(ctx context.Context) {
	go p.stored.Run(ctx)
	if cache.WaitForCacheSync(ctx.Done(), p.Synced) {
		p.queue.Work(ctx, 4, p.reconcile)
	}
}

// Synced reports whether each PodReport has been read.
func (p *Pods) Synced() bool { return p.stored.Synced() }

// Get returns the PodReport of a pod's name, without its details, or nil.
func (p *Pods) Get(namespace, name string) *health.PodReport {
	report, _ := p.stored.Get(cache.NewObjectName(namespace, name))
	return report
}

// Connect notes a new stream, which takes the place of any other for a pod of that name.
func (p *Pods) Connect(namespace, name string, uid types.UID) *Connection {
	c := &Connection{pods: p, name: cache.NewObjectName(namespace, name), uid: uid, since: time.Now().UTC().Truncate(time.Millisecond)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connections[c.name] = c
	return c
}

// Report takes what the agent has said. details is a podstatus.Report as JSON, or empty, and urgent says that it has news.
func (c *Connection) Report(agent health.Agent, details []byte, urgent bool) {
	p := c.pods
	p.mu.Lock()
	news := c.agent == nil || !c.agent.Equal(agent)
	c.agent = &agent
	hash := maphash.Bytes(p.seed, details)
	fits := len(details) > 0 && hash != c.detailsHash && p.waitingBytes+len(details) <= maxWaitingDetailBytes
	var delay time.Duration
	due := news
	// Details that can join a write cost none of their own.
	joins := news || c.details != nil
	if fits && !joins {
		delay, due = c.turnForDetails(urgent)
	}
	if fits && (joins || due) {
		c.setDetails(&health.Details{Time: time.Now().UTC().Truncate(time.Second), Report: details})
		c.detailsHash = hash
	}
	p.mu.Unlock()
	if due {
		p.queue.AddAfter(c.name, max(gather, delay))
	}
}

// turnForDetails needs the lock.
func (c *Connection) turnForDetails(urgent bool) (delay time.Duration, granted bool) {
	if !urgent {
		return 0, time.Since(c.written) > detailGap && c.pods.details.Allow()
	}
	turn := c.pods.details.Reserve()
	if turn.Delay() > maxDetailDelay {
		turn.Cancel()
		return 0, false
	}
	return turn.Delay(), true
}

// setDetails needs the lock.
func (c *Connection) setDetails(details *health.Details) {
	if c.details != nil {
		c.pods.waitingBytes -= len(c.details.Report)
	}
	c.details = details
	if details != nil {
		c.pods.waitingBytes += len(details.Report)
	}
}

// Close notes that the stream has ended. A pod's last denied flows are written first.
func (c *Connection) Close() {
	p := c.pods
	p.mu.Lock()
	waits := c.denied.record != nil
	c.denied.due = time.Time{}
	p.mu.Unlock()
	if waits {
		p.touch(c.name)
		time.AfterFunc(2*podGap, c.end)
	} else {
		c.end()
	}
}

func (c *Connection) end() {
	p := c.pods
	p.mu.Lock()
	c.setDetails(nil)
	c.setDenied(nil)
	if p.connections[c.name] == c {
		delete(p.connections, c.name)
	}
	p.mu.Unlock()
	// An agent that only renews its certificate is back by then.
	p.queue.AddAfter(c.name, podGap)
}

func (p *Pods) touch(name cache.ObjectName) { p.queue.AddAfter(name, gather) }

// reconcile makes a pod's report say what this replica knows. It runs after each write by anyone, so a late write by
// the replica that an agent has left is put right.
func (p *Pods) reconcile(ctx context.Context, name cache.ObjectName) error {
	stored, _ := p.stored.Get(name)
	p.mu.Lock()
	live := p.connections[name]
	var c Connection
	if live != nil {
		c = *live
	}
	p.mu.Unlock()
	if wait := time.Until(c.denied.due); c.denied.record != nil && wait > 0 {
		p.queue.AddAfter(name, wait)
		c.denied.record = nil
	}

	switch {
	case live == nil && stored != nil && stored.Replica == p.self:
		if err := p.queue.Limiter.Wait(ctx); err != nil {
			return errors.WithStack(err)
		}
		return replace(ctx, p.client.Namespace(name.Namespace), name.Name, stored.ResourceVersion, map[string]any{"/replica": ""})
	case c.agent == nil, stored != nil && stored.Replica == p.self && stored.PodUID == c.uid && stored.Agent.Equal(*c.agent) && c.details == nil && c.denied.record == nil:
		return nil
	case stored != nil && stored.Replica != p.self && stored.Connected.After(c.since) && p.alive(stored.Replica):
		// The agent has moved, and this end of its old stream has yet to notice. If it is only that the other
		// replica's clock is ahead, that one lets go, or dies.
		p.queue.AddAfter(name, 10*podGap)
		return nil
	case time.Since(c.written) < podGap:
		p.queue.AddAfter(name, time.Until(c.written.Add(podGap)))
		return nil
	}
	if err := p.write(ctx, &c, stored); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	live.written = time.Now()
	live.deniedWritten(c.denied)
	if live.details == nil {
		live.detailsHash = 0 // the write may have dropped them, so the agent's next are news
	}
	if live.details == c.details {
		live.setDetails(nil)
	} else {
		p.touch(name) // others came during the write
	}
	return nil
}

func (p *Pods) write(ctx context.Context, c *Connection, stored *health.PodReport) error {
	if err := p.queue.Limiter.Wait(ctx); err != nil {
		return errors.WithStack(err)
	}
	client := p.client.Namespace(c.name.Namespace)
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: c.name.Name, UID: c.uid}}
	var record *json.RawMessage
	if c.denied.record != nil {
		record = &c.denied.record
	}
	if stored == nil {
		return create(ctx, client, &health.PodReport{
			TypeMeta:   metav1.TypeMeta{APIVersion: health.PodReports.GroupVersion().String(), Kind: "PodReport"},
			ObjectMeta: metav1.ObjectMeta{Name: c.name.Name, Labels: p.labels, OwnerReferences: owners},
			PodUID:     c.uid, Replica: p.self, Connected: c.since, Agent: *c.agent, Details: c.details, Denied: record,
		})
	}
	fields := map[string]any{"/metadata/ownerReferences": owners, "/podUID": c.uid, "/replica": p.self, "/connected": c.since, "/agent": c.agent}
	// Details from before a change of health, or of another pod, would contradict the rest.
	if c.details != nil || stored.PodUID != c.uid || !stored.Agent.Equal(*c.agent) {
		fields["/details"] = c.details
	}
	if record != nil || stored.PodUID != c.uid {
		fields["/denied"] = record
	}
	return replace(ctx, client, c.name.Name, stored.ResourceVersion, fields)
}
