// Package examples holds a manifest for each common use of podplumb.
package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheCookbookListsEachExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/cookbook.md")
	if err != nil {
		t.Fatal(err)
	}
	files, err := filepath.Glob("*.yaml")
	if len(files) == 0 {
		t.Fatalf("there are no examples: %v", err)
	}
	for _, file := range files {
		if !strings.Contains(string(page), "(../deployments/examples/"+file+")") {
			t.Errorf("docs/cookbook.md does not link to %s", file)
		}
	}
}
