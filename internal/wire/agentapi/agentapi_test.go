package agentapi

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"net"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Running pods speak what testdata/v1.txt holds. Never edit it: add a version.
func TestVersion1MessagesKeepTheirMeaning(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.txt")
	if err != nil {
		t.Fatal(err)
	}
	applied := []Applied{{Ref{profile.NetProfile, "lock"}, payload.Revision{UID: "u1", Generation: 2}}}
	next := payload.Encoded{Kind: profile.NetProfile, Name: "lock", Revision: payload.Revision{UID: "u1", Generation: 3}, Spec: []byte(`{"reconcile":true}`)}
	lines := bytes.Split(data, []byte("\n"))
	same(t, lines[0], BootstrapRequest{Version, map[CertificateName][]byte{AgentCertificate: {1, 2, 3}}, "c0ffee", Challenge{[]byte{4, 5, 6}, 61001}, applied})
	same(t, lines[1], ChallengeRequired{[]uint16{8080}})
	same(t, lines[2], BootstrapReply{Version, map[CertificateName][]byte{AgentCertificate: {7, 8, 9}}, 2400, "c0ffee", "PEM", []payload.Encoded{next}})
	same(t, lines[3], Report{Profiles: applied, NeedsRestart: true, Failing: true, Repairs: 4, Events: []Event{{DriftRepaired, "a rule"}}})
	same(t, lines[4], Update{Profile: &next})
	same(t, lines[5], Update{RenewWithinSeconds: 5})
	if got := BootstrapPath + " " + FollowPath + " " + StreamProtocol; got != "/bootstrap /follow podplumb/v1" {
		t.Errorf("the routes are %s", got)
	}
}

func same[M any](t *testing.T, frozen []byte, want M) {
	t.Helper()
	var got M
	if err := json.Unmarshal(frozen, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s\nreads as %+v, %v\nwant %+v", frozen, got, err, want)
	}
	if text, err := json.Marshal(want); err != nil || !bytes.Equal(text, frozen) {
		t.Errorf("%+v\nis written as %s, %v\nwant %s", want, text, err, frozen)
	}
}

func TestTheProofIsHMACSHA256(t *testing.T) {
	// Test case 2 of RFC 4231.
	got := hex.EncodeToString(Challenge{Secret: []byte("Jefe")}.proof([]byte("what do ya want for nothing?")))
	if want := "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"; got != want {
		t.Errorf("the proof is %s, want %s", got, want)
	}
}

func TestOnlyTheSecretsHolderPassesTheChallenge(t *testing.T) {
	challenge := NewChallenge()
	for name, test := range map[string]struct {
		listener func(net.Conn)
		passes   bool
	}{
		"the agent":      {func(c net.Conn) { _ = challenge.Answer(c) }, true},
		"another secret": {func(c net.Conn) { _ = NewChallenge().Answer(c) }, false},
		"an echo server": {func(c net.Conn) { _, _ = io.Copy(c, c) }, false},
		"a hang-up":      {func(c net.Conn) { c.Close() }, false},
	} {
		server, pod := net.Pipe()
		go test.listener(pod)
		if err := challenge.Ask(server); (err == nil) != test.passes {
			t.Errorf("%s: the challenge gave %v", name, err)
		}
		server.Close()
	}
}

func TestReadTakesLinesLongerThanItsBufferUpToTheLimit(t *testing.T) {
	long := `{"later":"` + strings.Repeat("x", 2000) + `","renewWithinSeconds":1}` + "\n"
	r := bufio.NewReaderSize(strings.NewReader(long+long), 16)
	if got, err := Read[Update](r, 4096); err != nil || got.RenewWithinSeconds != 1 {
		t.Errorf("a line with an unknown field gave %+v, %v", got, err)
	}
	if _, err := Read[Update](r, 1024); err == nil || !strings.Contains(err.Error(), "limit of 1 KiB") {
		t.Errorf("a line past the limit gave %v", err)
	}
	if _, err := Read[Update](bufio.NewReader(strings.NewReader(`{"renewWithinSeconds":1}`)), 1024); err == nil {
		t.Error("a line that was cut off was taken")
	}
}

func TestTheManualShowsRealMessages(t *testing.T) {
	manual, err := os.ReadFile("README.md")
	frozen, err2 := os.ReadFile("testdata/v1.txt")
	if err != nil || err2 != nil {
		t.Fatal(err, err2)
	}
	shown := regexp.MustCompile(`(?m)^\{.*\n`).FindAll(manual, -1)
	for _, line := range shown {
		if !bytes.Contains(frozen, line) {
			t.Errorf("this is not in the sample: %s", line)
		}
	}
	if len(shown) == 0 {
		t.Error("it shows no message")
	}
}
