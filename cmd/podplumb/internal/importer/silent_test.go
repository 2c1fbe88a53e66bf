package importer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/cli/input"
)

// outcome is what a user sees of an import.
type outcome struct {
	text              string
	failsStrict, lost bool
}

// outcomeOf imports a script, and other files as pairs of a name and a text.
func outcomeOf(t *testing.T, script string, others ...string) outcome {
	t.Helper()
	files := []input.File{{Name: "f", Data: []byte(script)}}
	for pair := range slices.Chunk(others, 2) {
		files = append(files, input.File{Name: pair[0], Data: []byte(pair[1])})
	}
	result, err := Import(files, Options{})
	if err != nil {
		t.Fatalf("%s\ngives %v", script, err)
	}
	o := outcome{lost: len(result.LostDenies) > 0}
	for _, r := range result.Remarks {
		o.text += fmt.Sprintln(r)
		o.failsStrict = o.failsStrict || r.Kind == remark.LeftOut
	}
	o.text += result.YAML
	if o.lost && !o.failsStrict {
		t.Errorf("%s\nloses a deny, with no line left out:\n%s", script, o.text)
	}
	return o
}

// expect checks each script's output for a text, or with a leading ! for its absence.
func expect(t *testing.T, failsStrict, lost bool, cases map[string]string) {
	t.Helper()
	for script, want := range cases {
		got := outcomeOf(t, script)
		text, absent := strings.CutPrefix(want, "!")
		if strings.Contains(got.text, text) == absent || got.failsStrict != failsStrict || got.lost != lost {
			t.Errorf("%s\ngives\n%s\nwant %q; fails --strict: %v, want %v; loses a deny: %v, want %v", script, got.text, want, got.failsStrict, failsStrict, got.lost, lost)
		}
	}
}

const (
	killSwitch     = "iptables -A OUTPUT ! -o tun0 -j DROP\n"
	killSwitchRule = "{action: drop, not: {out: [tun0]}}"
)

func TestCleanUpDoesNotCancelTheSetUp(t *testing.T) {
	expect(t, false, false, map[string]string{
		killSwitch + "sleep infinity & wait; iptables -F":                       killSwitchRule,
		killSwitch + "tail -f /dev/null; iptables -F":                           killSwitchRule,
		killSwitch + "while :; do sleep 1; done; iptables -F":                   killSwitchRule,
		killSwitch + "exec vpn; iptables -F":                                    killSwitchRule,
		killSwitch + "trap 'iptables -F' EXIT TERM; vpn":                        killSwitchRule,
		killSwitch + "sleep 2; iptables -F":                                     "!drop",
		"sleep 100; iptables -F; " + killSwitch + "iptables -F":                 "!drop",
		"sysctl -w net.core.somaxconn=1; sleep 1h; sysctl net.core.somaxconn=1": `value: "1"`,
	})
	expect(t, true, false, map[string]string{
		killSwitch + "vpn --config x; iptables -F":                            killSwitchRule,
		killSwitch + "vpn & wait $!; iptables -D OUTPUT 1":                    killSwitchRule,
		killSwitch + "sleep 3600; iptables -I OUTPUT -j ACCEPT":               killSwitchRule,
		killSwitch + "while grep -q up /x; do sleep 1; done; iptables -F":     killSwitchRule,
		killSwitch + "trap 'iptables -F' EXIT":                                killSwitchRule,
		killSwitch + "[ -f /clean ] || exit 0; iptables -F":                   killSwitchRule,
		killSwitch + "iptables-legacy -F":                                     killSwitchRule,
		"iptables -P OUTPUT DROP; sleep 1d; iptables -P OUTPUT ACCEPT":        "default: drop",
		"sysctl net.ipv4.ip_forward=1; vpn; sysctl net.ipv4.ip_forward=0":     "forwarding: [ipv4]",
		"ip route add blackhole 10.0.0.0/8; vpn; ip route del blackhole 10/8": "type: blackhole",
	})
}

