// Package reference prints a program's part of docs/commands.md. The programs link it only under the build tag reference.
package reference

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// PrintAndExit prints root and each command under it as Markdown, in place of running the program.
// A flag that several commands take is described once, under the one that has the most flags.
func PrintAndExit(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	commands := runnable(root)
	byFlags := slices.Clone(commands)
	slices.SortStableFunc(byFlags, func(a, b *cobra.Command) int { return cmp.Compare(len(flagsOf(b)), len(flagsOf(a))) })
	homes := map[string]*cobra.Command{}
	for _, cmd := range byFlags {
		for _, flag := range flagsOf(cmd) {
			homes[identity(flag)] = cmp.Or(homes[identity(flag)], cmd)
		}
	}
	for _, cmd := range commands {
		fmt.Print(section(cmd, homes))
	}
	os.Exit(0)
}

func runnable(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		switch {
		case !cmd.IsAvailableCommand():
		case cmd.HasSubCommands() && cmd.Name() != "completion": // whose subcommands are the shells
			commands = append(commands, runnable(cmd)...)
		default:
			commands = append(commands, cmd)
		}
	}
	return commands
}

func flagsOf(cmd *cobra.Command) (flags []*pflag.Flag) {
	add := func(flag *pflag.Flag) {
		if !flag.Hidden && flag.Name != "v" { // which the page names once
			flags = append(flags, flag)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return flags
}

func identity(flag *pflag.Flag) string { return flag.Name + " " + flag.Usage + " " + flag.DefValue }

func section(cmd *cobra.Command, homes map[string]*cobra.Command) string {
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	shared := map[*cobra.Command][]string{}
	var others []*cobra.Command
	for _, flag := range flagsOf(cmd) {
		home := homes[identity(flag)]
		if home == cmd {
			own.AddFlag(flag)
			continue
		}
		if shared[home] == nil {
			others = append(others, home)
		}
		shared[home] = append(shared[home], "`--"+flag.Name+"`")
	}

	text := "\n## " + cmd.CommandPath() + "\n\n" + cmd.Short + "."
	if _, arguments, ok := strings.Cut(cmd.Use, " "); ok {
		text += " Usage: `" + cmd.Name() + " " + arguments + "`."
	}
	if len(others) > 0 {
		text += "\n"
	}
	for _, home := range others {
		text += fmt.Sprintf("\n- As for [`%s`](#%s): %s", home.Name(), strings.ReplaceAll(home.CommandPath(), " ", "-"), summary(home, shared[home]))
	}
	if !own.HasFlags() {
		return text + "\n"
	}
	return text + "\n\n```text\n" + own.FlagUsages() + "```\n"
}

// summary lists flags of home, or those that are missing from them if that is shorter.
func summary(home *cobra.Command, names []string) string {
	var missing []string
	for _, flag := range flagsOf(home) {
		if name := "`--" + flag.Name + "`"; !slices.Contains(names, name) {
			missing = append(missing, name)
		}
	}
	switch {
	case len(missing) == 0:
		return "all flags"
	case len(missing)+2 < len(names):
		return "all flags but " + strings.Join(missing, ", ")
	}
	return strings.Join(names, ", ")
}
