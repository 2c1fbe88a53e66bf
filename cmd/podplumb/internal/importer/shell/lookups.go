package shell

import (
	"regexp"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// What a look-up prints is addressOf and the name. Like a profile's variable it can be passed on, but not compared.
const addressOf = "$addressOf."

// LookedUp gives the name of which a word is the addresses.
func LookedUp(word string) (string, bool) {
	word = strings.TrimSuffix(strings.TrimSuffix(word, "/32"), "/128")
	return strings.CutPrefix(word, addressOf)
}

var (
	// lookUpWords are those of dig, getent and host that leave the answer a list of the name's addresses.
	lookUpWords = regexp.MustCompile(`(?i)^(\+(short|noall|answer|time(out)?=\d+|tries=\d+|retry=\d+)|-[46t]|a|aaaa|in|a?hosts(v[46])?)$`)
	// pickers are the programs with which scripts take the addresses out of such an answer.
	pickers = set("awk grep egrep cut sed sort uniq head tail tr xargs")
)

// resolve follows a look-up of one name, and the programs that pick its addresses out. It gives false for any other command.
func (s *Shell) resolve(args []string, at remark.Place, in scope) bool {
	if in.stdout == nil {
		return false
	}
	if args[0] == "dig" || args[0] == "getent" || args[0] == "host" {
		rest := slices.DeleteFunc(slices.Clone(args[1:]), lookUpWords.MatchString)
		var host profile.Host
		if len(rest) != 1 || host.UnmarshalText([]byte(rest[0])) != nil || host.IsWildcard() {
			return false
		}
		s.log.Add(remark.Unneeded, at, "a rule with hosts follows the app's own look-ups")
		return s.print(At(at, addressOf+string(host)+"\n"), in)
	}
	isPicker := pickers[args[0]] && onlyReads(args) && (args[0] != "xargs" || len(args) == 1) && !slices.ContainsFunc(args, isQuiet)
	if !isPicker || in.stdin == nil || !onlyAddresses(in.stdin.Body) || slices.ContainsFunc(args[1:], anAddress.MatchString) {
		return false
	}
	s.log.Add(remark.Unneeded, at, "it is taken to pick the addresses out of a look-up")
	return s.print(s.takeStdin(at, in), in)
}

// anAddress finds a picker that treats some addresses apart from the others.
var anAddress = regexp.MustCompile(`\d\\?\.\d|\^\(?\d+\\?\.`)

func isQuiet(word string) bool {
	return isOption(word) && !strings.HasPrefix(word, "--") && strings.ContainsAny(word, "qc")
}

func onlyAddresses(text string) bool {
	words := strings.Fields(text)
	return len(words) > 0 && !slices.ContainsFunc(words, func(word string) bool { return !strings.HasPrefix(word, addressOf) })
}
