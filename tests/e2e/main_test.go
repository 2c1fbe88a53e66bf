//go:build cluster

package e2e

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// cluster is shared by all tests. Each works in namespaces of its own.
var cluster *testcluster.Cluster

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	// These tests mostly wait, so more of them can run at once than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "12"); err != nil {
		return err
	}
	if cluster, err = testcluster.Open(); err != nil {
		return err
	}
	m.Run()
	return cluster.Close()
}