func TestOnlyTheLastCommandIsTheApp(t *testing.T) {
	expect(t, false, false, map[string]string{
		killSwitch + "vpn --config x":                "taken to be the app",
		killSwitch + `exec "$@"`:                     "taken to be the app",
		killSwitch + "main() { env A=1 vpn; }; main": "taken to be the app",
	})
	expect(t, true, false, map[string]string{
		"helper\n" + killSwitch + "vpn":       "left out: a profile has nothing like helper",
		killSwitch + "vpn; echo done":         "!taken to be the app",
		killSwitch + "tc qdisc add dev eth0":  "!taken to be the app",
		killSwitch + "/opt/more-rules.sh":     "!taken to be the app",
		killSwitch + "xargs -n1 ip route add": "!taken to be the app",
		killSwitch + "$TOOL up":               "!taken to be the app",
		"initContainers: [{command: [sh, -c, 'sysctl net.core.somaxconn=1; helper']}]": "!taken to be the app",
	})
}

func TestWhatMayChangeALaterLineFailsStrict(t *testing.T) {
	cases := map[string]string{}
	for _, line := range []string{
		"sed -i s/a/b/ /etc/hosts", "sed -n 'w /x' /g", "sed s/a/b/e /x", `awk '{system("x")}' /x`, `awk '{print >"/x"}' /g`, "sort -o /x /g",
		"alias iptables=echo", "shopt -s nocasematch", "getopts a: opt", "declare -i N=1", "declare -n R=N", "export $(cat /env)", "set -n",
		"trap 'N=1' DEBUG", "echo 1 >&3", "set -e; false", "readonly N=1; N=2", "N=; : ${N:?}", "sudo -u nobody true", "env -i true",
		"iptables -N A; iptables -E A B", "sysctl --pattern x -p", "sysctl --load=/x", "ip $WHAT", "ip route append 10.0.0.0/8 dev eth1",
		"ip route | grep -q default || ip route add default via 10.0.0.1", "iptables -L | grep -q FOO || iptables -A INPUT -j ACCEPT",
		`[ "$(cat /proc/sys/net/core/somaxconn)" = 5 ] && sysctl net.core.somaxconn=7`, "iptables -C $RULE && sysctl net.core.somaxconn=1",
		"G=$(ip route | grep -v default | awk '{print $3}'); ip route add 10.0.0.0/8 via $G",
	} {
		cases[line+"\n"+killSwitch] = "f:1: left out"
	}
	expect(t, true, false, cases)
	clear(cases)
	for _, line := range []string{"sed -n 's/^e/w1/p' /etc/wg0.conf", "awk '$1 > 2 {print $2}' /x", "shopt -s nullglob", "set -euxo pipefail", `[ -f /debug ] && set -x`} {
		cases[line+"\n"+killSwitch] = killSwitchRule
	}
	expect(t, false, false, cases)
}

func TestAFileThatIsEditedIsNotReadAsItWas(t *testing.T) {
	const conf = "#net.ipv4.ip_forward=1\nnet.core.somaxconn=1024\n"
	got := outcomeOf(t, "sed -i 's/1024/1/' /etc/sysctl.conf\nsysctl -p", "sysctl.conf", conf)
	if !got.failsStrict || strings.Contains(got.text, `"1024"`) || !strings.Contains(got.text, "/etc/sysctl.conf as line 1 leaves it") {
		t.Errorf("after sed -i:\n%s", got.text)
	}
	got = outcomeOf(t, "cp my.conf /etc/sysctl.conf\nsysctl -p\nrm my.conf", "my.conf", conf)
	if !strings.Contains(got.text, `"1024"`) {
		t.Errorf("after copying:\n%s", got.text)
	}
	got = outcomeOf(t, "echo net.ipv4.ip_forward=1 >>/etc/sysctl.conf\nsysctl -p", "sysctl.conf", conf)
	if !strings.Contains(got.text, `"1024"`) || !strings.Contains(got.text, "forwarding: [ipv4]") {
		t.Errorf("after appending:\n%s", got.text)
	}
}

