//go:build cluster

package testcluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// DocsBlock returns the first fenced block with the phrase in it, from a page under docs.
func DocsBlock(t testing.TB, page, phrase string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), "docs", page))
	check(t, err)
	for i, block := range strings.Split(string(text), "```") {
		if _, code, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(code, phrase) {
			return code
		}
	}
	t.Fatalf("docs/%s has no block with %q", page, phrase)
	return ""
}
