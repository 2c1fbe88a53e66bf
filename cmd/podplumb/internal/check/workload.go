package check

import (
	"cmp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/pkg/errors"
	"go.yaml.in/yaml/v3"

	"github.com/podplumb/podplumb/internal/cli/workload"
	"github.com/podplumb/podplumb/internal/lang/annotation"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// workload asks the webhook about a pod template that opts in.
func (r *review) workload(o workload.Object) {
	request, err := o.Request()
	if err != nil {
		r.add(Error, o.String(), finding.Of(err)...)
		return
	}
	sources, complete := r.sources(o, request)
	if !complete && !r.checking {
		return
	}
	editor := r.editors[o.File]
	path := slices.Concat(o.Item, o.Path)
	pod, err := editor.Get(o.Document, path)
	if err != nil {
		r.relay(Error, o, sources, finding.Of(err))
		return
	}
	injection, err := r.Settings.InjectIn(r.cluster(o), pod, o.Namespace, sources)
	if err == nil && injection.Patch != nil {
		pod, err = apply(injection.Patch, pod)
	}
	if err == nil && !r.checking && injection.NeedsServer {
		err = errors.New("the pod's agent can follow Services only through the webhook: apply the workload as it is, or accept the Services' addresses")
	}
	if err == nil && injection.Patch != nil && !r.checking {
		err = editor.Set(o.Document, path, pod)
	}
	if err != nil {
		r.relay(Error, o, sources, finding.Of(err))
		return
	}
	if !complete { // a warning may be about what the missing profile has
		return
	}
	r.relay(Warning, o, sources, injection.Findings)
	if r.checking {
		r.podSecurity(o, pod, injection)
	} else {
		r.findOtherImages(o, pod)
	}
}

func apply(patch, pod []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(patch)
	if err == nil {
		pod, err = operations.Apply(pod)
	}
	return pod, errors.Wrap(err, "applying the patch")
}

// sources finds the profiles that a pod gets. An empty one stands in for each that is
// missing or has mistakes, so that the rest can be checked, and complete is then false.
func (r *review) sources(o workload.Object, request annotation.Request) (sources []profile.Source, complete bool) {
	wanted := append(r.manifests.Required(o), request.Profiles...)
	complete = true
	for _, source := range wanted {
		found, err := o.Lookup(source, r.manifests.Profiles)
		line := o.ProfileLine(source)
		path := string(annotation.Profile)
		if source.Required {
			line = 0
			path = "the label " + annotation.RequireLabel + " of its namespace"
		}
		if err != nil && r.checking { // it may well be in the cluster
			r.report(Warning, o, line, path, "%v", err)
		} else if err != nil {
			r.report(Error, o, line, path, "%v", err)
		}
		source.Spec = cmp.Or(found.Spec, &profile.Spec{})
		complete = complete && found.Spec != nil
		sources = append(sources, source)
	}
	return sources, complete
}

// relay reports what the webhook said at the places that it is about.
func (r *review) relay(severity Severity, o workload.Object, sources []profile.Source, said finding.List) {
	for _, f := range said {
		r.add(severity, o.String(), r.place(o, sources, f))
	}
}

// place moves a finding to a line of the input. One whose place is not there goes whole to where the pod opts in.
func (r *review) place(o workload.Object, sources []profile.Source, f finding.Finding) finding.Finding {
	switch {
	case f.Annotation != "":
		return o.InAnnotation(f)
	case f.Source != "":
		if p, found := r.profileOf(o, sources, f.Source); found {
			return inProfile(p, f.Saying("in %s, %s", o, f.Message))
		}
	case f.Path != "":
		if node := yamltext.Find(o.Template, strings.Split(f.Path, ".")...); node != nil {
			return o.Mistake(node.Line, strings.Join(append(slices.Clone(o.Path), f.Path), "."), f.Message)
		}
	case f.Container != "":
		if node := findContainer(o.Template, f.Container); node != nil {
			return o.Mistake(node.Line, "", f.Message)
		}
	case f.Line > 0:
		return o.Mistake(f.Line, "", f.Message)
	}
	return o.Mistake(firstAnnotation(o), "", f.Error())
}

// profileOf finds, in the input, the one of a pod's sources that has a name.
func (r *review) profileOf(o workload.Object, sources []profile.Source, name string) (profile.Profile, bool) {
	i := slices.IndexFunc(sources, func(s profile.Source) bool { return s.String() == name })
	if i < 0 {
		return profile.Profile{}, false
	}
	p, err := o.Lookup(sources[i], r.manifests.Profiles)
	return p, err == nil
}

// firstAnnotation gives the line at which the pod opts in, or 0.
func firstAnnotation(o workload.Object) int {
	if ours := o.Annotations(); len(ours) > 0 {
		return ours[0].Key.Line
	}
	return 0
}

func findContainer(template *yaml.Node, name string) *yaml.Node {
	for _, field := range []string{"initContainers", "containers"} {
		if list := yamltext.Find(template, "spec", field); list != nil {
			if i := slices.IndexFunc(list.Content, func(c *yaml.Node) bool { return yamltext.Text(c, "name") == name }); i >= 0 {
				return list.Content[i]
			}
		}
	}
	return nil
}

var ourContainers = []string{payload.SysctlContainer, payload.SetupContainer, payload.AgentContainer}

// findOtherImages tells of an image from an earlier injection, which the webhook's rules keep.
func (r *review) findOtherImages(o workload.Object, injected []byte) {
	pod, _ := decodePod(injected) // what can be read will do
	for _, c := range pod.Spec.InitContainers {
		if node := findContainer(o.Template, c.Name); node != nil && slices.Contains(ourContainers, c.Name) && c.Image != r.Settings.Image {
			r.report(Warning, o, node.Line, "", "container %s keeps the image %s that it has: remove its image line to get %s", c.Name, c.Image, r.Settings.Image)
		}
	}
}
