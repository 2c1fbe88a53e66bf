package profile

import (
	"fmt"
	"strconv"
	"strings"
)

// Error is one mistake, with as much of its place as is known.
type Error struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Path    string `json:"path,omitempty"` // such as spec.filter.egress.rules[2].to[0]
	Message string `json:"message"`        // the cause and the fix
}

func (e Error) Error() string {
	var place string
	switch {
	case e.File != "" && e.Line > 0:
		place = fmt.Sprintf("%s:%d: ", e.File, e.Line)
	case e.File != "":
		place = e.File + ": "
	case e.Line > 0:
		place = fmt.Sprintf("line %d: ", e.Line)
	}
	if e.Path != "" {
		place += e.Path + ": "
	}
	return place + e.Message
}

// Errors is all the mistakes that were found at once. Each error that Parse,
// Validate and Merge return is of this type.
type Errors []Error

func (errs Errors) Error() string {
	lines := make([]string, len(errs))
	for i, e := range errs {
		lines[i] = e.Error()
	}
	return strings.Join(lines, "\n")
}

// maxErrors keeps the answer to a long, wholly wrong list readable.
const maxErrors = 100

func (errs *Errors) add(path, format string, args ...any) {
	switch {
	case len(*errs) < maxErrors:
		*errs = append(*errs, Error{Path: path, Message: fmt.Sprintf(format, args...)})
	case len(*errs) == maxErrors:
		*errs = append(*errs, Error{Path: path, Message: fmt.Sprintf("more mistakes follow: fix these %d first", maxErrors)})
	}
}

func (errs Errors) orNil() error {
	if len(errs) == 0 {
		return nil
	}
	return errs
}

func index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func parseBool(s string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "yes", "on": // kubectl reads all three as true
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}
