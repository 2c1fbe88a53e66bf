package inject

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// amount is thousandths of a CPU, bytes, or a number of devices.
type amount int64

const (
	mebibyte amount = 1 << 20
	wholeCPU amount = 1000
	// unbounded is more than any node has, and small enough to multiply by a thousand.
	unbounded amount = 1 << 50
)

func amountOf(name corev1.ResourceName, list corev1.ResourceList) amount {
	quantity := list[name]
	switch {
	case quantity.AsApproximateFloat64() > float64(unbounded):
		return unbounded
	case name == corev1.ResourceCPU:
		return min(amount(quantity.MilliValue()), unbounded)
	}
	return amount(quantity.Value())
}

func (a amount) quantity(name corev1.ResourceName) *resource.Quantity {
	if name == corev1.ResourceCPU {
		return resource.NewMilliQuantity(int64(a), resource.DecimalSI)
	}
	return resource.NewQuantity(int64(a), resource.BinarySI)
}

// size is a request and a limit of one resource. A limit of 0 is none.
type size struct{ request, limit amount }

func sizeOf(name corev1.ResourceName, resources corev1.ResourceRequirements) size {
	s := size{request: amountOf(name, resources.Requests), limit: amountOf(name, resources.Limits)}
	if _, ok := resources.Requests[name]; !ok {
		s.request = s.limit // the API server does this for a pod, but not for a template
	}
	return s
}

// demand is what one of our containers needs of one resource.
type demand struct {
	size
	name corev1.ResourceName
	// guaranteed is both request and limit in a Guaranteed pod, where the whole of it is set aside.
	guaranteed amount
	// floor is the limit below which the container would not do its job.
	floor amount
}

// None of these is a whole CPU: see bounds.avoidWholeCPU.
var (
	setupCPU = demand{name: corev1.ResourceCPU, size: size{request: 10, limit: 900}, guaranteed: 900}
	agentCPU = demand{name: corev1.ResourceCPU, size: size{request: 5, limit: 500}, guaranteed: 100, floor: 20}
)

// agentCPU is more for an agent that DNS packets wait for, since each moment that it is throttled delays them.
func (d *byContainers) agentCPU() demand {
	cpu := agentCPU
	if d.plan.NeedsAgent() {
		cpu.limit = 900
		cpu.guaranteed = 250
		cpu.floor = 50
	}
	return cpu
}

// memoryFor grows with the rules, since the kernel's copy and iptables-restore are charged to the container too.
// The limit has room for a larger profile, which a live update may bring.
func (d *byContainers) memoryFor(sources []profile.Source) demand {
	var total payload.Size
	for _, source := range sources {
		total = total.Plus(payload.SizeOf(source.Spec))
	}
	total = total.Plus(payload.SizeOfServices(d.services))
	bytes := total.IPTablesBytes() // any other mode may end there
	if d.mode == profile.ModeNFTables {
		bytes = total.NFTablesBytes()
	}
	if slices.ContainsFunc(sources, func(s profile.Source) bool { return s.Spec.NeedsAgent() }) {
		bytes += 16 << 20 // for a full table of learned addresses
	}
	need := amount(32+bytes>>20) * mebibyte
	return demand{
		name:       corev1.ResourceMemory,
		size:       size{request: 16 * mebibyte, limit: max(need, 256*mebibyte)},
		guaranteed: max(need, 64*mebibyte),
		floor:      need,
	}
}

// lifetime says whether a container of ours adds to what the pod's own use at one time.
type lifetime int

const (
	runsOnce lifetime = iota
	sidecar
)

// resourcesFor gives one of our containers resources in the manner of the pod's own, so that the QoS class stays
// and a quota that wants requests or limits finds them.
func (d *byContainers) resourcesFor(life lifetime, demands ...demand) (corev1.ResourceRequirements, error) {
	theirCPU := d.survey(corev1.ResourceCPU)
	theirMemory := d.survey(corev1.ResourceMemory)
	bestEffort := theirCPU.largest.request == 0 && theirMemory.largest.request == 0
	podLevel := len(d.pod.Resources.Limits)+len(d.pod.Resources.Requests) > 0
	guaranteed := theirCPU.guaranteed && theirMemory.guaranteed && !podLevel
	ours := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, need := range demands {
		b := d.boundsFor(need.name, life)
		var wish size
		switch {
		case podLevel && b.defaults.limit > 0:
			// Ours share the pod's resources. But what they leave unset gets a LimitRange's default, which may not fit in those.
			wish.limit = need.limit
		case podLevel && b.defaults.request > 0:
		case podLevel, bestEffort:
			continue
		default:
			wish = need.beside(d.survey(need.name), life, guaranteed)
		}
		fitted, err := d.fit(wish, need.floor, b, guaranteed)
		if err != nil {
			return ours, err
		}
		ours.Requests[need.name] = *fitted.request.quantity(need.name)
		if fitted.limit > 0 {
			ours.Limits[need.name] = *fitted.limit.quantity(need.name)
		}
	}
	return ours, nil
}

// beside follows the pod's own containers. Our init containers add nothing to the pod's quota: Kubernetes counts only
// the largest request, and ours are never larger.
func (need demand) beside(theirs usage, life lifetime, guaranteed bool) size {
	s := need.size
	if guaranteed {
		s.limit = need.guaranteed
	}
	if life == runsOnce && theirs.largest.request > 0 {
		s.request = min(s.request, theirs.largest.request)
	}
	if life == runsOnce {
		s.limit = max(min(s.limit, theirs.largest.limit), need.floor)
	}
	if !theirs.limited {
		s.limit = 0
	}
	return s
}

// usage is how the pod's own containers use one resource.
type usage struct {
	// largest is that of any one container, and total the most that they have at one time.
	largest, total size
	// limited says that each container has a limit, and guaranteed that each requests all of it.
	limited, guaranteed bool
}

func (d *byContainers) survey(name corev1.ResourceName) usage {
	u := usage{limited: true, guaranteed: true}
	var running size
	defaults := defaultsOf(name, d.namespace.Limits)
	for _, c := range d.pod.theirs() {
		own := sizeOf(name, c.Resources)
		// A pod has had its defaults by now, but not a template, or a container that another webhook has just added.
		if _, requests := c.Resources.Requests[name]; !requests && own.limit == 0 {
			own.request = defaults.request
		}
		own.limit = cmp.Or(own.limit, defaults.limit)
		now := size{request: min(running.request+own.request, unbounded), limit: min(running.limit+own.limit, unbounded)}
		if !c.runsToCompletion() {
			running = now
		}
		u.largest = u.largest.max(own)
		u.total = u.total.max(now)
		u.limited = u.limited && own.limit > 0
		u.guaranteed = u.guaranteed && u.limited && own.request == own.limit
	}
	return u
}

func (s size) max(other size) size {
	return size{request: max(s.request, other.request), limit: max(s.limit, other.limit)}
}

// runsToCompletion reports whether c is an init container, and no sidecar.
func (c *container) runsToCompletion() bool {
	return c.init && c.RestartPolicy != corev1.ContainerRestartPolicyAlways
}
