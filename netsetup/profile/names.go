package profile

import (
	"strings"

	"github.com/pkg/errors"
)

// The alphabets of names. Whatever reaches a rule file, a path or a patch is
// held to one of these, so nothing further in needs to quote or escape.
const (
	digits       = "0123456789"
	lowercase    = "abcdefghijklmnopqrstuvwxyz"
	alphanumeric = digits + lowercase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// isName reports whether s is 1 to most characters, the first from first and
// the others from first or rest.
func isName(s string, most int, first, rest string) bool {
	return s != "" && len(s) <= most && strings.IndexByte(first, s[0]) >= 0 && strings.Trim(s, first+rest) == ""
}

// Interface is the name of a network interface, a prefix of names followed by
// "*", or Uplink.
type Interface string

// Uplink stands for the interface that had the default route at the first setup.
const Uplink Interface = "$uplink"

const maxInterfaceName = 15

// UnmarshalText reads an interface's name or pattern.
func (i *Interface) UnmarshalText(text []byte) error {
	s := trim(text)
	switch {
	case strings.EqualFold(s, string(Uplink)):
		s = string(Uplink)
	case strings.HasPrefix(s, "$"):
		return errors.Errorf("%q is not an interface variable: the only one is %s", s, Uplink)
	case len(s) > maxInterfaceName || !isName(strings.TrimSuffix(s, "*"), maxInterfaceName, alphanumeric+"_", ".-"):
		return errors.Errorf("%q is not an interface name: use up to %d letters, digits, dots, dashes and underscores; a final * matches any ending", s, maxInterfaceName)
	}
	*i = Interface(s)
	return nil
}

// RuleName is the label that a user gave a rule.
type RuleName string

// UnmarshalText reads a rule's name.
func (n *RuleName) UnmarshalText(text []byte) error {
	s := trim(text)
	if !isName(s, 63, alphanumeric, "._-") {
		return errors.Errorf("%q is not a rule name: use up to 63 letters, digits, dots, dashes and underscores", s)
	}
	*n = RuleName(s)
	return nil
}

// ContainerName is the name of one of a pod's containers, or AllContainers.
type ContainerName string

// AllContainers names each of a pod's own containers.
const AllContainers ContainerName = "*"

// UnmarshalText reads a container's name.
func (n *ContainerName) UnmarshalText(text []byte) error {
	s := trim(text)
	if s != string(AllContainers) && !isName(s, 63, lowercase+digits, "-") {
		return errors.Errorf("%q is not a container name: use up to 63 lowercase letters, digits and dashes, or * for all", s)
	}
	*n = ContainerName(s)
	return nil
}

// ResourceName is the name of a device plugin's resource, DOMAIN/NAME.
type ResourceName string

// UnmarshalText reads a resource's name.
func (n *ResourceName) UnmarshalText(text []byte) error {
	s := trim(text)
	domain, name, _ := strings.Cut(s, "/")
	if !isName(domain, 253, lowercase+digits, ".-") || !isName(name, 63, alphanumeric, "._-") {
		return errors.Errorf("%q is not a device plugin's resource: write DOMAIN/NAME, as `kubectl describe node` lists it", s)
	}
	*n = ResourceName(s)
	return nil
}

// EnvName is the name of an environment variable that a profile may set.
type EnvName string

// UnmarshalText reads a variable's name.
func (n *EnvName) UnmarshalText(text []byte) error {
	s := trim(text)
	switch {
	case !isName(s, 128, alphanumeric[len(digits):]+"_", digits):
		return errors.Errorf("%q is not a variable name: use letters, digits and underscores, and do not start with a digit", s)
	case s == "PATH" || strings.HasPrefix(s, "LD_") || strings.HasPrefix(s, "PODPLUMB_"):
		return errors.Errorf("%s may not be set, as PATH, LD_* and PODPLUMB_* are reserved: name the variable that the app reads", s)
	}
	*n = EnvName(s)
	return nil
}

// EnvValue is a plain word, which the kubelet cannot expand.
type EnvValue string

// UnmarshalText reads a plain word.
func (v *EnvValue) UnmarshalText(text []byte) error {
	s := trim(text)
	if !isName(s, 63, alphanumeric, "._-") {
		return errors.Errorf("%q is not a plain word: use up to 63 letters, digits, dots, dashes and underscores", s)
	}
	*v = EnvValue(s)
	return nil
}

// ValueFor gives the variable's value under a firewall mode.
func (e ModeEnv) ValueFor(mode FirewallMode) (EnvValue, error) {
	general := mode
	if mode == ModeIPTablesNFT || mode == ModeIPTablesLegacy {
		general = ModeIPTables
	}
	if len(e.Values) == 0 {
		return EnvValue(general), nil
	}
	for _, key := range []FirewallMode{mode, general} {
		if value, ok := e.Values[key]; ok {
			return value, nil
		}
	}
	return "", errors.Errorf("%s has no value for the firewall mode %s: add one to its values, or set a mode that it has", e.Name, mode)
}
