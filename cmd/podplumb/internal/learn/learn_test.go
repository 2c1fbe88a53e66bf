package learn

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/internal/wire/denied"
	"github.com/podplumb/podplumb/netsetup"
	"github.com/podplumb/podplumb/netsetup/profile"
)

func audited(direction, proto, to, name string) denied.Flow {
	end := netip.MustParseAddrPort(to)
	return denied.Flow{
		Filter: denied.Filter{Direction: direction, Source: "draft", Audit: true}, Rule: "filter." + direction + ".default", Verdict: "reject",
		Proto: proto, Address: end.Addr(), Port: end.Port(), Name: name, Packets: 1,
	}
}

func learned(t testing.TB, in Input, flows ...denied.Flow) (string, profile.Source) {
	t.Helper()
	in.Record = denied.Merge(&denied.Record{Flows: flows})
	text, _, err := Learn(in)
	if err != nil {
		t.Fatal(err)
	}
	profiles, err := profile.Parse("the result", []byte(text))
	if err != nil || len(profiles) != 1 {
		t.Fatalf("%v\n%s", err, text)
	}
	return text, profiles[0].Source
}

func TestTheProfilePassesEachFlowAndNoOtherPortOfAnyDestination(t *testing.T) {
	var all []denied.Flow
	for i, name := range []string{"a.example.com", "b.example.com", "", ""} {
		for _, port := range []string{"80", "443"} {
			for _, proto := range []string{"tcp", "udp"} {
				all = append(all, audited("egress", proto, fmt.Sprintf("203.0.113.%d:%s", i+1, port), name))
			}
		}
	}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		used := slices.DeleteFunc(slices.Clone(all[1:]), func(denied.Flow) bool { return random.IntN(2) == 0 })
		used = append(used, all[0])
		text, source := learned(t, Input{}, used...)
		for _, flow := range all {
			packet := netsetup.Packet{Way: "egress", To: netip.AddrPortFrom(flow.Address, flow.Port), Host: profile.Host(flow.Name)}
			_ = packet.Proto.UnmarshalText([]byte(flow.Proto))
			journey, err := netsetup.Trace(packet, netsetup.Variables{Nameservers: []netip.Prefix{netip.MustParsePrefix("10.96.0.10/32")}}, source)
			want := slices.ContainsFunc(used, func(f denied.Flow) bool { return f.Key() == flow.Key() })
			if err != nil || journey.Verdict == profile.Accept != want {
				t.Fatalf("seed %d: %s was used: %t, and gives %v, %v\n%s", seed, flow, want, journey, err, text)
			}
		}
	}
}

func TestWhatANameCannotOpenGoesByItsAddress(t *testing.T) {
	shared := audited("egress", "tcp", "203.0.113.1:443", "a.example.com")
	shared.Aliases = []string{"b.example.com"}
	text, _ := learned(t, Input{Wildcards: []profile.Host{"*.corp.test"}}, shared,
		audited("egress", "tcp", "169.254.7.7:80", "local.example.com"), audited("egress", "tcp", "203.0.113.2:81", `\010evil.test`),
		audited("egress", "tcp", "10.0.0.1:82", "private.corp.test"), audited("egress", "tcp", "203.0.113.3:83", "public.corp.test"),
		audited("egress", "icmp", "203.0.113.4:0", ""), audited("ingress", "tcp", "10.1.0.1:8080", ""), audited("forward", "udp", "203.0.113.5:53", ""))
	for _, want := range []string{
		"hosts: [a.example.com, b.example.com]", "to: [169.254.7.7]", "to: [203.0.113.2]", "hosts: [private.corp.test]", "hosts: ['*.corp.test']",
		"to: [203.0.113.4], proto: [icmp]}", "from: [10.1.0.1], proto: [tcp], ports: [8080]", "to: [203.0.113.5], proto: [udp]",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in\n%s", want, text)
		}
	}
}

func TestTheProfileInForceKeepsAllElseThatItSays(t *testing.T) {
	spec, err := profile.ParseSpec([]byte(`{sysctls: [{name: net.core.somaxconn, value: 99}],
  filter: {egress: {mode: audit, default: drop, rules: [{action: drop, ports: [25]}, {action: accept, to: [10.0.0.0/8]}]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	mail := audited("egress", "tcp", "203.0.113.2:25", "mail.example.com")
	mail.Rule = "filter.egress.rules[0]"
	text, _ := learned(t, Input{InForce: []profile.Source{{Kind: profile.NetProfile, Name: "draft", Spec: spec}}},
		mail, audited("egress", "tcp", "203.0.113.1:443", "api.example.com"), audited("egress", "tcp", "10.0.0.1:1", ""))
	for part, want := range map[string]bool{
		"name: draft": true, "somaxconn": true, "default: drop": true, "lookups: any": true, "api.example.com": true, "on purpose: 1 flow": true,
		"mode:": false, "mail.example.com": false, "10.0.0.1": false,
	} {
		if strings.Contains(text, part) != want {
			t.Errorf("want %q: %t, in\n%s", part, want, text)
		}
	}
	if !spec.Filter.Egress.Audits() || len(spec.Filter.Egress.Rules) != 2 {
		t.Error("the input was changed")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"version":1,"flows":[{"direction":"egress","source":"a\nb: [","proto":"tcp","address":"203.0.113.9","port":1,"name":"a.test","rule":"x"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := denied.Decode(data)
		if err != nil {
			return
		}
		text, _, err := Learn(Input{Record: record})
		if _, parseErr := profile.Parse("the result", []byte(text)); err == nil && parseErr != nil {
			t.Errorf("%v\n%s", parseErr, text)
		}
	})
}

func TestANameThatIsOnlyLookedUpCanStillBe(t *testing.T) {
	flows := []denied.Flow{audited("egress", "tcp", "203.0.113.1:443", "api.example.com")}
	for _, name := range []string{"api.example.com", "api.example.com.corp.test", "_db._tcp.example.net"} {
		flows = append(flows, denied.Flow{Filter: flows[0].Filter, Proto: denied.Lookup, Name: name, Rule: "filter.egress.lookups"})
	}
	if text, _ := learned(t, Input{}, flows...); !strings.Contains(text, "alsoResolve: [_db._tcp.example.net]") {
		t.Errorf("got\n%s", text)
	}
}
