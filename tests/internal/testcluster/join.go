//go:build cluster

package testcluster

import (
	"strings"
	"testing"
)

// Join links two namespaces with a veth pair, which has the same name in both, and brings it up.
func (n *Network) Join(t testing.TB, other *Network, name string) {
	t.Helper()
	n.ip(t, "link add "+name+" type veth peer name "+name+" netns "+other.File())
	for _, end := range []*Network{n, other} {
		// A link-local address of the kernel's making would be tentative for a second or two.
		end.ip(t, "link set "+name+" addrgenmode none", "link set "+name+" up")
	}
	n.ip(t, "address add fe80::a/64 nodad dev "+name)
	other.ip(t, "address add fe80::b/64 nodad dev "+name)
}

// IP runs commands of ip(8), with semicolons between them.
func (n *Network) IP(t testing.TB, commands string) {
	t.Helper()
	n.ip(t, strings.Split(commands, ";")...)
}
