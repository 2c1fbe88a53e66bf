package tally

import (
	"cmp"
	"slices"
)

// status is a profile's status. The totals follow from Servers.
type status struct {
	ObservedGeneration int64   `json:"observedGeneration"`
	Pods               int     `json:"pods"`
	UpToDate           int     `json:"upToDate"`
	Servers            []share `json:"servers"`
}

// share is what one replica knows.
type share struct {
	// Install is NAMESPACE/NAME, and Replica the name of a pod in that namespace.
	Install string `json:"install"`
	Replica string `json:"replica"`
	// Pods is the same for all replicas of an install, since they count the same Leases.
	Pods int `json:"pods"`
	// UpToDate counts only the agents that are connected to this replica.
	UpToDate int `json:"upToDate"`
}

// with gives the status of a profile at generation, once mine is in it.
func (s status) with(mine share, generation int64) status {
	next := status{ObservedGeneration: generation}
	for _, other := range s.Servers {
		if s.ObservedGeneration != generation {
			other.UpToDate = 0
		}
		if other.Install == mine.Install {
			other.Pods = mine.Pods
		}
		if other.Install != mine.Install || other.Replica != mine.Replica {
			next.Servers = append(next.Servers, other)
		}
	}
	next.Servers = slices.DeleteFunc(append(next.Servers, mine), func(s share) bool { return s.Pods == 0 })
	slices.SortFunc(next.Servers, func(a, b share) int {
		return cmp.Or(cmp.Compare(a.Install, b.Install), cmp.Compare(a.Replica, b.Replica))
	})
	pods, upToDate := map[string]int{}, map[string]int{}
	for _, share := range next.Servers {
		pods[share.Install] = share.Pods
		upToDate[share.Install] += share.UpToDate
	}
	for install, count := range pods {
		next.Pods += count
		// An agent that has moved counts twice until its old replica notices.
		next.UpToDate += min(upToDate[install], count)
	}
	return next
}

func (s status) equal(other status) bool {
	return s.ObservedGeneration == other.ObservedGeneration && s.Pods == other.Pods && s.UpToDate == other.UpToDate &&
		slices.Equal(s.Servers, other.Servers)
}
