package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"

	"github.com/podplumb/podplumb/installer"
)

// schema is the part of JSON Schema that the values need.
type schema struct {
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     int                `json:"minimum,omitempty"`
	Maximum     int                `json:"maximum,omitempty"`
	MinItems    int                `json:"minItems,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Others      json.RawMessage    `json:"additionalProperties,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
}

var (
	text     = &schema{Type: "string"}
	port     = schema{Minimum: 1024, Maximum: 65535}
	duration = schema{Pattern: `^([0-9.]+(ms|s|m|h))+$|^[0-9]+d$`}
)

func object(properties map[string]*schema) *schema {
	return &schema{Type: "object", Properties: properties, Others: json.RawMessage("false")}
}

// refinements let Helm refuse a mistake before it changes anything. The Job checks the rest.
var refinements = map[string]schema{
	"signer":                      {Pattern: `^[a-z0-9.-]+/[a-z0-9.-]+$`},
	"tls-secret":                  {Pattern: `^[a-z0-9.-]*$`},
	"delivery":                    {Enum: []string{"containers", "node"}},
	"failure-policy":              {Enum: []string{"Fail", "Ignore"}},
	"firewall-mode":               {Enum: []string{"auto", "nftables", "iptables", "iptables-nft", "iptables-legacy"}},
	"key-algorithm":               {Enum: []string{"ecdsa", "rsa"}},
	"trust-store":                 {Enum: []string{"secret", "etcd"}},
	"trust-mode":                  {Enum: []string{"", "none", "read", "write", "full"}},
	"replicas":                    {Minimum: 1, Maximum: 100},
	"port":                        port,
	"agent-port":                  port,
	"metrics-port":                port,
	"timeout":                     duration,
	"cert-lifetime":               duration,
	"ca-lifetime":                 duration,
	"allow-namespaces":            {MinItems: 1},
	"allow-privileged-namespaces": {MinItems: 1},
}

// A value is one entry of values.yaml.
type value struct {
	key, initial string // initial is JSON, which is YAML too
	schema       *schema
}

// shapedValues have the form that Kubernetes gives them. templates/_args.tpl turns them into flags.
func shapedValues(flags *pflag.FlagSet) []value {
	amounts := object(map[string]*schema{"cpu": {}, "memory": {}, "ephemeral-storage": {}})
	resources := object(map[string]*schema{"requests": amounts, "limits": amounts})
	resources.Description = "the server's resources"
	initialResources := fmt.Sprintf(`{"requests": %s, "limits": %s}`, amountsOf(flags.Lookup("server-requests")), amountsOf(flags.Lookup("server-limits")))
	toleration := object(map[string]*schema{
		"key": text, "value": text, "tolerationSeconds": {Type: "integer"},
		"operator": {Enum: []string{"Equal", "Exists"}}, "effect": {Enum: []string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}},
	})
	texts := json.RawMessage(`{"type": "string"}`)
	anyObject := &schema{Type: "object"}
	affinity := object(map[string]*schema{"nodeAffinity": anyObject, "podAffinity": anyObject, "podAntiAffinity": anyObject})
	affinity.Description = flags.Lookup("affinity").Usage
	monitor := object(map[string]*schema{
		"enabled": {Type: "boolean"}, "interval": {Type: "string", Pattern: `^([0-9]+(ms|s|m|h))*$`}, "labels": {Type: "object", Others: texts},
	})
	monitor.Description = "a ServiceMonitor, for the Prometheus operator to scrape the replicas; under node delivery, also a PodMonitor for the daemons"
	switched := func(description string) *schema {
		s := object(map[string]*schema{"enabled": {Type: "boolean"}, "labels": {Type: "object", Others: texts}})
		s.Description = description
		return s
	}
	return []value{
		// Helm warns when a map replaces a default that is a string, but not one that is null.
		{"image", "null", imageSchema()},
		{"affinity", "{}", affinity},
		{"podAnnotations", "{}", &schema{Type: "object", Others: texts, Description: "annotations for podplumb's own pods"}},
		{"serviceMonitor", `{"enabled": false, "interval": "", "labels": {}}`, monitor},
		{"prometheusRule", `{"enabled": false, "labels": {}}`, switched("the alert rules, for the Prometheus operator")},
		{"grafanaDashboard", `{"enabled": false, "labels": {}}`, switched("the dashboard, in a ConfigMap with the label grafana_dashboard, for Grafana's sidecar")},
		{"resources", initialResources, resources},
		{"nodeSelector", "{}", &schema{Type: "object", Others: texts, Description: "run the server and the Job on nodes with these labels"}},
		{"tolerations", "[]", &schema{Type: "array", Items: toleration, Description: "the taints that the server and the Job tolerate"}},
		{"priorityClassName", `""`, &schema{Type: "string", Description: flags.Lookup("priority-class").Usage}},
		{"imagePullSecrets", "[]", &schema{
			Type: "array", Items: object(map[string]*schema{"name": text}),
			Description: "Secrets that can pull the image, as {name: NAME}; they must exist in each pod's namespace",
		}},
		{"caBundle", `""`, &schema{Type: "string", Description: flags.Lookup("ca-bundle").Usage}},
		{"crds", "true", &schema{Type: "boolean", Description: "install and upgrade the CRDs, unless something else already has; they outlive the release"}},
	}
}

