package inspect

import (
	"context"
	"fmt"
	"testing"

	"github.com/pkg/errors"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
)

type answer struct {
	stdout, stderr string
	err            error
}

// script gives one answer to each run.
type script struct {
	remotecommand.Executor
	answers []answer
}

func (s *script) StreamWithContext(_ context.Context, to remotecommand.StreamOptions) error {
	next := s.answers[0]
	s.answers = s.answers[1:]
	fmt.Fprint(to.Stdout, next.stdout)
	fmt.Fprint(to.Stderr, next.stderr)
	return next.err
}

func TestOnlyACommandWhoseOutputWasLostIsRunAgain(t *testing.T) {
	failed := exec.CodeExitError{Err: errors.New("exit code 1"), Code: 1}
	for want, answers := range map[string][]answer{
		"in sync":                              {{}, {}, {stdout: "in sync"}},
		"drifted":                              {{err: failed}, {stdout: "drifted", err: failed}},
		"no state":                             {{stderr: "no state\n", err: failed}},
		"forbidden":                            {{err: errors.New("forbidden")}},
		"its output did not arrive: try again": {{}, {}, {}},
	} {
		var out output
		command := &script{answers: answers}
		err := out.collect(t.Context(), command)
		got := out.stdout.String()
		if err != nil {
			got = err.Error()
		}
		if got != want || len(command.answers) > 0 {
			t.Errorf("got %q with %d runs to spare, want %q", got, len(command.answers), want)
		}
	}
}
