package inspect

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	discovery "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/podplumb/podplumb/installer/internal/kube"
	"github.com/podplumb/podplumb/internal/wire/denied"
)

// nameServices finds the Services of egress flows by their addresses, in all namespaces if the user may, and else in one.
// A flow that went to an endpoint gets the Service's port, which is the one that a rule names.
func nameServices(ctx context.Context, c *kube.Client, namespace string, flows []denied.Flow) error {
	byAddress := map[netip.Addr][]*denied.Flow{}
	for i, flow := range flows {
		if flow.Direction == "egress" && flow.Port != 0 && !flow.Nameserver && (flow.Name == "" || flow.Service != "") {
			byAddress[flow.Address] = append(byAddress[flow.Address], &flows[i])
		}
	}
	if len(byAddress) == 0 {
		return nil
	}
	err := findServices(ctx, c, metav1.NamespaceAll, byAddress)
	if apierrors.IsForbidden(err) {
		err = findServices(ctx, c, namespace, byAddress)
	}
	if apierrors.IsForbidden(err) {
		return nil // the flows keep their addresses
	}
	return errors.Wrap(err, "finding the Services of the denied flows")
}

func findServices(ctx context.Context, c *kube.Client, namespace string, byAddress map[netip.Addr][]*denied.Flow) error {
	at := func(address string) []*denied.Flow {
		addr, _ := netip.ParseAddr(address) // no flow has what is none
		return byAddress[addr]
	}
	ports := map[string][]corev1.ServicePort{}
	named := map[*denied.Flow]bool{}
	services := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.CoreV1().Services(namespace).List(ctx, options)
	})
	if err := services.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		service := object.(*corev1.Service)
		name := service.Namespace + "/" + service.Name
		ports[name] = service.Spec.Ports
		for _, address := range service.Spec.ClusterIPs {
			for _, flow := range at(address) {
				flow.Service = name
				named[flow] = true
			}
		}
		return nil
	}); err != nil {
		return err
	}
	client, err := discovery.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	slicesOf := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.EndpointSlices(namespace).List(ctx, options)
	})
	err = slicesOf.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		slice := object.(*discoveryv1.EndpointSlice)
		name := slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
		for _, endpoint := range slice.Endpoints {
			for _, flow := range at(append(endpoint.Addresses, "")[0]) {
				if port := servicePort(flow, slice, ports[name]); port != 0 && !named[flow] && (flow.Service == "" || flow.Service == name) {
					flow.Service = name
					flow.ServicePort = port
					named[flow] = true
				}
			}
		}
		return nil
	})
	// A name can lead to a port that its Service does not declare, and which a rule with services would not open.
	for _, flows := range byAddress {
		for _, flow := range flows {
			_, listed := ports[flow.Service]
			own, _, _ := strings.Cut(flow.Name, ".svc.")
			if ofEndpoint := strings.Count(own, ".") > 1; err == nil && flow.Name != "" && !named[flow] && (listed || ofEndpoint) {
				flow.Service = ""
			}
		}
	}
	return err
}

// servicePort gives the Service's port that leads to a flow's, or 0.
func servicePort(flow *denied.Flow, slice *discoveryv1.EndpointSlice, ports []corev1.ServicePort) uint16 {
	for _, target := range slice.Ports {
		if target.Name == nil || target.Port == nil || *target.Port != int32(flow.Port) {
			continue
		}
		same := func(p corev1.ServicePort) bool {
			return p.Name == *target.Name && strings.EqualFold(string(p.Protocol), flow.Proto)
		}
		if at := slices.IndexFunc(ports, same); at >= 0 {
			return uint16(ports[at].Port)
		}
	}
	return 0
}
