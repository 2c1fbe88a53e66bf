// Command podplumb installs podplumb into a cluster, serves its webhook, and
// shows offline what it would do to a pod.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
)

func main() { os.Exit(cli.Run(invokedAs(rootCommand(), os.Args))) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "podplumb",
		Short: "Sysctls, NAT, routes and firewalls inside pods, from an annotation",
	}
	// Commands that work on a cluster.
	root.AddCommand(installCommand(), manifestsCommand(), uninstallCommand(), statusCommand(), podsCommand(), deniedCommand(), learnCommand(), doctorCommand(), rotateCACommand())

	// Commands that need no cluster.
	root.AddCommand(checkCommand(), injectCommand(), importCommand(), renderCommand(), traceCommand(), trustCommand(), versionCommand())

	// What runs inside the cluster.
	root.AddCommand(webhookCommand(), nodeCommand(), nodeProbeCommand())
	return root
}
