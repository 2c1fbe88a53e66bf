//go:build cluster

package demo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// demo keeps its files, and so its cluster, in a directory that must be empty again afterwards.
func demo(t *testing.T) (cmd *exec.Cmd, dir string) {
	dir = t.TempDir()
	// A job in the background inherits a SIGINT that is ignored, which a shell cannot trap.
	cmd = exec.Command("env", "--default-signal=INT", "make", "-C", testcluster.Root(), "demo")
	cmd.Env = append(os.Environ(), "TMPDIR="+dir)
	return cmd, dir
}

func awaitNothingLeft(t *testing.T, dir string) {
	t.Helper()
	testcluster.Eventually(t, "the demo's files and processes to go", func() error {
		files, _ := filepath.Glob(dir + "/*")
		processes, _ := exec.Command("pgrep", "-af", dir).Output()
		if len(files)+len(processes) > 0 {
			return errors.Errorf("left are %q and\n%s", files, processes)
		}
		return nil
	})
}

func TestTheDemoShowsEveryEffectAndCleansUp(t *testing.T) {
	t.Parallel()
	cmd, dir := demo(t)
	if output := testcluster.Run(t, cmd).OK(); !strings.Contains(output, "Every effect was there") {
		t.Errorf("the demo stopped early:\n%s", output)
	}
	awaitNothingLeft(t, dir)
}

func TestCtrlCLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	cmd, dir := demo(t)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var cgroups []byte
	testcluster.Eventually(t, "the node to start", func() (err error) {
		logs, _ := filepath.Glob(dir + "/*/cluster/etcd.log")
		if len(logs) == 0 {
			return os.ErrNotExist
		}
		cgroups, err = os.ReadFile(filepath.Join(filepath.Dir(logs[0]), "cgroups"))
		return err
	})
	if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if cmd.Wait() == nil {
		t.Error("the demo reports success")
	}
	awaitNothingLeft(t, dir)
	for cgroup := range strings.FieldsSeq(string(cgroups)) {
		if _, err := os.Stat(cgroup); err == nil {
			t.Errorf("%s is left", cgroup)
		}
	}
}
