package importer

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
)

var (
	isWireGuard = regexp.MustCompile(`(?i)^\s*\[(Interface|Peer)\]`)
	upHook      = regexp.MustCompile(`(?i)^\s*(Pre|Post)Up\s*=([^#\n]*)`)
	ownMark     = regexp.MustCompile(`(?im)^\s*FwMark\s*=\s*(\w+)`)
	markQuery   = regexp.MustCompile(`\$\(wg show %i fwmark\)`)
)

// wireGuard follows the commands that wg-quick runs from its configuration, each in a subshell. It reads no other line, and so no key.
func (p *pod) wireGuard(conf shell.Text) error {
	link := "wg0"
	if name, named := strings.CutSuffix(filepath.Base(conf.File), ".conf"); named {
		link = name
	}
	mark := ownMark.FindStringSubmatch(conf.Body)
	// Each hook becomes a function on its own line, so that remarks name that line. All PreUp hooks run first.
	var script strings.Builder
	calls := map[string]string{}
	for line := range strings.Lines(conf.Body) {
		if hook := upHook.FindStringSubmatch(line); hook != nil && strings.TrimSpace(hook[2]) != "" {
			command := strings.TrimSpace(hook[2])
			if mark != nil {
				command = markQuery.ReplaceAllLiteralString(command, mark[1])
			}
			name := fmt.Sprint("hook", script.Len())
			fmt.Fprintf(&script, "%s() { ( %s ); }", name, strings.ReplaceAll(command, "%i", link))
			calls[strings.ToLower(hook[1])] += name + "; "
		}
		script.WriteString("\n")
	}
	script.WriteString(calls["pre"] + calls["post"] + ":") // the last command is taken for the app
	p.log.Add(remark.Differs, remark.Place{File: conf.File, Line: 1},
		"only PreUp and PostUp are imported, and now hold from the pod's start: remove them and their Down lines, and let wg-quick make %s", link)
	p.script = shell.New(p, p.log, nil, p.Variables)
	return p.script.Script(p.text(conf.File, script.String()), []string{})
}
