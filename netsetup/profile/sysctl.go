package profile

import (
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// SysctlName is a sysctl key with dots between its parts, and a slash for each
// dot within a part, as Kubernetes writes it: net.ipv4.conf.eth0/100.rp_filter.
type SysctlName string

// UnmarshalText reads a key in either of sysctl.conf's forms, with dots or with slashes.
func (n *SysctlName) UnmarshalText(text []byte) error {
	s := trim(text)
	path := s
	if i := strings.IndexAny(s, "./"); i >= 0 && s[i] == '.' {
		path = swapSeparators(s)
	}
	parts := strings.Split(path, "/")
	malformed := func(part string) bool {
		return !isName(part, 64, alphanumeric+"_", ".-") || strings.Contains(part, "..") || strings.HasSuffix(part, ".")
	}
	if len(parts) < 2 || len(s) > 253 || slices.ContainsFunc(parts, malformed) {
		return errors.Errorf("%q is not a sysctl key: write it like net.core.somaxconn, with no empty part, \"..\" or wildcard", s)
	}
	// An interface's keys have five parts, so any more are dots in its name.
	if last := len(parts) - 1; last > 4 && parts[0] == "net" && (parts[2] == "conf" || parts[2] == "neigh") {
		parts = slices.Replace(parts, 3, last, strings.Join(parts[3:last], "."))
	}
	*n = SysctlName(swapSeparators(strings.Join(parts, "/")))
	return nil
}

// Path gives the key's file, relative to /proc/sys.
func (n SysctlName) Path() string { return swapSeparators(string(n)) }

func swapSeparators(s string) string {
	return strings.Map(func(r rune) rune {
		switch r {
		case '.':
			return '/'
		case '/':
			return '.'
		}
		return r
	}, s)
}

// SysctlValue is a sysctl's value, with single spaces between its words.
type SysctlValue string

// UnmarshalText reads a value.
func (v *SysctlValue) UnmarshalText(text []byte) error {
	s := strings.Join(strings.Fields(string(text)), " ")
	if _, isBool := parseBool(s); isBool {
		return errors.Errorf("the kernel does not know %q: write 1 for on and 0 for off", s)
	}
	if !isName(s, 4000, alphanumeric+"-:", " ,._") {
		return errors.Errorf("%q is not a sysctl value: use numbers or words, with spaces, commas or dashes between them", s)
	}
	*v = SysctlValue(s)
	return nil
}
