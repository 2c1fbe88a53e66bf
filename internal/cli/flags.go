package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// Output is the value of -o: how a command prints its report.
type Output string

// The output formats.
const (
	Text Output = "text"
	JSON Output = "json"
)

// OutputFlag adds -o to cmd.
func OutputFlag(cmd *cobra.Command) *Output {
	o := Text
	cmd.Flags().VarP(&o, "output", "o", "print the report as text or json")
	Complete(cmd, "output", Text, JSON)
	return &o
}

// Set implements pflag.Value.
func (o *Output) Set(s string) error {
	format := Output(strings.ToLower(strings.TrimSpace(s)))
	if format != Text && format != JSON {
		return errors.New("use text or json")
	}
	*o = format
	return nil
}

// Type implements pflag.Value.
func (*Output) Type() string { return "format" }

func (o *Output) String() string { return string(*o) }

// WriteJSON prints a report for -o json.
func WriteJSON[Report any](w io.Writer, report Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return errors.Wrap(encoder.Encode(report), "writing the report")
}

// FilesFlag adds -f to cmd. Package input reads what it names.
func FilesFlag(cmd *cobra.Command, usage string) *[]string {
	return cmd.Flags().StringArrayP("filename", "f", nil, usage+": a `file`, a directory, or - for standard input; repeats")
}

// Mode lets a profile.FirewallMode be a flag: flags.Var((*cli.Mode)(&mode), …).
type Mode profile.FirewallMode

// Set implements pflag.Value.
func (m *Mode) Set(s string) error { return (*profile.FirewallMode)(m).UnmarshalText([]byte(s)) }

// Type implements pflag.Value.
func (*Mode) Type() string { return "mode" }

func (m *Mode) String() string { return string(*m) }

// Complete offers choices for one of cmd's flags in shell completion.
func Complete[S ~string](cmd *cobra.Command, flag string, choices ...S) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // the flag's name is wrong, which no input can cause
	}
}
