package shell

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
)

// standIns are the only commands of the tests' scripts that are not bash's own. They are functions, and PATH is empty.
// "record ID WORD..." stands for a command that is imported, and "lsmod N" for a question about the world: bit N of WORLD.
const standIns = `
record() { local IFS='|'; printf '%s\n' "${*//$'\n'/ }" >&9; return 0; }
lsmod() { return $(( WORLD >> $1 & 1 )); }
sh() { "$BASH" "$@"; }
export -f record lsmod sh
`

// recorder is a Host that knows only record.
type recorder struct{ commands []Command }

func (r *recorder) Run(c Command) (Status, bool) {
	if c.Args[0] == "record" {
		r.commands = append(r.commands, c)
	}
	return Succeeded, c.Args[0] == "record"
}
func (*recorder) Write(Command) bool       { return false }
func (*recorder) File(string) (Text, bool) { return Text{}, false }
func (*recorder) Wait(remark.Place)        {}

// prediction is what following a script says that it records.
type prediction struct {
	// sure holds the calls that it surely makes, in order, and unsure the IDs of those with any doubt.
	sure   []string
	unsure map[string]bool
	// leftOut holds the remarks on what was not followed, after which nothing is promised.
	leftOut []string
}

func idOf(call string) string {
	id, _, _ := strings.Cut(call, "|")
	return id
}

func predict(t *testing.T, script string) prediction {
	t.Helper()
	var host recorder
	var log remark.Log
	lines := LineStarts(script)
	s := New(&host, &log, map[string]string{"ENV1": "e"}, nil)
	if err := s.Script(Text{Body: script, File: "script", Line: func(offset int) int { return lines.Index(offset) + 1 }}, nil); err != nil {
		t.Fatalf("%v\n%s", err, script)
	}
	p := prediction{unsure: map[string]bool{}}
	for _, c := range host.commands {
		if c.Doubt != "" || FirstUnknown(c.Args...) != "" {
			p.unsure[c.Args[1]] = true
		} else {
			p.sure = append(p.sure, strings.ReplaceAll(strings.Join(c.Args[1:], "|"), "\n", " "))
		}
	}
	for _, r := range log.Remarks() {
		if r.Kind == remark.LeftOut {
			p.leftOut = append(p.leftOut, r.String())
		}
	}
	return p
}

// runBash gives what a script records in one world, and whether it succeeds.
func runBash(t *testing.T, script string, world int) (calls []string, ok bool) {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "bash", "--norc", "-c", "exec 9>calls"+standIns+script)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + dir, "LC_ALL=C", "ENV1=e", "WORLD=" + strconv.Itoa(world), "OUTSIDE=" + []string{"", "a", "a b", "2"}[world%4]}
	runErr := cmd.Run()
	data, err := os.ReadFile(filepath.Join(dir, "calls"))
	if err != nil {
		t.Fatal(err, runErr)
	}
	for line := range strings.Lines(string(data)) {
		calls = append(calls, strings.TrimSuffix(line, "\n"))
	}
	return calls, runErr == nil
}

// check fails unless bash makes exactly the sure calls, and besides them only calls that are reported as unsure.
func (p prediction) check(t *testing.T, script string, world int) {
	t.Helper()
	calls, ok := runBash(t, script, world)
	isUnsure := func(call string) bool { return p.unsure[idOf(call)] }
	want, got := slices.DeleteFunc(slices.Clone(calls), isUnsure), slices.DeleteFunc(slices.Clone(p.sure), isUnsure)
	if !ok && len(want) < len(got) { // a script that fails starts no pod, so it is followed as if it does not
		got = got[:len(want)]
	}
	for _, call := range p.sure {
		if ok && !slices.Contains(calls, call) {
			t.Errorf("bash does not record %q", call)
		}
	}
	if !slices.Equal(got, want) || t.Failed() {
		t.Fatalf("in world %d\n%s\nbash records %q\npredicted    %q\nunsure of %v", world, script, want, got, slices.Sorted(maps.Keys(p.unsure)))
	}
}

func TestRandomScriptsRunWhatBashRuns(t *testing.T) {
	scripts := 300
	if more, err := strconv.Atoi(os.Getenv("SCRIPTS")); err == nil {
		scripts = more
	}
	compared, sureCalls, exact := 0, 0, 0
	for seed := range scripts {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			asksWorld := seed%2 == 1
			script := randomScript(uint64(seed), asksWorld)
			p := predict(t, script)
			if len(p.leftOut) > 0 {
				return
			}
			compared++
			sureCalls += len(p.sure)
			if len(p.unsure) == 0 {
				exact++
			}
			p.check(t, script, seed%8)
			if asksWorld {
				p.check(t, script, 7-seed%8)
			}
		})
	}
	t.Logf("of %d scripts, %d were compared and %d had no doubt; they made %d sure calls", scripts, compared, exact, sureCalls)
	if compared < scripts*3/4 || exact < scripts/5 || sureCalls < 3*scripts {
		t.Error("too little was predicted to show anything")
	}
}

