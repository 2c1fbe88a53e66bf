package chains

import "fmt"

// Count is the traffic that a line has matched.
type Count struct{ Packets, Bytes uint64 }

// Counts adds up lines' traffic by their Comment.
type Counts map[string]Count

// Add counts one line.
func (c Counts) Add(comment string, count Count) {
	if comment != "" {
		c[comment] = Count{c[comment].Packets + count.Packets, c[comment].Bytes + count.Bytes}
	}
}

// Difference says how a chain that has so many rules differs from the wanted
// text, or gives "" if it does not. same compares the two at one position.
func Difference(wanted []string, has int, same func(i int) bool) string {
	for i := range min(len(wanted), has) {
		if !same(i) {
			return fmt.Sprintf("has another rule in place %d than `%s`", i+1, wanted[i])
		}
	}
	switch {
	case has < len(wanted):
		return fmt.Sprintf("lacks its rules from place %d on, the first being `%s`", has+1, wanted[has])
	case has > len(wanted):
		return fmt.Sprintf("has rules from place %d on that it should not", len(wanted)+1)
	}
	return ""
}

// Merge adds the counts of more lines.
func (c Counts) Merge(more Counts) {
	for comment, count := range more {
		c.Add(comment, count)
	}
}
