package node

import (
	"cmp"
	"path"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/pflag"
)

// Where most distributions keep things.
const (
	defaultKubeletDir = "/var/lib/kubelet"
	defaultNetNSDir   = "/var/run/netns"
	defaultNRISocket  = "/var/run/nri/nri.sock"
)

// Settings say how the nodes are laid out. The zero value suits most distributions.
type Settings struct {
	// KubeletDir is the kubelet's --root-dir.
	KubeletDir string `json:"kubeletDir,omitempty"`
	// NetNSDir is where the container runtime keeps the pods' network namespaces.
	NetNSDir string `json:"netnsDir,omitempty"`
	// NRISocket is where the container runtime listens for NRI plugins.
	NRISocket string `json:"nriSocket,omitempty"`
	// AllowRuntimes are runtimes to serve although they were not tested, as NAME://MAJOR.MINOR.
	AllowRuntimes []string `json:"allowRuntimes,omitempty"`
}

type pathFlag struct {
	name, usage, fallback string
	value                 *string
}

func (s *Settings) paths() []pathFlag {
	return []pathFlag{
		{"kubelet-dir", "the kubelet's root `directory` on the nodes, for node delivery", defaultKubeletDir, &s.KubeletDir},
		{"netns-dir", "the `directory` in which the container runtime keeps network namespaces, for node delivery", defaultNetNSDir, &s.NetNSDir},
		{"nri-socket", "the `path` of the container runtime's NRI socket, for node delivery", defaultNRISocket, &s.NRISocket},
	}
}

func (s Settings) withDefaults() Settings {
	for _, flag := range s.paths() {
		*flag.value = cmp.Or(*flag.value, flag.fallback)
	}
	return s
}

// AddFlags makes each setting a flag.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	for _, flag := range s.paths() {
		flags.StringVar(flag.value, flag.name, cmp.Or(*flag.value, flag.fallback), flag.usage)
	}
	flags.StringSliceVar(&s.AllowRuntimes, "allow-runtimes", s.AllowRuntimes,
		"container `runtimes`, such as containerd://2.5, for node delivery to serve although it was not tested on them")
}

// Args returns the arguments from which [Settings.AddFlags] reads these settings back.
func (s Settings) Args() []string {
	var args []string
	for _, flag := range s.paths() {
		if *flag.value != "" && *flag.value != flag.fallback {
			args = append(args, "--"+flag.name+"="+*flag.value)
		}
	}
	if len(s.AllowRuntimes) > 0 {
		args = append(args, "--allow-runtimes="+strings.Join(s.AllowRuntimes, ","))
	}
	return args
}

// Validate reports the first setting that is wrong, by the name of its flag.
func (s Settings) Validate() error {
	for _, flag := range s.paths() {
		if value := *flag.value; value != "" && (!path.IsAbs(value) || path.Clean(value) != value || path.Dir(value) == "/") {
			return errors.Errorf("--%s: %q is not a full path below a top-level directory: write it like %s", flag.name, value, flag.fallback)
		}
	}
	for _, entry := range s.AllowRuntimes {
		if release, ok := parseRuntime(entry); !ok || release.String() != entry {
			return errors.Errorf("--allow-runtimes: %q is not a runtime's release: write it like containerd://2.5", entry)
		}
	}
	return nil
}
