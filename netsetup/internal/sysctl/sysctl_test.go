//go:build linux

package sysctl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/internal/sysctl"
)

// treeWith stands in for /proc/sys, since a test must not write the keys of the whole machine.
func treeWith(t *testing.T, key, value string) sysctl.Tree {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, key), []byte(value+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return sysctl.Tree(dir)
}

func TestAValueThatIsAlreadyThereIsNotWritten(t *testing.T) {
	for _, c := range []struct {
		key, wanted, actual string
		holds               bool
	}{
		{"ip_local_port_range", "1024 65000", "1024\t65000", true},
		{"ip_local_port_range", "1024 65000", "1024\t65001", false},
		{"tcp_fastopen", "0x403", "1027", true},
		{"tcp_congestion_control", "bbr", "cubic", false},
		{"ip_local_reserved_ports", "82,80,81,9000", "80-82,9000", true},
		{"ip_local_reserved_ports", "80,82", "80-82", false},
		{"ip_local_reserved_ports", "80", "", false},
	} {
		change, err := treeWith(t, c.key, c.actual).Set(sysctl.Setting{Name: c.key, Path: c.key, Value: c.wanted})
		if err != nil || (change == nil) != c.holds {
			t.Errorf("%s is %q, wanted %q: got change %v and error %v", c.key, c.actual, c.wanted, change, err)
		}
	}
}

func TestAKeyOfTheWholeNodeIsOnlyEverRaised(t *testing.T) {
	for _, c := range []struct{ actual, wanted, result, err string }{
		{"65530", "262144", "262144", ""},
		{"1048576", "262144", "1048576", ""},
		{"18446744073692774399", "4096", "18446744073692774399", ""},
		{"10\t500", "20 100", "20 500", ""},
		{"10", "-1", "10", "only ever raised"},
		{"core", "other", "core", "only ever raised"},
	} {
		tree := treeWith(t, "key", c.actual)
		_, err := tree.Set(sysctl.Setting{Name: "vm.key", Path: "key", Value: c.wanted, RaiseOnly: true})
		if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("from %q to %q: got error %v, want %q", c.actual, c.wanted, err, c.err)
		}
		if got, _ := tree.Read("key"); got != c.result {
			t.Errorf("from %q to %q: got %q, want %q", c.actual, c.wanted, got, c.result)
		}
	}
}

func TestReleaseLeavesAValueThatSomebodyElseHasSetSince(t *testing.T) {
	for since, want := range map[string]string{"2": "1", "3": "3"} {
		tree := treeWith(t, "key", "1")
		ledger := sysctl.Ledger{}
		if err := ledger.Set(tree, sysctl.Setting{Name: "net.key", Path: "key", Value: "2"}); err != nil {
			t.Fatal(err)
		}
		if err := tree.Write("key", since); err != nil {
			t.Fatal(err)
		}
		if err := ledger.Release(tree, nil); err != nil {
			t.Fatal(err)
		}
		if got, _ := tree.Read("key"); got != want {
			t.Errorf("with %s written since, got %s, want %s", since, got, want)
		}
	}
}
