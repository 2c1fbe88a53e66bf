package health

import (
	"hash/maphash"
	"slices"

	"github.com/podplumb/podplumb/internal/lang/required"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Labels holds a hash of each key and value of a pod's labels, since a server keeps those of every pod.
type Labels []label

type label struct{ key, value uint32 }

func shortHash(text string) uint32 { return uint32(maphash.String(seed, text)) }

// LabelsOf keeps one more than maxEntries, to show that there were too many.
func LabelsOf(labels map[string]string) Labels {
	kept := make(Labels, 0, min(len(labels), maxEntries+1))
	for key, value := range labels {
		if len(kept) <= maxEntries {
			kept = append(kept, label{shortHash(key), shortHash(value)})
		}
	}
	return kept
}

// Has implements profile.Labels.
func (l Labels) Has(key profile.LabelKey) bool {
	hash := shortHash(string(key))
	return slices.ContainsFunc(l, func(other label) bool { return other.key == hash })
}

// Is implements profile.Labels.
func (l Labels) Is(key profile.LabelKey, value profile.LabelValue) bool {
	return slices.Contains(l, label{shortHash(string(key)), shortHash(string(value))})
}

// Required names the profiles that the pod must have. One with too many labels counts as selected by all.
func (l Labels) Required(in required.Namespace) []string {
	if len(in.Selecting) == 0 || len(l) > maxEntries {
		return in.Of(nil)
	}
	return in.Of(l)
}
