package main

import (
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
)

func statusCommand() *cobra.Command {
	var (
		cluster clusterFlags
		target  installer.Target
	)
	cmd := &cobra.Command{
		Use:   "status [[NAMESPACE/]POD | KIND/NAME]",
		Short: "Show what is installed, or whether a pod has in force what it should",
		Long: `Show what is installed: the replicas, the registration and the certificates.

With a pod, say whether what it should have now is in force, and show what its
agent finds, with the rules' counters. The view role is enough: those
are then as the agent last reported them, and with the right to exec into the
pod they are of this moment. Under node delivery they are as the node's daemon
last reported them. For a pod with no agent, show what it was given and how its
setup ended.

With a workload, list its pods as podplumb pods does. KIND is deploy, sts, ds,
rs, job, cronjob or rc. For a pod or a workload, --namespace is its own, and
defaults to that of the kubeconfig context.

The exit status is 1 if the install is not ready, if a pod does not have in
force what it should, or if a workload lacks pods.`,
		Example: "  podplumb status\n  podplumb status web-0 -n shop -o json\n  podplumb status deploy/web -n shop",
		Args:    cobra.MaximumNArgs(1),

		ValidArgsFunction: completePod,
	}
	cluster.register(cmd.Flags())
	target.AddFlags(cmd.Flags())
	output := cli.OutputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, err := cluster.restConfig()
		if err != nil {
			return err
		}
		var report installer.Report
		if len(args) == 0 {
			report, err = target.Status(cmd.Context(), config)
		} else {
			report, err = statusOf(cmd, &cluster, config, args[0])
		}
		if err != nil {
			return err
		}
		return printReport(cmd, *output, report)
	}
	return cmd
}

// statusOf reports on the pod or the workload that an argument names.
func statusOf(cmd *cobra.Command, cluster *clusterFlags, config *rest.Config, argument string) (installer.Report, error) {
	ctx := cmd.Context()
	namespace, _, err := cluster.loader().Namespace()
	if err != nil {
		return nil, errors.Wrap(err, "reading the kubeconfig")
	}
	flag := cmd.Flag("namespace")
	if flag.Changed {
		namespace = flag.Value.String()
	}
	words := strings.Split(strings.TrimPrefix(argument, "pod/"), "/")
	switch {
	case slices.Contains(words, ""):
	case len(words) == 1:
		return installer.PodStatus(ctx, config, namespace, words[0])
	case len(words) == 2 && installer.IsWorkloadKind(words[0]) && flag.Changed:
		return installer.WorkloadStatus(ctx, config, namespace, words[0], words[1])
	case len(words) == 2:
		// A namespace can have the name of a kind, such as jobs.
		report, err := installer.PodStatus(ctx, config, words[0], words[1])
		if installer.IsWorkloadKind(words[0]) && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
			return installer.WorkloadStatus(ctx, config, namespace, words[0], words[1])
		}
		return report, err
	case len(words) == 3 && words[1] == "pod":
		return installer.PodStatus(ctx, config, words[0], words[2])
	case len(words) == 3:
		return installer.WorkloadStatus(ctx, config, words[0], words[1], words[2])
	}
	return nil, cli.Usage(errors.Errorf("%q names no pod or workload: write POD, NAMESPACE/POD or KIND/NAME, such as deploy/web", argument))
}

func printReport(cmd *cobra.Command, output cli.Output, report installer.Report) (err error) {
	if output == cli.JSON {
		err = cli.WriteJSON(cmd.OutOrStdout(), report)
	} else {
		err = report.WriteText(cmd.OutOrStdout())
	}
	if err == nil && !report.OK() {
		return cli.ErrReported
	}
	return err
}
