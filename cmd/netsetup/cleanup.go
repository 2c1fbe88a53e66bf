//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/netsetup"
)

func cleanupCommand() *cobra.Command {
	var options netsetup.Options
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove all that netsetup added to this network namespace",
		Long: `Cleanup removes our firewall rules from every backend, and our links, addresses,
routes and route rules. It gives sysctls and MTUs their former values, and
forgets the variables. What other owners made stays. Stop the agent first.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return netsetup.Cleanup(cmd.Context(), options) },
	}
	stateDirFlag(cmd, &options)
	// Scripts pass the same flags to apply and to cleanup.
	modeFlag(cmd, &options)
	cmd.Flags().Lookup("firewall-mode").Usage = "makes no difference, since every backend is cleaned"
	return cmd
}
