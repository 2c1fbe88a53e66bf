package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/profile"
)

// DefaultClusterDomain is that of a payload which names none.
const DefaultClusterDomain = "cluster.local"

// The most that a pod is told of one Service. An endpoint counts once for each of its ports.
const (
	MaxServicePorts     = 100
	MaxServiceEndpoints = 5_000
)

// Service is where a Service leads, at one time.
type Service struct {
	// Name is as the pod's sources write it.
	Name profile.ServiceName `json:"name"`
	// Nameservers marks the cluster's DNS, which a pod follows for $nameservers although no rule names it.
	Nameservers bool `json:"nameservers,omitempty"`
	// Missing says that there is no such Service.
	Missing bool `json:"missing,omitempty"`
	// Unfollowed says that the server has no room to watch it. The pod then keeps what it had.
	Unfollowed bool `json:"unfollowed,omitempty"`
	// Problem says why some or all of it is left out.
	Problem      string        `json:"problem,omitempty"`
	ExternalName profile.Host  `json:"externalName,omitempty"`
	ClusterIPs   []netip.Addr  `json:"clusterIPs,omitempty"`
	Ports        []ServicePort `json:"ports,omitempty"`
}

// ServicePort is a port of a Service. A headless Service without ports has one whose Protocol and ports are all zero.
type ServicePort struct {
	Protocol profile.Protocol `json:"protocol,omitempty"`
	Port     uint16           `json:"port,omitempty"`
	// Endpoints have their target ports. Those that are not ready are among them, since they may have connections.
	Endpoints []netip.AddrPort `json:"endpoints,omitempty"`
}

// Digest tells one content of a Service from another, whatever a pod has it for.
func (s Service) Digest() string {
	if s.Unfollowed {
		return "unfollowed"
	}
	s.Name = ""
	s.Nameservers = false
	text, _ := json.Marshal(s) // it holds nothing that can fail
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// Endpoints counts each endpoint once for each of its ports.
func (s Service) Endpoints() (count int) {
	for _, port := range s.Ports {
		count += len(port.Endpoints)
	}
	return count
}

// WithoutEndpoints keeps only the cluster IPs and their ports.
func (s Service) WithoutEndpoints() Service {
	s.Ports = slices.Clone(s.Ports)
	for i := range s.Ports {
		s.Ports[i].Endpoints = nil
	}
	return s
}

// FindService gives the Service of a name.
func FindService(services []Service, name profile.ServiceName) (Service, bool) {
	at := slices.IndexFunc(services, func(s Service) bool { return s.Name == name })
	if at < 0 {
		return Service{}, false
	}
	return services[at], true
}

// WithNews gives a new list in which news takes the place of older entries. Past MaxFollowedServices the oldest go.
func WithNews(older, news []Service) []Service {
	all := slices.DeleteFunc(slices.Clone(older), func(s Service) bool {
		_, replaced := FindService(news, s.Name)
		return replaced
	})
	all = append(all, news...)
	return all[max(0, len(all)-MaxFollowedServices):]
}

// SizeOfServices measures the rules that accept each of them once.
func SizeOfServices(services []Service) (size Size) {
	for _, service := range services {
		for _, port := range service.Ports {
			size.Addresses += len(service.ClusterIPs) + len(port.Endpoints)
			targets := map[uint16]bool{}
			for _, endpoint := range port.Endpoints {
				targets[endpoint.Port()] = true
			}
			size.Rules += 1 + len(targets)
		}
	}
	return size
}

// MaxFollowedServices has room for the required profile's, the other sources', and the cluster's DNS.
const MaxFollowedServices = 2*profile.MaxServices + 1

// CheckServices refuses what no server sends, for a process that reads what a tenant can write.
func CheckServices(services []Service) error {
	if len(services) > MaxFollowedServices {
		return errors.Errorf("%d Services are past the limit of %d", len(services), MaxFollowedServices)
	}
	for _, service := range services {
		if len(service.ClusterIPs) > 2 || len(service.Ports) > MaxServicePorts || service.Endpoints() > MaxServiceEndpoints {
			return errors.Errorf("the Service %s has more addresses or ports than a pod is told", service.Name)
		}
	}
	return nil
}
