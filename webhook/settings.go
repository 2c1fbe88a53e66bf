package webhook

import (
	"cmp"
	"net/netip"
	"path"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/pkg/errors"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/install/allowlist"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/lang/delivery"
	"github.com/podplumb/podplumb/internal/lang/sysctlkey"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/webhook/internal/callers"
	"github.com/podplumb/podplumb/webhook/internal/inject"
)

// Settings are the admin's choices about what pods get. Only Image has to be set. Each field has a flag, whose help
// text in [Settings.AddFlags] says more.
type Settings struct {
	// Image holds netsetup, for the containers that are added to pods.
	Image string `json:"image"`
	// FirewallMode is for pods that name none. Empty means auto.
	FirewallMode profile.FirewallMode `json:"firewallMode,omitempty"`
	// Delivery is how pods get their settings. Empty means DeliverByContainers.
	Delivery Delivery `json:"delivery,omitempty"`
	// PullSecrets name Secrets in each pod's namespace that can pull Image.
	PullSecrets []string `json:"pullSecrets,omitempty"`
	// AllowNodeSysctls are the node-wide sysctls that pods may raise.
	AllowNodeSysctls []string `json:"allowNodeSysctls,omitempty"`
	// ExtraNameservers are addresses and CIDRs that are added to $nameservers.
	ExtraNameservers []string `json:"extraNameservers,omitempty"`
	// ClusterDomain is that of the cluster's DNS. Empty means the one that podplumb's own pods are given.
	ClusterDomain string `json:"clusterDomain,omitempty"`
	// ProbeSources are addresses and CIDRs that the kubelet's probes come from, beside those that a pod finds out.
	ProbeSources []string `json:"probeSources,omitempty"`
	// AllowNamespaces are patterns for the namespaces that may use podplumb. Nil means all.
	AllowNamespaces []string `json:"allowNamespaces,omitempty"`
	// AllowPrivilegedNamespaces are patterns for those that may get a privileged container. Nil means all.
	AllowPrivilegedNamespaces []string `json:"allowPrivilegedNamespaces,omitempty"`
	// TrustContainers are other webhooks' containers, as NAME=IMAGE, that a required profile lets through.
	TrustContainers []string `json:"trustContainers,omitempty"`
	// ImageMirrors are the registries or repositories that another webhook may move Image to.
	ImageMirrors []string `json:"imageMirrors,omitempty"`
	// AdmissionClients are addresses, CIDRs and namespaces that may send reviews, besides the API servers and kube-system.
	AdmissionClients []string `json:"admissionClients,omitempty"`
	// BootstrapChallenge has the server call a pod back before it registers the key of its agent.
	BootstrapChallenge bool `json:"bootstrapChallenge,omitempty"`
}

// Delivery is a way in which a pod gets its settings.
type Delivery = delivery.Kind

// The values of --delivery.
const (
	DeliverByContainers = delivery.Containers
	DeliverByNode       = delivery.Node
)

// listFlag is the one definition of a flag that takes a list: its name, its help, and how an entry is read.
type listFlag struct {
	name, usage string
	entries     *[]string
	read        func(into *inject.Policy, entry string) error
}

