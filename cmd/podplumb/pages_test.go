package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A fenced block, and the file name that ends the line before it, if any, as in "Save this as `app.yaml`:".
var pageBlock = regexp.MustCompile("(?s)(?:`([\\w.-]+)`:\n\n)?```(\\w*)\n(.*?)```\n")

// TestPagesShowWhatTheCommandsPrint saves a page's files, and runs the "$ " lines
// of its console blocks. In their output, a line of "..." stands for any lines.
func TestPagesShowWhatTheCommandsPrint(t *testing.T) {
	for _, page := range []string{"README.md", "docs/check.md", "docs/import.md", "docs/trace.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("../..", page))
			if err != nil {
				t.Fatal(err)
			}
			dir, ran := t.TempDir(), 0
			for _, block := range pageBlock.FindAllStringSubmatch(string(text), -1) {
				if name, language, body := block[1], block[2], block[3]; language == "console" {
					for _, session := range strings.Split("\n"+body, "\n$ ")[1:] {
						runShown(t, dir, session)
						ran++
					}
				} else if name != "" {
					if err := os.WriteFile(filepath.Join(dir, name), []byte(body), 0o600); err != nil {
						t.Fatal(err)
					}
				}
			}
			if ran == 0 {
				t.Error("the page shows no command")
			}
		})
	}
}

func runShown(t *testing.T, dir, session string) {
	t.Helper()
	line, shown, _ := strings.Cut(strings.TrimSuffix(session, "\n")+"\n", "\n")
	cmd := exec.CommandContext(t.Context(), "sh", "-c", line)
	cmd.Dir = dir
	printed, _ := cmd.CombinedOutput() // a page may show a failure
	pattern := strings.ReplaceAll(regexp.QuoteMeta(shown), "\\.\\.\\.\n", "(?:.*\n)*")
	if !regexp.MustCompile(`\A` + pattern + `\z`).Match(printed) {
		t.Errorf("$ %s\nprints\n%s\nand the page shows\n%s", line, printed, shown)
	}
}
