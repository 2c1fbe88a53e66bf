// Package check puts manifests through the webhook's own decision, with no
// cluster, and traces what it says back to the lines of their files.
package check

import (
	"cmp"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/yamledit"
	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/cli/workload"
	"github.com/podplumb/podplumb/internal/lang/finding"
	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook"
)

// Options stand in for what the webhook would learn from its cluster.
type Options struct {
	// Settings are valid.
	Settings webhook.Settings
	// Namespace is that of the objects that name none. It may be empty.
	Namespace string
	// KubernetesVersion is that of the oldest kubelet. It is valid, or empty.
	KubernetesVersion string
	// Context holds profiles, Namespaces, LimitRanges and RuntimeClasses that the manifests may refer to.
	Context []input.File
}

// review is one pass over the manifests.
type review struct {
	Options
	// checking is false when the manifests are to be injected.
	checking bool
	// enforced is the Pod Security level for namespaces whose own is not in the input.
	enforced api.Level

	manifests workload.Manifests
	editors   map[string]*yamledit.File
	// namespaces has the first Namespace of each name in the input.
	namespaces map[string]workload.Object
	// runtimeHandlers has the handler of each RuntimeClass in the input.
	runtimeHandlers map[string]string
	// limits has the entries of the input's LimitRanges, by namespace.
	limits map[string][]corev1.LimitRangeItem
	Report
}

func (r *review) run(files []input.File) error {
	all := slices.Concat(files, slices.DeleteFunc(slices.Clone(r.Context), func(c input.File) bool {
		return slices.ContainsFunc(files, func(f input.File) bool { return f.Name == c.Name })
	}))
	r.manifests = workload.Read(all)
	r.editors = map[string]*yamledit.File{}
	r.add(Error, "", r.manifests.Mistakes...)
	for _, file := range files {
		if editor, err := yamledit.Open(file.Data); err == nil { // or else it is among the mistakes
			editor.Ahead = map[string]string{"initContainers": "containers"}
			r.editors[file.Name] = editor
		}
	}
	hasPods := slices.ContainsFunc(r.manifests.Objects, func(o workload.Object) bool { return o.Template != nil })
	for i, p := range r.manifests.Profiles {
		if p.Kind == profile.NetProfile {
			r.manifests.Profiles[i].Namespace = cmp.Or(p.Namespace, r.Namespace)
		}
		if p.Spec != nil && r.editors[p.File] != nil {
			r.Profiles++
			warnings := append(lint.Spec(p.Spec), lint.Denies(p.Spec, nil)...)
			if !hasPods {
				warnings = append(warnings, lint.Alone(p.Source)...)
			}
			for _, w := range warnings {
				r.add(Warning, "", inProfile(p, w))
			}
			for _, mistake := range append(lint.SysctlMistakes(p.Spec), lint.HostsAsNames(p.Spec, nil)...) {
				r.add(Error, "", inProfile(p, mistake))
				r.manifests.Profiles[i].Spec = nil // as for any other mistake, so that its pods do not report it again
			}
		}
	}
	r.readCluster()
	for _, o := range r.manifests.Objects {
		o.Namespace = cmp.Or(o.Namespace, r.Namespace)
		if r.editors[o.File] != nil {
			r.object(o)
		}
	}
	if r.Objects == 0 && len(r.manifests.Mistakes) == 0 {
		return errors.New("-f: the input holds no Kubernetes object: each starts with an apiVersion and a kind")
	}
	r.finish(all)
	return nil
}

func (r *review) object(o workload.Object) {
	if o.Kind != "" {
		r.Objects++
	} else if r.checking {
		r.report(Warning, o, 0, "", "the document has no kind, so it is no Kubernetes object, and was not checked as one")
	}
	if o.Template == nil {
		r.otherObject(o)
		return
	}
	if r.findMisplaced(o) && (o.OptsIn() || len(r.manifests.Required(o)) > 0) {
		r.workload(o)
	}
}

// namespaceLabel reads a label of the object's namespace, if that is in the input.
func (r *review) namespaceLabel(o workload.Object, label string) string {
	return yamltext.Text(r.namespaces[o.Namespace].Node, "metadata", "labels", label)
}

// overlooked is the severity of a mistake that the webhook lets through.
func (r *review) overlooked() Severity {
	if r.checking {
		return Error
	}
	return Warning
}

// inProfile moves a finding about a profile's field to its line of the file.
func inProfile(p profile.Profile, f finding.Finding) finding.Finding {
	return finding.Finding{File: p.File, Line: p.Line(f.Path), Path: f.Path, Message: f.Message}
}
