package shell

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

const noNetworkChange = "it does not change the pod's network"

var (
	// inert commands change nothing that outlasts the container, and are taken to succeed.
	inert = set("cd umask ulimit sync date id uname hostname logger apk apt apt-get yum dnf microdnf update-alternatives alternatives")
	// fileCommands do something that a profile does not, and are taken to succeed.
	fileCommands = set("mkdir chmod chown cp mv rm ln touch mount modprobe insmod")
	// keepContent are the commands among those that leave what a file holds as it is.
	keepContent = set("mkdir chmod chown touch")
	// queries only look, unless onlyReads says otherwise.
	queries = set("grep egrep awk sed cut head tail sort uniq wc ls lsmod ping ping6 nslookup dig getent ss netstat")

	// networkTool matches the programs that change the network, which are never taken for the app.
	networkTool = regexp.MustCompile(`(^|[\s/])((ip6?|eb|arp|x)tables[\w-]*|ip|ipset|ipvsadm|sysctl|route|ifconfig|ifup|ifdown|arp|nft|tc|bridge|brctl|ethtool|` +
		`conntrack|wg|wg-quick|ufw|firewall-cmd|ferm|shorewall6?|netfilter-persistent|nsenter|unshare|service|systemctl|\S*-iptables|\S*\.(ba)?sh|(ba|z|k)?sh)($|\s)|/proc/sys/`)

	denyWords = regexp.MustCompile(`(?i)\b(drop|reject|deny|blackhole|unreachable|prohibit)\b|disable_ipv6\s*=\s*[^0\s]|forward(ing)?\s*=\s*0|` +
		`\b(nft\s+(\S+\s+)*(-f|--file)|ip6?tables\S*-restore|ufw\s+(--force\s+)?enable|netfilter-persistent|ferm|shorewall)\b`)
)

// MayDeny reports whether the words of a command that was not followed suggest that it stops traffic.
func MayDeny(words ...string) bool { return denyWords.MatchString(strings.Join(words, " ")) }

// otherProgram accounts for a program that neither the shell nor its host knows.
func (s *Shell) otherProgram(args []string, at remark.Place, in scope) Status {
	name := args[0]
	switch {
	case name == "sleep":
		return s.sleep(args[1:], at)
	case inert[name]:
		s.log.Add(remark.Unneeded, at, noNetworkChange)
		if asksQuestion(args) {
			return Undecided
		}
		return Succeeded
	case queries[name] && onlyReads(args):
		s.log.Add(remark.Unneeded, at, "it changes nothing")
		s.noteWaitingQuery(args, at)
		return Undecided
	case in.last && mayBeApp(args):
		s.log.Add(remark.Unneeded, at, "the script's last command is taken to be the app, which a profile leaves to run")
		s.appStarted = true
		return Undecided
	}
	if !keepContent[name] && !s.copyFile(args, in) {
		hadDeny := s.forgetFiles(args[1:], at)
		if hadDeny && name != "rm" {
			s.log.Add(remark.LeftOut, at, "it changes a file that holds a deny")
			s.log.LoseDeny(at)
		}
	}
	if changesOnlyFiles(args) {
		s.log.Add(remark.Unneeded, at, noNetworkChange)
		return Succeeded
	}
	if name == "modprobe" {
		s.log.Add(remark.Differs, at, "a profile loads no module: the kernel loads those that its rules need")
	} else if what := FirstUnknown(name); what != "" {
		s.log.Add(remark.LeftOut, at, "the program is %s, which is known only when the script runs", what)
	} else if queries[name] {
		s.log.Add(remark.LeftOut, at, "this use of %s may change a file or run a command, which is not followed", name)
	} else {
		s.log.Add(remark.LeftOut, at, "a profile has nothing like %s", path.Base(name))
	}
	if fileCommands[name] {
		return Succeeded
	}
	if MayDeny(args...) || in.stdin != nil && MayDeny(in.stdin.Body) {
		s.log.LoseDeny(at)
	}
	if !queries[name] {
		s.host.Wait(at)
	}
	return Undecided
}

// networkFile matches the files that have a say in the pod's network.
var networkFile = regexp.MustCompile(`/etc/(resolv\.conf|hosts|gai\.conf|nsswitch\.conf)\b|/sys/|ip6?tables`)

