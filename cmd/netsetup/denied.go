//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/netsetup"
)

func deniedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "denied",
		Short: "List what the filters have denied, or would have",
		Long: `Denied lists the flows that this network namespace's filters have denied, and
those that a filter with mode: audit would have. The record is that of netsetup
run, which brings it up to date every 2 seconds. podplumb learn -f takes its JSON.`,
		Example: "  netsetup denied -o json >denied.json",
		Args:    cobra.NoArgs,
	}
	var options netsetup.Options
	stateDirFlag(cmd, &options)
	output := cli.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		record, err := netsetup.Denied(cmd.Context(), options)
		if err != nil {
			return err
		}
		if *output == cli.JSON {
			return cli.WriteJSON(cmd.OutOrStdout(), record)
		}
		return record.WriteText(cmd.OutOrStdout())
	}
	return cmd
}
