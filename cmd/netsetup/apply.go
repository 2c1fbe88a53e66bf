//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func applyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [-f FILE]",
		Short: "Apply profiles to this network namespace, once",
		Long: `Apply sets the profiles' sysctls, links, routes and firewall rules, and removes
those of an earlier apply that they no longer have. It touches nothing that
another owner made, and it is safe to repeat. If it fails, what was there before
stays in force.`,
		Example: "  netsetup apply -f egress-lock.yaml",
	}
	var options netsetup.Options
	modeFlag(cmd, &options)
	stateDirFlag(cmd, &options)
	return setUp(cmd, func(cmd *cobra.Command, sources []profile.Source) error {
		return netsetup.Apply(cmd.Context(), options, sources...)
	})
}
