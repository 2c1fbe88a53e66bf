//go:build kernel

package netsetup_test

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func Example() {
	// Work in a new network namespace. The thread stays locked, so no other goroutine ends up in it.
	runtime.LockOSThread()
	check(unix.Unshare(unix.CLONE_NEWNET))
	stateDir, err := os.MkdirTemp("", "netsetup")
	check(err)
	defer os.RemoveAll(stateDir)

	spec, err := profile.ParseSpec([]byte(`
sysctls: [{name: net.core.somaxconn, value: 8192}]
filter:
  egress:
    rules: [{action: reject, to: [203.0.113.0/24]}]
`))
	check(err)
	ctx, options := context.Background(), netsetup.Options{StateDir: stateDir}
	check(netsetup.Apply(ctx, options, profile.Source{Kind: profile.NetProfile, Name: "demo", Spec: spec}))

	report, err := netsetup.Status(ctx, options)
	check(err)
	for _, item := range report.Items {
		fmt.Println(item)
	}
	check(netsetup.Cleanup(ctx, options))
	// Output:
	// sysctl net.core.somaxconn=8192 is ok
	// firewall ruleset is ok
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
