package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/wire/denied"
)

func deniedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "denied POD | KIND/NAME",
		Short: "List what a pod's or a workload's filters have denied, or would have",
		Long: `List the flows that were denied, the latest first, with the name or the Service
where one is known, and the profile and rule that decided. Refused look-ups are
among them, and so is what a filter with mode: audit would have denied.

A workload's pods are added up. The view role is enough. The pods need an agent,
or node delivery.`,
		Example: "  podplumb denied deploy/runner -n ci\n  podplumb denied web-0 --follow",
		Args:    cobra.ExactArgs(1),

		ValidArgsFunction: completePod,
	}
	var where subjectFlags
	where.register(cmd)
	output := cli.OutputFlag(cmd)
	follow := cmd.Flags().Bool("follow", false, "go on, and print a line for each flow that is new or has had more packets")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, subject, err := where.find(args[0])
		if err != nil {
			return err
		}
		if *follow {
			return followDenied(cmd, config, subject, *output)
		}
		found, err := installer.ReadDenied(cmd.Context(), config, subject)
		if err != nil {
			return err
		}
		warnOf(cmd, found.Gaps)
		if *output == cli.JSON {
			return cli.WriteJSON(cmd.OutOrStdout(), found.Record)
		}
		return found.WriteText(cmd.OutOrStdout())
	}
	return cmd
}

func warnOf(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "podplumb: "+note)
	}
}

// followDenied fails only at its first reading. Later, a rollout may leave the workload without a record for a while.
func followDenied(cmd *cobra.Command, config *rest.Config, subject installer.Subject, output cli.Output) error {
	ctx := cmd.Context()
	var printed map[denied.Key]uint64
	var said []string
	say := func(notes []string) {
		warnOf(cmd, slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return slices.Contains(said, note) }))
		said = notes
	}
	printNews := func() error {
		found, err := installer.ReadDenied(ctx, config, subject)
		if err != nil {
			return err
		}
		if found.Overflow > 0 {
			found.Gaps = append(found.Gaps, "the record has overflowed, so some flows are missing")
		}
		if found.Problem != "" {
			found.Gaps = append(found.Gaps, "denials are not recorded: "+found.Problem)
		}
		say(found.Gaps)
		before := printed
		printed = map[denied.Key]uint64{}
		for _, flow := range slices.Backward(found.Flows) {
			printed[flow.Key()] = flow.Packets
			switch {
			case flow.Packets <= before[flow.Key()]:
			case output == cli.JSON:
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(flow)
			default:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s  %s, %d in all\n", flow.Last.Format(time.RFC3339), flow, flow.Packets)
			}
		}
		return err
	}
	for {
		err := installer.AwaitReport(ctx, config, subject.Namespace, printNews)
		if err != nil && printed == nil {
			return err
		}
		if !backoff.Sleep(ctx, time.Second/2) {
			return nil
		}
		if err != nil {
			say([]string{err.Error()})
		}
	}
}
