package iptables

import (
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// ipset is a set of addresses, as the script leaves it.
type ipset struct {
	entries []string
	at      []remark.Place
	used    bool
	// notAdded and notRemoved hold the commands on it that were left out.
	notAdded, notRemoved []remark.Place
}

// CreateSet makes an empty ipset.
func (t *Tables) CreateSet(name string) { t.sets[name] = &ipset{} }

// HasSet reports whether an ipset was made.
func (t *Tables) HasSet(name string) bool { return t.sets[name] != nil }

// AddToSet adds an address or CIDR to an ipset, and reports whether there is one of that name.
func (t *Tables) AddToSet(name, entry string, at remark.Place) bool {
	set := t.sets[name]
	if set != nil {
		set.entries = append(set.entries, entry)
		set.at = append(set.at, at)
	}
	return set != nil
}

// SkipSetCommand records a command of ipset that was left out, for the sets that it may change.
func (t *Tables) SkipSetCommand(args []string, at remark.Place) {
	adds := slices.ContainsFunc(args, func(word string) bool { return word == "add" || word == "-A" })
	removes := slices.ContainsFunc(args, func(word string) bool { return slices.Contains([]string{"del", "-D", "flush", "-F"}, word) })
	namesSet := slices.ContainsFunc(args, t.HasSet)
	if !adds && !removes && !slices.ContainsFunc(args, func(word string) bool { return slices.Contains([]string{"restore", "-R", "swap", "-W"}, word) }) {
		return
	}
	for name, set := range t.sets {
		if namesSet && !slices.Contains(args, name) {
			continue
		}
		if !removes {
			set.notAdded = append(set.notAdded, at)
		}
		if !adds {
			set.notRemoved = append(set.notRemoved, at)
		}
	}
}

func (r *reader) ipset(value string) (c profile.Conditions, err error) {
	name, end, _ := strings.Cut(value, " ")
	switch set := r.sets[name]; {
	case set == nil || len(set.entries) == 0:
		err = errors.Errorf("no address was carried over into the ipset %s", name)
	case r.setEntriesRead > maxSetEntriesRead:
		err = errors.New("the rules have too many addresses")
	case end == "src":
		r.use(set)
		c.From, err = r.addresses(set.entries)
	case end == "dst":
		r.use(set)
		c.To, err = r.destinations(set.entries)
	default:
		err = errors.New("only an ipset of addresses, matched by src or dst, has a profile's form")
	}
	return c, err
}

// maxSetEntriesRead stops many rules with one large set from taking memory in the product of the two.
const maxSetEntriesRead = 20 * profile.MaxAddresses

func (t *Tables) use(set *ipset) {
	set.used = true
	t.setEntriesRead += len(set.entries)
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
