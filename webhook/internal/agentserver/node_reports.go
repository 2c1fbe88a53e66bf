package agentserver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/health"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/agentapi"
	"github.com/podplumb/podplumb/webhook/internal/agentserver/leases"
	"github.com/podplumb/podplumb/webhook/internal/profiles"
)

// A nodePod is a pod that its node's daemon reports on.
type nodePod struct {
	*podReporter
	// due is when the daemon's last word on it stops counting.
	due time.Time
	// following goes with its profiles, and is empty while it takes no edits.
	following []*follower
}

// A daemon that promises no report on a pod, or a later one, is held to these.
const (
	usualReportGap   = time.Minute
	longestReportGap = 5 * time.Minute
)

// receive takes one message. One that cannot be used is left out and does not end the stream: a tenant has a say in what
// a report holds, and must not be able to cut off the node's other pods.
func (n *nodeSession) receive(line []byte) error {
	ctx, cancel := context.WithTimeout(n.ctx, requestTimeout)
	defer cancel()
	if err := n.checkDaemon(ctx); err != nil {
		return err
	}
	now := time.Now()
	n.dropPods(func(p *nodePod) bool { return now.After(p.due) })

	message, err := decodeNodeReport(line)
	if err != nil {
		n.ignore(err)
		return nil
	}
	if message.Pod == (agentapi.PodID{}) {
		n.hearOfDaemon(message.Problem)
		return nil
	}
	id := leases.Pod{Namespace: message.Pod.Namespace, Name: message.Pod.Name, UID: types.UID(message.Pod.UID)}
	if message.Gone {
		n.dropPod(id)
		return nil
	}
	pod, err := n.servedPod(ctx, id)
	if errors.As(err, new(refusal)) {
		n.dropPod(id)
		n.ignore(errors.Wrapf(err, "the pod %s", id))
		return nil
	}
	if err == nil {
		n.hearOfPod(id, pod, message)
	}
	return err
}

func (n *nodeSession) hearOfDaemon(problem string) {
	if n.published != nil {
		n.published.Report(health.Agent{Problem: printable(problem)}, nil, false)
	}
	if n.retry.Swap(false) {
		n.wake()
	}
}

// ignore logs only on request, since a daemon's last report on a pod often comes after the pod has gone.
func (n *nodeSession) ignore(reason error) {
	n.server.metrics.ignored.Inc()
	glog.V(1).Infof("Ignoring a report from the node %s: %s", n.node, printable(reason.Error()))
}

// servedPod gives a pod that the daemon may speak for. The error is a refusal for any other.
func (n *nodeSession) servedPod(ctx context.Context, id leases.Pod) (*health.Pod, error) {
	if len(validation.IsDNS1123Label(id.Namespace))+len(validation.IsDNS1123Subdomain(id.Name)) > 0 {
		return nil, forbidden("no pod can have that name")
	}
	pod, _ := n.server.config.Pods.Get(id.Namespace, id.Name)
	// The index may not have heard of the pod yet, or of its being scheduled.
	if pod == nil || pod.UID != id.UID || pod.Gate != nil && pod.Gate.Node == "" {
		release, err := n.server.daemonWork.Acquire(ctx, n.node)
		if err != nil {
			return nil, errors.Wrapf(err, "waiting to read the pod %s", id)
		}
		defer release()
		whole, err := n.server.livePod(ctx, id)
		if err != nil {
			return nil, err
		}
		pod = health.PodOf(whole)
	}
	switch {
	case pod.Gate == nil || pod.Gate.Driver != n.server.config.Install.Driver():
		return nil, forbidden("it has no volume of this install's daemon")
	case pod.Gate.Node != n.node:
		return nil, forbidden("it is not on that node")
	}
	return pod, nil
}

func (n *nodeSession) hearOfPod(id leases.Pod, pod *health.Pod, message agentapi.NodeReport) {
	if message.Report == nil && message.Failure == "" {
		return // it is news of a later release
	}
	p := n.pods[id]
	if p == nil {
		p = new(nodePod)
		p.podReporter = n.server.newPodReporter(id, admittedKeys(pod), n.server.config.Install.Of(names.Node), func() { n.servicesChanged(p) })
		n.pods[id] = p
	}
	if message.Failure != "" {
		p.due = time.Now().Add(missedReports * usualReportGap)
		p.publish(health.Agent{Failure: printable(message.Failure)}, nil, false)
		n.unfollow(p)
		return
	}
	gap := cmp.Or(time.Duration(message.Report.NextWithinSeconds)*time.Second, usualReportGap)
	p.due = time.Now().Add(missedReports * min(gap, longestReportGap))
	summary := p.take(*message.Report)
	if pod.TakesEdits() && len(p.following) < len(p.profiles) {
		n.follow(p, summary.Profiles)
	}
}

// admittedKeys lists the profiles in a pod's volume. A tenant can write that by hand, so a NetProfile is always the one
// in the pod's own namespace, and what cannot be a profile's name is left out.
func admittedKeys(pod *health.Pod) (keys []profiles.Key) {
	for _, use := range pod.Profiles {
		key := profiles.KeyOf(use.Kind, pod.Namespace, use.Name)
		if use.Given && key.Kind() == use.Kind && len(validation.IsDNS1123Subdomain(use.Name)) == 0 && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (n *nodeSession) dropPod(id leases.Pod) {
	if p := n.pods[id]; p != nil {
		delete(n.pods, id)
		n.unfollow(p)
		p.close()
	}
}

func (n *nodeSession) dropPods(matches func(*nodePod) bool) {
	for id, p := range n.pods {
		if matches(p) {
			n.dropPod(id)
		}
	}
}
