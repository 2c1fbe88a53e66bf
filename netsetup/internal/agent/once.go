//go:build linux

package agent

import (
	"context"

	"github.com/podplumb/podplumb/netsetup/internal/apply"
)

// ApplyOnce makes the apply with which Run would start, and returns. A privileged container calls it ahead of a pod's
// agent, which cannot write sysctls. The agent then finds everything in force, and takes up the state.
func ApplyOnce(ctx context.Context, config Config) error {
	config.WaitForLinks = true
	config.Records = true
	namespace, err := apply.OpenToWrite(ctx, config.Options, RefuseIfRunning)
	if err != nil {
		return err
	}
	defer namespace.Close()
	namespace.ForgetSysctls()
	l := &loop{agent: &Agent{changed: make(chan struct{})}, namespace: namespace, saved: saved{dir: config.SavedDir, readOnly: true}}
	defer l.close()
	return l.start(ctx, config.Goal)
}