func (s *Settings) lists() []listFlag {
	return []listFlag{
		{"pull-secret", "`name` of a Secret that can pull the image; it must exist in each pod's namespace",
			&s.PullSecrets, readPullSecret},
		{"allow-node-sysctls", "node-wide sysctl `keys` that pods may raise, such as vm.max_map_count",
			&s.AllowNodeSysctls, readNodeSysctl},
		{"extra-nameservers", "`CIDRs` to add to $nameservers; no name is learned from them",
			&s.ExtraNameservers, func(p *inject.Policy, entry string) error { return readCIDR(&p.ExtraNameservers, entry) }},
		{"probe-sources", "`CIDRs` that the kubelet's probes come from, where a pod cannot find that out; they pass ingress filters to the probes' ports",
			&s.ProbeSources, func(p *inject.Policy, entry string) error { return readCIDR(&p.ProbeSources, entry) }},
		{"allow-namespaces", "`patterns`, such as team-*, for the only namespaces whose pods may use podplumb (default all)",
			&s.AllowNamespaces, func(p *inject.Policy, entry string) error { return readPattern(&p.Namespaces, entry) }},
		{"allow-privileged-namespaces", "`patterns` for the only namespaces whose pods may get a privileged container, for sysctls (default all)",
			&s.AllowPrivilegedNamespaces, func(p *inject.Policy, entry string) error { return readPattern(&p.PrivilegedNamespaces, entry) }},
		{"trust-container", "another webhook's container, as `NAME=IMAGE`, that may have NET_ADMIN and NET_RAW under a required profile",
			&s.TrustContainers, readTrustedContainer},
		{"image-mirror", "`registry` or repository that another webhook may move the image to",
			&s.ImageMirrors, readMirror},
		{"admission-clients", "`CIDRs`, or namespaces of pods, that may call the admission port, besides the API servers and the pods of kube-system",
			&s.AdmissionClients, func(_ *inject.Policy, entry string) error { return readAdmissionClient(new(callers.Trusted), entry) }},
	}
}

// AddFlags makes each setting a flag.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	s.FirewallMode = cmp.Or(s.FirewallMode, profile.ModeAuto)
	flags.StringVar(&s.Image, "image", s.Image, "podplumb's image `reference` (required)")
	flags.Var((*cli.Mode)(&s.FirewallMode), "firewall-mode",
		"backend for pods that name none: auto, nftables, iptables, iptables-nft or iptables-legacy")
	s.Delivery = cmp.Or(s.Delivery, DeliverByContainers)
	flags.Var(&s.Delivery, "delivery", "how pods get their settings: by containers that are added to them, or from a daemon on each node, which works in restricted namespaces")
	flags.StringVar(&s.ClusterDomain, "cluster-domain", s.ClusterDomain,
		"the cluster's DNS `domain`, whose names pass every list of look-ups (default that of podplumb's own pods, or "+payload.DefaultClusterDomain+")")
	flags.BoolVar(&s.BootstrapChallenge, "bootstrap-challenge", s.BootstrapChallenge,
		"call each pod back before registering its agent, so that a token is of no use outside its pod; network policies must allow it")
	for _, list := range s.lists() {
		flags.StringSliceVar(list.entries, list.name, *list.entries, list.usage)
	}
}

// Args returns the arguments from which [Settings.AddFlags] reads these settings back.
func (s Settings) Args() []string {
	args := []string{"--image=" + s.Image, "--firewall-mode=" + string(cmp.Or(s.FirewallMode, profile.ModeAuto))}
	for _, list := range s.lists() {
		if len(*list.entries) > 0 {
			args = append(args, "--"+list.name+"="+strings.Join(*list.entries, ","))
		}
	}
	if s.Delivery == DeliverByNode {
		args = append(args, "--delivery="+string(s.Delivery))
	}
	if s.ClusterDomain != "" {
		args = append(args, "--cluster-domain="+s.ClusterDomain)
	}
	if s.BootstrapChallenge {
		args = append(args, "--bootstrap-challenge")
	}
	return args
}

// Validate reports the first setting that is wrong, by the name of its flag.
func (s Settings) Validate() error {
	_, err := s.policy()
	return err
}

// Lists gives the settings that the node daemon enforces too.
func (s Settings) Lists() (allowlist.Lists, error) {
	policy, err := s.policy()
	if err != nil {
		return allowlist.Lists{}, err
	}
	return policy.Lists, nil
}

