package services

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/podplumb/podplumb/internal/wire/payload"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// frontend is what matters of a Service's own object.
type frontend struct {
	externalName string
	clusterIPs   []netip.Addr
	ports        []port
}

// slice is what matters of an EndpointSlice.
type slice struct {
	addresses []netip.Addr
	ports     []port
}

// port is joined to its target by its name.
type port struct {
	name     string
	protocol profile.Protocol
	number   uint16
}

var protocols = map[corev1.Protocol]profile.Protocol{corev1.ProtocolTCP: profile.TCP, corev1.ProtocolUDP: profile.UDP, corev1.ProtocolSCTP: profile.SCTP}

func frontendOf(service *corev1.Service) (f frontend) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return frontend{externalName: service.Spec.ExternalName}
	}
	f.clusterIPs = addressesOf(service.Spec.ClusterIPs)
	for _, p := range service.Spec.Ports[:min(len(service.Spec.Ports), payload.MaxServicePorts+1)] {
		f.ports = append(f.ports, port{p.Name, protocols[p.Protocol], uint16(p.Port)})
	}
	return f
}

func sliceOf(object *discoveryv1.EndpointSlice) (s slice) {
	for _, endpoint := range object.Endpoints {
		// Kubernetes gives no meaning to an endpoint's further addresses.
		s.addresses = append(s.addresses, addressesOf(endpoint.Addresses[:min(len(endpoint.Addresses), 1)])...)
	}
	for _, p := range object.Ports[:min(len(object.Ports), payload.MaxServicePorts)] {
		if p.Name != nil && p.Protocol != nil && p.Port != nil {
			s.ports = append(s.ports, port{*p.Name, protocols[*p.Protocol], uint16(*p.Port)})
		}
	}
	return s
}

// addressesOf leaves out what is none, such as a headless Service's None.
func addressesOf(texts []string) (addresses []netip.Addr) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, addr.Unmap())
		}
	}
	return addresses
}

func tooManyEndpoints(all map[string]slice) bool {
	count := 0
	for _, s := range all {
		count += max(1, len(s.addresses)) * max(1, len(s.ports))
	}
	return count > payload.MaxServiceEndpoints
}

// describe joins a Service, if objects has one, with its slices.
func describe(objects map[string]frontend, all map[string]slice) payload.Service {
	for _, f := range objects {
		return f.describe(all)
	}
	return payload.Service{Missing: true}
}

func (f frontend) describe(all map[string]slice) payload.Service {
	service := payload.Service{ClusterIPs: f.clusterIPs}
	if f.externalName != "" {
		if service.ExternalName.UnmarshalText([]byte(f.externalName)) != nil {
			service.Problem = fmt.Sprintf("its externalName %q is not a full host name", f.externalName)
		}
		return service
	}
	if len(f.ports) > payload.MaxServicePorts {
		service.Problem = fmt.Sprintf("only its first %d ports pass: divide it", payload.MaxServicePorts)
		f.ports = f.ports[:payload.MaxServicePorts]
	}
	if len(f.ports) == 0 {
		f.ports = []port{{}}
	}
	large := tooManyEndpoints(all)
	for _, p := range f.ports {
		described := payload.ServicePort{Protocol: p.protocol, Port: p.number}
		if !large {
			described.Endpoints = p.endpoints(all)
		}
		service.Ports = append(service.Ports, described)
	}
	if large || service.Endpoints() > payload.MaxServiceEndpoints {
		service.Problem = fmt.Sprintf("it has more than %d endpoints, so only its cluster IPs pass: accept their CIDR", payload.MaxServiceEndpoints)
		return service.WithoutEndpoints()
	}
	return service
}

func (p port) endpoints(all map[string]slice) (endpoints []netip.AddrPort) {
	for _, s := range all {
		var target uint16
		if p.number != 0 {
			at := slices.IndexFunc(s.ports, func(other port) bool { return other.name == p.name && other.protocol == p.protocol })
			if at < 0 {
				continue
			}
			target = s.ports[at].number
		}
		for _, addr := range s.addresses {
			endpoints = append(endpoints, netip.AddrPortFrom(addr, target))
		}
	}
	slices.SortFunc(endpoints, netip.AddrPort.Compare)
	return slices.Compact(endpoints)
}