func TestALostDenyIsToldApartFromOtherLosses(t *testing.T) {
	const set = "ipset create s hash:net; ipset add s 10.0.0.0/8; ipset add s $MORE; "
	lost := map[string]string{}
	for _, script := range []string{
		"iptables -A OUTPUT -d $X -j DROP", "iptables -A OUTPUT -m string --string x -j REJECT", "iptables -A OUTPUT -j $TARGET", "iptables -P INPUT $POLICY",
		"iptables $RULE", "[ -f /x ] && iptables -P INPUT DROP", "iptables -t raw -A PREROUTING -j DROP", "iptables -A DOCKER-USER -j DROP",
		"iptables -A INPUT -m owner --uid-owner 1 -j DROP", "iptables -A OUTPUT -d 127.0.0.1 -p tcp --dport 15000 -j DROP", "iptables -A INPUT -i lo -j DROP",
		"iptables -N A; iptables -A A -j DROP; iptables -A INPUT -j A; iptables -A $CHAIN -j A",
		"iptables -P INPUT DROP; iptables -A INPUT -s $X -j RETURN; iptables -A INPUT -p tcp -j ACCEPT",
		"iptables -P OUTPUT DROP; iptables -I OUTPUT -p tcp -j ACCEPT; fetch; iptables -D OUTPUT -p tcp -j ACCEPT",
		set + "iptables -A OUTPUT -m set --match-set s dst -j DROP", set + "iptables -A OUTPUT -m set ! --match-set s dst -j ACCEPT",
		"iptables-restore </etc/rules", "$IPT -A OUTPUT -j DROP", "nft add rule ip t c drop", "nft -f /etc/nftables.conf",
		"ip route del default", "route del default", "ip route add blackhole $X", "ip rule add to 10.0.0.0/8 prohibit", "ip link set eth1 down",
		"[ -f /x ] && echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6", "exit 1; iptables -P INPUT DROP",
	} {
		lost[script] = "left out"
	}
	expect(t, true, true, lost)
	expect(t, true, false, map[string]string{
		killSwitch + "iptables -I OUTPUT -d $X -j ACCEPT":                      killSwitchRule,
		killSwitch + "iptables -I OUTPUT -m limit --limit 1/s -j ACCEPT":       killSwitchRule,
		set + "iptables -A OUTPUT -m set --match-set s dst -j ACCEPT":          "10.0.0.0/8",
		"iptables -t nat -A OUTPUT -d $X -j RETURN":                            "left out",
		"ip route del default; ip route add default via 10.0.0.1":              "{to: 0.0.0.0/0, via: 10.0.0.1}",
		"ip route flush table 100; ip link set eth1 down; ip link set eth1 up": "left out",
	})
}

func TestARuleThatWouldNeverApplyIsLeftOut(t *testing.T) {
	expect(t, true, false, map[string]string{
		"iptables -t nat -A POSTROUTING -o lo -p tcp -j SNAT --to-source 10.0.0.5":      "!action: snat",
		"iptables -t nat -A POSTROUTING -d 127.0.0.0/8 -j MASQUERADE":                   "!action: masquerade",
		"for i in lo eth0; do iptables -t nat -A POSTROUTING -o $i -j MASQUERADE; done": "out: [eth0]}",
		"iptables -t mangle -A PREROUTING -i lo -j MARK --set-mark 1":                   "!marks:",
	})
	expect(t, false, false, map[string]string{
		"iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -d 127.0.0.0/8 -j DROP": "{action: drop, to: [127.0.0.0/8]}",
	})
}

func TestEachDifferenceIsNamed(t *testing.T) {
	const redirect = "tables -t nat -A OUTPUT -p tcp -j REDIRECT --to-ports 1\n"
	expect(t, false, false, map[string]string{
		"ip" + redirect:                    "the redirect covers IPv4 only",
		"ip6" + redirect:                   "the redirect covers IPv6 only",
		"ip" + redirect + "ip6" + redirect: "!only",
		killSwitch + "iptables -t mangle -A OUTPUT -j MARK --set-mark 1": "after DNAT and marks",
		"iptables -t nat -A POSTROUTING -j MASQUERADE":                   "no longer translates traffic between the pod's own addresses",
		"iptables -t nat -I OUTPUT -d 10.0.0.1 -j ACCEPT":                "other programs' rules",
		"ip route add 10.0.0.0/8 dev tun0":                               "its traffic now fails",
	})
}