// changesOnlyFiles reports whether a command leaves the network as it is. A later line that reads such a file is told apart.
func changesOnlyFiles(args []string) bool {
	editsInPlace := args[0] == "sed" && sedOnlyReads(slices.DeleteFunc(slices.Clone(args[1:]), func(word string) bool { return strings.HasPrefix(word, "-i") }))
	return (keepContent[args[0]] || editsInPlace || slices.Contains([]string{"cp", "mv", "rm", "ln"}, args[0])) && !slices.ContainsFunc(args, networkFile.MatchString)
}

// mayBeApp reports whether nothing in a command says that it sets up the network.
func mayBeApp(args []string) bool {
	what := FirstUnknown(args[0])
	_, wraps := wrappers[args[0]]
	return (what == "" || what == "$@") && !fileCommands[args[0]] && !queries[args[0]] && !wraps &&
		!networkTool.MatchString(strings.Join(args, " ")) && !MayDeny(args...)
}

// asksQuestion reports whether an inert command's status says something about the image, as that of "id USER" does.
func asksQuestion(args []string) bool {
	hasOperand := slices.ContainsFunc(args[1:], func(word string) bool { return !isOption(word) })
	return args[0] == "id" && hasOperand || slices.ContainsFunc(args[1:], func(word string) bool {
		return slices.Contains([]string{"info", "list", "show", "search", "--query", "--list", "--display"}, word)
	})
}

var (
	sedOptions = regexp.MustCompile(`^(-[nrEzsue]+|--(quiet|silent|regexp-extended|expression))$`)
	// sedActs matches the commands and flags w and e, which write a file and run a command.
	sedActs = regexp.MustCompile(`(^|[;{}\d$!\n])\s*[wWe]|[^\w\s\\^][gpiI\d]*\s*[wWe](\s|$|/|;)`)
	awkActs = regexp.MustCompile(`system|print[^;}]*[>|]|\|&?\s*getline|^(-[fiEl]|--)`)
)

// onlyReads reports whether a query neither writes a file nor runs a command.
func onlyReads(args []string) bool {
	name := args[0]
	args = args[1:]
	hasOption := func(letter, long string) bool {
		return slices.ContainsFunc(args, func(word string) bool {
			return strings.HasPrefix(word, long) || isOption(word) && !strings.HasPrefix(word, "--") && strings.Contains(word, letter)
		})
	}
	switch name {
	case "sed":
		return sedOnlyReads(args)
	case "awk":
		return !slices.ContainsFunc(args, awkActs.MatchString) && !slices.ContainsFunc(args, hasAnyCount)
	case "sort":
		return !hasOption("o", "--output")
	case "ss":
		return !hasOption("K", "--kill")
	case "uniq": // its second operand is its output
		return len(slices.DeleteFunc(slices.Clone(args), isOption)) < 2
	}
	return true
}

func sedOnlyReads(args []string) bool {
	expectsScript := true
	for _, word := range args {
		switch {
		case hasAnyCount(word), isOption(word) && !sedOptions.MatchString(word):
			return false
		case isOption(word):
			expectsScript = expectsScript || strings.HasSuffix(word, "e") || word == "--expression"
		case expectsScript && sedActs.MatchString(unknownValue.ReplaceAllString(word, "x")):
			return false
		default:
			expectsScript = false
		}
	}
	return true
}

// noteWaitingQuery finds the queries that scripts use to keep a container running.
func (s *Shell) noteWaitingQuery(args []string, at remark.Place) {
	switch {
	case args[0] == "tail" && len(args) == 3 && strings.EqualFold(args[1], "-f") && args[2] == "/dev/null":
		s.hang(at)
	case args[0] == "tail" && slices.ContainsFunc(args, func(word string) bool { return isOption(word) && strings.ContainsAny(word, "fF") }),
		strings.HasPrefix(args[0], "ping") && !slices.ContainsFunc(args, func(word string) bool { return isOption(word) && strings.ContainsAny(word, "cw") }):
		s.host.Wait(at)
	}
}

// longSleep is the number of seconds from which a sleep may be what keeps a container running.
const longSleep = 60

func (s *Shell) sleep(args []string, at remark.Place) Status {
	s.log.Add(remark.Unneeded, at, noNetworkChange)
	for _, word := range args {
		seconds, err := strconv.ParseFloat(strings.TrimSuffix(word, "s"), 64)
		if word == "infinity" || word == "inf" {
			s.hang(at)
		} else if err != nil || seconds >= longSleep {
			s.host.Wait(at)
		}
	}
	return Succeeded
}
