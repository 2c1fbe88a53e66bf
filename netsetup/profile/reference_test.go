package profile

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestTheReferenceNamesEveryFieldAndItsExampleIsValid(t *testing.T) {
	data, err := os.ReadFile("../../docs/profiles.md")
	if err != nil {
		t.Fatal(err)
	}
	page := string(data)
	_, example, _ := strings.Cut(page, "```yaml\napiVersion")
	example, tables, _ := strings.Cut(example, "```")
	parseOne(t, "apiVersion"+example)

	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		for typ.Kind() == reflect.Pointer || typ.Kind() == reflect.Slice {
			typ = typ.Elem()
		}
		if _, isText := reflect.PointerTo(typ).MethodByName("UnmarshalText"); isText || typ.Kind() != reflect.Struct {
			return
		}
		for _, f := range fieldsOf(typ) {
			if !strings.Contains(tables, "`"+f.name) && !strings.Contains(tables, "."+f.name+"`") {
				t.Errorf("docs/profiles.md does not describe %s's field %s", typ.Name(), f.name)
			}
			visit(typ.FieldByIndex(f.index).Type)
		}
	}
	visit(reflect.TypeFor[Spec]())
}
