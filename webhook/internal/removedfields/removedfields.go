// Package removedfields finds the fields that an update takes out of a profile's spec.
//
// In a merge patch, null means "remove". So `kubectl patch` and Helm's client-side upgrade turn a template's emptied
// "to:" into a rule with no "to", which is valid and matches every address. Only the stored spec shows what happened.
package removedfields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Loss is a field that the stored spec has, and the new one lacks.
type Loss struct {
	// Path leads to where the field would be in the new spec.
	Path string
	// Opens says that a rule which lets packets through has lost addresses, and is otherwise as it was.
	Opens bool
}

// String says what the loss does, and for one that opens a rule, how to mean it.
func (l Loss) String() string {
	const cause = "as kubectl patch and Helm do with a key that has no value"
	switch {
	case !l.Opens:
		return fmt.Sprintf("%s: this update removes the field, %s: check that you meant that", l.Path, cause)
	case strings.HasSuffix(l.Path, ".hosts") || strings.HasSuffix(l.Path, ".services"):
		return fmt.Sprintf("%s: this update only removes the field, %s, so the rule would match more destinations: "+
			"put it back or, if you mean that, give the rule a new name as well", l.Path, cause)
	case strings.Contains(l.Path, "].not."):
		return fmt.Sprintf("%s: this update only removes the field, %s, so the rule would match the addresses that it exempts: "+
			"put them back or, if you mean that, give the rule a new name as well", l.Path, cause)
	}
	return fmt.Sprintf(`%s: this update only removes the field, %s, so the rule would match every address: `+
		`put the addresses back or, if you mean that, write the widest value, [0.0.0.0/0, "::/0"]`, l.Path, cause)
}

// Between compares two specs in the API server's JSON, in which equal values have equal text.
func Between(stored, updated []byte) []Loss { return inValue("spec", stored, updated) }

func inValue(path string, before, after jsontext.Value) []Loss {
	switch {
	case slices.Equal(before, after):
		return nil
	case before.Kind() == '[' && after.Kind() == '[':
		return inList(path, before, after)
	case before.Kind() == '{' && after.Kind() == '{':
		return inObject(path, members(before), members(after))
	}
	return nil
}

func inObject(path string, before, after map[string]jsontext.Value) []Loss {
	var losses []Loss
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if value, kept := after[name]; kept {
			losses = append(losses, inValue(path+"."+name, before[name], value)...)
		} else {
			losses = append(losses, Loss{Path: path + "." + name})
		}
	}
	return losses
}

// members gives an object's members that are not null. Any other value has none.
func members(object jsontext.Value) map[string]jsontext.Value {
	var all map[string]jsontext.Value
	if json.Unmarshal(object, &all) != nil {
		return nil
	}
	maps.DeleteFunc(all, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	return all
}
