//go:build cluster

package e2e

import (
	"cmp"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
)

// expectProxyAheadOfInitAndBesideProbes runs the proxy example with a proxy that answers, and an app that is dead.
func expectProxyAheadOfInitAndBesideProbes(e *example) {
	pod := e.pod.DeepCopy()
	pod.Name = "dead-app"
	pod.Spec.InitContainers[0].Command = []string{"probe", "serve", "15090", "15001", "15006"}
	pod.Spec.InitContainers[1].Command = []string{"probe", "dial", exampleTCP(10, 81)[0].String()}
	pod.Spec.Containers[0].Command = []string{"probe", "serve"}
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}}, PeriodSeconds: 1,
	}
	_, err := e.ns.Create(pod)
	e.check(err)
	e.ns.WaitForEvent(":8080: connect: connection refused")
	if log := e.ns.Kubectl("logs", pod.Name, "--container=migrate").OK(); !strings.Contains(log, string(probe.Answered)) {
		e.Errorf("the init container did not reach the proxy: %s", log)
	}
}

func transparently(mark int) func(_, _ string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		control := raw.Control(func(fd uintptr) {
			err = cmp.Or(unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1), unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, mark))
		})
		return cmp.Or(control, err)
	}
}

func exampleTProxy(e *example) {
	pod := e.start()
	network := pod.Network()
	var listener net.Listener
	e.check(network.Do(func() (err error) {
		listener, err = (&net.ListenConfig{Control: transparently(0)}).Listen(e.Context(), "tcp", ":15006")
		return err
	}))
	defer listener.Close()
	var proxied atomic.Int32
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			dialer := net.Dialer{Control: transparently(1337), LocalAddr: &net.TCPAddr{IP: client.RemoteAddr().(*net.TCPAddr).IP}}
			var app net.Conn
			if network.Do(func() (err error) { app, err = dialer.Dial("tcp", client.LocalAddr().String()); return err }) == nil {
				proxied.Add(1)
				go func() { _, _ = io.Copy(app, client); app.Close() }()
				go func() { _, _ = io.Copy(client, app); client.Close() }()
			}
		}
	}()
	e.seenAs(e.outside.Expect(e, probe.Answered, probe.TCP(pod.IPv4, testcluster.Port), probe.TCP(pod.IPv6, testcluster.Port)), e.outside.IPv4, e.outside.IPv6)
	if proxied.Load() != 2 {
		e.Errorf("the proxy saw %d connections of two", proxied.Load())
	}
}

func exampleDNSCapture(e *example) {
	pod, upstream := e.start(), cluster.Host(e, 53)
	for _, address := range []string{"127.0.0.1:15053", "[::1]:15053"} {
		e.check(pod.Network().Do(func() error { return probe.Serve(e.Context(), address) }))
	}
	// Nothing listens at the first, so only the proxy can answer.
	pod.Expect(probe.Answered, exampleTargets(21, 53)...)
	for want, targets := range map[probe.Verdict][]probe.Target{probe.Refused: exampleTargets(21, 53), probe.Answered: probe.Targets(53, upstream.IPv4, upstream.IPv6)} {
		for _, outcome := range pod.DialFrom("proxy", probe.Patient, targets...) {
			if outcome.Verdict != want {
				e.Errorf("from the proxy, %s", outcome)
			}
		}
	}
}
