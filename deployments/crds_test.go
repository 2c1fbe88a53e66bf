package deployments

import (
	"encoding"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/podplumb/podplumb/netsetup/profile"
)

type schema struct {
	Type, Description string
	Nullable          bool
	Preserve          bool `json:"x-kubernetes-preserve-unknown-fields"`
	IntOrString       bool `json:"x-kubernetes-int-or-string"`
	Items             *schema
	Properties        map[string]schema
}

// fieldComments maps TYPE.FIELD to its comment in netsetup/profile.
func fieldComments(t *testing.T) map[string]string {
	var nodes []ast.Node
	for _, name := range []string{"spec.go", "spec_routing.go", "selector.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), "../netsetup/profile/"+name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		nodes = slices.AppendSeq(nodes, ast.Preorder(file))
	}
	comments := map[string]string{}
	for _, node := range nodes {
		if spec, ok := node.(*ast.TypeSpec); ok {
			if object, ok := spec.Type.(*ast.StructType); ok {
				for _, field := range object.Fields.List {
					for _, name := range field.Names {
						comments[spec.Name.Name+"."+name.Name] = strings.Join(strings.Fields(field.Doc.Text()), " ")
					}
				}
			}
		}
	}
	return comments
}

func TestTheCRDsMatchTheGoTypes(t *testing.T) {
	comments := fieldComments(t)
	var compare func(path string, goType reflect.Type, s schema)
	var fields func(path string, goType reflect.Type, unseen map[string]schema)

	fields = func(path string, goType reflect.Type, unseen map[string]schema) {
		for field := range goType.Fields() {
			if field.Anonymous {
				fields(path, field.Type, unseen)
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if want := comments[goType.Name()+"."+field.Name]; want == "" || unseen[name].Description != want {
				t.Fatalf("%s.%s is described as %q, and in Go as %q: run go generate ./deployments", path, name, unseen[name].Description, want)
			}
			compare(path+"."+name, field.Type, unseen[name])
			delete(unseen, name)
		}
	}
	compare = func(path string, goType reflect.Type, s schema) {
		// Where a number or a text must stand, a value with fields is refused whole.
		if !s.Preserve && !s.IntOrString || !s.Nullable {
			t.Errorf("the API server would prune an unknown field or a null at %s", path)
		}
		if goType.Kind() == reflect.Pointer {
			goType = goType.Elem()
		}
		want := "string"
		switch {
		case goType.Kind() == reflect.Bool || goType.Name() == "MarkBits" || strings.HasPrefix(goType.Name(), "OneOrMore"):
			want = ""
		case reflect.PointerTo(goType).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		case goType.Kind() == reflect.Slice:
			want = "array"
		case goType.Kind() == reflect.Struct || goType.Kind() == reflect.Map:
			want = "object"
		}
		switch {
		case s.Type != want || s.IntOrString != (want == "string"):
			t.Errorf("%s has type %q, want %q: run go generate ./deployments", path, s.Type, want)
		case want == "array":
			compare(path+"[]", goType.Elem(), *s.Items)
		case want == "object" && goType.Kind() == reflect.Struct:
			unseen := maps.Clone(s.Properties)
			if fields(path, goType, unseen); len(unseen) > 0 {
				t.Errorf("%s has %v, which Go has not: run go generate ./deployments", path, slices.Sorted(maps.Keys(unseen)))
			}
		}
	}

	for _, plural := range []string{"netprofiles", "clusternetprofiles"} {
		var definition struct {
			Spec struct {
				Versions []struct {
					Schema struct{ OpenAPIV3Schema schema }
				}
			}
		}
		text, err := crd(plural).MarshalJSON()
		if err == nil {
			err = yaml.Unmarshal(text, &definition)
		}
		// kubectl apply keeps a copy in an annotation.
		if err != nil || len(text) > 200<<10 {
			t.Fatalf("%s, of %d bytes: %v", plural, len(text), err)
		}
		compare(plural+".spec", reflect.TypeFor[profile.Spec](), definition.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
	}
}