func TestCommandsMeanWhatTheyDoInAPod(t *testing.T) {
	expect(t, false, false, map[string]string{
		"ip link add vx0 type vxlan id 7 dev eth0 dstport 0":    "port: 8472",
		"ip route add blackhole 10.0.0.0/8":                     "{to: 10.0.0.0/8, type: blackhole}",
		"ip -6 route add unreachable default metric 9":          `{to: "::/0", type: unreachable, metric: 9}`,
		"ip route replace prohibit 10.0.0.1 table 7 || true":    "{to: 10.0.0.1, type: prohibit, table: 7}",
		"route add -net 10.0.0.0/8 reject":                      "{to: 10.0.0.0/8, type: unreachable}",
		"ip r a fd00::/8 dev a; ip r a fd00::/8 dev b metric 5": `{to: "fd00::/8", dev: a, metric: 1024}`,
		"ip route add 10.0.0.0/8 dev tun0 || true":              "{to: 10.0.0.0/8, dev: tun0, optional: true}",
		"ip r a 10.0.0.0/8 dev a; ip r a 10.0.0.0/8 dev b":      "{to: 10.0.0.0/8, dev: a}",
		"ip r a 10/8 dev a; ip r d 10/8; ip r a 10/8 dev b":     "{to: 10.0.0.0/8, dev: b}",

		"iptables -A INPUT -s 10.0.0.1,10.0.0.3 -p 6 --dport http -j DROP; iptables -D INPUT -s 10.0.0.1/32 -p tcp -m tcp --dport 80 -j DROP": "from: [10.0.0.3]",
		"iptables -A INPUT -m policy --dir in -j DROP":                                                          "ipsec: true",
		`iptables() { command iptables -w "$@"; }; ` + killSwitch:                                               killSwitchRule,
		`env NET=10.0.0.0/8 sh -c 'ip route add blackhole $NET'`:                                                "type: blackhole",
		"sysctl net.ipv4.ip_forward=1 net.ipv4.conf.eth0.forwarding=0":                                          "!forwarding: [ipv4]",
		"[ -w /proc/sys/net/core/somaxconn ] && echo 1 >/proc/sys/net/core/somaxconn":                           "optional: true",
		"ip link show tun0 >/dev/null 2>&1 || ip tuntap add dev tun0 mode tun":                                  "{name: tun0, type: tun}",
		`ip route add 10/8 via $(ip route show default | cut -d' ' -f3)`:                                        "via: $gateway",
		`ip route add 10/8 via $(ip -4 r | grep default | awk '{ print $3 }' | head -n1)`:                       "via: $gateway",
		`for n in $(awk '/^nameserver/{print $2}' /etc/resolv.conf); do iptables -A OUTPUT -d $n -j DROP; done`: "to: [$nameservers]",
	})
}

func TestOneListingDoesNotUndoAnother(t *testing.T) {
	const (
		closed = "-P INPUT DROP\n-P FORWARD ACCEPT\n-P OUTPUT ACCEPT\n-A OUTPUT -p tcp -j ACCEPT\n"
		open   = "-P INPUT ACCEPT\n-P FORWARD ACCEPT\n-P OUTPUT ACCEPT\n"
		nat    = "-P PREROUTING ACCEPT\n-P INPUT ACCEPT\n-P OUTPUT ACCEPT\n-P POSTROUTING ACCEPT\n-A OUTPUT -p tcp -j REDIRECT --to-ports 1\n"
		dump   = "# Generated by iptables-save\n*filter\n-A INPUT -s 10.0.0.%d -j DROP\nCOMMIT\n"
	)
	expect(t, false, false, map[string]string{closed + open: "default: drop", closed + nat: "action: redirect"})
	expect(t, true, true, map[string]string{fmt.Sprintf(dump+dump, 1, 2): "from: [10.0.0.1]"})
}
