package cli

import (
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func TestTheExitStatusTellsFailureFromBadUsage(t *testing.T) {
	for args, want := range map[string]struct {
		status int
		stderr string
	}{
		"group done":        {0, ""},
		"group done -o xml": {2, "use text or json"},
		"group done extra":  {2, "See 'x group done --help'"},
		"group misused":     {2, "x: no\nSee"},
		"group dome":        {2, `unknown command "dome"`},
		"group":             {2, "needs a command"},
		"group failed":      {1, "x: no\n"},
		"group reported":    {1, ""},
	} {
		root, group := &cobra.Command{Use: "x"}, &cobra.Command{Use: "group"}
		root.AddCommand(group)
		for name, err := range map[string]error{"done": nil, "failed": errors.New("no"), "misused": Usage(errors.New("no")), "reported": ErrReported} {
			cmd := &cobra.Command{Use: name, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return err }}
			OutputFlag(cmd)
			group.AddCommand(cmd)
		}
		var stderr strings.Builder
		root.SetErr(&stderr)
		root.SetArgs(strings.Fields(args))
		if status := Run(root); status != want.status || !strings.Contains(stderr.String(), want.stderr) || (want.stderr == "") != (stderr.Len() == 0) {
			t.Errorf("%s: got %d and %q, want %+v", args, status, stderr.String(), want)
		}
	}
}
