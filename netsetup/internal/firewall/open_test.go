//go:build kernel

package firewall

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
	"github.com/podplumb/podplumb/tests/kit/testnet"
)

// The conformance package tests the backends. These tests take parts of the system away.

var rejectAll = &ruleset.Ruleset{Sections: []ruleset.Section{
	{Stage: ruleset.Egress, Lists: [][]ruleset.Rule{{{
		Tests:  []ruleset.Test{{Field: ruleset.Port, Protocols: []profile.Protocol{profile.UDP}, Spans: []ruleset.Span{{From: 53, To: 53}}}},
		Action: ruleset.Action{Verb: ruleset.Reject},
	}}}},
}}

func newPod(t *testing.T) (*testnet.Host, Options) {
	pod := testnet.New(t).Host("pod")
	pod.Serve(testnet.UDP, 53)
	return pod, Options{NetNS: pod.File(), StateDir: t.TempDir()}
}

func expectInForce(t *testing.T, pod *testnet.Host, f *Firewall, want profile.FirewallMode, reason string) {
	t.Helper()
	defer f.Close()
	if _, err := f.Apply(t.Context(), rejectAll); err != nil {
		t.Fatal(err)
	}
	if got, why := f.Backend(); got != want || !strings.Contains(why, reason) {
		t.Errorf("the backend is %s, because %s", got, why)
	}
	if got := pod.Probe(testnet.Probe{Proto: testnet.UDP, To: "127.0.0.1:53"}); got.Outcome != testnet.Refused {
		t.Errorf("the packet was %v", got)
	}
}

func noNFTables() (*nfnetlink.Conn, error) { return nil, errors.New("no nf_tables") }

func TestAutoTakesLegacyOnAKernelWithoutNFTables(t *testing.T) {
	pod, options := newPod(t)
	f, err := open(t.Context(), options, noNFTables)
	if err != nil {
		t.Fatal(err)
	}
	expectInForce(t, pod, f, profile.ModeIPTablesLegacy, "first that works")
}

type refusing struct{ backend }

func (refusing) Converge(context.Context, *ruleset.Ruleset, func() error) ([]string, error) {
	return nil, errors.New("no such module")
}

func TestAutoMovesOnFromABackendThatRefusesTheRules(t *testing.T) {
	pod, options := newPod(t)
	f, err := Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	f.all[0].backend = refusing{f.all[0].backend}
	expectInForce(t, pod, f, profile.ModeIPTablesNFT, "nftables refused the rules: no such module")
}

func TestARuntimeWithoutNetfilterIsNamedAsSuch(t *testing.T) {
	// This is how the program fails there.
	dir := t.TempDir()
	script := "#!/bin/sh\necho \"iptables-restore: unable to initialize table 'filter'\" >&2; exit 1\n"
	if err := os.WriteFile(filepath.Join(dir, "iptables-legacy-restore"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	_, options := newPod(t)
	f, err := open(t.Context(), options, noNFTables)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	_, err = f.Apply(t.Context(), rejectAll)
	for _, want := range []string{"a runtime with netfilter", "nftables: no nf_tables", "unable to initialize table"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

// withOnly runs f in the pod, on a thread that has no other capabilities than these.
func withOnly(t *testing.T, pod *testnet.Host, capabilities uint32, f func()) {
	pod.Do(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		header, all := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		if err := unix.Capget(&header, &all[0]); err != nil {
			t.Fatal(err)
		}
		few := all
		few[0].Effective, few[1].Effective = capabilities, 0
		if err := unix.Capset(&header, &few[0]); err != nil {
			t.Fatal(err)
		}
		defer unix.Capset(&header, &all[0]) //nolint:errcheck // leaving the pod fails if this did
		f()
	})
}

func TestAMissingCapabilityIsNamed(t *testing.T) {
	pod, options := newPod(t)
	for _, c := range []struct {
		capabilities uint32
		mode         profile.FirewallMode
		want         string
	}{
		{0, profile.ModeAuto, "needs root, or the capability NET_ADMIN"},
		{1 << unix.CAP_NET_ADMIN, profile.ModeIPTablesLegacy, "NET_ADMIN and NET_RAW"},
	} {
		withOnly(t, pod, c.capabilities, func() {
			options.Mode = c.mode
			if _, err := Open(t.Context(), options); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q in it", c.mode, err, c.want)
			}
		})
	}
}

func TestNetAdminAloneIsEnoughEvenWithNowhereToWrite(t *testing.T) {
	pod, _ := newPod(t)
	var f *Firewall
	withOnly(t, pod, 1<<unix.CAP_NET_ADMIN, func() {
		var err error
		if f, err = Open(t.Context(), Options{StateDir: "/proc/read-only"}); err == nil {
			_, err = f.Apply(t.Context(), rejectAll)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	// It was opened in the pod, and stays there although this thread has left.
	expectInForce(t, pod, f, profile.ModeNFTables, "first that works")
}
