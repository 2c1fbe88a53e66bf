package main

import (
	"fmt"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/learn"
	"github.com/podplumb/podplumb/installer"
	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/internal/cli/workload"
	"github.com/podplumb/podplumb/internal/lang/yamltext"
	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func learnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn (POD | KIND/NAME | -f DENIED.json)",
		Short: "Print the smallest profile that passes what was denied, or would have been",
		Long: `Merge the flows that all of a workload's pods have recorded into a profile that
passes them. It prefers a Service, then the name that the app asked for, then
the address, and holds the result against each flow as podplumb trace would.

For a running pod or workload it prints the whole profile that did the auditing
or the denying, with the new rules and enforced, ready for kubectl apply. With
--profile it prints only the rules that this file lacks.

Read the result before you apply it: it passes whatever the app tried.`,
		Example: `  podplumb learn deploy/runner -n ci >profile.yaml
  podplumb learn -f denied.json --wildcard '*.s3.example.com'
  podplumb learn deploy/runner --profile profile.yaml`,
		Args: cobra.MaximumNArgs(1),

		ValidArgsFunction: completePod,
	}
	var where subjectFlags
	where.register(cmd)
	var in learn.Input
	records := cli.FilesFlag(cmd, "what podplumb denied -o json or netsetup denied -o json has printed")
	existing := cmd.Flags().String("profile", "", "print only what to add to the profile in this `file`")
	cmd.Flags().StringVar(&in.Name, "name", "", "the profile's `name`; left out, that of the profile which recorded the flows, or of the workload")
	cmd.Flags().StringVar(&in.Source, "source", "", "take the flows that this `profile` has recorded, where several have; pod/annotations is a pod's annotations")
	cmd.Flags().Func("wildcard", "join the names below a domain into this `wildcard`, such as *.example.org; repeats", func(text string) error {
		var host profile.Host
		err := host.UnmarshalText([]byte(text))
		if err == nil && !host.IsWildcard() {
			err = errors.Errorf("write it with its star, as in *.%s", host)
		}
		in.Wildcards = append(in.Wildcards, host)
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case len(args) > 0 == (len(*records) > 0):
			return cli.Usage(errors.New("name a pod or a workload, or give -f, and not both"))
		case len(args) > 0:
			err = readLiveFlows(cmd, &where, args[0], &in)
		default:
			in.Namespace = where.namespace
			in.Record, err = readRecords(cmd, *records)
		}
		if err == nil && *existing != "" {
			in.Existing, err = readOneProfile(cmd, *existing)
		}
		if err != nil {
			return err
		}
		text, notes, err := learn.Learn(in)
		if err != nil {
			return err
		}
		warnOf(cmd, notes)
		_, err = fmt.Fprint(cmd.OutOrStdout(), text)
		return errors.WithStack(err)
	}
	return cmd
}

func readLiveFlows(cmd *cobra.Command, where *subjectFlags, argument string, in *learn.Input) error {
	config, subject, err := where.find(argument)
	if err != nil {
		return err
	}
	found, err := installer.ReadDenied(cmd.Context(), config, subject)
	if err != nil {
		return err
	}
	rules, err := installer.ReadPodRules(cmd.Context(), config, subject.Namespace, found.Pods[len(found.Pods)-1])
	if err != nil {
		return err
	}
	var variables variablesFlag
	if err := variables.addReported(rules); err != nil {
		return err
	}
	in.Record = found.Record
	in.InForce = rules.Sources
	in.Variables = variables.Variables
	in.Namespace = subject.Namespace
	in.Workload = subject.Name
	in.Pods = len(found.Pods)
	in.Gaps = found.Gaps
	in.Now = found.Now
	return nil
}

func readRecords(cmd *cobra.Command, paths []string) (*denied.Record, error) {
	files, err := input.Read(paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	var records []*denied.Record
	for _, file := range files {
		text, err := yamltext.Clean(file.Data)
		if err != nil {
			return nil, errors.Wrap(err, file.Name)
		}
		record, err := denied.Decode(text)
		if err != nil {
			return nil, errors.Wrap(err, file.Name)
		}
		records = append(records, record)
	}
	return denied.Merge(records...), nil
}

func readOneProfile(cmd *cobra.Command, path string) (*profile.Source, error) {
	files, err := input.Read([]string{path}, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	plan, err := workload.Plan(files)
	if err != nil {
		return nil, err
	}
	if len(plan.Sources) != 1 {
		return nil, errors.Errorf("%s has %d profiles: give --profile a file with one", path, len(plan.Sources))
	}
	return &plan.Sources[0], nil
}
