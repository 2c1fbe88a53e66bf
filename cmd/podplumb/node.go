package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/install/clusterdns"
	"github.com/podplumb/podplumb/internal/install/names"
	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/node"
	"github.com/podplumb/podplumb/webhook"
)

func nodeCommand() *cobra.Command {
	var (
		config    node.Config
		target    installer.Target
		injection webhook.Settings
	)
	cmd := &cobra.Command{
		Use:   "node --image REF",
		Short: "Set up a node's pods from outside",
		Long: `Set up a node's pods from outside. The DaemonSet of --delivery node runs this
command. It takes the webhook's flags, and enforces those that allow something.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Lists, err = injection.Lists(); err != nil {
				return cli.Usage(err)
			}
			if err := config.Validate(); err != nil {
				return cli.Usage(err)
			}
			if err := config.ReadEnvironment(os.Getenv); err != nil {
				return err
			}
			dns, err := clusterdns.Read()
			if err != nil {
				return err
			}
			config.Lists.ClusterDomain = cmp.Or(config.Lists.ClusterDomain, dns.Domain, payload.DefaultClusterDomain)
			config.Name = target.Name
			config.Namespace = target.Namespace
			return becomeDaemon(config, cmd.Flag("v").Value.String())
		},
	}
	flags := cmd.Flags()
	injection.AddFlags(flags)
	config.AddFlags(flags)
	target.AddFlags(flags)
	flags.IntVar(&config.MetricsPort, "metrics-port", names.MetricsPort, "the `port` for /healthz, /readyz and /metrics, in plain HTTP")
	return cmd
}

// becomeDaemon replaces this process, and so returns only an error.
func becomeDaemon(config node.Config, verbosity string) error {
	path, err := exec.LookPath(node.Program)
	if err != nil {
		return errors.Errorf("%s is not on the PATH: this command runs only in podplumb's image", node.Program)
	}
	text, err := json.Marshal(config)
	if err == nil {
		err = syscall.Exec(path, []string{node.Program, "-v=" + verbosity, string(text)}, os.Environ())
	}
	return errors.Wrapf(err, "starting %s", path)
}
