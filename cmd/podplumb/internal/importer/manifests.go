package importer

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/shell"
	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/cli/workload"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// touchesNetwork finds the scripts that are worth following.
var touchesNetwork = regexp.MustCompile(`\bip6?tables|\bsysctl\b|/proc/sys/|\bip (-\S+ )*(r|a|l|tun)\w* |\broute (add|del)|\b(ipset|nft|ifconfig|tc|ethtool)\b`)

// manifest is an object, among others that may hold its scripts.
type manifest struct {
	workload.Object
	// configMaps holds those in the input, by name.
	configMaps map[string][]workload.Object
	spec       *yaml.Node
	pod        *pod
}

func (s *session) fromManifests(files []input.File) ([]*pod, error) {
	var objects []workload.Object
	for _, file := range files {
		more, err := workload.Objects(file)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	configMaps := map[string][]workload.Object{}
	for _, o := range objects {
		if o.Kind == "ConfigMap" && o.Name != "" {
			configMaps[o.Name] = append(configMaps[o.Name], o)
		}
	}
	var pods []*pod
	for _, o := range objects {
		for _, spec := range podSpecs(o.Node) {
			m := manifest{o, configMaps, spec, s.newPod(o.Name, o.Namespace)}
			for _, field := range []string{"initContainers", "containers"} {
				for _, container := range items(spec, field) {
					if err := m.container(container, field == "initContainers"); err != nil {
						return nil, err
					}
				}
			}
			pods = append(pods, m.pod)
		}
	}
	return pods, nil
}

// podSpecs finds what has containers, also in a custom resource or in a piece of a manifest.
func podSpecs(node *yaml.Node) []*yaml.Node {
	if len(items(node, "initContainers"))+len(items(node, "containers")) > 0 {
		return []*yaml.Node{node}
	}
	if node.Kind == yaml.SequenceNode && len(node.Content) > 0 && yamltext.Text(node.Content[0], "image") != "" {
		key := &yaml.Node{Kind: yaml.ScalarNode, Value: "initContainers"}
		return []*yaml.Node{{Kind: yaml.MappingNode, Content: []*yaml.Node{key, node}}}
	}
	var specs []*yaml.Node
	for _, child := range node.Content {
		specs = append(specs, podSpecs(child)...)
	}
	return specs
}

func items(node *yaml.Node, keys ...string) []*yaml.Node {
	var resolved []*yaml.Node
	if list := yamltext.Find(node, keys...); list != nil && list.Kind == yaml.SequenceNode {
		for _, item := range list.Content {
			resolved = append(resolved, yamltext.Resolve(item))
		}
	}
	return resolved
}

func isTrue(node *yaml.Node, keys ...string) bool {
	value := yamltext.Find(node, keys...)
	return value != nil && yamltext.IsTrue(value)
}

func (m manifest) container(c *yaml.Node, isInit bool) error {
	env := m.env(c)
	files := m.files(c)
	at := remark.Place{File: m.File, Line: c.Line, Text: "container " + yamltext.Text(c, "name")}
	mentions := func(t shell.Text) bool { return touchesNetwork.MatchString(t.Body) }
	followed := false
	for i, command := range [][]*yaml.Node{slices.Concat(items(c, "command"), items(c, "args")), items(c, "lifecycle", "postStart", "exec", "command")} {
		var args []shell.Text
		var words strings.Builder
		for _, arg := range command {
			args = append(args, shell.Text{Body: expandEnv(arg.Value, env), File: m.File, Line: m.LinesOf(arg)})
			words.WriteString(arg.Value + " ")
		}
		line := words.String()
		runsFile := slices.ContainsFunc(m.pod.plainFiles, func(file shell.Text) bool { return strings.Contains(line, "/"+filepath.Base(file.File)) })
		for name, file := range files {
			runsFile = runsFile || mentions(file) && strings.Contains(line, name)
		}
		if !runsFile && !touchesNetwork.MatchString(line) {
			continue
		}
		followed = true
		if isTrue(m.spec, "hostNetwork") {
			m.pod.log.Add(remark.LeftOut, at, "the pod has hostNetwork, for which podplumb does nothing, since that network is the node's")
			continue
		}
		if !isInit {
			m.pod.log.Add(remark.Differs, at, "this is no init container: what it did once it had started is now done before any container starts")
		}
		m.pod.script = shell.New(m.pod, m.pod.log, env, m.pod.Variables)
		m.pod.mounted = files
		// A hook and an init container have to end, so their last command is no app.
		startsApp := i == 0 && (!isInit || yamltext.Text(c, "restartPolicy") == "Always")
		if err := m.pod.script.Exec(args, remark.Place{File: m.File, Line: command[0].Line, Text: line}, startsApp); err != nil {
			return err
		}
	}
	admin := slices.ContainsFunc(items(c, "securityContext", "capabilities", "add"), func(n *yaml.Node) bool { return strings.HasSuffix(n.Value, "NET_ADMIN") })
	if isInit && !followed && (admin || isTrue(c, "securityContext", "privileged")) {
		m.pod.log.Add(remark.LeftOut, at, "it has the right to change the network, but shows no command that does: give -f the script that its image runs, or what iptables-save prints in a running pod")
	}
	return nil
}

// env gives the variables of a container that the manifests decide.
func (m manifest) env(c *yaml.Node) map[string]string {
	env := map[string]string{}
	for _, source := range items(c, "envFrom") {
		for _, pair := range yamltext.Pairs(yamltext.Find(m.configMap(yamltext.Text(source, "configMapRef", "name")).Node, "data")) {
			env[yamltext.Text(source, "prefix")+pair.Key.Value] = pair.Value.Value
		}
	}
	for _, v := range items(c, "env") {
		name := yamltext.Text(v, "name")
		from := yamltext.Find(v, "valueFrom")
		stored := yamltext.Find(m.configMap(yamltext.Text(from, "configMapKeyRef", "name")).Node, "data", yamltext.Text(from, "configMapKeyRef", "key"))
		switch field := yamltext.Text(from, "fieldRef", "fieldPath"); {
		case from == nil:
			env[name] = expandEnv(yamltext.Text(v, "value"), env)
		case field == "status.podIP":
			env[name] = string(profile.PodIP)
		case field == "status.hostIP":
			env[name] = string(profile.HostIP)
		case stored != nil:
			env[name] = stored.Value
		default:
			env[name] = shell.Unknown("$" + name)
		}
	}
	return env
}

var envReference = regexp.MustCompile(`\$\$|\$\([^()]*\)`)

// expandEnv does what the kubelet does to a command and to a variable's value.
func expandEnv(s string, env map[string]string) string {
	size := 0
	return envReference.ReplaceAllStringFunc(s, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		value, ok := env[reference[2:len(reference)-1]]
		if !ok {
			return reference
		}
		size += len(value)
		if size > 1<<20 || strings.HasPrefix(value, "$") && strings.ContainsAny(s, " \n") {
			// The shell would expand a value such as $podIP again, and repeated values can grow without
			// bound. So the reference stays, and the shell reads the variable from its environment.
			return "${" + reference[2:len(reference)-1] + "}"
		}
		return value
	})
}

