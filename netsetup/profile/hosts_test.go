package profile

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakesAboutNamesSayTheFix(t *testing.T) {
	accept := func(fields string) string { return "filter: {egress: {rules: [{action: accept, " + fields + "}]}}" }
	var many []string
	for i := range MaxHosts + 1 {
		many = append(many, fmt.Sprintf("h%d.example.com", i))
	}
	for spec, want := range map[string]string{
		accept(`hosts: ["*"]`):                                          "name a domain",
		accept(`hosts: ["*.com"]`):                                      "name a domain",
		accept(`hosts: ["api*.example.com"]`):                           "a whole first label",
		accept(`hosts: [.example.com]`):                                 "write *.example.com",
		accept(`hosts: ["https://example.com/"]`):                       "leave out the scheme",
		accept(`hosts: ["example.com:443"]`):                            "leave the port out",
		accept(`hosts: [10.0.0.0/8]`):                                   "an address goes in to",
		accept(`hosts: [db]`):                                           "search domains are not tried",
		accept(`hosts: [bücher.example]`):                               "xn--",
		accept(`hosts: []`):                                             "hosts: is empty",
		accept(`not: {hosts: [example.com]}`):                           "never under not",
		accept(`services: [db.shared]`):                                 "NAMESPACE/NAME",
		accept("hosts: [" + strings.Join(many, ",") + "]"):              "past the limit of 1000",
		accept("hosts: [example.com]") + "\nreconcile: false":           "take the agent",
		"filter: {egress: {rules: [{action: drop, hosts: [a.test]}]}}":  "deny by default",
		"filter: {ingress: {rules: [{action: accept, services: [a]}]}}": "filter.egress",
		"filter: {forward: {lookups: listed}}":                          "move it to filter.egress",
	} {
		if _, err := ParseSpec([]byte(spec)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80s\n got %v\nwant one error with %q", spec, err, want)
		}
	}
}

func TestLookUpsAreListedWhereHostsMeetADefaultThatDenies(t *testing.T) {
	for filter, want := range map[string]bool{
		"default: reject, rules: [{action: accept, hosts: [a.test]}]":               true,
		"default: reject, lookups: any, rules: [{action: accept, hosts: [a.test]}]": false,
		"rules: [{action: accept, hosts: [a.test]}, {action: drop, ports: [443]}]":  false,
		"default: drop, rules: [{action: accept, services: [db]}]":                  false,
		"mode: audit, default: drop":                                                true,
		"mode: audit, default: drop, rules: [{action: accept, to: [10.0.0.0/8]}]":   false,
		"lookups: listed": true,
	} {
		spec, err := ParseSpec([]byte("filter: {egress: {" + filter + "}}"))
		if err != nil || spec.Filter.Egress.ListsLookups() != want {
			t.Errorf("%s: want %t, got the other or %v", filter, want, err)
		}
	}
}

func FuzzHost(f *testing.F) {
	f.Add("*.Example.org.")
	f.Fuzz(func(t *testing.T, text string) {
		var host, again Host
		if host.UnmarshalText([]byte(text)) != nil {
			return
		}
		if again.UnmarshalText([]byte(host)) != nil || again != host || !host.Covers(strings.Replace(string(host), "*", "a", 1)) || host.Covers("com") {
			t.Errorf("%q gives %q, and that %q", text, host, again)
		}
	})
}
