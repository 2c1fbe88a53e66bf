//go:build linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/netsetup"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [-f FILE]",
		Short: "Show what is wanted against what is there",
		Long: `Status compares this network namespace with the profiles that were applied
last, or with those of -f. It also shows the variables, the rules'
counters, and the agent's repairs. It changes nothing, and exits with status 1
if anything has drifted.`,
		Example: "  netsetup status -o json",
		Args:    cobra.NoArgs,
	}
	var options netsetup.Options
	stateDirFlag(cmd, &options)
	paths := cli.FilesFlag(cmd, "the profiles to compare with")
	output := cli.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sources, err := readSources(cmd, *paths)
		if err != nil {
			return err
		}
		report, err := netsetup.Status(cmd.Context(), options, sources...)
		if err != nil {
			return err
		}
		if *output == cli.JSON {
			err = cli.WriteJSON(cmd.OutOrStdout(), report)
		} else {
			err = report.WriteText(cmd.OutOrStdout())
		}
		if err == nil && !report.InSync {
			return cli.ErrReported
		}
		return err
	}
	return cmd
}
