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
	if named != nil && (has(named, "UnmarshalText") || has(named, "bracketsOptional")) {
		return s
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		return w.of(t.Elem())
	case *types.Slice:
		s.Type, s.Items = "array", &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(w.of(t.Elem()))}
	case *types.Map:
		s.Type = "object"
	case *types.Struct:
		s.Type, s.Properties = "object", map[string]schema{}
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

func has(t *types.Named, method string) bool {
	found, _, _ := types.LookupFieldOrMethod(t, true, t.Obj().Pkg(), method)
	return found != nil
}

func oneLine(doc string) string { return strings.Join(strings.Fields(doc), " ") }
