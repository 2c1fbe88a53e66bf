//go:build linux

package state

import (
	"bytes"
	"net"
	"os"
	"strconv"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Identity tells one network namespace from every other, past or present.
type Identity struct {
	Boot  string `json:"boot"`
	Inode uint64 `json:"inode"`
	// Cookie is needed because the kernel hands a dead namespace's inode to the next one.
	Cookie string `json:"cookie"`
}

// identify names the calling thread's network namespace.
func identify() (Identity, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return Identity{}, errors.Wrap(err, "identify the network namespace (is /proc mounted?)")
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return Identity{}, errors.Wrap(err, "identify the network namespace")
	}
	cookie, err := namespaceCookie()
	if errors.Is(err, unix.ENOPROTOOPT) {
		cookie, err = firstHardwareAddress()
	}
	id := Identity{Boot: string(bytes.TrimSpace(boot)), Inode: namespace.Ino, Cookie: cookie}
	return id, errors.Wrap(err, "identify the network namespace")
}

func namespaceCookie() (string, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	cookie, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return strconv.FormatUint(cookie, 10), err
}

// firstHardwareAddress stands in for the cookie before Linux 5.14: each
// sandbox's first link gets a random address.
func firstHardwareAddress() (string, error) {
	links, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	var first net.Interface
	for _, link := range links {
		if len(link.HardwareAddr) == 6 && (first.Index == 0 || link.Index < first.Index) {
			first = link
		}
	}
	return first.HardwareAddr.String(), nil
}
