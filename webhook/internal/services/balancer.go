package services

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang/glog"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/podplumb/podplumb/internal/backoff"
	"github.com/podplumb/podplumb/internal/lang/lint"
	"github.com/podplumb/podplumb/internal/socketlb"
	"github.com/podplumb/podplumb/netsetup/profile"
)

const (
	probeGap = time.Minute
	// addressesLife is how long a list of the cluster IPs is kept.
	addressesLife = 10 * time.Second
	// A deny is held against so many Services, and so many backends of each.
	sampledServices, sampledBackends = 16, 4

	apiService profile.ServiceName = "default/kubernetes"
)

// Balancer knows whether the cluster translates its Services' addresses on sockets, and what follows from that.
type Balancer struct {
	Index *Index
	// API is the address of the Service default/kubernetes, as the server's own pod is told it.
	API netip.AddrPort
	// Nameservers are the cluster's.
	Nameservers []netip.Addr

	onSockets, probed atomic.Bool
	// apiTranslated belongs to Run. It is nil until a connection has shown it.
	apiTranslated *bool

	mu sync.Mutex
	// addresses is nil unless some deny has been looked at lately. There is no watch of all Services.
	addresses []clusterIP
	dns       profile.ServiceName
	dnsKnown  bool
}

type clusterIP struct {
	addr    netip.Addr
	service profile.ServiceName
}

// Run finds out again and again, until ctx ends.
func (b *Balancer) Run(ctx context.Context) {
	for {
		if translated := b.probe(ctx); b.onSockets.Swap(translated) != translated {
			glog.Infof("Services are translated on sockets, before a pod's firewall: %t", translated)
		}
		b.probed.Store(true)
		if !backoff.Sleep(ctx, probeGap) {
			return
		}
	}
}

// probe asks about the nameservers, which takes no packet. They may be a cache on each node and no Service, so once it
// also connects to the API server's Service.
func (b *Balancer) probe(ctx context.Context) bool {
	for _, addr := range b.Nameservers {
		if len(socketlb.Backends(netip.AddrPortFrom(addr, 53))) > 0 {
			return true
		}
	}
	if b.apiTranslated == nil && b.API.IsValid() {
		dialer := net.Dialer{Timeout: readTimeout}
		if conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, b.API); err == nil {
			peers := socketlb.Peers(conn)
			b.apiTranslated = new(len(peers) > 0 && !slices.Contains(peers, b.API))
			_ = conn.Close() // nothing was written
		}
	}
	return b.apiTranslated != nil && *b.apiTranslated
}

// Probed reports whether OnSockets has had its first try.
func (b *Balancer) Probed() bool { return b.probed.Load() }

// OnSockets is true under Cilium's socket load balancing, and in Calico's eBPF mode.
func (b *Balancer) OnSockets() bool { return b.onSockets.Load() }

// DNS names the Service that has the nameservers' addresses. It is empty if none has, as with a cache on each node.
func (b *Balancer) DNS(ctx context.Context) (profile.ServiceName, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dnsKnown {
		return b.dns, nil
	}
	err := b.listAddresses(ctx)
	return b.dns, err
}

// listAddresses needs the lock.
func (b *Balancer) listAddresses(ctx context.Context) error {
	if b.addresses != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	addresses := []clusterIP{}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return b.Index.core.Services(metav1.NamespaceAll).List(ctx, options)
	})
	pages.PageSize = 250
	pages.PageBufferSize = 1
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		service := object.(*corev1.Service)
		name := profile.ServiceName(service.Namespace + "/" + service.Name)
		for _, addr := range addressesOf(service.Spec.ClusterIPs) {
			addresses = append(addresses, clusterIP{addr, name})
			if slices.Contains(b.Nameservers, addr) {
				b.dns = name
			}
		}
		return nil
	})
	if err != nil {
		return errors.Wrap(err, "listing the Services' addresses")
	}
	b.addresses = addresses
	b.dnsKnown = true
	time.AfterFunc(addressesLife, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.addresses = nil
	})
	return nil
}

// Translations gives some of the Services' addresses that a spec denies, with their backends.
func (b *Balancer) Translations(ctx context.Context, namespace string, spec *profile.Spec) (translations []lint.Translation, _ error) {
	denied, err := b.deniedBy(ctx, spec)
	if err != nil {
		return nil, err
	}
	names := make([]profile.ServiceName, len(denied))
	for i, ip := range denied {
		names[i] = ip.service
	}
	services, err := b.Index.Read(ctx, namespace, names)
	for i, service := range services {
		var backends []netip.Addr
		for _, port := range service.Ports {
			for _, endpoint := range port.Endpoints {
				if addr := endpoint.Addr(); addr.Is4() == denied[i].addr.Is4() && len(backends) < sampledBackends && !slices.Contains(backends, addr) {
					backends = append(backends, addr)
					translations = append(translations, lint.Translation{Service: "the Service " + string(service.Name), Frontend: denied[i].addr, Backend: addr})
				}
			}
		}
	}
	return translations, err
}

// deniedBy stands the API server and the DNS in for a range that has either. Any tenant could otherwise have a deny of
// all Services refused, by making one that leads elsewhere.
func (b *Balancer) deniedBy(ctx context.Context, spec *profile.Spec) ([]clusterIP, error) {
	b.mu.Lock()
	err := b.listAddresses(ctx)
	addresses := b.addresses
	dns := b.dns
	b.mu.Unlock()
	denies, alone := lint.Denied(spec)
	denied := slices.DeleteFunc(slices.Clone(addresses), func(ip clusterIP) bool { return !denies.Contains(ip.addr) })
	clusters := slices.DeleteFunc(slices.Clone(denied), func(ip clusterIP) bool { return ip.service != apiService && ip.service != dns })
	if len(clusters) > 0 {
		denied = append(clusters, slices.DeleteFunc(denied, func(ip clusterIP) bool { return !alone.Contains(ip.addr) })...)
	}
	return denied[:min(len(denied), sampledServices)], err
}
