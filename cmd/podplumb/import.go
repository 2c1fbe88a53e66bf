package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podplumb/podplumb/internal/cli"
	"github.com/podplumb/podplumb/internal/importer"
	"github.com/podplumb/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/input"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import -f FILE",
		Short: "Turn an init script or iptables-save text into a profile",
		Long: `Print a NetProfile that does what a script does with iptables, ip6tables, ipset,
sysctl and ip. The input may also be iptables-save text, or a manifest whose
init container holds the script. Nothing is run.

Each line that is not carried over as it stands is listed on standard error,
with the reason. Read that list before you rely on the profile.`,
		Example: `  podplumb import -f deployment.yaml > profile.yaml
  kubectl exec POD -- sh -c 'iptables-save; ip6tables-save' | podplumb import -f - --name web`,
		Args: cobra.NoArgs,
	}
	paths := cli.FilesFlag(cmd, "scripts, saved rules or manifests")
	variables := cmd.Flags().StringArray("set", nil, "`NAME=VALUE` for a variable that the script's text does not decide; repeats")
	name := cmd.Flags().String("name", "", "the profile's `name` (default: the workload's, or \"imported\")")
	strict := cmd.Flags().Bool("strict", false, "if a line is left out, print no profile and exit with 1")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(*paths) == 0 {
			return cli.Usage(errNoFiles)
		}
		if *name != "" && len(validation.IsDNS1123Subdomain(*name)) > 0 {
			return cli.Usage(errors.Errorf("--name: %q is not a profile's name: use lowercase letters, digits, dots and dashes", *name))
		}
		options := importer.Options{Name: *name, Variables: map[string]string{}}
		for _, variable := range *variables {
			name, value, ok := strings.Cut(variable, "=")
			if options.Variables[name] = value; !ok || len(validation.IsCIdentifier(name)) > 0 {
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
		leftOut := false
		for _, r := range result.Remarks {
			fmt.Fprintln(cmd.ErrOrStderr(), r)
			leftOut = leftOut || r.Kind == remark.LeftOut
		}
		switch {
		case result.YAML == "":
			return errors.New("the input holds no iptables, sysctl or ip command that could be carried over")
		case *strict && leftOut:
			return errors.New("some lines were left out, and --strict takes all or none")
		}
		_, err = io.WriteString(cmd.OutOrStdout(), result.YAML)
		return errors.Wrap(err, "writing the profile")
	}
	return cmd
}