// configMap finds one by name, or gives the zero Object.
func (m manifest) configMap(name string) workload.Object {
	for _, o := range m.configMaps[name] {
		if o.Namespace == m.Namespace || o.Namespace == "" || m.Namespace == "" {
			return o
		}
	}
	return workload.Object{}
}

// files gives the files that a container has from ConfigMaps in the input.
func (m manifest) files(c *yaml.Node) map[string]shell.Text {
	files := map[string]shell.Text{}
	for _, volume := range items(m.spec, "volumes") {
		stored := m.configMap(yamltext.Text(volume, "configMap", "name"))
		renamed := map[string]string{}
		for _, item := range items(volume, "configMap", "items") {
			renamed[yamltext.Text(item, "key")] = yamltext.Text(item, "path")
		}
		for _, mount := range items(c, "volumeMounts") {
			if yamltext.Text(mount, "name") != yamltext.Text(volume, "name") {
				continue
			}
			for _, pair := range yamltext.Pairs(yamltext.Find(stored.Node, "data")) {
				name := cmp.Or(renamed[pair.Key.Value], pair.Key.Value)
				if rest, ok := strings.CutPrefix(name, yamltext.Text(mount, "subPath")); ok {
					files[path.Join(yamltext.Text(mount, "mountPath"), rest)] = shell.Text{Body: pair.Value.Value, File: stored.File, Line: stored.LinesOf(pair.Value)}
				}
			}
		}
	}
	return files
}
