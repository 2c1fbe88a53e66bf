package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/version"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
	}
	output := cli.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := struct {
			Version  string `json:"version"`
			Go       string `json:"go"`
			Platform string `json:"platform"`
		}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if *output == cli.JSON {
			return cli.WriteJSON(cmd.OutOrStdout(), report)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "podplumb %s (%s, %s)\n", report.Version, report.Go, report.Platform)
		return err
	}
	return cmd
}
