package inspect

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/podplumb/podplumb/internal/health"
)

// printable keeps what a pod has said from steering the terminal.
type printable struct{ io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.Writer, strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, string(text)))
	return len(text), err
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// auditing words the filters that deny nothing, or is empty.
func auditing(verdict health.Verdict) string {
	if len(verdict.Auditing) == 0 {
		return ""
	}
	return "only auditing, so nothing is denied by " + strings.Join(verdict.Auditing, ", ")
}

// generations gives each profile as NAME ACTUAL/WANTED.
func generations(profiles []health.ProfileVerdict) string {
	number := func(generation int64) string {
		if generation == 0 {
			return "-"
		}
		return fmt.Sprint(generation)
	}
	var texts []string
	for _, p := range profiles {
		texts = append(texts, fmt.Sprintf("%s %s/%s", health.NameOf(p.Ref), number(p.Actual), number(p.Wanted)))
	}
	return strings.Join(texts, ", ")
}
