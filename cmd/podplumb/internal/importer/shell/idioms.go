package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// The parts of the idioms below, as they are without quotes and with single spaces.
const (
	ipRoute      = `\S*ip( -[4o])* r(o|ou|out|oute)?( (s|sh|show|l|ls|list))?`
	grepDefault  = `grep( -[iwE]| -m ?1)* \^?default`
	onlyFirst    = `( ?\| ?head( -n ?1| -1))?`
	grepServers  = `grep( -[iwE])* \^?nameserver`
	pipe         = ` ?\| ?`
	ownAddresses = `\S*ip( -(4|6|o|oneline|f inet6?))* a(ddr|ddress)?( (s|sh|show|l|ls|list))?( dev)? eth0( scope global)?`
	resolverFile = `/etc/resolv\.conf`
)

// column matches a command that prints one column, and awkColumn one that does so for the lines with a word.
func column(n string) string {
	return `(awk \{ ?print \$` + n + `;? ?(exit;? ?)?\}|cut (-d ?-f ?` + n + `|-f ?` + n + ` -d))`
}

func awkColumn(word, n string) string {
	return `awk (/\^?` + word + ` ?/|\$1 ?== ?` + word + `) ?\{ ?print \$` + n + `;? ?(exit;? ?)?\}`
}

func defaultRouteColumn(n string) string {
	line := `( (to )?default|` + pipe + grepDefault + `)` + onlyFirst
	return ipRoute + `(` + line + pipe + column(n) + `|( (to )?default)?` + pipe + awkColumn("default", n) + `)` + onlyFirst
}

const wgQuickMark = "51820"

// idioms are the usual ways to ask for what a profile has a variable for, or what is nearly always the same.
var idioms = map[string]*regexp.Regexp{
	string(profile.PodIP):   whole(`hostname -[iI](` + pipe + column("1") + `)?`),
	string(profile.Gateway): whole(defaultRouteColumn("3")),
	string(profile.Uplink):  whole(defaultRouteColumn("5")),
	string(profile.Subnet): whole(ownAddresses + `(` + pipe + `grep( -w)? inet6?)?` + pipe +
		`awk ((NR ?== ?1|\$3 ?== ?inet6?|/inet6? ?/) ?)?\{ ?print \$[24];? ?(exit;? ?)?\}` + onlyFirst),
	wgQuickMark: whole(`wg show \S+ fwmark`),
	string(profile.Nameservers): whole(
		`((` + grepServers + ` ` + resolverFile + `|cat ` + resolverFile + pipe + grepServers + `)` + onlyFirst + pipe + column("2") +
			`|` + awkColumn("nameserver", "2") + ` ` + resolverFile + `|cat ` + resolverFile + pipe + awkColumn("nameserver", "2") + `)` + onlyFirst),
}

func whole(expression string) *regexp.Regexp { return regexp.MustCompile(`^(` + expression + `)$`) }

var withoutQuotes = strings.NewReplacer(`"`, "", `'`, "", `\`, "", "`", "", "2>/dev/null", "")

// idiom gives the profile's variable that a substitution asks for, or "".
func (s *Shell) idiom(sub *syntax.CmdSubst, at remark.Place, in scope) string {
	if len(sub.Stmts) != 1 || len(in.written(sub)) > 200 {
		return ""
	}
	command := strings.Join(strings.Fields(withoutQuotes.Replace(in.written(sub.Stmts[0]))), " ")
	for variable, idiom := range idioms {
		if !idiom.MatchString(command) {
			continue
		}
		s.log.Add(remark.Differs, at, "this is taken to mean %s", variable)
		syntax.Walk(sub, func(node syntax.Node) bool {
			call, _ := node.(*syntax.CallExpr)
			delete(s.unreached, call)
			return true
		})
		return variable
	}
	return ""
}
