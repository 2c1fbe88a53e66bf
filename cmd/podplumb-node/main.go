//go:build linux

// Command podplumb-node is the node daemon. `podplumb node` reads the flags, and then becomes this program.
package main

import (
	"encoding/json"
	"os"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/node"
	"github.com/podplumb/podplumb/node/daemon"
)

func main() {
	os.Exit(cli.Run(&cobra.Command{
		Use:   node.Program + " CONFIG",
		Short: "The node daemon, as `podplumb node` starts it",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var config node.Config
			if err := json.Unmarshal([]byte(args[0]), &config); err != nil {
				return cli.Usage(errors.New("the argument is no configuration: run `podplumb node`"))
			}
			return daemon.Run(cmd.Context(), config)
		},
	}))
}
