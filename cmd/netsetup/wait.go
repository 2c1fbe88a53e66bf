//go:build linux

package main

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/netsetup"
)

func waitCommand() *cobra.Command {
	var (
		options netsetup.Options
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait until the agent's first apply is in force",
		Long: `Wait returns once "netsetup run" in this network namespace has applied its
profiles, and fails if that apply did. In a pod it is the agent's postStart
hook, which holds the app back.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, errors.Errorf("gave up after %s", timeout))
			defer cancel()
			return netsetup.Wait(ctx, options)
		},
	}
	stateDirFlag(cmd, &options)
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "give up after this long")
	return cmd
}
