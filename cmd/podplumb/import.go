package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer"
	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/cli/input"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import -f FILE [-- ARGUMENT...]",
		Short: "Turn an init script or iptables-save text into a profile",
		Long: `Print a NetProfile that does what a script does with iptables, ip6tables, ipset,
sysctl, ip, tc and ethtool. The input may also be iptables-save text, a WireGuard
configuration, or a manifest whose init container holds the script. The words
after -- are the script's arguments. Nothing is run.

Each line that is not carried over as it stands is listed on standard error,
with the reason, and with -v those that are not needed too. If a line that stops
traffic is left out, the last line says so, and the exit status is 1.`,
		Example: `  podplumb import -f deployment.yaml > profile.yaml
  kubectl exec POD -- sh -c 'iptables-save; ip6tables-save' | podplumb import -f - --name web`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() == 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
	}
	paths := cli.FilesFlag(cmd, "scripts, saved rules or manifests")
	variables := cmd.Flags().StringArray("set", nil, "`NAME=VALUE` for a variable that the script's text does not decide; repeats")
	name := cmd.Flags().String("name", "", "the profile's `name` (default: the workload's, or \"imported\")")
	strict := cmd.Flags().Bool("strict", false, "if a line is left out, print no profile and exit with 1")
	verbose := cmd.Flags().CountP("v", "v", "also list the lines that are not needed") // in place of the log level
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(*paths) == 0 {
			return cli.Usage(errNoFiles)
		}
		if *name != "" && len(validation.IsDNS1123Subdomain(*name)) > 0 {
			return cli.Usage(errors.Errorf("--name: %q is not a profile's name: use lowercase letters, digits, dots and dashes", *name))
		}
		options := importer.Options{Name: *name, Variables: map[string]string{}}
		if cmd.ArgsLenAtDash() == 0 {
			options.Arguments = append([]string{}, args...)
		}
		for _, variable := range *variables {
			name, value, ok := strings.Cut(variable, "=")
			options.Variables[name] = value
			if !ok || len(validation.IsCIdentifier(name)) > 0 {
				return cli.Usage(errors.Errorf("--set: %q is not NAME=VALUE: write it like SERVER=192.0.2.1", variable))
			}
		}
		files, err := input.Read(*paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		result, err := importer.Import(files, options)
		if err != nil {
			return err
		}
		if *verbose == 0 {
			result.Remarks = slices.DeleteFunc(result.Remarks, func(r remark.Remark) bool { return r.Kind == remark.Unneeded })
		}
		return printImported(cmd, result, *strict)
	}
	return cmd
}

const importADump = `Little of the script could be followed. Try the rules that it leaves in a running pod:
    kubectl exec POD -- sh -c 'iptables-save; ip6tables-save' | podplumb import -f -
Such a dump holds no routes, links or forwarding, so add those yourself.`

func printImported(cmd *cobra.Command, result importer.Result, strict bool) error {
	leftOut := false
	for _, r := range result.Remarks {
		fmt.Fprintln(cmd.ErrOrStderr(), r)
		leftOut = leftOut || r.Kind == remark.LeftOut
	}
	if result.YieldsLittle {
		fmt.Fprintln(cmd.ErrOrStderr(), importADump)
	}
	lost := describeLostDenies(result.LostDenies)
	var problem string
	switch {
	case result.YAML == "":
		problem = "the input holds no iptables, sysctl or ip command that could be carried over"
	case strict && leftOut:
		problem = "some lines were left out, and --strict takes all or none"
	default:
		text := result.YAML
		if lost != "" { // the file says so too, for whoever did not see the exit status
			text += "# INCOMPLETE: " + lost + "\n"
		}
		if _, err := io.WriteString(cmd.OutOrStdout(), text); err != nil {
			return errors.Wrap(err, "writing the profile")
		}
	}
	if problems := slices.DeleteFunc([]string{problem, lost}, func(s string) bool { return s == "" }); len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

// describeLostDenies gives one line, or "" if there are none.
func describeLostDenies(places []remark.Place) string {
	const most = 5
	if len(places) == 0 {
		return ""
	}
	var lines []string
	for _, at := range places[:min(len(places), most)] {
		lines = append(lines, fmt.Sprintf("%s:%d", strings.Join(strings.Fields(at.File), " "), at.Line))
	}
	list := strings.Join(lines, ", ")
	if len(places) > most {
		list += fmt.Sprintf(" and %d more lines", len(places)-most)
	}
	return "a deny was lost, so the profile may pass traffic that the input stops: make up for " + list + " before you apply it"
}
