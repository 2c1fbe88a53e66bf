package main

import (
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
)

func manifestsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifests --image REF",
		Short: "Print the manifests that install podplumb through a Job",
		Long: `Print the namespace, the CRDs, the RBAC, and a Job that runs podplumb install
with these flags. It needs no cluster.

The Job's name holds a hash of the image and the flags, so applying the output
with other flags upgrades the install, and applying it again changes nothing.
If the flags name a trust store's files, the output holds them too, in a Secret.`,
		Example: "  podplumb manifests --image registry.example.com/podplumb:v1 | kubectl apply -f -",
		Args:    cobra.NoArgs,
	}
	options := installFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := options.Validate(); err != nil {
			return cli.Usage(err)
		}
		return options.Manifests(cmd.OutOrStdout())
	}
	return cmd
}
