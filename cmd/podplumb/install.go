package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func installCommand() *cobra.Command {
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use:   "install --image REF",
		Short: "Install podplumb into a cluster, or upgrade it",
		Long: `Install podplumb into a cluster, or upgrade it in place.

It gets a serving certificate, starts the webhook, and checks through the API
server that a pod is really injected. Only then do pods come to depend on it.
A second run changes nothing, and one that was interrupted is finished by the
next. The flags describe the whole install: one that is left out returns to its
default.`,
		Example: "  podplumb install --image registry.example.com/podplumb:v1",
		Args:    cobra.NoArgs,
	}
	options := installFlags(cmd)
	cluster.register(cmd.Flags())
	cmd.Flags().StringVar(&options.CertDir, "cert-dir", "", "also write tls.crt and tls.key to this `directory`")
	cmd.Flags().BoolVar(&options.SkipPrerequisites, "skip-prerequisites", false, "leave the namespace, the CRDs and the RBAC alone, as the Job does")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := options.Validate(); err != nil {
			return cli.Usage(err)
		}
		config, err := cluster.restConfig()
		if err != nil {
			return err
		}
		target, err := options.Install(cmd.Context(), config, cmd.ErrOrStderr())
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is installed in namespace %s\n", target.Name, target.Namespace)
		}
		return err
	}
	return cmd
}

// installFlags adds the flags that install and manifests share.
func installFlags(cmd *cobra.Command) *installer.Options {
	options := installer.NewOptions(cmd.Flags())
	cli.Complete(cmd, "failure-policy", "Fail", "Ignore")
	cli.Complete(cmd, "key-algorithm", "ecdsa", "rsa")
	cli.Complete(cmd, "firewall-mode", profile.ModeAuto, profile.ModeNFTables, profile.ModeIPTables, profile.ModeIPTablesNFT, profile.ModeIPTablesLegacy)
	return options
}
