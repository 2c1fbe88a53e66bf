package main

import (
	"fmt"
	"go/types"
	"maps"
	"strings"

	"golang.org/x/tools/go/packages"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
)

type schema = apiextensionsv1.JSONSchemaProps

// The schema describes and does not judge: podplumb's parser does, with better messages. It must see
// all that the user wrote, since a pruned field or null can turn a rule into one that matches everything.
// controller-gen's own walk would type each scalar, and so refuse an unquoted number where text is meant.
type walker struct {
	pkg   *loader.Package
	infos map[string]*markers.TypeInfo
}

func specSchema(moduleDir string) (schema, error) {
	pkgs, err := loader.LoadRootsWithConfig(&packages.Config{Dir: moduleDir}, "github.com/podplumb/podplumb/netsetup/profile")
	if err != nil {
		return schema{}, fmt.Errorf("loading the profile package: %w", err)
	}
	w := walker{pkg: pkgs[0], infos: map[string]*markers.TypeInfo{}}
	w.pkg.NeedTypesInfo()
	collector := &markers.Collector{Registry: &markers.Registry{}}
	if err := markers.EachType(collector, w.pkg, func(info *markers.TypeInfo) { w.infos[info.Name] = info }); err != nil {
		return schema{}, fmt.Errorf("reading the profile types: %w", err)
	}
	spec := w.of(w.pkg.Types.Scope().Lookup("Spec").Type())
	spec.Description = oneLine(w.infos["Spec"].Doc)
	return spec, nil
}

func (w walker) of(t types.Type) schema {
	s := schema{Nullable: true, XPreserveUnknownFields: new(true)}
	named, _ := t.(*types.Named)
	if takesBoolean(t) {
		return s
	}
	if named != nil && has(named, "UnmarshalText") {
		return numberOrText()
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return numberOrText()
	case *types.Pointer:
		return w.of(t.Elem())
	case *types.Slice:
		s.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(w.of(t.Elem()))}
		if named == nil || !has(named, "bracketsOptional") {
			s.Type = "array"
		}
	case *types.Map:
		s.Type = "object"
	case *types.Struct:
		s.Type = "object"
		s.Properties = map[string]schema{}
		for _, field := range w.infos[named.Obj().Name()].Fields {
			property := w.of(w.pkg.TypesInfo.TypeOf(field.RawField.Type))
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				property.Description = oneLine(field.Doc)
				s.Properties[name] = property
			} else {
				maps.Copy(s.Properties, property.Properties)
			}
		}
	}
	return s
}

// numberOrText is a scalar that may be quoted or not. kubectl explain prints <Object> for a schema with no type, so it
// has one; the extension overrides that for validation, and the format for server-side apply.
func numberOrText() schema {
	return schema{Nullable: true, Type: "string", XIntOrString: true, Format: "int-or-string"}
}

// takesBoolean reports whether t reads both true and "true". No type that a CRD may name admits the two, so it gets none.
func takesBoolean(t types.Type) bool {
	if list, ok := t.Underlying().(*types.Slice); ok {
		t = list.Elem()
	}
	named, _ := t.(*types.Named)
	return types.Identical(t, types.Typ[types.Bool]) || named != nil && (named.Obj().Name() == "Forwarding" || named.Obj().Name() == "MarkBits")
}

func has(t *types.Named, method string) bool {
	found, _, _ := types.LookupFieldOrMethod(t, true, t.Obj().Pkg(), method)
	return found != nil
}

func oneLine(doc string) string { return strings.Join(strings.Fields(doc), " ") }