// Each of these is decided by its text, so doubt would be a failure too.
func TestTheShellsCornersAreFollowedExactly(t *testing.T) {
	for _, script := range []string{
		`A=1 B=; [[ ! -z $B || ! -z $A ]] && record 1; [[ ! -z $A && ! -z $B ]] && record 2; [[ a = b && a = a || a = a ]] && record 3`,
		`[ ! a = a -o b = b ] && record 1; [ ! -n "" -a -n "" ] || record 2; [ -o = -o ] && record 3; [ "]" ] && record 4`,
		`f() { return 3; }; f; record 1 $?; g() { false; return; }; g || record 2; (exit 5); record 3 $?`,
		`case a in a) false;; esac || record 1; for i in 1; do false; done || record 2; X=$(false) || record 3`,
		`i=0; while true; do i=$((i+1)); record 1 $i; [ $i -ge 3 ] && break; done; record 2`,
		`f() { declare X=2; }; X=1; f; record 1 $X; printf -v X %s 3; record 2 $X; ((X++)); record 3 $X`,
		`set a b; record 1 $2; set -e -- c; record 2 "x$@y" $#`,
		`export X=1; sh -c 'record 1 $X'; Y=2 sh -c 'record 2 $Y'; set -a; Z=3; sh -c 'record 3 $Z'`,
		`(set -e; false; record 1); set -o pipefail; false | true || record 2`,
		`X=1; : ${X:-$(record 1)}; X=a\ b; record 2 "$X"`,
		`f() { record 1; }; (f() { record 2; }); f; X=1; X=2 & wait; record 3 $X`,
		`printf ' a b \n\nc\\d\nlast' | { all=; while read -r x; do all="$all,$x"; done; record 1 "$all" "$x"; }`,
		`all=; while IFS= read -r x; do all="$all,$x"; done < <(echo " a"; echo b); record 1 "$all"`,
		`{ read x; read y; } <<< one; record 1 $? "$x" "$y"`,
		`record 1 "$({ echo a >&2; } 2>&1)" "$(echo b >/dev/null)"`,
	} {
		p := predict(t, script)
		if len(p.unsure)+len(p.leftOut) > 0 || len(p.sure) == 0 {
			t.Errorf("%s\ngives %+v", script, p)
		}
		p.check(t, script+"\ntrue", 0)
	}
}

func TestWhatTheTextDoesNotDecideIsNeverSure(t *testing.T) {
	for _, script := range []string{
		`f() { lsmod 0 && return 0; return 1; }; f || record 1`,
		`lsmod 0 || exit 0; record 1`,
		`(lsmod 0 || exit 1; record 1); true`,
		`(set -e; lsmod 0; record 1); true`,
		`for i in 1 2; do lsmod 0 && continue; record 1; done`,
		`X=1; for i in $OUTSIDE; do [ $X = 2 ] && record 1; X=2; done`,
		`f() { record 1 $2; }; f $OUTSIDE b`,
		`set -- a b; lsmod 0 && shift; record 1 $1`,
		`X=; lsmod 0 && : ${X:=1}; record 1 $X`,
		`lsmod 0 && f() { record 1; }; f`,
		`X=1; sh -c 'record 1 $X'`,
		`X=ab; record 1 ${X/#a/c}`,
		`X=1+2; record 1 $((X))`,
		`IFS=,; X=a,,b; record 1 $X`,
		`printf 'a\nb\n' | { lsmod 0; read -r x; record 1 "$x"; }`,
		`record 1 /etc/*`,
		`IP=$(hostname -i); [[ $IP == *:* ]] || record 1`,
		`IP=$(hostname -i); record 1 ${IP##*.}`,
		`: <(record 1)`,
		`record 1 &`,
		`trap 'record 1' EXIT`,
		`id proxy && record 1`,
		`command -v iperf || record 1`,
		`echo >/dev/tcp/localhost/1 || record 1`,
	} {
		if p := predict(t, script); !p.unsure["1"] || len(p.sure) > 0 {
			t.Errorf("%s\ngives %+v", script, p)
		}
	}
}
