package importer

import (
	"strings"
	"testing"
)

func TestNamesAndTheLoopsThatResolveThemBecomeHosts(t *testing.T) {
	const lock = "\niptables -A OUTPUT -m set --match-set allowed dst -j ACCEPT\niptables -P OUTPUT DROP\n"
	const both = "hosts: [a.example.com, b.example.com]"
	for script, want := range map[string]string{
		"iptables -A OUTPUT -p tcp -d a.example.com --dport 443 -j ACCEPT; iptables -P OUTPUT DROP": "hosts: [a.example.com]",
		"iptables -A OUTPUT -d a.example.com -j DROP":                                               "left out",
		"iptables -A INPUT -s a.example.com -j ACCEPT":                                              "left out",
		`ipset create allowed hash:ip
for name in a.example.com b.example.com; do
  for ip in $(getent ahostsv4 "$name" | awk '{print $1}' | sort -u); do ipset add allowed "$ip" -exist; done
done` + lock: both,
		`set -euo pipefail
IFS=$'\n\t'
ipset create allowed hash:net
for name in a.example.com b.example.com; do
  found=$(dig +noall +answer A "$name" | awk '$4 == "A" {print $5}')
  if [ -z "$found" ]; then echo "no address for $name"; exit 1; fi
  while read -r ip; do
    if [[ ! "$ip" =~ ^[0-9.]+$ ]]; then exit 1; fi
    echo "adding $ip"
    ipset add allowed "$ip"
  done < <(echo "$found")
done` + lock: both,
		`ipset create allowed hash:ip
for name in a.example.com b.example.com; do dig +short "$name" | while read ip; do ipset add allowed $ip; done; done` + lock: both,
		`ipset create allowed hash:ip
for ip in $(dig +short a.example.com | grep -v '^10\.'); do ipset add allowed $ip; done` + lock: "left out",
	} {
		if got, _ := imported(t, "f", script); !strings.Contains(got, want) || want != "left out" && strings.Contains(got, "left out") {
			t.Errorf("%s\ngives\n%s\nwant %q", script, got, want)
		}
	}
}
