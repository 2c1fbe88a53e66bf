package sysctlkey

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"

	"github.com/pkg/errors"
)

// Release is a release of Kubernetes, by its minor number. The zero value is an unknown one, which counts as Oldest.
type Release int

// Oldest is the oldest release that podplumb runs on.
const Oldest Release = 29

func (r Release) String() string { return fmt.Sprintf("1.%d", max(r, Oldest)) }

var releaseForm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^v?1\.(\d{1,4})([.+-].*)?$`) })

// ParseRelease reads 1.34, v1.34 or a kubelet's whole version.
func ParseRelease(text string) (Release, error) {
	found := releaseForm().FindStringSubmatch(text)
	if found == nil {
		return 0, errors.Errorf("%q is not a version of Kubernetes: write it like 1.34", text)
	}
	minor, err := strconv.Atoi(found[1])
	return Release(minor), errors.WithStack(err)
}

// safeSince gives the release from which kubelets and Pod Security accept a key in securityContext.sysctls.
// A test holds it against k8s.io/pod-security-admission.
var safeSince = map[string]Release{
	"kernel.shm_rmid_forced":              Oldest,
	"net.ipv4.ip_local_port_range":        Oldest,
	"net.ipv4.ip_local_reserved_ports":    Oldest,
	"net.ipv4.ip_unprivileged_port_start": Oldest,
	"net.ipv4.ping_group_range":           Oldest,
	"net.ipv4.tcp_fin_timeout":            Oldest,
	"net.ipv4.tcp_keepalive_intvl":        Oldest,
	"net.ipv4.tcp_keepalive_probes":       Oldest,
	"net.ipv4.tcp_keepalive_time":         Oldest,
	"net.ipv4.tcp_syncookies":             Oldest,
	"net.ipv4.tcp_rmem":                   32,
	"net.ipv4.tcp_wmem":                   32,
	"net.ipv4.tcp_notsent_lowat":          37,
	"net.ipv4.tcp_slow_start_after_idle":  37,
}

// SafeSince gives the first release in which a pod may set key without any privilege, and false if there is none.
func SafeSince[K ~string](key K) (Release, bool) {
	since, ok := safeSince[string(key)]
	return since, ok
}

// Safe reports whether key is safe in some release.
func Safe[K ~string](key K) bool {
	_, ok := SafeSince(key)
	return ok
}

// SafeIn reports whether key is safe in the release.
func SafeIn[K ~string](key K, release Release) bool {
	since, ok := SafeSince(key)
	return ok && since <= max(release, Oldest)
}
