package iptables

import (
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ipset is a set of addresses, as the script leaves it.
type ipset struct {
	entries []string
	at      []remark.Place
	used    bool
}

// CreateSet makes an empty ipset.
func (t *Tables) CreateSet(name string) { t.sets[name] = &ipset{} }

// HasSet reports whether an ipset was made.
func (t *Tables) HasSet(name string) bool { return t.sets[name] != nil }

// AddToSet adds an address or CIDR to an ipset, and reports whether there is one of that name.
func (t *Tables) AddToSet(name, entry string, at remark.Place) bool {
	set := t.sets[name]
	if set != nil {
		set.entries, set.at = append(set.entries, entry), append(set.at, at)
	}
	return set != nil
}

func (r *reader) ipset(value string) (c profile.Conditions, err error) {
	name, end, _ := strings.Cut(value, " ")
	switch set := r.sets[name]; {
	case set == nil || len(set.entries) == 0:
		err = errors.Errorf("no address was carried over into the ipset %s", name)
	case end == "src":
		set.used = true
		c.From, err = r.addresses(set.entries)
	case end == "dst":
		set.used = true
		c.To, err = r.addresses(set.entries)
	default:
		err = errors.New("only an ipset of addresses, matched by src or dst, has a profile's form")
	}
	return c, err
}

func (t *Tables) accountForSets() {
	for name, set := range t.sets {
		for _, at := range set.at {
			if !set.used {
				t.log.Add(remark.LeftOut, at, "no rule that was carried over uses the ipset %s", name)
			}
		}
	}
}
