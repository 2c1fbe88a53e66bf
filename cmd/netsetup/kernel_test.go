//go:build kernel

package main

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// isolate gives the calling goroutine, and the programs that it starts, a
// network namespace and a /run of their own. The thread ends with the goroutine.
func isolate() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS); err != nil {
		return errors.Wrap(err, "making namespaces, which needs root")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return unix.Mount("tmpfs", "/run", "tmpfs", 0, "")
}

func TestCommandsInANamespace(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/kernel", Cmds: scriptCommands, Setup: func(*testscript.Env) error {
		if err := isolate(); err != nil {
			return err
		}
		uplink := exec.Command("ip", "-batch", "-")
		uplink.Stdin = strings.NewReader("link set lo up\nlink add eth0 up type veth peer name far\nlink set far up\n" +
			"address add 10.0.0.2/24 dev eth0\nroute add default via 10.0.0.1\n")
		output, err := uplink.CombinedOutput()
		return errors.Wrap(err, string(output))
	}})
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^[#$] (.*)\n`)
)

// TestThePagesSessionRunsAsShown runs the page's console blocks in one shell.
// Each line of output that it shows must be printed, in order; … stands for any text.
func TestThePagesSessionRunsAsShown(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../docs/netsetup.md")
	if err != nil {
		t.Fatal(err)
	}
	script, shown := "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n", ""
	for _, block := range consoleBlock.FindAllStringSubmatch(string(text), -1) {
		for _, command := range prompt.FindAllStringSubmatch(block[1], -1) {
			script += command[1] + "\n"
		}
		shown += prompt.ReplaceAllString(block[1], "")
	}
	if err := isolate(); err != nil || shown == "" {
		t.Fatalf("%v; the page shows %q", err, shown)
	}
	shell := exec.CommandContext(t.Context(), "bash", "-ec", script)
	shell.Dir = "../.."
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	rest := string(output)
	for line := range strings.Lines(shown) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), " ", " +")
		found := regexp.MustCompile(`(?m)^` + strings.ReplaceAll(pattern, "…", ".*") + ` *$`).FindStringIndex(rest)
		if found == nil {
			t.Fatalf("the page shows %q, but the commands print:\n%s", line, output)
		}
		rest = rest[found[1]:]
	}
}
