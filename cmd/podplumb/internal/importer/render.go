package importer

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/iptables"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/profileyaml"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// render writes a profile for each pod that has something to say.
func render(pods []*pod, name string) (string, error) {
	var documents []string
	taken := map[string]int{}
	for _, p := range pods {
		p.nameForwarding()
		p.accountForTun()
		p.accountForRemovals()
		p.noteHeldRoutes()
		p.rankIPv6Routes()
		p.noteLinksLeftDown()
		origins, err := p.tables.Fill(&p.spec)
		if err != nil {
			return "", err
		}
		p.entries += len(origins) + len(p.spec.Sysctls) + len(p.spec.Forwarding) + len(p.spec.Routes) + len(p.spec.RouteRules) + len(p.spec.Links)
		if len(p.spec.Sysctls) == 0 {
			p.spec.Sysctls = nil
		}
		if len(p.spec.Routes) == 0 {
			p.spec.Routes = nil
		}
		if reflect.ValueOf(p.spec).IsZero() {
			continue
		}
		if name != "" && len(documents) > 0 {
			return "", errors.New("--name: the input gives several profiles, which are named for their workloads: leave it out, or give one workload")
		}
		own := notInName.ReplaceAllString(strings.ToLower(p.name), "-")
		p.name = cmp.Or(name, strings.Trim(own[:min(len(own), 200)], "-"), "imported")
		id := p.namespace + "/" + p.name
		taken[id]++
		if taken[id] > 1 {
			p.name += fmt.Sprint("-", taken[id])
		}
		text, err := p.document(origins)
		if err != nil {
			return "", err
		}
		documents = append(documents, text)
	}
	return strings.Join(documents, "---\n"), nil
}

func (p *pod) document(origins map[string]iptables.Origin) (string, error) {
	if err := p.spec.Validate(); err != nil {
		return "", errors.Wrap(err, "the input does not fit a profile")
	}
	comments := map[string]string{}
	for path, origin := range origins {
		comments[path] = describe(origin)
	}
	return profileyaml.Profile{Kind: profile.NetProfile, Name: p.name, Namespace: p.namespace, Spec: p.spec}.Text(comments)
}

var notInComment = regexp.MustCompile(`[^\pL\pN\pP\pS]+`)

// describe words an origin, as in "lines 3, 4: web traffic".
func describe(origin iptables.Origin) string {
	var text string
	switch lines := origin.Lines; {
	case len(lines) == 0:
		return ""
	case len(lines) == 1:
		text = fmt.Sprint("line ", lines[0])
	case len(lines) <= 4:
		text = "lines " + strings.ReplaceAll(strings.Trim(fmt.Sprint(lines), "[]"), " ", ", ")
	default:
		text = fmt.Sprintf("%d lines from %d to %d", len(lines), lines[0], lines[len(lines)-1])
	}
	if len(origin.Comments) > 0 {
		text += ": " + notInComment.ReplaceAllString(strings.Join(origin.Comments, "; "), " ")
	}
	return strings.TrimSpace(text)
}
