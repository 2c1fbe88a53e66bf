package importer

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/podplumb/podplumb/internal/cli/input"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var update = flag.Bool("update", false, "write the .want files again")

var samples = []string{"mesh.sh", "lock.sh", "gateway.sh", "untidy.sh", "saved.rules", "manifest.yaml"}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// imported gives the remarks and then the profiles, which it holds to being valid.
func imported(t testing.TB, name, text string) (string, []profile.Profile) {
	t.Helper()
	result, err := Import([]input.File{{Name: name, Data: []byte(text)}}, Options{})
	if err != nil {
		return err.Error(), nil
	}
	profiles, err := profile.Parse("the result", []byte(result.YAML))
	if err != nil {
		t.Fatalf("%v\n%s", err, result.YAML)
	}
	var all strings.Builder
	for _, r := range result.Remarks {
		fmt.Fprintln(&all, r)
	}
	return all.String() + result.YAML, profiles
}

// The kernel test shows that the first three of these profiles mean what their scripts do.
func TestSamplesGiveTheirProfilesAndRemarks(t *testing.T) {
	for _, name := range samples {
		t.Run(name, func(t *testing.T) {
			got, _ := imported(t, name, sample(t, name))
			if *update {
				if err := os.WriteFile(filepath.Join("testdata", name+".want"), []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(sample(t, name+".want"), got); diff != "" {
				t.Error(diff)
			}
			if fromWindows, _ := imported(t, name, "\uFEFF"+strings.ReplaceAll(sample(t, name), "\n", "\r\n")); fromWindows != got {
				t.Errorf("as Windows saves it: %s", cmp.Diff(got, fromWindows))
			}
		})
	}
}

func TestAScriptIsFollowedAsFarAsItsTextDecides(t *testing.T) {
	const prelude = "deny() { iptables -A OUTPUT -d \"10.0.0.$1\" -j DROP; }\n"
	for script, want := range map[string]string{
		"for n in 1 3 5; do [ $n -gt 3 ] && break; deny $n; done":                        "to: [10.0.0.1, 10.0.0.3]}",
		"n=1; while [ $n -lt 4 ]; do deny $n; n=$((n + 2)); done":                        "to: [10.0.0.1, 10.0.0.3]}",
		"L=1,3; IFS=,; for n in $L; do deny $n; done":                                    "to: [10.0.0.1, 10.0.0.3]}",
		"for n in $(seq 4 7); do deny $n; done":                                          "to: [10.0.0.4/30]}",
		"M=b; case $M in a) deny 1;; b|c) deny 2;; *) deny 3;; esac":                     "to: [10.0.0.2]}",
		"n=1; (n=2); f() { local n=3; }; f; deny $n":                                     "to: [10.0.0.1]}",
		"deny 1; exit 0; deny 3":                                                         "to: [10.0.0.1]}",
		"IPT=$(which iptables); sudo $IPT -AOUTPUT":                                      "left out: iptables would refuse it",
		"IPT=`command -v iptables`; sudo $IPT -A OUTPUT -d ! 10/8 -jDROP":                "not: {to: [10.0.0.0/8]}}",
		"sh -ec 'eval \"ip route add $1 dev eth1\"' sh 10.1.0.0/16":                      "{to: 10.1.0.0/16, dev: eth1}",
		"ip a && ip rule | grep -q 100 || ip rule add to 10.0.0.1 table 100":             "left out: whether it runs",
		"ip rule | grep -q 100 || ip rule add to 10.0.0.1 table 100":                     "{to: [10.0.0.1], table: 100, priority: 32765}",
		"ip rule | grep -q 100 && ip rule add to 10.0.0.1 table 100":                     "left out: whether it runs",
		"[ $(cat /proc/sys/net/ipv4/ip_forward) = 1 ] || sysctl net.ipv4.ip_forward=1":   "forwarding: [ipv4]",
		"printf 'net.core.somaxconn = %d\\n' 99 >/etc/sysctl.d/a.conf; sysctl --system":  `{name: net.core.somaxconn, value: "99"}`,
		"sysctl -w net.core.somaxconn=1 || exit 1":                                       `value: "1"}`,
		"n=1; grep -q x /f && n=2; deny $n":                                              "left out: $n has no value here",
		"deny\u00a01":                                                                    "to: [10.0.0.1]}",
		"deny $((N + 1))":                                                                "left out: $((N + 1)) is known only",
		"deny ${#N}":                                                                     "left out: ${#N} is known only",
		"while read n; do deny 1; done </g":                                              "left out: whether it runs depends on `read n`",
		"iptables -I INPUT 1 -s $X -j ACCEPT; iptables -I INPUT 2 -p udp -j DROP":        "{action: drop, proto: [udp]}",
		"iptables -N A; iptables -A A -j A; iptables -A INPUT -j A":                      "the chains call each other in a loop",
		"iptables -t nat -A OUTPUT -p tcp -m state --state NEW --syn -j REDIRECT --to 1": `{action: redirect, target: "1", to: [0.0.0.0/0], proto: [tcp]}`,
		"m() { iptables -t mangle -A OUTPUT \"$@\"; }; m -m mark --mark 1 -j RETURN; m -p tcp -j MARK --set-mark 1; m -j MARK --or-mark 2": "depends on a mark that a rule in between may have changed",
		"f() { f; }; f":                     "f:2: the script loops or nests too far",
		"a=x; while [ 1 ]; do a=$a$a; done": "f:2: the script loops or nests too far",
		"deny 1\nif true; then":             "f:3: this is not valid shell",
		"for n in {1..1001}; do for p in tcp udp; do ip route add 10.0.$((n/250)).$((n%250)) dev $p metric ${#p}$n table $((n+1000)); ip rule add table $n; done; done": "past the limit of 2000",
	} {
		if got, _ := imported(t, "f", prelude+script); !strings.Contains(got, want) {
			t.Errorf("%s\ngives\n%s\nwithout %q", script, got, want)
		}
	}
}

func TestALongBlockListBecomesOneRule(t *testing.T) {
	var saved strings.Builder
	for i := range 3 * profile.MaxRules {
		fmt.Fprintf(&saved, "-A OUTPUT -d 10.%d.%d.1/32 -j DROP\n", i/256, i%256)
	}
	text, profiles := imported(t, "f", saved.String())
	if len(profiles) != 1 || len(profiles[0].Spec.Filter.Egress.Rules) != 1 || len(profiles[0].Spec.Filter.Egress.Rules[0].To) != 3*profile.MaxRules {
		t.Errorf("got %.500s", text)
	}
}

// FuzzImport wants a valid profile or an error from any input, and no panic.
func FuzzImport(f *testing.F) {
	for _, name := range samples {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) { imported(t, "f", text) })
}

// FuzzRule spends all its time on the words of iptables and ip.
func FuzzRule(f *testing.F) {
	f.Add("-t nat -A OUTPUT ! -s 10/8 -p tcp --dport 1:9 -j DNAT --to [::1]:80", "route add default via 10.0.0.1 dev a table 7")
	f.Add("-I INPUT 1 -m mark ! --mark 1/3 -i a+ -g INPUT", "link add a type vxlan id 1 remote any")
	f.Fuzz(func(t *testing.T, rule, ip string) {
		imported(t, "f", "iptables "+rule+"\nip6tables "+rule+"\nip "+ip+"\nroute "+ip)
	})
}
