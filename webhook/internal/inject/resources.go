package inject

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// amounts is what one of our containers needs of one resource.
type amounts struct {
	request, limit resource.Quantity
	// guaranteed is both request and limit in a Guaranteed pod, where the whole of it is set aside.
	guaranteed resource.Quantity
	// floor is the limit below which the container would not do its job.
	floor resource.Quantity
}

var (
	setupCPU = amounts{request: milli(10), limit: milli(1000), guaranteed: milli(1000)}
	agentCPU = amounts{request: milli(5), limit: milli(500), guaranteed: milli(100)}
)

// The most that an address and a rule were measured to cost, which is on iptables.
const bytesPerAddress, bytesPerRule = 3584, 20 << 10

// memoryFor grows with the rules, since the kernel's copy and iptables-restore are charged to the container too.
// The limit has room for the largest profile, which a live update may bring.
func memoryFor(sources []profile.Source) amounts {
	var bytes int
	for _, source := range sources {
		for _, match := range source.Spec.Matches() {
			bytes += bytesPerRule + bytesPerAddress*(len(match.From)+len(match.To))
			if match.Not != nil {
				bytes += bytesPerAddress * (len(match.Not.From) + len(match.Not.To))
			}
		}
	}
	need := mebi(32 + int64(bytes>>20))
	return amounts{request: mebi(16), limit: larger(need, mebi(256)), guaranteed: larger(need, mebi(64)), floor: need}
}

// resourcesFor gives one of our containers resources in the manner of the pod's own, so that the QoS class stays
// and a quota that wants requests or limits finds them. A container that runs once, ahead of the others, asks for
// no more than the largest of them, and so adds nothing to what the pod is charged.
func (s *podSpec) resourcesFor(cpu, memory amounts, runsOnce bool, ranges []corev1.LimitRangeItem) corev1.ResourceRequirements {
	theirCPU, theirMemory := s.survey(corev1.ResourceCPU), s.survey(corev1.ResourceMemory)
	bestEffort := theirCPU.request.IsZero() && theirMemory.request.IsZero()
	if sharedBudget := len(s.Resources.Limits)+len(s.Resources.Requests) > 0; bestEffort || sharedBudget {
		return corev1.ResourceRequirements{}
	}
	guaranteed := theirCPU.guaranteed && theirMemory.guaranteed
	ours := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	set := func(name corev1.ResourceName, need amounts, theirs usage) {
		if guaranteed {
			need.limit = need.guaranteed
		}
		if runsOnce && !theirs.request.IsZero() {
			need.request = smaller(need.request, theirs.request)
		}
		if runsOnce && theirs.limited {
			need.limit = larger(smaller(need.limit, theirs.limit), need.floor)
		}
		if guaranteed {
			need.request = need.limit
		}
		need.fit(name, ranges)
		ours.Requests[name] = need.request
		if theirs.limited {
			ours.Limits[name] = need.limit
		}
	}
	set(corev1.ResourceCPU, cpu, theirCPU)
	set(corev1.ResourceMemory, memory, theirMemory)
	return ours
}

// usage is how the pod's own containers use one resource.
type usage struct {
	// request and limit are the largest of any container.
	request, limit resource.Quantity
	// limited says that each container has a limit, and guaranteed that each requests all of it.
	limited, guaranteed bool
}

func (s *podSpec) survey(name corev1.ResourceName) usage {
	u := usage{limited: true, guaranteed: true}
	for _, c := range s.theirs() {
		limit := c.Resources.Limits[name]
		request, ok := c.Resources.Requests[name]
		if !ok {
			request = limit // the API server does this for a pod, but not for a template
		}
		u.request, u.limit = larger(u.request, request), larger(u.limit, limit)
		u.limited = u.limited && !limit.IsZero()
		u.guaranteed = u.guaranteed && u.limited && request.Equal(limit)
	}
	return u
}

// fit moves the request and the limit into what the namespace's LimitRanges allow a container.
func (a *amounts) fit(name corev1.ResourceName, ranges []corev1.LimitRangeItem) {
	for _, r := range ranges {
		a.request, a.limit = larger(a.request, r.Min[name]), larger(a.limit, r.Min[name])
		if most, ok := r.Max[name]; ok {
			a.limit = smaller(a.limit, most)
		}
	}
	for _, r := range ranges {
		if ratio := r.MaxLimitRequestRatio[name]; !ratio.IsZero() {
			least := resource.NewMilliQuantity(a.limit.MilliValue()*1000/ratio.MilliValue()+1, a.limit.Format)
			if name == corev1.ResourceMemory {
				least.RoundUp(0)
			}
			a.request = larger(a.request, *least)
		}
	}
	a.request = smaller(a.request, a.limit)
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

func smaller(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) > 0 {
		return b
	}
	return a
}

func milli(n int64) resource.Quantity { return *resource.NewMilliQuantity(n, resource.DecimalSI) }
func mebi(n int64) resource.Quantity  { return *resource.NewQuantity(n<<20, resource.BinarySI) }
