//go:build cluster

package e2e

import (
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/tests/internal/probe"
	"github.com/podplumb/podplumb/tests/internal/testcluster"
	"github.com/podplumb/podplumb/tests/kit/testdns"
)

// repeat calls do at each interval, until stop is called or the test ends or fails.
func repeat(t *testing.T, interval time.Duration, do func()) (stop func()) {
	done := make(chan struct{})
	var loop sync.WaitGroup
	loop.Go(func() {
		for pace := time.Tick(interval); !t.Failed(); {
			do()
			select {
			case <-done:
				return
			case <-t.Context().Done():
				return
			case <-pace:
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		loop.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// keepSending has a pod send to the ports that are always open and always closed. It sends datagrams, since TCP would
// hide a lost packet.
func (s lockedSite) keepSending(pod *testcluster.Pod) (stop func()) {
	network := pod.Network()
	send := func() error {
		for port, want := range map[uint16]probe.Verdict{livePortAlways: probe.Answered, livePortNever: probe.Refused} {
			for _, target := range []probe.Target{probe.UDP(s.host.IPv4, port), probe.UDP(s.host.IPv6, port)} {
				if got := probe.Dial(target, probe.Patient); got.Verdict != want {
					return errors.Errorf("%s: %s, want %s", pod.Name, got, want)
				}
			}
		}
		return nil
	}
	return repeat(s.t, 10*time.Millisecond, func() {
		if err := network.Do(send); err != nil {
			s.t.Error(err)
		}
	})
}

// keepLookingUp has a pod ask for ever new addresses. Each query is sent once, and its address must then be open.
func (c twoNodes) keepLookingUp(t *testing.T, pod *testcluster.Pod) (stop func()) {
	c.Zone(t)
	network, host := pod.Network(), c.Host(t)
	host.IP(t, "route add local 2001:db8:f::/64 dev lo")
	c.Node.IP(t, "route add 2001:db8:f::/64 via "+host.IPv6.String())
	if err := host.Do(func() error { return probe.Serve(t.Context(), ":443") }); err != nil {
		t.Fatal(err)
	}
	addr := netip.MustParseAddr("2001:db8:f::")
	lookUp := func() error {
		addr = addr.Next()
		conn, err := net.Dial("udp", "10.96.0.10:53")
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = testdns.Ask(conn, testdns.Query(testdns.Spelling(addr, "example.test"), true), probe.Patient)
		if got := probe.Dial(probe.TCP(addr, 443), probe.Patient); err != nil || got.Verdict != probe.Answered {
			return errors.Errorf("the look-up gave %v, and then %s", err, got)
		}
		return nil
	}
	return repeat(t, 10*time.Millisecond, func() {
		if err := network.Do(lookUp); err != nil {
			t.Error(err)
		}
	})
}

func (c twoNodes) restartsUnderTraffic(t *testing.T) {
	s, node := c.site(t), c.second
	modes := []string{"nftables", "iptables-nft", "iptables-legacy"}
	for _, mode := range modes {
		s.create(s.optedIn(mode, node.Name, "podplumb.io/firewall-mode", mode))
	}
	names := s.Start(s.dialsFirst("names", node.Name, []uint16{livePortNever}, "podplumb.io/egress-allow", "*.example.test"))
	defer c.keepLookingUp(t, names)()
	var pods []*testcluster.Pod
	for _, mode := range modes {
		pod := s.Ready(mode)
		s.wantLocked(pod, livePortA)
		defer s.keepSending(pod)() // before the host stops answering
		pods = append(pods, pod)
	}

	open := uint16(livePortA)
	for name, restart := range map[string]func(){
		"upgrade":    func() { c.upgrade(t) },
		"containerd": func() { node.Restart(t, "containerd") },
		"kubelet":    func() { node.Restart(t, "kubelet") },
	} {
		t.Log(name)
		restart()
		s.create(s.plain("plain-after-"+name, node.Name))
		s.wantLocked(s.Start(neverRestarted(s.optedIn("after-"+name, node.Name))), open)
		s.wantUntouched(s.Ready("plain-after-" + name))

		// An edit shows that the daemon has taken the running pods over.
		open = livePortA + livePortB - open
		s.open(open)
		for _, pod := range pods {
			liveAwait(t, pod, s.host, open)
		}
	}
	for _, mode := range modes {
		wantRestarts(t, s.Ready(mode), 0)
	}
}

func (c twoNodes) upgrade(t *testing.T) {
	image := c.ImageAs(t, "localhost/podplumb:upgraded")
	c.in.RunJob(t, "--delivery", "node", "--replicas", "2", "--image", image)
	for _, node := range c.Nodes() {
		if got := c.in.Daemon(t, node.Name).Spec.Containers[0].Image; got != image {
			t.Errorf("the daemon on %s has the image %s", node.Name, got)
		}
	}
}
