// Package examples holds a manifest for each common use of podplumb.
package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheCookbookShowsEachExamplesProfilesAsTheyAre(t *testing.T) {
	page, err := os.ReadFile("../../docs/cookbook.md")
	if err != nil {
		t.Fatal(err)
	}
	files, err := filepath.Glob("*.yaml")
	if blocks := strings.Count(string(page), "```yaml"); err != nil || blocks != len(files) {
		t.Errorf("the cookbook has %d recipes for %d examples: %v", blocks, len(files), err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		profiles := string(text[:strings.LastIndex(string(text), "\n---\n")+1]) // the last document is the workload
		if recipe := "(../deployments/examples/" + file + ")\n\n```yaml\n" + profiles + "```\n"; !strings.Contains(string(page), recipe) {
			t.Errorf("docs/cookbook.md should have:\n%s", recipe)
		}
	}
}
