package removedfields

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// entry is an object in a list: a rule, a route, a sysctl or a link.
type entry struct {
	index int
	// fields is sorted by name. Those under "not" are named not.to and so on.
	fields []field
	// narrowing counts those that keep it from some addresses.
	narrowing int
}

type field struct {
	name, value string
	// narrows says that the field keeps its rule from some addresses.
	narrows bool
}

func newField(name string, value jsontext.Value) field {
	f := field{name: name, value: string(value)}
	switch name {
	case "not.to", "not.from", "hosts", "services":
		f.narrows = true
	case "to", "from":
		f.narrows = !strings.Contains(f.value, `"0.0.0.0/0"`) || !strings.Contains(f.value, `"::/0"`)
	}
	return f
}

// inList pairs the entries that changed by their content, since others may have been moved, added or removed.
func inList(path string, beforeList, afterList jsontext.Value) []Loss {
	before := items(beforeList)
	after := items(afterList)
	// Pairing takes quadratic time, and only a spec that was never valid has a longer list.
	if len(before) > profile.MaxRules {
		return nil
	}
	gone := changed(before, after)
	var losses []Loss
	for _, now := range changed(after, before) {
		lost, opens := now.lostSince(gone, len(before) == len(after))
		for _, f := range lost {
			losses = append(losses, Loss{Path: fmt.Sprintf("%s[%d].%s", path, now.index, f.name), Opens: opens && f.narrows})
		}
	}
	return losses
}

func items(list jsontext.Value) []jsontext.Value {
	var all []jsontext.Value
	if json.Unmarshal(list, &all) != nil || len(all) == 0 || all[0].Kind() != '{' {
		return nil
	}
	return all
}

// changed gives the entries of a list that have no equal in the other, each of whose entries is the equal of one.
func changed(list, other []jsontext.Value) []entry {
	unpaired := map[string]int{}
	for _, item := range other {
		unpaired[string(item)]++
	}
	var entries []entry
	for i, item := range list {
		if unpaired[string(item)] > 0 {
			unpaired[string(item)]--
			continue
		}
		entries = append(entries, entryOf(i, item))
	}
	return entries
}

func entryOf(index int, item jsontext.Value) entry {
	e := entry{index: index}
	for name, value := range members(item) {
		if name != "not" {
			e.fields = append(e.fields, newField(name, value))
			continue
		}
		for inner, value := range members(value) {
			e.fields = append(e.fields, newField("not."+inner, value))
		}
	}
	slices.SortFunc(e.fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	for _, f := range e.fields {
		if f.narrows {
			e.narrowing++
		}
	}
	return e
}

// lostSince finds what e was among the entries that are gone, and gives the fields that it has lost. Where several
// could have become e, one that would open counts.
func (e entry) lostSince(gone []entry, sameLength bool) (lost []field, opens bool) {
	if e.passes() {
		opened := func(old entry) bool { return old.narrowing > e.narrowing && e.isPartOf(old) }
		if at := slices.IndexFunc(gone, opened); at >= 0 {
			return e.lacks(gone[at]), true
		}
	}
	if at := slices.IndexFunc(gone, e.isPartOf); at >= 0 {
		return e.lacks(gone[at]), false
	}
	// The entry has changed in other ways too, so only its name or its place can say which it was.
	name := e.value("name")
	action := e.value("action")
	for _, old := range gone {
		sameName := name != "" && old.value("name") == name
		samePlace := sameLength && old.index == e.index && action != "" && old.value("action") == action
		if sameName || samePlace {
			return e.lacks(old), false
		}
	}
	return nil, false
}

// isPartOf reports whether old has each of e's fields, with the same value.
func (e entry) isPartOf(old entry) bool {
	rest := e.fields
	for _, f := range old.fields {
		if len(rest) > 0 && rest[0] == f {
			rest = rest[1:]
		}
	}
	return len(rest) == 0
}

// lacks lists the fields of old that e does not have, and whose loss changes something.
func (e entry) lacks(old entry) []field {
	return slices.DeleteFunc(slices.Clone(old.fields), func(f field) bool { return f.name == "name" || e.value(f.name) != "" })
}

func (e entry) value(name string) string {
	for _, f := range e.fields {
		if f.name == name {
			return f.value
		}
	}
	return ""
}

// passes reports whether the entry is a rule that exempts what it matches from the rules after it.
func (e entry) passes() bool {
	action := strings.Trim(e.value("action"), `" `)
	return strings.EqualFold(action, string(profile.Accept)) || strings.EqualFold(action, string(profile.NATSkip))
}
