// Package remark keeps account of the lines of an imported script that did not
// go into the profile as they were.
package remark

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Place is a command in an input.
type Place struct {
	File string
	Line int
	// Text is the command as it was written. It is empty for a remark on a whole input.
	Text string
}

// Kind says what became of a line.
type Kind string

// The kinds.
const (
	// LeftOut marks a line whose effect the profile lacks.
	LeftOut Kind = "left out"
	// Differs marks a line that was carried over with some change of meaning.
	Differs Kind = "differs"
	// Unneeded marks a line that has no effect to carry over.
	Unneeded Kind = "not needed"
)

// Remark is what there is to say of a line.
type Remark struct {
	Place
	Kind   Kind
	Reason string
}

func (r Remark) String() string {
	const longest = 200
	text := []rune(strings.Join(strings.Fields(strings.ReplaceAll(r.Text, "\\\n", " ")), " "))
	if len(text) > longest {
		text = append(text[:longest], '…')
	}
	first := fmt.Sprintf("%s:%d: %s: %s", r.File, r.Line, r.Kind, r.Reason)
	if len(text) == 0 {
		return first
	}
	return first + "\n    " + string(text)
}

// Log gathers remarks.
type Log struct {
	remarks []Remark
	seen    map[Remark]bool
}

// Add records a remark once, however often a loop comes to its line.
func (l *Log) Add(kind Kind, at Place, format string, args ...any) {
	r := Remark{at, kind, fmt.Sprintf(format, args...)}
	if l.seen == nil {
		l.seen = map[Remark]bool{}
	}
	if !l.seen[r] {
		l.seen[r], l.remarks = true, append(l.remarks, r)
	}
}

// Remarks gives the remarks by file and line.
func (l *Log) Remarks() []Remark {
	return slices.SortedStableFunc(slices.Values(l.remarks), func(a, b Remark) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
}
