package podstatus

import (
	"encoding/json"
	"slices"

	"github.com/pkg/errors"
)

// EncodeWithin gives the report as JSON of at most maxBytes. If need be it leaves out entries of its lists, the items
// that have drifted last. It returns nil if even that is not enough.
func (r Report) EncodeWithin(maxBytes int) []byte {
	for {
		text, err := json.Marshal(r)
		if err == nil && len(text) <= maxBytes {
			return text
		}
		entries := r.entries()
		if err != nil || entries == 0 {
			return nil
		}
		r.shorten()
		r.Omitted += entries - r.entries()
	}
}

func (r *Report) entries() int { return len(r.Items) + len(r.Counters) + r.addresses() + r.endpoints() }

func (r *Report) addresses() (count int) {
	for _, learned := range r.Hosts.Learned {
		count += max(1, len(learned.Addresses)+len(learned.Draining))
	}
	return count
}

func (r *Report) endpoints() (count int) {
	for _, service := range r.Services {
		count += 1 + service.Endpoints()
	}
	return count
}

// shorten halves the longest list.
func (r *Report) shorten() {
	switch max(len(r.Items), len(r.Counters), r.addresses(), r.endpoints()) {
	case r.endpoints():
		r.shortenServices()
	case r.addresses():
		r.Hosts.Learned = firstAddresses(r.Hosts.Learned, r.addresses()/2)
	case len(r.Counters):
		r.Counters = r.Counters[:len(r.Counters)/2]
	default:
		inForce := slices.DeleteFunc(slices.Clone(r.Items), Item.Drifted)
		drifted := slices.DeleteFunc(slices.Clone(r.Items), func(i Item) bool { return !i.Drifted() })
		r.Items = append(drifted, inForce...)[:len(r.Items)/2]
	}
}

func (r *Report) shortenServices() {
	if r.endpoints() == len(r.Services) {
		r.Services = r.Services[:len(r.Services)/2]
		return
	}
	r.Services = slices.Clone(r.Services)
	for i, service := range r.Services {
		r.Services[i] = service.WithoutEndpoints()
	}
}

func firstAddresses(all []Learned, room int) (kept []Learned) {
	for _, learned := range all {
		if room <= 0 {
			break
		}
		learned.Addresses = learned.Addresses[:min(len(learned.Addresses), room)]
		learned.Draining = learned.Draining[:min(len(learned.Draining), room-len(learned.Addresses))]
		room -= max(1, len(learned.Addresses)+len(learned.Draining))
		kept = append(kept, learned)
	}
	return kept
}

// Decode reads the output of `netsetup status -o json`.
func Decode(data []byte) (*Report, error) {
	var report Report
	if err := json.Unmarshal(data, &report); err != nil {
		return nil, errors.Wrap(err, "read the pod's status report")
	}
	if report.Version != Version {
		return nil, errors.Errorf("the pod's status report has version %d, and this program reads version %d: use the podplumb release that the pod's image has", report.Version, Version)
	}
	return &report, nil
}