// policy parses the settings into the form that decisions use.
func (s Settings) policy() (*inject.Policy, error) {
	policy := &inject.Policy{Image: s.Image, Driver: names.Install{Name: names.DefaultName}.Driver()}
	if s.Image == "" {
		return nil, errors.New("--image is required: build one with `make image IMAGE=REF`, push it, and give its reference")
	}
	if err := checkImage(s.Image); err != nil {
		return nil, errors.Wrap(err, "--image")
	}
	if err := policy.FirewallMode.UnmarshalText([]byte(cmp.Or(s.FirewallMode, profile.ModeAuto))); err != nil {
		return nil, errors.Wrap(err, "--firewall-mode")
	}
	if err := policy.Delivery.Set(string(cmp.Or(s.Delivery, DeliverByContainers))); err != nil {
		return nil, errors.Wrap(err, "--delivery")
	}
	policy.ClusterDomain = strings.ToLower(strings.TrimSuffix(s.ClusterDomain, "."))
	if s.ClusterDomain != "" && len(validation.IsDNS1123Subdomain(policy.ClusterDomain)) > 0 {
		return nil, errors.Errorf("--cluster-domain: %q is not a domain: write it like %s", s.ClusterDomain, payload.DefaultClusterDomain)
	}
	// An empty list could be meant as all or as none, and guessing all would open what the admin meant to close.
	for _, patterns := range [][]string{s.AllowNamespaces, s.AllowPrivilegedNamespaces} {
		if patterns != nil && len(patterns) == 0 {
			return nil, errors.New("a list of namespaces is empty: give * for all, or a name that no namespace has, such as none")
		}
	}
	for _, list := range s.lists() {
		for _, entry := range *list.entries {
			if err := list.read(policy, strings.TrimSpace(entry)); err != nil {
				return nil, errors.Wrap(err, "--"+list.name)
			}
		}
	}
	return policy, nil
}

var namespacePattern = regexp.MustCompile(`^[a-z0-9*?-]{1,63}$`)

func checkImage(image string) error {
	if _, err := reference.Parse(image); err != nil {
		return errors.Errorf("%q is not an image reference: write it like registry.example.com/podplumb:v1, in lower case", image)
	}
	return nil
}

func readPullSecret(into *inject.Policy, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.Errorf("%q is not a Secret's name: use lowercase letters, digits, dots and dashes", name)
	}
	into.PullSecrets = append(into.PullSecrets, name)
	return nil
}

func readNodeSysctl(into *inject.Policy, key string) error {
	var name profile.SysctlName
	if err := name.UnmarshalText([]byte(key)); err != nil {
		return err
	}
	if sysctlkey.Net(name) {
		return errors.Errorf("%s cannot be allowed: a pod sees only its own net.* keys, so set a node-wide one on the node", name)
	}
	into.NodeSysctls = append(into.NodeSysctls, name)
	return nil
}

func readCIDR(into *[]netip.Prefix, cidr string) error {
	var address profile.Address
	if err := address.UnmarshalText([]byte(cidr)); err != nil {
		return err
	}
	if address.Prefix == (netip.Prefix{}) {
		return errors.Errorf("%q is a variable: give an address or CIDR", cidr)
	}
	*into = append(*into, address.Prefix)
	return nil
}

func readPattern(into *allowlist.Patterns, pattern string) error {
	if !namespacePattern.MatchString(pattern) {
		return errors.Errorf("%q is not a namespace or a pattern: use lowercase letters, digits and dashes, with * and ? as wildcards", pattern)
	}
	*into = append(*into, pattern)
	return nil
}

func readTrustedContainer(into *inject.Policy, entry string) error {
	name, image, ok := strings.Cut(entry, "=")
	if !ok || len(validation.IsDNS1123Label(name)) > 0 {
		return errors.Errorf("%q is not NAME=IMAGE: write it like istio-init=registry.example.com/istio/proxyv2", entry)
	}
	into.Trusted = append(into.Trusted, inject.Trusted{Name: name, Image: image})
	return checkImage(image)
}

func readMirror(into *inject.Policy, mirror string) error {
	mirror = strings.TrimSuffix(mirror, "/")
	if checkImage(mirror) != nil && (mirror == "" || checkImage(path.Join(mirror, "podplumb")) != nil) {
		return errors.Errorf("%q is not a registry or repository: write it like mirror.example.com or mirror.example.com/tools/podplumb", mirror)
	}
	into.Mirrors = append(into.Mirrors, mirror)
	return nil
}
