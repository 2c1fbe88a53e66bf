package profile

import (
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/podplumb/podplumb/internal/lang/suggest"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
)

// maxNodes is far more than a Spec within the limits has. It stops aliases
// from multiplying a small file into an endless one.
const maxNodes = 500_000

// decoder fills a Spec from YAML nodes, led by the fields' json tags. Unlike
// the library's own decoder it goes on after a mistake, knows each mistake's
// path, and never takes a missing value for an empty one.
type decoder struct {
	errs  mistakes
	nodes int
}

// field is a struct field as a profile spells it.
type field struct {
	name     string
	index    []int
	required bool
}

var knownFields sync.Map // from reflect.Type to []field

// fieldsOf lists a struct's fields, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) []field {
	cached, _ := knownFields.Load(t)
	fields, ok := cached.([]field)
	if ok {
		return fields
	}
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous {
			name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
			fields = append(fields, field{name, f.Index, options == ""})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

func (d *decoder) value(node *yaml.Node, v reflect.Value, path string) {
	node = yamltext.Resolve(node)
	d.nodes++
	if d.nodes > maxNodes {
		if d.nodes == maxNodes+1 {
			d.errs.add("spec", "is far past the limits of %d addresses and %d rules", MaxAddresses, MaxRules)
		}
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case yamltext.IsNull(node):
		d.errs.add(path, "has no value: give it one, or remove it")
	case isText || v.Kind() == reflect.Bool || v.CanUint():
		d.scalar(node, v, path)
	case v.Kind() == reflect.Slice:
		d.list(node, v, path)
	case node.Kind != yaml.MappingNode:
		d.errs.add(path, "is %s: it takes fields, as {name: value}", describe(node))
	case v.Kind() == reflect.Map:
		d.entries(node, v, path)
	default:
		d.fields(node, v, path)
	}
}

func (d *decoder) scalar(node *yaml.Node, v reflect.Value, path string) {
	text := node.Value
	if node.Kind != yaml.ScalarNode {
		d.errs.add(path, "is %s: it takes a single value; quote one that has brackets, or \": \" in it", describe(node))
		return
	}
	if node.Style == 0 && isDigits(text) && (len(text) > 18 || len(text) > 1 && text[0] == '0') {
		d.errs.add(path, "kubectl would read the unquoted %s as another number: drop leading zeros, and quote a long one", text)
		return
	}
	if parser, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		if err := parser.UnmarshalText([]byte(text)); err != nil {
			d.errs.add(path, "%v", err)
		}
		return
	}
	if v.Kind() == reflect.Bool {
		b, ok := parseBool(text)
		if !ok {
			d.errs.add(path, "%q is not a boolean: use true or false", text)
		}
		v.SetBool(b)
		return
	}
	n, ok := parseBits(fold([]byte(text)))
	if !ok || v.OverflowUint(uint64(n)) {
		d.errs.add(path, "%q is not a whole number from 0 to %d", text, uint64(1)<<v.Type().Bits()-1)
		return
	}
	v.SetUint(uint64(n))
}

func (d *decoder) list(node *yaml.Node, v reflect.Value, path string) {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		if _, ok := v.Interface().(interface{ bracketsOptional() }); !ok {
			d.errs.add(path, "is %s: it takes a list, so put it in [brackets] or start it with \"- \"", describe(node))
			return
		}
		items = []*yaml.Node{node}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i := 0; i < len(items) && d.nodes <= maxNodes; i++ {
		d.value(items[i], v.Index(i), index(path, i))
	}
}

func (d *decoder) entries(node *yaml.Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, pair := range yamltext.Pairs(node) {
		at := path + "." + pair.Key.Value
		key := reflect.New(v.Type().Key()).Elem()
		value := reflect.New(v.Type().Elem()).Elem()
		d.value(pair.Key, key, at)
		d.value(pair.Value, value, at)
		if !key.IsZero() && v.MapIndex(key).IsValid() {
			d.errs.add(at, "is given twice: keep one")
		}
		v.SetMapIndex(key, value)
	}
}

func (d *decoder) fields(node *yaml.Node, v reflect.Value, path string) {
	known := fieldsOf(v.Type())
	seen := make([]bool, len(known))
	for _, pair := range yamltext.Pairs(node) {
		name := pair.Key.Value
		at := path + "." + name
		i := slices.IndexFunc(known, func(f field) bool { return f.name == name })
		switch {
		case i < 0:
			names := make([]string, len(known))
			for i, f := range known {
				names[i] = f.name
			}
			d.errs.add(at, "%s", unknownField(name, names))
		case seen[i]:
			d.errs.add(at, "is given twice: keep one")
		default:
			seen[i] = true
			target := v.FieldByIndex(known[i].index)
			if target.Kind() == reflect.Slice && yamltext.IsNull(pair.Value) {
				// A template with nothing to list leaves this. Validation refuses it where empty is unsafe.
				target.Set(reflect.MakeSlice(target.Type(), 0, 0))
			} else {
				d.value(pair.Value, target, at)
			}
		}
	}
}

func unknownField(name string, known []string) string {
	if isMatch := slices.Contains(known, "sourcePorts"); isMatch && (name == "hosts" || name == "services") {
		return onlyInEgress + ": write addresses here"
	}
	if nearest, likely := suggest.Nearest(name, known); likely {
		return "unknown field " + strconv.Quote(name) + ": did you mean " + strconv.Quote(nearest) + "?"
	}
	return "unknown field " + strconv.Quote(name) + ": use " + suggest.OneOf(known)
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.SequenceNode:
		return "a list"
	case yaml.MappingNode:
		return "a mapping"
	default:
		return "the single value " + strconv.Quote(node.Value)
	}
}
