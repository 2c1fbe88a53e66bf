//go:build linux

// Command netsetup makes the network namespace that it runs in match a
// profile. podplumb's webhook puts it into pods, and it works on any Linux host.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
)

func main() { os.Exit(cli.Run(rootCommand())) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "netsetup",
		Short: "Make this network namespace match a profile",
		Long: `netsetup sets the sysctls, links, routes, NAT and filters of the network
namespace that it runs in, from NetProfile and ClusterNetProfile files.

In the containers that podplumb adds to a pod it takes no -f, and reads the
pod's profiles and annotations from its environment.`,
	}
	root.AddCommand(applyCommand(), sysctlCommand(), runCommand(), waitCommand(), statusCommand(), deniedCommand(), cleanupCommand())
	return root
}
