package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
)

func trustCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "trust", Short: "Work with the CA that clusters share through etcd"}
	cmd.AddCommand(trustSyncCommand())
	return cmd
}

func trustSyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync --dir DIR",
		Short: "Share a CA between a directory and etcd",
		Long: `Share a CA between a directory and etcd, to back it up or to bring your own.

The first CA is ca.crt and ca.key. Each rollover adds ca-N.crt, ca-N.key and
ca-N.cross.crt. Only missing files are written, with mode 0600 and byte for byte
as they were stored. If neither side has a CA, and the mode may publish, one is made.`,
		Example: `  podplumb trust sync --dir backup --trust-mode read --trust-token-file token \
    --etcd-endpoints https://etcd-1:2379,https://etcd-2:2379,https://etcd-3:2379 \
    --etcd-cacert etcd-ca.crt --etcd-cert client.crt --etcd-key client.key`,
		Args: cobra.NoArgs,
	}
	var sync installer.TrustSync
	sync.AddFlags(cmd.Flags())
	cli.Complete(cmd, "trust-mode", "read", "write", "full")
	output := cli.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := sync.Validate(); err != nil {
			return cli.Usage(err)
		}
		report, err := sync.Run(cmd.Context())
		if err != nil {
			return err
		}
		if *output == cli.JSON {
			return cli.WriteJSON(cmd.OutOrStdout(), report)
		}
		for _, path := range report.Written {
			fmt.Fprintln(cmd.OutOrStdout(), "wrote", path)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "the current CA is %s, SHA-256 %s\n", report.Cert, report.ID)
		return nil
	}
	return cmd
}
