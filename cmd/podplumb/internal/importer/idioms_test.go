package importer

import (
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/cli/input"
)

func TestTheIdiomsOfRealScriptsAreFollowed(t *testing.T) {
	const deny = "iptables -A OUTPUT -j DROP -d "
	expect(t, false, false, map[string]string{
		"A=10.0.0.1; if echo $A | grep -q :; then ip6tables -A OUTPUT -j DROP; else " + deny + "$A; fi":                      "to: [10.0.0.1]",
		"A=10.0.0.1; [[ $A =~ ^[0-9.]+$ ]] && " + deny + "$A":                                                                "to: [10.0.0.1]",
		"A=x; [[ $A =~ ^[0-9.]+$ ]] && " + deny + "10.0.0.1":                                                                 "!drop",
		`printf '#a\n10.0.0.0/8\n' | grep -v '^#' | while read n; do ` + deny + "$n; done":                                   "to: [10.0.0.0/8]",
		`[ -z "$NET" ] && NET=10.0.0.0/8; ` + deny + "$NET":                                                                  "to: [10.0.0.0/8]",
		`if [[ -z ${NET} ]]; then export NET=10.0.0.0/8; fi; ` + deny + "$NET":                                               "$NET is taken to be unset",
		deny + `$(ip -o -4 addr show dev eth0 | awk '{print $4}')`:                                                           "to: [$subnet]",
		"grep -q vpn /etc/iproute2/rt_tables || echo 101 vpn >>/etc/iproute2/rt_tables; ip rule add from 10.0.0.5 table vpn": "table: 101",
		"sudo -u root " + deny + "10.0.0.1":                                                                                  "to: [10.0.0.1]",
		"iptables -t nat -A PREROUTING -p tcp --dport 80:90 -j DNAT --to 10.0.0.7:1-65535":                                   "target: 10.0.0.7,",
		"chmod 600 /etc/key; mkdir /run/a; echo x >/run/a/b; sed -i s/a/b/ /x; " + killSwitch:                                killSwitchRule,
		"ip rule del fwmark 1 lookup 100; ip route del local default dev lo table 100; " + killSwitch:                        killSwitchRule,
	})
	expect(t, true, false, map[string]string{
		`[ -z "$NET" ] && exit 0; sysctl net.core.somaxconn=1`:                          "left out",
		`echo a1 | grep -q 'a\d' && sysctl net.core.somaxconn=1`:                        "left out",
		`[[ a.b =~ "a*b" ]] || sysctl net.core.somaxconn=1`:                             "left out",
		"echo nameserver 10.0.0.1 >/etc/resolv.conf":                                    "left out",
		"iptables -t nat -A PREROUTING -p tcp --dport 80:90 -j DNAT --to 10.0.0.7:1-85": "left out",
	})
}

func TestTheRestOfTheLanguageIsImported(t *testing.T) {
	const mangle = "iptables -t mangle -A "
	expect(t, false, false, map[string]string{
		mangle + "PREROUTING -p tcp -j TPROXY --on-port 9 --on-ip 127.0.0.1 --tproxy-mark 1/1":             `{action: tproxy, target: "127.0.0.1:9", setMark: 0x1/0x1, proto: [tcp]}`,
		mangle + "PREROUTING -m socket --transparent -j MARK --set-mark 1":                                 "socket: true",
		mangle + "OUTPUT -m connmark --mark 7 -j CONNMARK --restore-mark --nfmask 0xff --ctmask 0xff":      "restore: 0xff",
		mangle + "POSTROUTING -m mark --mark 7 -j CONNMARK --save-mark":                                    "save: true",
		"iptables -t raw -A OUTPUT -p udp -j CT --zone 2":                                                  "{zone: 2,",
		"iptables -t raw -A PREROUTING -p udp -j NOTRACK":                                                  "{untracked: true,",
		"iptables -t nat -A POSTROUTING -s 10.1.0.0/24 -j NETMAP --to 10.2.0.0/24":                         "{action: netmap, target: 10.2.0.0/24",
		"ip route add local default dev lo table 100":                                                      "type: local",
		"ip route add 10.0.0.0/8 dev eth0 mtu 1300":                                                        "mtu: 1300",
		"ip rule add not fwmark 7 table 7":                                                                 "not: true",
		"ip rule add table main suppress_prefixlength 0":                                                   "suppressPrefixLength: 0",
		"ip link add br0 up type bridge; ip link set net1 master br0":                                      "{name: net1, master: br0}",
		"ip addr add 10.0.0.9/24 dev eth0; arping -U -c 1 -I eth0 10.0.0.9":                                "announce: true",
		"ethtool -K eth0 tx off; ethtool -K eth0 gro on":                                                   "offloads: {gro: true, tx: false}",
		"tc qdisc del dev eth0 root; tc qdisc add dev eth0 root tbf rate 1mbit burst 32kbit latency 400ms": "shape: {rate: 1mbit}",
		"tc qdisc add dev eth0 root netem delay 100ms 10ms":                                                "shape: {delay: 100ms, jitter: 10ms}",

		mangle + "PREROUTING -p tcp -j TPROXY --on-port 9; " + mangle + "OUTPUT -j MARK --set-mark 1; " +
			"ip rule add fwmark 1 table 100; ip route add local default dev lo table 100": "action: tproxy",
	})
	expect(t, true, false, map[string]string{
		"tc qdisc add dev eth0 root netem loss 1%": "left out",
		mangle + "PREROUTING -p tcp -m mark --mark 1 -j TPROXY --on-port 9; " + mangle + "PREROUTING -j MARK --set-mark 1": "marks ahead of tproxy",
	})
}

func TestAScriptGetsItsArguments(t *testing.T) {
	files := []input.File{{Name: "f", Data: []byte(`port=$1; shift; for net; do iptables -A OUTPUT -p tcp --dport $port -d $net -j DROP; done`)}}
	result, err := Import(files, Options{Arguments: []string{"80", "10.0.0.1", "10.0.0.3"}})
	if err != nil || !strings.Contains(result.YAML, "to: [10.0.0.1, 10.0.0.3], proto: [tcp], ports: [80]") || result.YieldsLittle {
		t.Errorf("got %+v, %v", result, err)
	}
	if result, err := Import(files, Options{}); err != nil || !result.YieldsLittle || len(result.LostDenies) != 1 {
		t.Errorf("with no arguments: %+v, %v", result, err)
	}
}

func TestOnlyTheUpHooksOfAWireGuardConfigurationAreRead(t *testing.T) {
	const conf = `[Interface]
PrivateKey = secret
PostUp = iptables -A OUTPUT ! -o %i -m mark ! --mark $(wg show %i fwmark) -j DROP # the kill switch
PreDown = iptables -F
`
	for text, mark := range map[string]string{conf: "0xca6c", conf + "FwMark = 7": "0x7"} {
		got, _ := imported(t, "home.conf", text)
		if !strings.Contains(got, `{action: drop, not: {out: [home], mark: ["`+mark+`"]}} # line 3`) || strings.Contains(got, "secret") || strings.Contains(got, "left out") {
			t.Errorf("got %s", got)
		}
	}
}

func TestPreUpHooksRunAheadOfPostUpHooks(t *testing.T) {
	got, _ := imported(t, "wg0.conf", "[Interface]\nPostUp = iptables -A OUTPUT -d 10.0.0.0/8 -j ACCEPT\nPreUp = iptables -A OUTPUT -d 10.1.0.0/16 -j DROP\n")
	if !strings.Contains(got, "{action: drop, to: [10.1.0.0/16]} # line 3") || strings.Contains(got, "not: ") {
		t.Errorf("got %s", got)
	}
}