func imageSchema() *schema {
	part := &schema{Type: "string", Pattern: `^[A-Za-z0-9._:/@\[\]-]*$`}
	// --set makes a number of a tag such as 12.
	tag := &schema{AnyOf: []*schema{part, {Type: "integer"}}}
	return &schema{
		Description: "podplumb's image (required): a reference, or {repository, tag, digest} with a tag, a digest or both",
		AnyOf:       []*schema{part, object(map[string]*schema{"repository": part, "tag": tag, "digest": part}), {Type: "null"}},
	}
}

func amountsOf(flag *pflag.Flag) string {
	var pairs []string
	for entry := range strings.SplitSeq(flag.DefValue, ",") {
		name, amount, _ := strings.Cut(entry, "=")
		pairs = append(pairs, fmt.Sprintf("%q: %q", name, amount))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}

// notPlain are the flags that the release gives, that shapedValues give, and that name files.
var notPlain = []string{
	"name", "namespace", "image",
	"server-requests", "server-limits", "node-selector", "toleration", "priority-class", "affinity", "pod-annotation", "pull-secret", "ca-bundle", "ca-bundle-data",
	"etcd-cacert", "etcd-cert", "etcd-key", "trust-token-file",
}

// plainValue makes a flag a value of the same name in camel case, and returns the template that passes it on.
func plainValue(flag *pflag.Flag) (value, string) {
	s := refinements[flag.Name]
	_, s.Description = pflag.UnquoteUsage(flag)
	v := value{key: camelCase(flag.Name), initial: flag.DefValue, schema: &s}
	format := `printf "%v"`
	switch flag.Value.Type() {
	case "bool":
		s.Type = "boolean"
	case "number", "int":
		s.Type = "integer"
	case "stringSlice":
		s.Type = "array"
		s.Items = text
		format = `join ","`
		if s.MinItems > 0 {
			v.initial = `["*"]`
		}
	default:
		s.Type = "string"
		v.initial = strconv.Quote(flag.DefValue)
	}
	unchanged := strings.Trim(v.initial, `[]"`)
	return v, fmt.Sprintf("{{- $value = %s .Values.%s }}{{ if ne $value %q }}\n- {{ print \"--%s=\" $value | quote }}{{ end }}\n",
		format, v.key, unchanged, flag.Name)
}

var (
	afterDash = regexp.MustCompile(`-[a-z]`)
	flagName  = regexp.MustCompile(`--[a-z-]+`)
)

func camelCase(name string) string {
	return afterDash.ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
}

func chartValues(files map[string]string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	installer.NewOptions(flags)
	values := shapedValues(flags)
	args := "{{- /* " + notice + " */}}\n{{- define \"podplumb.plainArgs\" }}\n{{- $value := \"\" }}\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(notPlain, flag.Name) {
			v, template := plainValue(flag)
			values = append(values, v)
			args = args + template
		}
	})
	files[chart+"templates/_plain-args.tpl"] = args + "{{- end }}\n"

	// The one required value comes first.
	slices.SortFunc(values, func(a, b value) int {
		return cmp.Compare(strings.Replace(a.key+" ", "image ", "", 1), strings.Replace(b.key+" ", "image ", "", 1))
	})
	page := "# " + notice + "\n"
	root := object(map[string]*schema{"global": {Type: "object"}}) // Helm gives it to every subchart
	for _, v := range values {
		v.schema.Description = flagName.ReplaceAllStringFunc(v.schema.Description, func(s string) string { return camelCase(s[2:]) })
		page += "\n# " + v.schema.Description + "\n" + toYAML(map[string]json.RawMessage{v.key: json.RawMessage(v.initial)})
		root.Properties[v.key] = v.schema
		// Helm drops a value that is set to null, which must not pass for an empty flag.
		if v.initial != "[]" && v.initial != "{}" && v.initial != "null" && v.schema.Type != "object" {
			root.Required = append(root.Required, v.key)
		}
	}
	files[chart+"values.yaml"] = page
	data, err := json.MarshalIndent(root, "", "  ")
	files[chart+"values.schema.json"] = string(data) + "\n"
	return errors.WithStack(err)
}
