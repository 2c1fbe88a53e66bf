package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/installer"
)

func rotateCACommand() *cobra.Command {
	var (
		cluster clusterFlags
		target  installer.Target
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "rotate-ca",
		Short: "Replace podplumb's CAs without failing a request",
		Long: `Replace the CA of the serving certificate and the CA of the agents.

First both the old and the new are trusted, then every replica and agent moves
to the new, and then the old is dropped. If the command is interrupted the
replicas finish the rollover, and running it again meanwhile resumes it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := cluster.restConfig()
			if err != nil {
				return err
			}
			if err := target.RotateCA(cmd.Context(), config, timeout, cmd.ErrOrStderr()); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "the rollover is finished")
			return nil
		},
	}
	cluster.register(cmd.Flags())
	target.AddFlags(cmd.Flags())
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "stop waiting after this long")
	return cmd
}
