package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// An unknown value is a description between two private-use characters, so that it travels through
// expansions. A third marks an argument that may turn out to be any number of arguments, or none.
const (
	unknownStart = "\uE000"
	unknownEnd   = "\uE001"
	anyCount     = "\uE002"
)

// Unknown stands for a value that only running the script could tell.
func Unknown(what string) string {
	return unknownStart + fmt.Sprintf("%x", what[:min(len(what), 200)]) + unknownEnd // in hex, which no separator splits
}

// FirstUnknown describes the first unknown value in some words, or gives "".
func FirstUnknown(words ...string) string {
	for _, word := range words {
		if strings.ContainsAny(word, unknownStart+unknownEnd+anyCount) {
			_, rest, _ := strings.Cut(word, unknownStart)
			what := "a variable"
			_, _ = fmt.Sscanf(rest, "%x", &what) // an expansion may have cut it short
			return what
		}
	}
	return ""
}

var unknownValue = regexp.MustCompile(unknownStart + "[0-9a-f]*" + unknownEnd + anyCount + "*")

// Readable puts its description in the place of each unknown value in a text.
func Readable(s string) string {
	return unknownValue.ReplaceAllStringFunc(s, func(value string) string { return FirstUnknown(value) })
}

func hasAnyCount(word string) bool { return strings.Contains(word, anyCount) }

var profileVariables = []string{
	string(profile.PodIP), string(profile.Subnet), string(profile.HostIP), string(profile.Gateway), string(profile.Uplink), string(profile.Nameservers), addressOf,
}

// isPlainText reports whether words can be compared and taken apart. A profile's
// variable can be passed on, but its value is known only in the pod.
func isPlainText(words ...string) bool {
	return FirstUnknown(words...) == "" && !slices.ContainsFunc(words, func(word string) bool {
		return slices.ContainsFunc(profileVariables, func(variable string) bool { return strings.Contains(word, variable) })
	})
}
