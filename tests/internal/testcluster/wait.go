//go:build cluster

package testcluster

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/pkg/errors"
)

// Eventually waits until try returns nil. It gives up after five minutes, as an install does, times $PATIENCE.
func Eventually(t testing.TB, what string, try func() error) {
	t.Helper()
	check(t, poll(what, try))
}

// Hopeless marks an error after which Eventually need not try again.
func Hopeless(err error) error { return hopeless{err} }

type hopeless struct{ error }

func poll(what string, try func() error) error {
	patience, _ := strconv.Atoi(os.Getenv("PATIENCE"))
	deadline := time.Now().Add(time.Duration(max(patience, 1)) * 5 * time.Minute)
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		err := try()
		if err == nil || errors.As(err, new(hopeless)) || time.Now().After(deadline) {
			return errors.Wrapf(err, "waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
