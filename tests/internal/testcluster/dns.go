//go:build cluster

package testcluster

import (
	"context"
	"net/netip"
	"testing"

	"github.com/podplumb/podplumb/tests/kit/testdns"
)

// upstream is where the Corefile of tests/cluster forwards the domain test.
var upstream = netip.MustParseAddrPort("198.19.0.53:5353")

// Zone has the names under .test, which pods look up through CoreDNS. All tests share it, so each keeps to a domain of its own.
func (c *Cluster) Zone(t testing.TB) *testdns.Zone {
	t.Helper()
	zone, err := c.zone()
	check(t, err)
	return zone
}

func (c *Cluster) serveZone(ctx context.Context) (*testdns.Zone, error) {
	zone := new(testdns.Zone)
	return zone, c.Node.Do(func() error { return zone.Serve(ctx, upstream) })
}

// ClientsImage is AppImage with connect-glibc and connect-musl, which are like "probe connect". Only the first node has it.
func (c *Cluster) ClientsImage(t testing.TB) string {
	t.Helper()
	image, err := c.clients()
	check(t, err)
	return image
}
