//go:build kernel

package netsetup_test

import (
	"strings"
	"testing"

	"github.com/podplumb/podplumb/tests/kit/testnet"
)

func TestScenarioTProxy(t *testing.T) {
	onEachBackend(t, func(w *world) {
		w.pod.Serve(testnet.TCP, 8080)
		w.pod.Serve(testnet.UDP, 8080)
		w.pod.Intercept(15006)
		check := func(intercepted bool, toApp testnet.Outcome) {
			for _, f := range families {
				for _, probe := range []testnet.Probe{tcp(f.pod, 8080), udp(f.pod, 8080)} {
					if got := w.expectSeenAs(w.neighbour, probe, f.neighbour); got.Intercepted != intercepted || got.To.String() != probe.To {
						w.t.Errorf("%+v: %s; intercepted: %v", probe, got, got.Intercepted)
					}
					asClient := testnet.Probe{Proto: probe.Proto, To: probe.To, From: f.neighbour, Transparent: true, Mark: 1337}
					if got := w.expect(w.pod, asClient, toApp); toApp == testnet.Answered && (got.Intercepted || got.From.Addr().String() != f.neighbour) {
						w.t.Errorf("from the proxy to the app: %s; intercepted: %v", got, got.Intercepted)
					}
				}
			}
		}
		check(false, testnet.Dropped)
		w.applyExample("tproxy")
		check(true, testnet.Answered)
	})
}

func TestTProxyTakesWhatALocalRouteTurnsBack(t *testing.T) {
	const app, proxy = 1000, 1337
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.TCP, 80)
		w.outside.Serve(testnet.UDP, 80)
		w.pod.Intercept(15006)
		w.apply(w.spec(`marks: {outbound: [{set: 1, uid: [1000], ports: [80]}]}, routeRules: [{mark: 1, table: 100}],
			routes: [{to: 0.0.0.0/0, type: local, table: 100}, {to: "::/0", type: local, table: 100}],
			dnat: {inbound: [{action: tproxy, proto: [tcp, udp], ports: [80], target: 15006, setMark: 1}]}`))
		for _, f := range families {
			for _, probe := range []testnet.Probe{tcp(f.outside(9), 80), udp(f.outside(9), 80)} {
				for _, probe.UID = range []uint32{app, proxy} {
					if got := w.expect(w.pod, probe, testnet.Answered); got.Intercepted != (probe.UID == app) || got.To.String() != probe.To {
						w.t.Errorf("%+v: %s; intercepted: %v", probe, got, got.Intercepted)
					}
				}
			}
		}
	})
}

func TestScenarioDNSCapture(t *testing.T) {
	const app, proxy = 1000, 1337
	onEachBackend(t, func(w *world) {
		w.outside.Serve(testnet.UDP, 53)
		w.pod.Serve(testnet.UDP, 15053)
		answerer := func(f family, uid uint32, port uint16) string {
			probe := testnet.Probe{Proto: testnet.UDP, To: f.resolver(), From: at(f.pod, port), UID: uid}
			return w.expect(w.pod, probe, testnet.Answered).Host
		}
		zoneless, _, _ := strings.Cut(w.example("dns-capture"), "  conntrack:")
		w.apply(w.parse(zoneless))
		for _, f := range families {
			if answerer(f, proxy, 999) != "outside" || answerer(f, app, 999) != "outside" {
				w.t.Errorf("%s: without the zone, the app's look-up from the proxy's port is captured all the same", f.name)
			}
		}

		w.applyExample("dns-capture")
		for i := range uint16(10_000) {
			// The proxy has used the port just before, or the app has just before the proxy.
			f, port := families[i%2], 1024+i
			if answerer(f, app, port) != "pod" || answerer(f, proxy, port+i%3) != "outside" {
				w.t.Fatalf("%s: the look-up %d went past the proxy, or the proxy's came back to it", f.name, i)
			}
		}
	})
}
