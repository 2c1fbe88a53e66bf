// Package importer turns what people set up a pod's network with by hand into
// profiles: scripts, iptables-save text, and the manifests that hold them.
//
// It runs nothing. Each line either goes into the profile or gets a remark.
package importer

import (
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/iptables"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Result is what came of some inputs.
type Result struct {
	// YAML holds the profiles. It is empty if nothing could be carried over.
	YAML    string
	Remarks []remark.Remark
	// LostDenies holds the lines that were left out, and may have stopped traffic that the profiles pass.
	LostDenies []remark.Place
	// YieldsLittle says that more lines of a script were left out than the profiles have entries.
	YieldsLittle bool
}

// pod gathers what is done to one network namespace.
type pod struct {
	*session
	name, namespace string
	tables          *iptables.Tables
	spec            profile.Spec
	cleanup         *iptables.Cleanup
	// savedTables holds the tables that files of saved rules have given whole.
	savedTables map[tableID]bool
	// backends holds the suffix, such as -nft, of the program that has added each family's rules.
	backends [2]*string
	// These hold the command that last set each key and each route.
	sysctlOrigins map[profile.SysctlName]origin
	routeOrigins  map[routeKey]origin
	// routesUncertain says that a deletion of routes was left out.
	routesUncertain bool
	removals        []removal
	// downAt holds the lines that made the links which are still down.
	downAt map[profile.Interface]remark.Place
	// tableNames holds what the script wrote to rt_tables.
	tableNames map[string]string
	// script is the one that is being followed, and mounted the files that its container has.
	script  *shell.Shell
	mounted map[string]shell.Text
	// tunAt holds the lines that make /dev/net/tun.
	tunAt []remark.Place
	// rulePriority is the lowest of each family's route rules so far.
	rulePriority [2]uint32
}

// origin is a command, and the count of the script's waits ahead of it.
type origin struct {
	at    remark.Place
	waits int
}

func (s *session) newPod(name, namespace string) *pod {
	const mainRule = 32766
	cleanup := new(iptables.Cleanup)
	return &pod{
		session: s, name: name, namespace: namespace, cleanup: cleanup, tables: iptables.New(s.log, cleanup),
		sysctlOrigins: map[profile.SysctlName]origin{}, routeOrigins: map[routeKey]origin{}, downAt: map[profile.Interface]remark.Place{},
		savedTables: map[tableID]bool{}, tableNames: map[string]string{}, rulePriority: [2]uint32{mainRule, mainRule},
	}
}

// How the first line that is no comment tells the kinds of input apart.
var (
	firstLine  = regexp.MustCompile(`(?m)^[ \t]*[^#;\s].*`)
	isManifest = regexp.MustCompile(`^\s*(---|\{\s*("|$|\w+:)|(- +)?[\w"]+:(\s|$))`)
	isSaved    = regexp.MustCompile(`^\s*(\*\w+\s*$|:\w+ |(\[\d+:\d+\] +)?-[AINP] )`)
	isSysctls  = regexp.MustCompile(`^\s*-?[a-z]+[./][\w./-]+\s*=`)
)

// Options adjust an import.
type Options struct {
	// Name, unless empty, names the profile.
	Name string
	// Variables holds the values of the variables that a script's text does not decide.
	Variables map[string]string
	// Arguments, unless nil, are those of each script that is in no manifest.
	Arguments []string
}

// session is what the pods of one import share.
type session struct {
	Options
	log *remark.Log
	// plainFiles holds the inputs that are no manifests, and used those of them that a script has read or run.
	plainFiles []shell.Text
	used       map[string]bool
	// hasScript says that some input is one. entries counts the rules, routes, links and sysctls in the profiles.
	hasScript bool
	entries   int
}

// Import makes a profile of each workload in files, and one of all the other files together, in
// their order. A file that another runs or reads, by its base name, is followed there instead.
func Import(files []input.File, options Options) (Result, error) {
	s := &session{Options: options, log: new(remark.Log), used: map[string]bool{}}
	var manifests []input.File
	for _, file := range files {
		data, err := yamltext.Clean(file.Data)
		if err != nil {
			mistakes := finding.Of(err).In(file.Name)
			mistakes[0].Message = strings.Replace(mistakes[0].Message, "YAML", "a text file", 1)
			return Result{}, mistakes
		}
		if isManifest.Match(firstLine.Find(data)) {
			manifests = append(manifests, file)
		} else {
			s.plainFiles = append(s.plainFiles, s.text(file.Name, string(data)))
		}
	}
	pods, err := s.fromManifests(manifests)
	if err != nil {
		return Result{}, err
	}
	rest := s.newPod("imported", "")
	for _, waits := range []bool{false, true} {
		for _, text := range s.plainFiles {
			if s.isMentioned(text) == waits && !s.used[text.File] {
				if err := rest.follow(text); err != nil {
					return Result{}, err
				}
			}
		}
	}
	text, err := render(append(pods, rest), options.Name)
	remarks := s.log.Remarks()
	leftOut := map[remark.Place]bool{}
	for _, r := range remarks {
		if r.Kind == remark.LeftOut {
			leftOut[r.Place] = true
		}
	}
	hasScript := s.hasScript || len(manifests) > 0
	return Result{text, remarks, s.log.LostDenies(), hasScript && (text == "" || len(leftOut) > s.entries)}, err
}

// text takes a non-breaking space, as a copy from a web page has them, for the plain one that was meant.
func (s *session) text(file, body string) shell.Text {
	if before, _, found := strings.Cut(body, "\u00a0"); found {
		s.log.Add(remark.Differs, remark.Place{File: file, Line: strings.Count(before, "\n") + 1}, "each non-breaking space from here on is read as a plain one")
		body = strings.ReplaceAll(body, "\u00a0", " ")
	}
	lines := shell.LineStarts(body)
	return shell.Text{Body: body, File: file, Line: func(offset int) int { return lines.Index(offset) + 1 }}
}

func (s *session) isMentioned(file shell.Text) bool {
	name := filepath.Base(file.File)
	return slices.ContainsFunc(s.plainFiles, func(other shell.Text) bool {
		return other.File != file.File && (strings.Contains(other.Body, "/"+name) || strings.Contains(other.Body, " "+name))
	})
}

func (p *pod) follow(text shell.Text) error {
	p.used[text.File] = true
	switch first := firstLine.FindString(text.Body); {
	case isSaved.MatchString(first):
		p.saved(text)
	case isSysctls.MatchString(first):
		p.sysctlFile(text, false)
	case isWireGuard.MatchString(first):
		return p.wireGuard(text)
	default:
		p.hasScript = true
		p.script = shell.New(p, p.log, nil, p.Variables)
		return p.script.Script(text, p.Arguments)
	}
	return nil
}

// File implements shell.Host.
func (p *pod) File(name string) (shell.Text, bool) {
	if file, ok := p.mounted[name]; ok {
		return file, true
	}
	for _, file := range p.plainFiles {
		if filepath.Base(file.File) == path.Base(name) {
			p.used[file.File] = true
			return file, true
		}
	}
	return shell.Text{}, false
}
